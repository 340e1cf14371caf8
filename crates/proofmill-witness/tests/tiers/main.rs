//! Every tier against wasmtime, which runs the module as circom wrote it.

mod corpus;
mod faults;
mod operators;
mod random;
mod support;
