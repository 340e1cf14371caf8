//! `serve` and `worker`.

use std::net::SocketAddr;

use proofmill::{Error, Result};
use serde_json::json;

use super::Command;
use crate::{console::Console, restart, settings::Settings};

/// Runs the command if it is one that lasts. Those drain on a signal, where others are interrupted.
pub fn run_if_lasting(
    command: &Command,
    settings: &Settings,
    console: &Console,
) -> Option<Result<()>> {
    let ready = |address: Option<SocketAddr>| {
        let url = address.map(|address| format!("http://{address}"));
        console.print(&match (settings.json, url) {
            (true, url) => format!("{}\n", json!({ "url": url })),
            (false, Some(url)) => format!("listening on {url}\n"),
            (false, None) => "waiting for jobs\n".into(),
        })
    };
    let options = || {
        console.become_log();
        if settings.trace.is_some() {
            return Err(Error::Usage(
                "a service can't be traced; use --trace with `prove` or `bench`".into(),
            ));
        }
        settings.options()
    };
    Some(match command {
        Command::Serve(serve) => options()
            .and_then(|options| proofmill_server::serve(serve, &options, restart::again, ready)),
        Command::Worker(work) => options()
            .and_then(|options| proofmill_server::work(work, &options, restart::again, ready)),
        _ => return None,
    })
}
