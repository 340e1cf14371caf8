//! Computing a witness from a circuit's input.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use proofmill_witness::{Controls, Generator, Pieces};

use super::{Limits, Witness};
use crate::{Error, Job, Result, Source};

/// A circuit's `input.json`. Its `Debug` form shows no value.
#[derive(Debug)]
pub struct Input(proofmill_witness::Input);

impl Input {
    /// Reads it. Integers of any length are exact, quoted or not, and may be negative or, in quotes, hexadecimal.
    /// Booleans are 0 and 1, arrays may be nested, and objects are buses.
    pub fn read(source: Source<'_>) -> Result<Self> {
        Ok(Self(proofmill_witness::Input::read(source)?))
    }
}

/// A circuit's witness generator. Threads may share it.
pub struct Calculator {
    generator: Generator,
    /// What each calculation may take.
    pub limits: Limits,
}

impl Calculator {
    /// Opens circom's `.wasm`, or its compiled C++ generator. A file whose name ends in `.wasm` is never
    /// run as a program.
    ///
    /// A `.wasm` gets no access to the host. A program has the
    /// user's rights, and is run as `PROGRAM INPUT.json OUT.wtns` on files in memory.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { generator: Generator::open(path.as_ref())?, limits: Limits::default() })
    }

    /// Reads a `.wasm`, and refuses anything else.
    pub fn from_wasm(source: Source<'_>) -> Result<Self> {
        Ok(Self { generator: Generator::from_wasm(source, None)?, limits: Limits::default() })
    }

    fn controls(&self, job: &Job) -> Controls {
        let cancellation = job.cancellation.clone();
        let is_cancelled = Arc::new(move || cancellation.is_cancelled());
        Controls { limits: self.limits, is_cancelled, ..Controls::default() }
    }

    /// Computes a witness, unless the job is cancelled. A failed assertion is [`Error::Assertion`].
    ///
    /// A `.wasm` that is used again is traced in the background, which makes later witnesses many times faster.
    /// That tape stays in memory.
    pub fn calculate(&self, Input(input): &Input, job: &Job) -> Result<Witness> {
        let wires = self.generator.calculate(input, &self.controls(job))?;
        Ok(Witness::new(&format!("the witness of {}", input.name), wires))
    }

    /// Traces a `.wasm` now, and writes its tape to the user's cache, where later processes find it.
    ///
    /// The circuit must accept the sample, which should be typical and not secret: a tape shows the widths of its
    /// values, and the loop counts and indices that they lead to.
    pub fn precompile(&self, Input(sample): &Input, job: &Job) -> Result<Tape> {
        let bytes = self.generator.trace(sample, Pieces::Large, &self.controls(job))?.ok_or_else(|| {
            Error::Calculator(format!(
                "{}: it can't be traced within the limits; its witnesses are still computed, without a tape",
                self.generator.name()
            ))
        })?;
        Ok(Tape { path: self.generator.save_tape(&bytes)?, bytes: bytes.len() })
    }
}

/// What [`Calculator::precompile`] wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tape {
    /// The file.
    pub path: PathBuf,
    /// Its size.
    pub bytes: usize,
}
