//! The files that people bring: those of circom, snarkjs, rapidsnark and bellperson.
//!
//! Reading takes two steps. Opening a [`Source`] as a [`zkey::Zkey`], [`wtns::Wtns`],
//! [`r1cs::R1cs`] or [`json::Document`] tells its curve. A second call, generic over that
//! [`Curve`] or its scalar field, decodes and checks the contents.
//!
//! No input makes a reader panic, or allocate out of proportion to the file's size.
//!
//! This serves proofmill's other crates. Only what `proofmill` exports of it is a stable API.

#![forbid(unsafe_code)]

mod array;
pub mod calldata;
pub mod ceremony;
pub mod container;
mod curve;
pub mod dev_mark;
mod encoding;
mod error;
pub mod fflonk;
mod file_kind;
mod groth16;
pub mod json;
mod key_layout;
mod key_points;
mod matrix;
mod memory;
pub mod output;
pub mod params;
mod plonk;
mod protocol;
pub mod r1cs;
mod section;
mod source;
pub mod sym;
pub mod wtns;
mod zcash;
pub mod zkey;

pub use curve::{Curve, CurveId, UnknownCurve};
pub use encoding::Montgomery;
pub use error::{Error, ErrorKind, Result};
pub use fflonk::{FflonkKey, FflonkProof, FflonkVerifyingKey};
pub use file_kind::Kind;
pub use groth16::{Groth16Key, Groth16Proof, Groth16VerifyingKey};
pub use matrix::Matrix;
pub use plonk::{Addition, PlonkKey, PlonkProof, PlonkVerifyingKey, PlonkWiring};
pub use source::{Source, read_wasm};
