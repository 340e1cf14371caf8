//! `/readyz` and `/metrics`.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use axum::{
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use serde_json::json;
use tokio::time::timeout;

use super::{Process, json_response};
use crate::{
    admission::Load,
    failure::{Code, Failure, Outcome},
    metrics::{MEDIA_TYPE, Readings},
    system,
};

/// Probes and scrapes have short timeouts of their own.
const TIMEOUT: Duration = Duration::from_secs(2);

async fn backlog(process: &Process) -> Option<[Load; 2]> {
    timeout(TIMEOUT, process.state.queue.backlog()).await.ok()?.ok()
}

/// Whether the database and the store, in that order, accept writes.
async fn writable(process: &Process) -> [bool; 2] {
    let [for_database, for_store] = [(); 2].map(|()| process.state.clone());
    let database = process.database_probe.succeeds(async move { for_database.queue.probe().await });
    let store = process.store_probe.succeeds(async move { for_store.store.probe().await });
    let (database, store) = tokio::join!(timeout(TIMEOUT, database), timeout(TIMEOUT, store));
    [database, store].map(|probed| probed.unwrap_or(false))
}

/// This route needs no token, so its errors give no details.
pub(super) async fn ready(State(process): State<Arc<Process>>) -> Response {
    let check = async || -> Outcome<Response> {
        if !process.lifetime.is_serving() {
            return Err(Failure::draining());
        }
        if process.pipeline.as_ref().is_some_and(|pipeline| !pipeline.prover.is_running()) {
            return Err(
                Code::ProverFailed.because("the prover is being started again; see the log")
            );
        }
        let down = |what| {
            Code::StateUnavailable.because(format_args!("{what} takes no writes; see the log"))
        };
        match writable(&process).await {
            [false, _] => return Err(down("the database of jobs")),
            [_, false] => return Err(down("the store of witnesses")),
            _ => {}
        }
        Ok(json_response(&json!({ "status": "ready" })))
    };
    check().await.unwrap_or_else(|failure| {
        (axum::http::StatusCode::SERVICE_UNAVAILABLE, failure).into_response()
    })
}

pub(super) async fn metrics(State(process): State<Arc<Process>>) -> Response {
    let (mut readings, held) = (Readings::default(), process.requests.total());
    readings.gauge("queue_jobs", "Requests that are held in memory", held.jobs);
    readings.gauge("queue_bytes", "The bytes of their bodies and witnesses", held.bytes);
    readings.gauge("resident_bytes", "The service's own resident memory", system::resident_bytes());
    let (backlog, [database, store]) = tokio::join!(backlog(&process), writable(&process));
    readings.gauge("database_up", "Whether the database of jobs takes writes", database.into());
    readings.gauge("store_up", "Whether the store of witnesses takes writes", store.into());
    if let Some([queued, running]) = backlog {
        readings.gauge("jobs_queued", "Durable jobs that wait, in the whole fleet", queued.jobs);
        readings.gauge(
            "jobs_running",
            "Durable jobs that are claimed, in the whole fleet",
            running.jobs,
        );
        readings.gauge("jobs_bytes", "The bytes of both kinds' bodies", (queued + running).bytes);
    }
    if let Ok(circuits) = process.catalog.all().await {
        let disabled = circuits.iter().filter(|circuit| circuit.header().is_err()).count();
        readings.gauge("circuits_disabled", "Circuits whose keys can't be used", disabled as u64);
    }
    if let Some(pipeline) = &process.pipeline {
        let (status, restarts) = (pipeline.prover.status(), pipeline.prover.restarts.load(Relaxed));
        readings.gauge(
            "circuits_warm",
            "Circuits whose keys are resident",
            status.warm.len() as u64,
        );
        readings.gauge(
            "key_bytes",
            "The host memory that resident keys are charged",
            status.key_bytes,
        );
        readings.gauge("gpu_bytes", "The memory that is reserved on all GPUs", status.gpu_bytes);
        readings.gauge(
            "prover_resident_bytes",
            "The prover's resident memory",
            status.resident_bytes,
        );
        readings.counter("prover_restarts", "Provers that were lost and replaced", restarts);
    }
    ([(header::CONTENT_TYPE, MEDIA_TYPE)], process.metrics.text(&readings)).into_response()
}
