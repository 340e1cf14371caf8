//! The benchmarks' workloads. Each checks its result. This is not a stable API.

mod circuit;
mod gates;
mod inputs;
mod measure;
mod msm;
mod ntt;

pub use circuit::{Circuit, proofs, prove_cleanly};
pub use inputs::Shape;
pub use measure::{Timing, median_of};
pub use msm::{MsmCase, msm};
pub use ntt::{NttCase, ntt};
