//! circom's `.wasm` witness calculators.

mod host;
pub(crate) mod names;
pub(crate) mod wasm;
