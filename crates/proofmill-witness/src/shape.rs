//! A circuit's curve and sizes.

use proofmill_formats::CurveId;

/// What a `.wasm` says of its circuit.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The curve in whose scalar field it computes.
    pub curve: CurveId,
    /// The length of a witness.
    pub wires: usize,
    /// The number of values in an input.
    pub inputs: usize,
}
