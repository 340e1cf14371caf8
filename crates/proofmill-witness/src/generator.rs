//! Opening a circuit's witness generator, and running it.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use proofmill_formats::{Kind, Source, read_wasm};

use crate::{
    Controls, Error, Input, Pieces, Result, Shape, Tier, Wires, circuit::Circuit,
    external::program, host::names, watch::Watch,
};

enum Code {
    Wasm(Arc<Circuit>),
    Program(PathBuf),
}

/// A circuit's witness generator. Threads may share it.
pub struct Generator {
    name: String,
    code: Code,
}

impl Generator {
    /// Opens a `.wasm` or a program. A file whose name ends in `.wasm` is never run as a program.
    pub fn open(path: &Path) -> Result<Self> {
        let source = Source::open(path)?;
        let is_named_wasm =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wasm"));
        if Kind::of_source(&source)? != Kind::Program || is_named_wasm {
            return Self::from_wasm(source, Some(path));
        }
        // With a folder in it, a name isn't looked for in PATH.
        Ok(Self { name: source.name().into(), code: Code::Program(Path::new(".").join(path)) })
    }

    /// Reads a `.wasm` and any tape that is cached for it. Its signals' names are looked for near `path`.
    pub fn from_wasm(source: Source<'_>, path: Option<&Path>) -> Result<Self> {
        let (name, symbols) =
            (source.name().to_owned(), path.map(names::files_near).unwrap_or_default());
        Ok(Self {
            code: Code::Wasm(Circuit::new(&name, read_wasm(&source)?, symbols)?.into()),
            name,
        })
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Computes a witness on the fastest tier that can. The second that needs the plain tier is traced in the
    /// background, and its tape is kept in memory.
    pub fn calculate(&self, input: &Input, controls: &Controls) -> Result<Wires> {
        let watch = Watch::start(&self.name, controls);
        let outcome = match &self.code {
            Code::Wasm(circuit) => circuit.calculate(input, &watch),
            Code::Program(path) => program::calculate(path, input, &watch),
        };
        let curve = match &outcome {
            Ok(wires) => Some(wires.curve()),
            Err(Error::Assertion { .. }) => self.shape()?.map(|shape| shape.curve),
            Err(_) => None,
        };
        curve.inspect(|&curve| input.warn_of_reductions(curve));
        outcome
    }

    /// A `.wasm`'s shape. A program doesn't tell.
    pub fn shape(&self) -> Result<Option<Shape>> {
        let watch = Watch::start(&self.name, &Controls::default());
        self.circuit().ok().map(|circuit| circuit.shape(&watch)).transpose()
    }

    fn circuit(&self) -> Result<&Circuit> {
        match &self.code {
            Code::Wasm(circuit) => Ok(circuit),
            Code::Program(_) => Err(Error::Usage(format!(
                "{}: this is a program; give the circuit's .wasm",
                self.name
            ))),
        }
    }

    /// Computes a witness on one tier of a `.wasm`, or returns `None` if that would leave the input to the next.
    pub fn calculate_on(
        &self,
        tier: Tier,
        input: &Input,
        controls: &Controls,
    ) -> Result<Option<Wires>> {
        self.circuit()?.calculate_on(tier, input, &Watch::start(&self.name, controls))
    }

    /// Traces a `.wasm` with a sample input that it accepts, keeps the tape, and returns its bytes. There is none
    /// if the module can't be traced within the limits.
    pub fn trace(
        &self,
        sample: &Input,
        pieces: Pieces,
        controls: &Controls,
    ) -> Result<Option<Vec<u8>>> {
        self.circuit()?.trace(sample, pieces, controls)
    }

    /// Keeps a tape that [`trace`](Self::trace) made for the same module, and returns whether it could be read.
    pub fn load_tape(&self, bytes: &[u8]) -> bool {
        self.circuit().is_ok_and(|circuit| circuit.load_tape(bytes))
    }

    /// Writes such a tape to the user's cache, where later processes find it. Returns its path.
    pub fn save_tape(&self, bytes: &[u8]) -> Result<PathBuf> {
        self.circuit()?.save_tape(bytes)
    }
}

impl Drop for Generator {
    fn drop(&mut self) {
        if let Code::Wasm(circuit) = &self.code {
            circuit.is_closed.store(true, Relaxed);
        }
    }
}
