//! Groth16 on BN254 and BLS12-381, with snarkjs's keys, witnesses and JSON.
//!
//! [`prove`] makes one proof. For more, load a [`PreparedKey`] once and share it among threads.

mod key;
mod prepared;
mod proof;
mod prover;
mod setup;
mod verifier;

pub use prepared::{PreparedKey, Proved, prove};
pub use proof::{Proof, VerifyingKey};
pub use setup::{DevKey, dev_setup};

pub use crate::Witness;
