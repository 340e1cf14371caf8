//! From a circom circuit and an input to a witness. It knows no device and no proof system.
//!
//! A `.wasm` has three [tiers](Tier). `module` recognises circom's field library and translates the rest, which
//! `interpreter` runs with concrete values as the plain tier. `trace` runs the same interpreter with symbolic
//! values, and builds a `graph`, which is compiled to a `tape`. `external` has wasmtime, for whatever those decline,
//! and circom's C++ generators.
//!
//! This serves the `proofmill` crate. Only what that exports of it is a stable API.

mod circuit;
mod error;
mod external;
mod field;
mod generator;
mod graph;
mod host;
mod input;
mod interpreter;
mod log;
mod module;
mod shape;
mod tape;
mod trace;
mod watch;
mod wires;

pub use circuit::Tier;
pub use error::{Error, Result};
pub use generator::Generator;
pub use input::Input;
pub use log::LOG_TARGET;
pub use shape::Shape;
pub use trace::Pieces;
pub use watch::{Controls, Limits};
pub use wires::{Values, Wires};
