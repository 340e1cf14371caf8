//! The library's prover: its proofs, its threads, and what it does when something is wrong.

mod faults;
mod leases;
mod memory;
mod proofs;
mod support;
mod sweep;
