//! A circuit's input signals.

use std::fmt;

use ark_ec::pairing::Pairing;
use ark_ff::PrimeField;
use proofmill_formats::{
    CurveId, ErrorKind, Source,
    json::{Document, Signal, Signals},
    with_curve,
};
use zeroize::Zeroizing;

use super::log::printable;
use crate::{Error, Result, field::Wide};

/// A circuit's `input.json`.
#[derive(Clone)]
pub struct Input {
    /// What errors call it.
    pub name: String,
    pub(crate) signals: Signals,
}

impl Input {
    /// Reads it.
    pub fn read(source: Source<'_>) -> Result<Self> {
        let file = Document::open(source)?;
        Ok(Self { signals: file.circuit_input()?, name: file.name().into() })
    }

    /// A signal's values, modulo the curve's order.
    pub(crate) fn residues(signal: Signal<'_>, curve: CurveId) -> Zeroizing<Vec<Wide>> {
        let mut residues = Zeroizing::new(Vec::with_capacity(signal.count()));
        with_curve!(curve, E => {
            let values = signal.values::<<E as Pairing>::ScalarField>();
            residues.extend(values.map(|value| Wide(value.into_bigint().0)));
        });
        residues
    }

    /// The warning is one line, however many signals there are.
    pub(crate) fn warn_of_reductions(&self, curve: CurveId) {
        let is_beyond = |signal: &Signal<'_>| with_curve!(curve, E => signal.is_beyond::<<E as Pairing>::ScalarField>());
        let mut reduced = self.signals.iter().filter(is_beyond);
        let Some(first) = reduced.next() else { return };
        let others = match reduced.count() {
            0 => String::new(),
            count => format!(", like {count} more,"),
        };
        let (file, name) = (printable(&self.name), printable(first.name()));
        tracing::warn!(
            "{file}: the signal {name}{others} has a value beyond the field's modulus, which is reduced"
        );
    }

    pub(crate) fn misfit(&self, cause: impl fmt::Display) -> Error {
        proofmill_formats::Error::new(
            ErrorKind::Mismatch,
            &self.name,
            format_args!("{cause}; give each input of the circuit once, and no others"),
        )
        .into()
    }

    pub(crate) fn refused(&self, message: &str) -> Error {
        Error::Assertion { input: self.name.clone(), message: printable(message) }
    }
}

/// Shows no value.
impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Input({:?}, {} signals)", self.name, self.signals.iter().count())
    }
}
