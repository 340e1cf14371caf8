//! The proving service: what `proofmill serve`, `worker`, `loadtest` and `prove --server` run.
//!
//! Its stable interface is HTTP, which `docs/service.md` describes. The items here are for the command
//! line, and are not a stable API.

mod admission;
mod backoff;
mod catalog;
mod client;
mod failure;
mod http;
mod jobs;
pub mod loadtest;
mod metrics;
mod payload;
mod phase;
mod pipeline;
mod probe;
mod prover;
mod queue;
mod run;
mod semaphore;
mod settings;
mod stamp;
mod state;
mod store;
mod sweeper;
mod system;
mod throttle;
mod worker;

pub use client::{Client, RemoteProof};
pub use prover::Launcher;
pub use run::{serve, work};
pub use settings::{Connection, Serve, Work};
