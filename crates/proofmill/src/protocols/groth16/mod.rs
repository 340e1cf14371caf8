//! Groth16's prover and verifier, and its key from a known trapdoor.

mod blinding;
pub(crate) mod domains;
pub(crate) mod key;
pub(crate) mod prover;
pub(crate) mod schedule;
mod scheme;
pub(crate) mod trapdoor;
pub(crate) mod verifier;

pub(crate) use key::Key;
