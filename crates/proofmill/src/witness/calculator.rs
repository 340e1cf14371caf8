//! Computing a witness from a circuit's input.

use std::{path::Path, sync::Arc};

use proofmill_witness::Generator;

use super::{Limits, Witness};
use crate::{Job, Result, Source};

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
    /// A `.wasm` gets no access to the host, and what it is compiled to is cached. A program has the
    /// user's rights, and is run as `PROGRAM INPUT.json OUT.wtns` on files in memory.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { generator: Generator::open(path.as_ref())?, limits: Limits::default() })
    }

    /// Compiles a `.wasm`, and refuses anything else.
    pub fn from_wasm(source: Source<'_>) -> Result<Self> {
        Ok(Self { generator: Generator::from_wasm(source, None)?, limits: Limits::default() })
    }

    /// Computes a witness, unless the job is cancelled. A failed assertion is [`Error::Assertion`](crate::Error::Assertion).
    pub fn calculate(&self, Input(input): &Input, job: &Job) -> Result<Witness> {
        let cancellation = job.cancellation.clone();
        let is_cancelled = Arc::new(move || cancellation.is_cancelled());
        let wires = self.generator.calculate(input, self.limits, is_cancelled)?;
        Ok(Witness::new(&format!("the witness of {}", input.name), wires))
    }
}
