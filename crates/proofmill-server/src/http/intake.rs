//! Reading a proof request. Admission is decided before the body is read.

use std::time::Instant;

use axum::{
    extract::{self, FromRequestParts, Path, Query},
    http::{HeaderMap, Uri, header, request::Parts},
};
use proofmill::Priority;

use super::{
    Server,
    upload::{Encoding, Upload},
};
use crate::{
    admission::Reservation,
    failure::{Code, Failure, Outcome},
    payload::{BodyType, Payload},
    phase::Phase,
    pipeline::Request,
    prover::VerifiedProof,
};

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
    let form = BodyType::ALL.into_iter().find(|form| form.media_type().eq_ignore_ascii_case(given));
    form.filter(|_| Encoding::of(headers).is_some()).ok_or_else(|| {
        Code::UnsupportedMediaType.because(
            "the Content-Type or Content-Encoding isn't one that is read; send a .wtns as \
             application/octet-stream or an input as application/json, either plain or with gzip",
        )
    })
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
        let upload = Upload::new(request, name, circuit.max_body_bytes(form)?)?;
        let (body, reservation) = self.admit(upload, priority, witness).await?;
        Ok((Request { circuit, form, priority, body }, reservation))
    }

    /// Reads a body, if the queue has room for it and for `more` bytes beside it.
    pub(super) async fn admit(
        &self,
        upload: Upload<'_>,
        priority: Priority,
        more: u64,
    ) -> Outcome<(Payload, Reservation)> {
        let bytes = upload.max_bytes() + more;
        // Count the request before checking the phase, so that a drain either waits for it or refuses it.
        let (held, mut reservation) = self.process.requests.add(bytes);
        if !self.process.lifetime.is_serving() {
            return Err(Failure::draining());
        }
        self.bound.admits(held, bytes, priority)?;
        let started = Instant::now();
        let body = self.unless_stopped(upload.receive(self.process.client_timeout)).await?;
        reservation.resize(body.len + more);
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
