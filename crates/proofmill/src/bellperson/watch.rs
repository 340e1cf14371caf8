//! What ends a synthesis early, and the error that it ends with.

use std::io;

use bellpepper_core::SynthesisError;

use crate::{Cancellation, Error, Result};

/// A synthesis is checked once per this many wires.
const WIRES_BETWEEN_CHECKS: usize = 1 << 12;

pub(super) type Synthesized<T> = std::result::Result<T, SynthesisError>;

/// A circuit's mistake. `ConstraintSystem` can't return it, so it is reported after synthesis.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Misuse {
    #[error("a constraint has a variable that its system never allocated")]
    StrayVariable,
    #[error("it extends its system with one that has no input for the constant")]
    NoConstant,
    #[error("its matrices are beyond the limits of 2^31 wires and 2^32 terms")]
    TooLarge,
    #[error("it has more private wires than the {0} of its parameters")]
    TooManyWires(usize),
    #[error("it reads wires back from its system, which compact parameters don't allow")]
    ReadsWires,
}

/// The default is that of a sub-system, which knows nothing of its job.
#[derive(Default)]
pub(super) struct Watch {
    pub(super) misuse: Option<Misuse>,
    cancellation: Cancellation,
    max_private: Option<usize>,
    next_check: usize,
}

impl Watch {
    pub(super) fn new(cancellation: &Cancellation, max_private: Option<usize>) -> Result<Self> {
        cancellation.check()?;
        let (cancellation, next_check) = (cancellation.clone(), WIRES_BETWEEN_CHECKS);
        Ok(Self { misuse: None, cancellation, max_private, next_check })
    }

    #[inline]
    pub(super) fn note(&mut self, misuse: Option<Misuse>) {
        self.misuse = self.misuse.or(misuse);
    }

    /// Whether a circuit that has this many private wires may allocate another.
    #[inline]
    pub(super) fn allow(&mut self, private: usize) -> Synthesized<()> {
        if private < self.next_check { Ok(()) } else { self.check(private) }
    }

    #[cold]
    fn check(&mut self, private: usize) -> Synthesized<()> {
        self.note(self.max_private.filter(|&max| private > max).map(Misuse::TooManyWires));
        if self.misuse.is_some() || self.cancellation.is_cancelled() {
            return Err(io::Error::other("the synthesis was stopped").into());
        }
        self.next_check = private + WIRES_BETWEEN_CHECKS;
        Ok(())
    }

    /// Judges what the circuit with this name returned.
    pub(super) fn finish(&self, name: &str, outcome: Synthesized<()>) -> Result<()> {
        self.cancellation.check()?;
        let cause = match (outcome, self.misuse) {
            (Ok(()), None) => return Ok(()),
            (Err(error), None) => format!("{error}; check the values that it was given"),
            (_, Some(misuse)) => format!("{misuse}; correct the circuit"),
        };
        Err(Error::Synthesis(format!("{name} can't be synthesized: {cause}")))
    }
}
