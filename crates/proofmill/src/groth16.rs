//! Groth16 on BN254 and BLS12-381, with snarkjs's keys, witnesses and JSON.
//!
//! [`prove`] makes one proof. For more, load a [`PreparedKey`](crate::PreparedKey) once and share it
//! among threads.

use proofmill_formats::r1cs::R1cs;

pub use crate::ceremony::setup::groth16 as setup;
use crate::{
    DevKey, Engine, Job, Proved, Result, Source, VerifyingKey, Witness, curve::with_curve, dev_key,
    prepared::prove_once, scheme::SchemeId,
};

/// Makes one proof from a `.zkey`. Under `auto`, a small circuit is left to the CPU.
pub fn prove(engine: &Engine, key: Source<'_>, witness: &Witness) -> Result<Proved> {
    prove_once(engine, SchemeId::Groth16, key, Some(witness), |_| Ok(witness))
}

/// Like [`prove`], with a witness that is computed on another thread while the key loads. The job
/// that it is given is cancelled if the key is bad.
pub fn full_prove(
    engine: &Engine,
    key: Source<'_>,
    witness: impl FnOnce(&Job) -> Result<Witness> + Send,
) -> Result<Proved> {
    prove_once(engine, SchemeId::Groth16, key, None, witness)
}

/// Like [`VerifyingKey::from_json`], but refuses another protocol's key.
pub fn verifying_key(source: Source<'_>) -> Result<VerifyingKey> {
    VerifyingKey::of_scheme(Some(SchemeId::Groth16), source)
}

/// Makes a development key for the circuit in an `.r1cs` file.
pub fn dev_setup(engine: &Engine, circuit: Source<'_>) -> Result<DevKey> {
    engine.job().report("reading the circuit", 0.0);
    let file = R1cs::open(circuit)?;
    with_curve!(file.curve(), E => dev_key::of_rows::<E>(engine, file.constraints()?))
}
