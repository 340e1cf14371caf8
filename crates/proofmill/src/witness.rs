//! Witnesses.

use std::{any::Any, fmt};

use ark_ec::pairing::Pairing;
use ark_ff::PrimeField;
use proofmill_formats::{ErrorKind, wtns::Wtns};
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
    /// The curve's `Zeroizing<Vec<Integer>>`, each below the modulus.
    values: Box<dyn Any + Send + Sync>,
}

impl Witness {
    /// Reads and checks a `.wtns` file.
    pub fn read(source: Source<'_>) -> Result<Self> {
        let file = Wtns::open(source)?;
        with_curve!(file.curve(), E => Ok(Self::new::<E>(file.name(), file.values::<<E as Pairing>::ScalarField>()?)))
    }

    pub(crate) fn new<E: Curve>(name: &str, values: Zeroizing<Vec<Integer<E>>>) -> Self {
        Self { name: name.into(), curve: E::ID, wires: values.len(), values: Box::new(values) }
    }

    /// The curve in whose scalar field the values lie.
    pub fn curve(&self) -> CurveId {
        self.curve
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The values, if they suit the named key on this curve with this many wires.
    pub(crate) fn values_for<E: Curve>(&self, key: &str, wires: usize) -> Result<&[Integer<E>]> {
        let cause = if self.curve != E::ID {
            format!(
                "the witness is for the curve {}, but the key {key} is for {}",
                self.curve,
                E::ID
            )
        } else if self.wires != wires {
            format!("the witness has {} wires, but the circuit of {key} has {wires}", self.wires)
        } else {
            return Ok(self
                .values
                .downcast_ref::<Zeroizing<Vec<Integer<E>>>>()
                .expect("the values have their curve's type"));
        };
        let message = format!("{cause}; use a witness of the circuit that the key was made for");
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
