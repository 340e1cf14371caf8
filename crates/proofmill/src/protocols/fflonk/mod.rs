//! fflonk's prover and verifier. Its gates and its setup are PLONK's.

mod prover;
mod scheme;
mod transcript;
mod verifier;

pub(crate) use scheme::Key;
