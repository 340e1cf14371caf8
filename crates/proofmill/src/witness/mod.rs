//! Witnesses: reading them, computing them from a circuit's input, and checking them.

mod calculator;
mod check;

use std::{
    fmt,
    io::{self, Write},
};

use ark_ff::{BigInt, PrimeField};
pub use calculator::{Calculator, Input};
pub use check::{Check, Violation};
use proofmill_formats::ErrorKind;
use proofmill_witness::Wires;
pub use proofmill_witness::{LOG_TARGET, Limits};

use crate::{CurveId, Result, Source, curve::Curve};

/// A wire's value, in either curve's scalar field and not in Montgomery form.
pub(crate) type Integer = BigInt<4>;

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
        self.wires.values().len()
    }

    /// Writes it as a `.wtns`, byte for byte as snarkjs does.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        self.wires.write(&mut out)
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The values, if they suit the named key on this curve with this many wires.
    pub(crate) fn values_for<E: Curve>(&self, key: &str, wires: usize) -> Result<&[Integer]> {
        let cause = if self.curve() != E::ID {
            format!("the witness is for the curve {}, but {key} is for {}", self.curve(), E::ID)
        } else if self.wires() != wires {
            format!("the witness has {} wires, but the circuit of {key} has {wires}", self.wires())
        } else {
            return Ok(self.wires.values());
        };
        let message = format!("{cause}; use a witness of the circuit that it was made for");
        Err(proofmill_formats::Error::new(ErrorKind::Mismatch, &self.name, message).into())
    }
}

/// The first `count` values after the constant.
pub(crate) fn public_signals<E: Curve>(values: &[Integer], count: usize) -> Vec<E::ScalarField> {
    let element = |&value| E::ScalarField::from_bigint(value).expect("a witness is reduced");
    values[1..=count].iter().map(element).collect()
}

/// Shows no value.
impl fmt::Debug for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Witness({:?}, {}, {} wires)", self.name, self.curve(), self.wires())
    }
}
