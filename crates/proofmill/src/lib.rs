//! Zero-knowledge proving on GPUs and CPUs, from the files that circom and snarkjs make.
//!
//! From a circuit's input to a proof and its calldata:
//!
//! ```
//! use proofmill::{Engine, Job, Options, PreparedKey, Source, witness::{Calculator, Input}};
//!
//! # std::env::set_current_dir("../../examples/cubic").unwrap();
//! let engine = Engine::new(Options::default());
//! let key = PreparedKey::load(&engine, Source::open("circuit.zkey")?)?;
//! let input = Input::read(Source::open("input.json")?)?;
//! let witness = Calculator::open("circuit.wasm")?.calculate(&input, &Job::default())?;
//! let proof = key.prove(&witness)?.proof;
//! key.verifying_key().verify(&proof)?;
//! println!("{}\n{}", proof.to_json(), proof.to_calldata());
//! # Ok::<(), proofmill::Error>(())
//! ```
//!
//! An MSM and an NTT on arkworks' types, for which the [`toolkit`] has much more:
//!
//! ```
//! use ark_bn254::{Fr, G1Affine};
//! use ark_ec::AffineRepr;
//! use proofmill::{Engine, Options, toolkit::{Direction, Domain}};
//!
//! let (engine, point) = (Engine::new(Options::default()), G1Affine::generator());
//! let scalars = [1, 2, 3, 4].map(Fr::from);
//! assert_eq!(engine.msm(&[point; 4], &scalars)?, point * Fr::from(10));
//! let domain = Domain::new(2, Fr::from(5))?;
//! let values = engine.ntt(domain, Direction::Forward, &scalars)?;
//! assert_eq!([values[0], values[2]], [10, -2].map(Fr::from));
//! # assert_eq!(engine.ntt(domain, Direction::Inverse, &values)?, scalars);
//! # Ok::<(), proofmill::Error>(())
//! ```
//!
//! Every proof is verified before it is returned. Warnings, such as why a job fell back to the CPU,
//! are [`tracing`] events. Proving is not constant-time.

mod batch;
mod batcher;
#[cfg(feature = "bellperson")]
pub mod bellperson;
pub mod ceremony;
mod contract;
mod curve;
mod dev_key;
mod engine;
mod error;
pub mod export;
pub mod fflonk;
pub mod filecoin;
pub mod groth16;
pub mod host;
pub mod inspect;
#[cfg(feature = "instrument")]
pub mod instrument;
mod kernels;
mod pairing;
pub mod plonk;
mod prepared;
mod proof;
mod protocols;
mod random;
mod residency;
mod scheme;
pub mod solidity;
pub mod toolkit;
pub mod witness;

pub use batcher::Batcher;
pub use dev_key::DevKey;
pub use engine::{Device, DeviceChoice, Engine, GpuCount, Job, Options, Progress};
pub use error::{Error, ErrorKind, Result};
pub use kernels::{Precompiled, precompile};
pub use prepared::PreparedKey;
pub use proof::{Proof, VerifyingKey};
pub use proofmill_driver::{Arch, Compiler, DeviceInfo, Target};
pub use proofmill_formats::{
    CurveId, Error as FileError, ErrorKind as FileErrorKind, Source, zkey::Protocol,
};
pub use proofmill_runtime::{
    MemoryUse, Usage,
    lease::{Bellperson, Cancellation, Priority},
};
pub use residency::Proved;
pub use witness::Witness;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
