//! The workloads behind `proofmill bench` and `proofmill tune`. Each checks its result. This serves the
//! command line and the tests, and is not a stable API.

#[cfg(feature = "bellperson")]
mod bellperson;
mod circuit;
mod gates;
mod inputs;
mod measure;
mod msm;
mod ntt;
#[cfg(feature = "bellperson")]
mod pairs;
pub mod tune;
mod witness;

#[cfg(feature = "bellperson")]
pub use bellperson::bellperson_proofs;
pub use circuit::{Circuit, proofs, prove_cleanly};
pub use inputs::Shape;
pub use measure::{Timing, median_of};
pub use msm::{MsmCase, msm};
pub use ntt::{NttCase, ntt};
#[cfg(feature = "bellperson")]
pub use pairs::Pairs;
pub use witness::{WitnessTiming, witness};
