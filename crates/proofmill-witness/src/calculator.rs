//! Opening a circuit's witness generator, and running it.

use std::path::{Path, PathBuf};

use proofmill_formats::{CurveId, Kind, Source, read_wasm};

#[cfg(feature = "wasm")]
use crate::module::{names, wasm::Compiled};
use crate::{Input, IsCancelled, Limits, Result, Wires, external::program, watch::Watch};

enum Code {
    #[cfg(feature = "wasm")]
    Wasm(Compiled),
    Program(PathBuf),
}

/// A circuit's witness generator. Threads may share it.
pub struct Generator {
    name: String,
    code: Code,
}

/// What a `.wasm` says of its circuit.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The curve in whose scalar field it computes.
    pub curve: CurveId,
    /// The length of a witness.
    pub wires: usize,
    /// The number of values in an input.
    pub inputs: usize,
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

    /// Reads a `.wasm`, and refuses anything else. Its signals' names are looked for near `path`.
    pub fn from_wasm(source: Source<'_>, path: Option<&Path>) -> Result<Self> {
        let (name, bytes) = (source.name().to_owned(), read_wasm(&source)?);
        #[cfg(feature = "wasm")]
        {
            let symbols = path.map(names::files_near).unwrap_or_default();
            Ok(Self { code: Code::Wasm(Compiled::new(&name, &bytes, symbols)?), name })
        }
        #[cfg(not(feature = "wasm"))]
        {
            let _ = (bytes, path);
            Err(crate::Error::Usage(format!(
                "{name}: WebAssembly can't be run; build with the feature `wasm`"
            )))
        }
    }

    /// Computes a witness.
    pub fn calculate(&self, input: &Input, limits: Limits, cancel: IsCancelled) -> Result<Wires> {
        let watch = Watch::start(&self.name, limits, cancel);
        match &self.code {
            #[cfg(feature = "wasm")]
            Code::Wasm(compiled) => compiled.calculate(input, watch),
            Code::Program(path) => program::calculate(path, input, &watch),
        }
    }

    /// A `.wasm`'s shape. A program doesn't tell.
    pub fn shape(&self) -> Result<Option<Shape>> {
        match &self.code {
            #[cfg(feature = "wasm")]
            Code::Wasm(compiled) => {
                let never = std::sync::Arc::new(|| false);
                compiled.shape(Watch::start(&self.name, Limits::default(), never)).map(Some)
            }
            Code::Program(_) => Ok(None),
        }
    }
}
