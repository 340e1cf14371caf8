//! snarkjs's PLONK on BN254 and BLS12-381, with its keys, witnesses and JSON.
//!
//! [`prove`] makes one proof. For more, load a [`PreparedKey`](crate::PreparedKey) once and share it
//! among threads.

pub(crate) mod circuit;
pub(crate) mod gates;
mod prover;
pub(crate) mod rounds;
mod scheme;
pub(crate) mod setup;
pub(crate) mod transcript;
pub(crate) mod verifier;
mod wiring;

pub(crate) use scheme::Key;
pub use setup::dev_setup;

pub use crate::ceremony::setup::plonk as setup;
use crate::{
    Engine, Job, Proved, Result, Source, VerifyingKey, Witness, prepared::prove_once,
    scheme::SchemeId,
};

/// Makes one proof from a `.zkey`. Under `auto`, a small circuit is left to the CPU.
pub fn prove(engine: &Engine, key: Source<'_>, witness: &Witness) -> Result<Proved> {
    prove_once(engine, SchemeId::Plonk, key, Some(witness), |_| Ok(witness))
}

/// Like [`prove`], with a witness that is computed on another thread while the key loads. The job
/// that it is given is cancelled if the key is bad.
pub fn full_prove(
    engine: &Engine,
    key: Source<'_>,
    witness: impl FnOnce(&Job) -> Result<Witness> + Send,
) -> Result<Proved> {
    prove_once(engine, SchemeId::Plonk, key, None, witness)
}

/// Like [`VerifyingKey::from_json`], but refuses another protocol's key.
pub fn verifying_key(source: Source<'_>) -> Result<VerifyingKey> {
    VerifyingKey::of_scheme(Some(SchemeId::Plonk), source)
}

/// `try_map` for arrays.
pub(crate) fn each<T, U, const N: usize>(
    items: [T; N],
    change: impl FnMut(T) -> Result<U>,
) -> Result<[U; N]> {
    let changed = items.into_iter().map(change).collect::<Result<Vec<_>>>()?;
    Ok(changed.try_into().unwrap_or_else(|_| unreachable!("there are N")))
}
