//! From a circom circuit and an input to a witness. It knows no device and no proof system.
//!
//! This serves the `proofmill` crate. Only what that exports of it is a stable API.

mod calculator;
mod error;
mod external;
mod input;
mod log;
#[cfg(feature = "wasm")]
mod module;
mod watch;
mod wires;

pub use calculator::{Generator, Shape};
pub use error::{Error, Result};
pub use input::Input;
pub use log::LOG_TARGET;
pub use watch::{IsCancelled, Limits};
pub use wires::Wires;
