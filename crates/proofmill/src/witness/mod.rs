//! Witnesses: reading them, computing them from a circuit's input, and checking them.

mod calculator;
mod check;

use std::{
    fmt,
    io::{self, Write},
};

use ark_ff::{BigInt, PrimeField};
pub use calculator::{Calculator, Input, Tape};
pub use check::{Check, Violation};
use proofmill_compute::{Scalar, Scalars};
use proofmill_formats::ErrorKind;
use proofmill_witness::Values;
pub(crate) use proofmill_witness::Wires;
pub use proofmill_witness::{LOG_TARGET, Limits};

use crate::{CurveId, Result, Source, curve::Curve};

/// The value of every wire of a circuit. It is cleared from memory when dropped.
pub struct Witness {
    name: String,
    wires: Wires,
}

impl Witness {
    /// Reads and checks a `.wtns` file.
    pub fn read(source: Source<'_>) -> Result<Self> {
        Ok(Self { name: source.name().into(), wires: Wires::read(source)? })
    }

    pub(crate) fn new(name: &str, wires: Wires) -> Self {
        Self { name: name.into(), wires }
    }

    /// The curve in whose scalar field the values lie.
    pub fn curve(&self) -> CurveId {
        self.wires.curve()
    }

    /// The number of values, the constant 1 included.
    pub fn wires(&self) -> usize {
        self.wires.count()
    }

    /// Whether a [tape](Calculator::precompile) computed it. An input that is unlike the tape's sample is left to
    /// the slower interpreter.
    pub fn is_from_tape(&self) -> bool {
        self.wires.is_from_tape
    }

    /// Writes it as a `.wtns`, byte for byte as snarkjs does.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        self.wires.write(&mut out)
    }

    /// Writes it in the form that it has in memory, which for a circuit of bits is a small part of a `.wtns`. Only
    /// [`read_packed`](Self::read_packed) of the same release reads that, so it is for passing between processes.
    pub fn write_packed(&self, mut out: impl Write) -> io::Result<()> {
        self.wires.write_packed(&mut out)
    }

    /// Reads and checks what [`write_packed`](Self::write_packed) wrote.
    pub fn read_packed(name: &str, bytes: &[u8]) -> Result<Self> {
        Ok(Self::new(name, Wires::read_packed(name, bytes)?))
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The values, if they suit the named key on this curve with this many wires.
    pub(crate) fn values_for<E: Curve>(&self, key: &str, wires: usize) -> Result<&Wires> {
        let cause = if self.curve() != E::ID {
            format!("the witness is for the curve {}, but {key} is for {}", self.curve(), E::ID)
        } else if self.wires() != wires {
            format!("the witness has {} wires, but the circuit of {key} has {wires}", self.wires())
        } else {
            return Ok(&self.wires);
        };
        let message = format!("{cause}; use a witness of the circuit that it was made for");
        Err(proofmill_formats::Error::new(ErrorKind::Mismatch, &self.name, message).into())
    }
}

/// A wire's value.
pub(crate) fn element<F: PrimeField<BigInt = BigInt<4>>>(wires: &Wires, wire: usize) -> F {
    F::from_bigint(wires.get(wire)).expect("a witness is reduced")
}

/// The first `count` values after the constant.
pub(crate) fn public_signals<E: Curve>(wires: &Wires, count: usize) -> Vec<E::ScalarField> {
    (1..=count).map(|wire| element(wires, wire)).collect()
}

/// The values as a back end takes them.
pub(crate) fn scalars<F: Scalar<BigInt = BigInt<4>>>(wires: &Wires) -> Scalars<'_, F> {
    match wires.values() {
        Values::Whole(integers) => Scalars::Integers(integers),
        Values::Packed(packed) => Scalars::Packed(packed),
    }
}

/// Shows no value.
impl fmt::Debug for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Witness({:?}, {}, {} wires)", self.name, self.curve(), self.wires())
    }
}
