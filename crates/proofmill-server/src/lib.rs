//! The proving service: what `proofmill serve`, `worker` and `prove --server` run.
//!
//! Its stable interface is HTTP, which `docs/service.md` describes. The items here are for the command
//! line, and are not a stable API.

// The command line's load tests use many of these types' fields, whose names say what they hold.
#![allow(missing_docs)]

mod admission;
mod backoff;
mod catalog;
mod client;
mod failure;
mod http;
mod jobs;
mod metrics;
mod payload;
mod phase;
mod pipeline;
mod probe;
mod prover;
pub mod queue;
mod run;
mod semaphore;
mod settings;
mod state;
mod store;
mod sweeper;
mod system;
mod throttle;
mod worker;

pub use admission::Load;
pub use client::{Answer, Client, RemoteProof};
pub use failure::Failure;
pub use payload::BodyType;
pub use prover::{Launcher, VerifiedProof};
pub use run::{serve, work};
pub use settings::{Connection, JobPolicy, Serve, Work, seconds};
pub use system::{joined, random_id, runtime};
