//! Running a generator with something other than our own engine.

pub(crate) mod program;
#[cfg(feature = "wasm")]
pub(crate) mod wasm;
