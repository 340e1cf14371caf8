//! What the C functions do, in safe code.

use std::{ffi::c_int, sync::LazyLock};

use proofmill::{CurveId, Engine, Error, Options, PreparedKey, Proof, Source, Witness, groth16};
use proofmill_formats::zkey::{Shape, Zkey};
use tracing_subscriber::filter::LevelFilter;

use crate::boundary::{Failure, Outputs, Result};

const INVALID_WITNESS_LENGTH: c_int = 3;

/// The shared engine. Logs to stderr, a C program's only way to see warnings such as a fallback to the CPU.
static ENGINE: LazyLock<proofmill::Result<Engine>> = LazyLock::new(|| {
    let _ = tracing_subscriber::fmt()
        .with_max_level(LevelFilter::WARN)
        .without_time()
        .with_writer(std::io::stderr)
        .try_init();
    Options::from_env().map(Engine::new)
});

/// Refuses any key but Groth16's.
pub fn shape(key: Source<'_>) -> Result<Shape> {
    let file = Zkey::open(key)?;
    Ok(match file.curve() {
        CurveId::Bls12_381 => file.groth16_shape::<ark_bls12_381::Bls12_381>()?,
        // `groth16_shape` refuses any other curve, and names it in the error.
        _ => file.groth16_shape::<ark_bn254::Bn254>()?,
    })
}

pub fn load<'a>(key: impl Fn() -> Result<Source<'a>>) -> Result<PreparedKey> {
    shape(key()?)?;
    Ok(PreparedKey::load(&ENGINE.clone()?, key()?)?)
}

fn witness_of(wires: usize, source: Source<'_>) -> Result<Witness> {
    let witness = Witness::read(source)?;
    let message = format!("Invalid witness length. Circuit: {wires}, witness: {}", witness.wires());
    if witness.wires() == wires {
        Ok(witness)
    } else {
        Err(Failure(INVALID_WITNESS_LENGTH, message))
    }
}

fn deliver(proof: &Proof, outputs: Outputs) -> Result<c_int> {
    let [points, public] =
        [proof.to_json(), proof.public_signals_json()].map(|text| text.replace([' ', '\n'], ""));
    // A retry's proof may be longer. Allow eight full-length coordinates, and twelve digits of constants.
    let max_digits = 12 + 8 * if proof.curve() == CurveId::Bn254 { 77 } else { 115 };
    let longest = points.bytes().filter(|byte| !byte.is_ascii_digit()).count() + max_digits;
    outputs.write([&points, &public], [longest + 1, public.len() + 1])
}

pub fn prove(key: &PreparedKey, witness: Source<'_>, outputs: Outputs) -> Result<c_int> {
    deliver(&key.prove(&witness_of(key.wires(), witness)?)?.proof, outputs)
}

pub fn prove_once<'a>(
    key: impl Fn() -> Result<Source<'a>>,
    witness: Source<'_>,
    outputs: Outputs,
) -> Result<c_int> {
    let witness = witness_of(shape(key()?)?.wires, witness)?;
    deliver(&groth16::prove(&ENGINE.clone()?, key()?, &witness)?.proof, outputs)
}

pub fn is_valid(key: Source<'_>, public: Source<'_>, proof: Source<'_>) -> Result<bool> {
    let key = groth16::verifying_key(key)?;
    match key.verify(&key.read_proof(public, proof)?) {
        Err(Error::InvalidProof) => Ok(false),
        outcome => Ok(outcome.map(|()| true)?),
    }
}
