//! Groth16 on BN254 and BLS12-381, with snarkjs's keys, witnesses and JSON.
//!
//! [`prove`] makes one proof. For more, load a [`PreparedKey`](crate::PreparedKey) once and share it
//! among threads.

mod blinding;
pub(crate) mod domains;
pub(crate) mod key;
pub(crate) mod prover;
pub(crate) mod schedule;
mod scheme;
pub(crate) mod setup;
pub(crate) mod trapdoor;
pub(crate) mod verifier;

pub(crate) use key::Key;
pub use setup::dev_setup;

pub use crate::ceremony::setup::groth16 as setup;
use crate::{
    Engine, Job, Proved, Result, Source, VerifyingKey, Witness, prepared::prove_once,
    scheme::SchemeId,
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
