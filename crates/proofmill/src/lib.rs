//! Zero-knowledge proving on GPUs and CPUs, from the files that circom and snarkjs make.
//!
//! ```
//! use proofmill::{Engine, Options, PreparedKey, Source, Witness};
//!
//! # std::env::set_current_dir("../../examples/cubic").unwrap();
//! let engine = Engine::new(Options::default());
//! let key = PreparedKey::load(&engine, Source::open("circuit.zkey")?)?;
//! let witness = Witness::read(Source::open("witness.wtns")?)?;
//! let proof = key.prove(&witness)?.proof;
//! println!("{}\n{}", proof.to_json(), proof.public_signals_json());
//! # Ok::<(), proofmill::Error>(())
//! ```
//!
//! Every proof is verified before it is returned. Warnings, such as why a job fell back to the CPU,
//! are [`tracing`] events. Proving is not constant-time.

#![forbid(unsafe_code)]

#[cfg(feature = "bench")]
#[doc(hidden)]
pub mod bench;
mod curve;
mod dev_key;
mod engine;
mod error;
pub mod groth16;
mod kernels;
pub mod plonk;
mod prepared;
mod proof;
mod random;
mod residency;
mod scheme;
pub mod toolkit;
mod witness;

pub use dev_key::DevKey;
pub use engine::{Device, DeviceChoice, Engine, GpuCount, Job, Options, Progress};
pub use error::{Error, ErrorKind, Result};
pub use kernels::{Precompiled, precompile};
pub use prepared::PreparedKey;
pub use proof::{Proof, VerifyingKey};
pub use proofmill_formats::{CurveId, Source, zkey::Protocol};
pub use proofmill_runtime::{
    MemoryUse, Usage,
    lease::{Bellperson, Cancellation, Priority},
};
pub use residency::Proved;
pub use witness::Witness;
