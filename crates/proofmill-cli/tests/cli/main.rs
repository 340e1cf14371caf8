//! The `proofmill` command, run as a user runs it, with snarkjs as the judge of its files.

#[macro_use]
mod support;

mod bad_input;
mod bench;
mod ceremony;
mod dev_setup;
mod drop_in;
mod export;
mod failures;
mod fflonk;
mod files;
mod generators;
mod inputs;
mod inspect;
mod leases;
mod machine;
mod manual;
mod options;
mod plonk;
mod protection;
mod prove;
mod real_circuit;
mod solidity;
mod tools;
mod trees;
mod tune;
mod verify;
