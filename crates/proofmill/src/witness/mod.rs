//! Witnesses: reading them, computing them from a circuit's input, and checking them.

mod calculator;
mod check;
#[cfg(feature = "wasm")]
mod host;
mod input;
mod log;
#[cfg(feature = "wasm")]
mod names;
mod program;
#[cfg(feature = "wasm")]
mod wasm;
mod watch;

use std::{
    any::Any,
    fmt,
    io::{self, Write},
};

pub use calculator::Calculator;
pub use check::{Check, Violation};
pub use input::Input;
pub use log::LOG_TARGET;
pub use watch::Limits;

use ark_ec::pairing::Pairing;
use ark_ff::PrimeField;
use proofmill_formats::{
    ErrorKind,
    wtns::{self, Wtns},
};
use proofmill_host::Secrets;
use zeroize::Zeroizing;

use crate::{
    CurveId, Result, Source,
    curve::{Curve, with_curve},
};

pub(crate) type Integer<E> = <<E as Pairing>::ScalarField as PrimeField>::BigInt;

/// The value of every wire of a circuit. It is cleared from memory when dropped.
pub struct Witness {
    name: String,
    curve: CurveId,
    wires: usize,
    /// The curve's `Secrets<Integer>`, each below the modulus.
    values: Box<dyn Any + Send + Sync>,
}

impl Witness {
    /// Reads and checks a `.wtns` file.
    pub fn read(source: Source<'_>) -> Result<Self> {
        let file = Wtns::open(source)?;
        with_curve!(file.curve(), E => Ok(Self::new::<E>(file.name(), file.values::<<E as Pairing>::ScalarField>()?)))
    }

    pub(crate) fn new<E: Curve>(name: &str, mut values: Zeroizing<Vec<Integer<E>>>) -> Self {
        let values = Secrets::from(std::mem::take(&mut *values));
        Self { name: name.into(), curve: E::ID, wires: values.len(), values: Box::new(values) }
    }

    /// The curve in whose scalar field the values lie.
    pub fn curve(&self) -> CurveId {
        self.curve
    }

    /// The number of values, the constant 1 included.
    pub fn wires(&self) -> usize {
        self.wires
    }

    /// Writes it as a `.wtns`, byte for byte as snarkjs does.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        with_curve!(self.curve, E => wtns::write::<<E as Pairing>::ScalarField>(self.values::<E>(), &mut out))
    }

    fn values<E: Curve>(&self) -> &[Integer<E>] {
        self.values
            .downcast_ref::<Secrets<Integer<E>>>()
            .expect("the values have their curve's type")
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The values, if they suit the named key on this curve with this many wires.
    pub(crate) fn values_for<E: Curve>(&self, key: &str, wires: usize) -> Result<&[Integer<E>]> {
        let cause = if self.curve != E::ID {
            format!("the witness is for the curve {}, but {key} is for {}", self.curve, E::ID)
        } else if self.wires != wires {
            format!("the witness has {} wires, but the circuit of {key} has {wires}", self.wires)
        } else {
            return Ok(self.values::<E>());
        };
        let message = format!("{cause}; use a witness of the circuit that it was made for");
        Err(proofmill_formats::Error::new(ErrorKind::Mismatch, &self.name, message).into())
    }
}

/// The first `count` values after the constant.
pub(crate) fn public_signals<E: Curve>(values: &[Integer<E>], count: usize) -> Vec<E::ScalarField> {
    let element = |&value| E::ScalarField::from_bigint(value).expect("a witness is reduced");
    values[1..=count].iter().map(element).collect()
}

/// Shows no value.
impl fmt::Debug for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Witness({:?}, {}, {} wires)", self.name, self.curve, self.wires)
    }
}
