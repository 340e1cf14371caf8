//! `/v1/circuits/NAME/verify`.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    response::Response,
};
use encoding_rs::UTF_8;
use proofmill::{Error, FileErrorKind, Source};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    Server,
    intake::{Segment, form},
    json_response,
    upload::Upload,
};
use crate::{
    catalog::{Circuit, without_folder},
    failure::{Code, Outcome, for_client},
    payload::BodyType,
    system::blocking,
};

/// Either `/prove`'s answer, or what snarkjs's `fullProve` returns.
#[derive(Deserialize)]
struct Claim<'a> {
    #[serde(borrow)]
    proof: &'a RawValue,
    #[serde(borrow, alias = "publicSignals")]
    public: &'a RawValue,
}

/// A proof with a value out of range, or for another kind of key, is invalid. Other text is no proof at all.
fn verdict(circuit: &Circuit, body: &[u8]) -> Outcome<Value> {
    let (key, (text, ..)) = (circuit.verifying_key()?, UTF_8.decode(body));
    let Claim { proof, public } = serde_json::from_str(&text).map_err(|error| {
        Code::BadInput.because(format_args!(
            "the body isn't understood: {error}; send an object with \"proof\" and \"public\""
        ))
    })?;
    let proof = key.read_proof(
        Source::from_bytes("public", public.get()),
        Source::from_bytes("proof", proof.get()),
    );
    let Err(error) = proof.and_then(|proof| key.verify(&proof)) else {
        return Ok(json!({ "valid": true }));
    };
    match &error {
        Error::File(cause) if cause.kind() == FileErrorKind::Malformed => {
            Err(Code::BadInput.because(error))
        }
        Error::File(cause) if !cause.is_bad_input() => Err(Code::ProverFailed.because(error)),
        Error::File(_) | Error::InvalidProof => Ok(
            json!({ "valid": false, "reason": without_folder(for_client(&error), &circuit.path) }),
        ),
        _ => Err(Code::ProverFailed.because(error)),
    }
}

pub(super) async fn verify(
    State(server): State<Arc<Server>>,
    Segment(name): Segment,
    request: Request,
) -> Outcome<Response> {
    if form(request.headers()) != Ok(BodyType::Input) {
        return Err(Code::UnsupportedMediaType
            .because("a proof is JSON; send it as application/json, either plain or with gzip"));
    }
    let circuit = server.process.catalog.find(&name).await?;
    // The longest proof has about 3 KiB, and a signal 78 digits.
    let limit = 128 * circuit.header()?.public_signals as u64 + (16 << 10);
    let (body, reservation) =
        server.admit(Upload::new(request, &name, limit)?, server.priority, 0).await?;
    blocking(move || {
        let _reservation = reservation;
        Ok(json_response(&verdict(&circuit, &body.map()?)?))
    })
    .await
}
