//! Access control: a bearer token, or loopback only if the server has none.

use std::net::IpAddr;

use axum::{
    extract::Request,
    http::{HeaderValue, Uri, header, uri::Authority},
};
use sha2::{Digest, Sha256};

use super::Process;
use crate::failure::{Code, Outcome};

/// Health probes need no token.
const OPEN_ROUTES: [&str; 2] = ["/healthz", "/readyz"];

/// Compares digests, so that the timing leaks nothing about the token.
fn has_token(request: &Request, token: &str) -> bool {
    let header = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    header.and_then(|value| value.split_once(' ')).is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer")
            && Sha256::digest(given.trim()) == Sha256::digest(token)
    })
}

/// Whether `Host` names this machine, and `Origin` does too or is allowed. Any web page can make a browser call
/// loopback, but the request then carries that page's `Origin` or, after DNS rebinding, its name as `Host`.
fn is_local(request: &Request, process: &Process) -> bool {
    let own = process.listen.as_deref().and_then(|address| address.parse::<Authority>().ok());
    let is_ours = |authority: &Authority| {
        let host = authority.host();
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.to_canonical().is_loopback())
            || host.eq_ignore_ascii_case("localhost")
            || own.as_ref().is_some_and(|own| own.host().eq_ignore_ascii_case(host))
    };
    // `Host` is an authority alone, and `Origin` has a scheme too.
    let names_us = |value: &HeaderValue| {
        Uri::try_from(value.as_bytes()).is_ok_and(|uri| uri.authority().is_some_and(is_ours))
    };
    let [hosts, origins] =
        [header::HOST, header::ORIGIN].map(|name| request.headers().get_all(name));
    hosts.iter().all(names_us)
        && origins.iter().all(|origin| names_us(origin) || process.origins.lists(origin))
        && request.uri().authority().is_none_or(is_ours)
}

pub(super) fn check(process: &Process, route: &str, request: &Request) -> Outcome<()> {
    match &process.token {
        Some(token) if !OPEN_ROUTES.contains(&route) && !has_token(request, token) => {
            Err(Code::Unauthorized.because(
                "the token is missing or wrong; send the server's as `Authorization: Bearer TOKEN`",
            ))
        }
        None if !is_local(request, process) => Err(Code::Forbidden.because(
            "the Host or Origin is another machine's, and the server has no token; use localhost, or give the server a token or --allow-origin",
        )),
        _ => Ok(()),
    }
}
