//! The library's prover: its proofs, its threads, and what it does when something is wrong.

mod batches;
mod bellperson;
mod blinding;
mod case;
mod ceremony;
mod confirmed;
mod faults;
mod leases;
mod memory;
mod opencl;
mod plonk;
mod proofs;
mod support;
mod sweep;
mod trees;
mod tuning;
