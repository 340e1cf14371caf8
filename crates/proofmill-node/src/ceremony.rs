//! Setup, and the steps of a ceremony's two phases.

use std::path::Path;

use proofmill::{
    CurveId, Error, ErrorKind, FileErrorKind, Protocol, Result,
    ceremony::{Checks, Contribution, Contributor, Hash, Receipt, Verified, ptau, zkey},
    fflonk, groth16, plonk,
};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::{
    files::{self, File},
    request::{Answer, Context, Request},
};

/// `secret` has the entropy, or a beacon's bytes.
fn contributor(request: &Request, secret: &File) -> Result<Contributor> {
    let bytes = secret.open()?.to_vec()?;
    let Some(exponent) = request.exponent else {
        return Ok(Contributor::new(&request.name, &Zeroizing::new(hex::encode(&bytes))));
    };
    let mut contributor = Contributor::beacon(&request.name, &bytes, exponent)?;
    contributor.long_beacons = request.long_beacons;
    Ok(contributor)
}

fn step(
    Context { engine, .. }: &Context,
    request: &Request,
    files: &[File],
    out: &Path,
) -> Result<Receipt> {
    let curve =
        || request.curve.parse::<CurveId>().map_err(|error| Error::Usage(error.to_string()));
    match (&*request.operation, files) {
        ("setup", [circuit, powers]) => match request.protocol()? {
            Protocol::Groth16 => groth16::setup(engine, circuit.open()?, powers.open()?, out),
            Protocol::Plonk => plonk::setup(engine, circuit.open()?, powers.open()?, out),
            _ => fflonk::setup(engine, circuit.open()?, powers.open()?, out),
        },
        ("ptau.new", []) => ptau::new(engine, curve()?, request.power, out),
        ("ptau.contribute", [old, secret]) => {
            ptau::contribute(engine, old.open()?, &contributor(request, secret)?, out)
        }
        ("ptau.prepare", [old]) => ptau::prepare(engine, old.open()?, out),
        ("ptau.convert", [old]) => ptau::convert(engine, old.open()?, out),
        ("ptau.truncate", [old]) => ptau::truncate(engine, old.open()?, out),
        ("ptau.export", [old]) => ptau::export_challenge(engine, old.open()?, out),
        ("ptau.answer", [challenge, secret]) => ptau::answer_challenge(
            engine,
            curve()?,
            challenge.open()?,
            &contributor(request, secret)?,
            out,
        ),
        ("ptau.import", [old, response]) => ptau::import_response(
            engine,
            old.open()?,
            response.open()?,
            &request.name,
            request.with_points,
            out,
        ),
        ("zkey.contribute", [old, secret]) => {
            zkey::contribute(engine, old.open()?, &contributor(request, secret)?, out)
        }
        ("zkey.export", [key]) => zkey::export_bellman(engine, key.open()?, out),
        ("zkey.answer", [old, secret]) => zkey::contribute_to_bellman(
            engine,
            curve()?,
            old.open()?,
            &contributor(request, secret)?,
            out,
        ),
        ("zkey.import", [old, parameters]) => {
            zkey::import_bellman(engine, old.open()?, parameters.open()?, &request.name, out)
        }
        (other, _) => unreachable!("the package has no operation {other}"),
    }
}

/// Runs an operation that writes a file, and answers with its receipt's hashes.
pub(crate) fn write(context: &Context, request: &Request, files: &[File]) -> Result<Answer> {
    let (receipt, output) =
        files::written(context.output.as_deref(), |out| step(context, request, files, out))?;
    let text = |hash: Option<Hash>| hash.map(|hash| hash.to_string());
    let hashes = json!({
        "circuit": text(receipt.circuit),
        "challenge": text(receipt.challenge),
        "contribution": text(receipt.contribution),
        "nextChallenge": text(receipt.next_challenge),
    });
    Ok(Answer { output, ..Answer::of(&hashes) })
}

/// Verifies powers of tau, or a key with its origin and powers.
pub(crate) fn verify(
    Context { engine, .. }: &Context,
    request: &Request,
    files: &[File],
) -> Result<Answer> {
    let mut checks = Checks::default();
    checks.long_beacons = request.long_beacons;
    let outcome = match files {
        [origin, powers, key] => {
            zkey::verify(engine, origin.open()?, powers.open()?, key.open()?, &checks)
        }
        _ => ptau::verify(engine, files[0].open()?, &checks),
    };
    match outcome {
        Ok(Verified { contributions, .. }) => {
            let contributions = Value::from_iter(contributions.iter().map(Contribution::to_json));
            Ok(Answer::of(&json!({ "valid": true, "contributions": contributions })))
        }
        Err(Error::File(cause)) if cause.kind() == FileErrorKind::InvalidValue => {
            Ok(Answer::invalid(cause))
        }
        Err(error) if error.kind() == ErrorKind::Invalid => Ok(Answer::invalid(error)),
        Err(error) => Err(error),
    }
}
