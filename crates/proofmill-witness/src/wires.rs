//! The values of a circuit's wires.

use std::io::{self, Write};

use ark_ec::pairing::Pairing;
use ark_ff::BigInt;
use proofmill_formats::{
    CurveId, Source, with_curve,
    wtns::{self, Wtns},
};
use proofmill_host::Secrets;

use crate::Result;

/// The value of every wire of a circuit, each below the modulus. They are cleared when dropped.
pub struct Wires {
    curve: CurveId,
    values: Secrets<BigInt<4>>,
}

impl Wires {
    /// Takes values that are below the modulus of the curve's scalar field.
    pub fn new(curve: CurveId, values: Secrets<BigInt<4>>) -> Self {
        Self { curve, values }
    }

    /// Reads and checks a `.wtns` file.
    pub fn read(source: Source<'_>) -> Result<Self> {
        let file = Wtns::open(source)?;
        let mut values =
            with_curve!(file.curve(), E => file.values::<<E as Pairing>::ScalarField>())?;
        Ok(Self::new(file.curve(), std::mem::take(&mut *values).into()))
    }

    /// Writes a `.wtns`, byte for byte as snarkjs does.
    pub fn write(&self, mut out: &mut dyn Write) -> io::Result<()> {
        with_curve!(self.curve, E => wtns::write::<<E as Pairing>::ScalarField>(&self.values, &mut out))
    }

    /// The curve in whose scalar field the values lie.
    pub fn curve(&self) -> CurveId {
        self.curve
    }

    /// The values, beginning with the constant 1.
    pub fn values(&self) -> &[BigInt<4>] {
        &self.values
    }
}
