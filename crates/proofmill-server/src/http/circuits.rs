//! `/v1/circuits`.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    Server,
    intake::{Segment, form},
    json_response, json_text,
};
use crate::{
    catalog::Circuit, failure::Outcome, payload::BodyType, prover::VerifiedProof, system::blocking,
};

fn warm(server: &Server) -> Vec<String> {
    server
        .process
        .pipeline
        .as_ref()
        .map(|pipeline| pipeline.prover.status().warm)
        .unwrap_or_default()
}

fn description(circuit: &Circuit, warm: &[String]) -> Value {
    let header = match circuit.header() {
        Ok(header) => header,
        Err(failure) => {
            return json!({ "name": circuit.name, "status": "disabled", "error": failure });
        }
    };
    json!({
        "name": circuit.name,
        "status": if warm.contains(&circuit.name) { "warm" } else { "cold" },
        "protocol": header.protocol.snarkjs_name(),
        "curve": header.curve.snarkjs_name(),
        "wires": header.wires,
        "public_signals": header.public_signals,
        "max_witness_bytes": circuit.max_body_bytes(BodyType::Witness).ok(),
        "max_input_bytes": circuit.max_body_bytes(BodyType::Input).ok(),
    })
}

pub(super) async fn list(State(server): State<Arc<Server>>) -> Outcome<Response> {
    let (circuits, warm) = (server.process.catalog.all().await?, warm(&server));
    let circuits = Vec::from_iter(circuits.iter().map(|circuit| description(circuit, &warm)));
    Ok(json_response(&json!({ "circuits": circuits })))
}

pub(super) async fn describe(
    State(server): State<Arc<Server>>,
    Segment(name): Segment,
) -> Outcome<Response> {
    Ok(json_response(&description(&server.process.catalog.find(&name).await?, &warm(&server))))
}

pub(super) async fn verification_key(
    State(server): State<Arc<Server>>,
    Segment(name): Segment,
) -> Outcome<Response> {
    let circuit = server.process.catalog.find(&name).await?;
    blocking(move || Ok(json_text(circuit.verifying_key()?.to_json()))).await
}

pub(super) async fn prove(
    State(server): State<Arc<Server>>,
    Segment(name): Segment,
    request: Request,
) -> Outcome<Response> {
    let (request, reservation) = server.take(&name, form(request.headers())?, request).await?;
    let VerifiedProof { proof, public, device } = server.prove(request, reservation).await?;
    let body = json_response(&json!({ "proof": proof, "public": public }));
    Ok(([("proofmill-device", device)], body).into_response())
}
