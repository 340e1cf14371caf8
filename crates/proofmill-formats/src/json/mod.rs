//! Proofs, verification keys, public signals and inputs in snarkjs's JSON.
//!
//! The writers give the same bytes as snarkjs. [`Document`] also reads rapidsnark's forms, and
//! files as editors and shells save them.

mod document;
mod field;
mod input;
mod printer;
mod syntax;
mod value;
mod write;

pub use document::{Contents, Document};
pub use input::{Signal, Signals};
pub use printer::Printer;
pub(crate) use write::{element, point, string};
pub use write::{
    fflonk_proof, groth16_proof, groth16_verifying_key, plonk_proof, plonk_verifying_key,
    public_signals,
};
