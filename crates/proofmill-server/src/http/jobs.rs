//! `/v1/circuits/NAME/jobs` and `/v1/jobs/ID`.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use serde_json::json;
use tokio::time::timeout;

use super::{
    Server,
    intake::{Segment, form, parameter},
    json_response,
};
use crate::{
    failure::{Code, Outcome},
    phase::Phase,
    prover::VerifiedProof,
    queue::Job,
};

const MAX_WAIT: Duration = Duration::from_secs(300);

fn render(job: &Job) -> Response {
    let mut json = json!({
        "id": job.id,
        "circuit": job.circuit,
        "status": job.status,
        "priority": job.priority.to_string(),
        "attempts": job.attempts,
        "created_ms": job.created,
    });
    if job.has_ended() {
        json["expires_ms"] = job.due.into();
    }
    if let Some(VerifiedProof { proof, public, device }) = job.result.clone() {
        (json["proof"], json["public"], json["device"]) = (proof, public, device.into());
    }
    if let Some(failure) = &job.error {
        json["error"] = json!(failure);
    }
    json_response(&json)
}

fn idempotency_key(headers: &HeaderMap) -> Outcome<Option<String>> {
    let Some(key) = headers.get("idempotency-key") else { return Ok(None) };
    let key = key.to_str().ok().filter(|key| (1..=255).contains(&key.len()));
    let bad = || {
        Code::BadRequest
            .because("the Idempotency-Key can't be used; give 1 to 255 characters of ASCII")
    };
    Ok(Some(key.ok_or_else(bad)?.into()))
}

pub(super) async fn submit(
    State(server): State<Arc<Server>>,
    Segment(name): Segment,
    request: Request,
) -> Outcome<Response> {
    let key = idempotency_key(request.headers())?;
    let (request, reservation) = server.take(&name, form(request.headers())?, request).await?;
    let (job, is_new) = server.jobs.clone().submit(request, reservation, key).await?;
    let status = if is_new { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, [(header::LOCATION, format!("/v1/jobs/{}", job.id))], render(&job)).into_response())
}

pub(super) async fn follow(
    State(server): State<Arc<Server>>,
    Segment(id): Segment,
    uri: Uri,
) -> Outcome<Response> {
    let seconds = |text: String| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let wait = parameter(&uri, "wait")?.map_or(Some(Duration::ZERO), seconds);
    let wait = wait
        .ok_or_else(|| Code::BadRequest.because("`wait` is no time; give a number of seconds"))?;
    let deadline = async {
        let _ = timeout(wait.min(MAX_WAIT), server.process.lifetime.reached(Phase::Stopping)).await;
    };
    let mut job = server.jobs.follow(&id, deadline).await?;
    // No worker claims a job whose key is missing or bad, so that error is never stored in its row.
    if job.status == "queued" {
        job.error = server.process.catalog.obstacle(&job.circuit, job.form).await.or(job.error);
    }
    Ok(render(&job))
}

pub(super) async fn delete(
    State(server): State<Arc<Server>>,
    Segment(id): Segment,
) -> Outcome<Response> {
    Ok(render(&server.jobs.delete(&id).await?))
}
