//! Reading a proof request. Admission is decided before the body is read.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use axum::{
    body::Body,
    extract::{self, FromRequestParts, Path, Query},
    http::{HeaderMap, Uri, header, request::Parts},
};
use http_body_util::BodyExt;
use proofmill::Priority;
use tokio::time::timeout;

use super::Server;
use crate::{
    admission::Reservation,
    catalog::Circuit,
    failure::{Code, Failure, Outcome},
    payload::{BodyType, Payload, PayloadWriter},
    phase::Phase,
    pipeline::Request,
    prover::VerifiedProof,
};

/// The slowest upload allowed: a body gets the client timeout, plus a second per this many bytes received.
const MIN_BYTES_PER_SECOND: f64 = 65536.0;

/// A route's one parameter, decoded.
pub(super) struct Segment(pub(super) String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Outcome<Self> {
        let segment = Path::from_request_parts(parts, state).await;
        let bad = |_| Code::BadRequest.because("the path isn't UTF-8; check its escapes");
        segment.map(|Path(text)| Self(text)).map_err(bad)
    }
}

/// The value of the only parameter that a route's query may have.
pub(super) fn parameter(uri: &Uri, name: &str) -> Outcome<Option<String>> {
    match Query::<Vec<(String, String)>>::try_from_uri(uri).as_deref().map(Vec::as_slice) {
        Ok([]) => Ok(None),
        Ok([(given, value)]) if given == name => Ok(Some(value.clone())),
        _ => Err(Code::BadRequest
            .because(format_args!("the query isn't understood; give only `{name}`, once"))),
    }
}

pub(super) fn form(headers: &HeaderMap) -> Outcome<BodyType> {
    let given = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let given = given.and_then(|value| value.split(';').next()).unwrap_or_default().trim();
    // The router has taken away the header of a body that it expands.
    let is_plain = headers.get(header::CONTENT_ENCODING).is_none_or(|coding| coding == "identity");
    let form = BodyType::ALL.into_iter().find(|form| form.media_type().eq_ignore_ascii_case(given));
    form.filter(|_| is_plain).ok_or_else(|| {
        Code::UnsupportedMediaType.because(
            "the Content-Type or Content-Encoding isn't one that is read; send a .wtns as \
             application/octet-stream or an input as application/json, either plain or with gzip",
        )
    })
}

fn too_large(circuit: &Circuit, limit: u64) -> Failure {
    Code::TooLarge.because(format_args!(
        "the body is over {limit} bytes, which is the most for the circuit {:?}; check that it is for this circuit",
        circuit.name
    ))
}

/// Copies a body to shared memory as it arrives. Returns `None` if it exceeds `limit` bytes, once expanded.
async fn receive(mut body: Body, limit: u64, idle_timeout: Duration) -> Outcome<Option<Payload>> {
    let (mut writer, started) = (PayloadWriter::new()?, Instant::now());
    loop {
        let earned = Duration::from_secs_f64(writer.len as f64 / MIN_BYTES_PER_SECOND);
        let left = (idle_timeout + earned).saturating_sub(started.elapsed());
        let slow =
            |_| Code::Timeout.because("the body came too slowly; send it again, without pauses");
        let Some(frame) = timeout(left.min(idle_timeout), body.frame()).await.map_err(slow)? else {
            return Ok(Some(writer.seal()?));
        };
        let broken = |_| {
            Code::BadRequest.because("the body broke off, or its gzip is damaged; send it again")
        };
        let bytes = frame.map_err(broken)?.into_data().unwrap_or_default();
        if writer.len + bytes.len() as u64 > limit {
            return Ok(None);
        }
        writer.write_all(&bytes)?;
    }
}

impl Server {
    /// Admits a request and reads its body. The reservation holds the request's place in the queue.
    pub(super) async fn take(
        &self,
        name: &str,
        form: BodyType,
        request: extract::Request,
    ) -> Outcome<(Request, Reservation)> {
        let priority = parameter(request.uri(), "priority")?.map(|name| Priority::named(&name));
        let priority = priority.unwrap_or(Some(self.priority)).ok_or_else(|| {
            Code::BadRequest
                .because("there is no such priority; give background, normal, urgent or critical")
        })?;
        let circuit = self.process.catalog.find(name).await?;
        let witness =
            if form == BodyType::Input { circuit.max_body_bytes(BodyType::Witness)? } else { 0 };
        let (limit, body) = (circuit.max_body_bytes(form)?, request.into_body());
        let (body, reservation) = self.admit(&circuit, priority, body, limit, witness).await?;
        Ok((Request { circuit, form, priority, body }, reservation))
    }

    /// Reads a body of up to `limit` bytes, if the queue has room for it and for `more` bytes beside it.
    pub(super) async fn admit(
        &self,
        circuit: &Circuit,
        priority: Priority,
        body: Body,
        limit: u64,
        more: u64,
    ) -> Outcome<(Payload, Reservation)> {
        let expected = hyper::body::Body::size_hint(&body).exact().unwrap_or(limit);
        if expected > limit {
            return Err(too_large(circuit, limit));
        }
        // Count the request before checking the phase, so that a drain either waits for it or refuses it.
        let (held, reservation) = self.process.requests.add(expected + more);
        if !self.process.lifetime.is_serving() {
            return Err(Failure::draining());
        }
        self.bound.admits(held, expected + more, priority)?;
        let started = Instant::now();
        let body = self.unless_stopped(receive(body, limit, self.process.client_timeout)).await?;
        let body = body.ok_or_else(|| too_large(circuit, limit))?;
        self.process.metrics.stage("upload", started);
        Ok((body, reservation))
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        tokio::select! {
            outcome = work => outcome,
            () = self.process.lifetime.reached(Phase::Stopping) => Err(Failure::draining()),
        }
    }

    /// Dropping the future cancels the proof, which happens when the client disconnects.
    pub(super) async fn prove(
        &self,
        request: Request,
        reservation: Reservation,
    ) -> Outcome<VerifiedProof> {
        match &self.process.pipeline {
            Some(pipeline) => self.unless_stopped(pipeline.prove(request)).await,
            None => self.unless_stopped(self.jobs.clone().prove(request, reservation)).await,
        }
    }
}
