//! The routes of rapidsnark's `proverServer`. It has a single job, which each new input replaces.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    response::Response,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Server, intake::Segment, json_response};
use crate::{
    failure::{Code, Outcome},
    payload::BodyType,
    prover::VerifiedProof,
};

#[derive(Default)]
enum Stage {
    #[default]
    Ready,
    /// Dropping the sender cancels the job.
    Busy(#[expect(dead_code, reason = "it acts by being dropped")] oneshot::Sender<()>),
    Aborted,
    Ended(Outcome<VerifiedProof>),
}

#[derive(Default)]
pub(super) struct SharedJob(Mutex<Stage>);

impl SharedJob {
    fn status(&self) -> Value {
        match &*self.0.lock() {
            Stage::Ready => json!({ "status": "ready" }),
            Stage::Busy(_) => json!({ "status": "busy" }),
            Stage::Aborted => json!({ "status": "aborted" }),
            Stage::Ended(Err(failure)) => json!({ "status": "failed", "error": failure.message }),
            Stage::Ended(Ok(VerifiedProof { proof, public, .. })) => {
                json!({ "status": "success", "proof": proof.to_string(), "pubData": public.to_string() })
            }
        }
    }
}

/// Every refusal is recorded in `/status`: otherwise a client that ignores this response would mistake the
/// previous job's proof for its own. Refusals that rapidsnark doesn't have are HTTP errors as well.
pub(super) async fn input(
    State(server): State<Arc<Server>>,
    Segment(name): Segment,
    request: Request,
) -> Outcome<()> {
    let (request, reservation) = match server.take(&name, BodyType::Input, request).await {
        Ok(taken) => taken,
        Err(failure) => {
            *server.shared_job.0.lock() = Stage::Ended(Err(failure.clone()));
            let blames_circuit = matches!(
                failure.code,
                Code::UnknownCircuit | Code::NoGenerator | Code::CircuitUnavailable
            );
            return if blames_circuit { Ok(()) } else { Err(failure) };
        }
    };
    let (current, mut displaced) = oneshot::channel();
    *server.shared_job.0.lock() = Stage::Busy(current);
    tokio::spawn(async move {
        let outcome = tokio::select! {
            outcome = server.prove(request, reservation) => outcome,
            _ = &mut displaced => return,
        };
        let mut stage = server.shared_job.0.lock();
        if displaced.try_recv() == Err(oneshot::error::TryRecvError::Empty) {
            *stage = Stage::Ended(outcome);
        }
    });
    Ok(())
}

pub(super) async fn status(State(server): State<Arc<Server>>) -> Response {
    json_response(&server.shared_job.status())
}

pub(super) async fn cancel(State(server): State<Arc<Server>>) {
    let mut stage = server.shared_job.0.lock();
    if let Stage::Busy(_) = *stage {
        *stage = Stage::Aborted;
    }
}
