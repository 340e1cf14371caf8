//! A circuit's input signals.

use std::fmt;

use ark_ff::PrimeField;
use proofmill_formats::{
    ErrorKind, Source,
    json::{Document, Signal, Signals},
};

use super::log::printable;
use crate::{Error, Result};

/// A circuit's `input.json`.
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

    pub(crate) fn warn_of_reductions<F: PrimeField>(&self) {
        let reduced = self.signals.iter().filter(|signal| signal.is_beyond::<F>());
        let predicate = "has a value beyond the field's modulus, which is reduced";
        self.warn_of(reduced.map(Signal::name), predicate);
    }

    /// It is one line, however many signals there are.
    pub(crate) fn warn_of<'a>(&self, mut names: impl Iterator<Item = &'a str>, predicate: &str) {
        let Some(first) = names.next() else { return };
        let others = match names.count() {
            0 => String::new(),
            count => format!(", like {count} more,"),
        };
        let (file, name) = (printable(&self.name), printable(first));
        tracing::warn!("{file}: the signal {name}{others} {predicate}");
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
