//! A call's inputs and its output, each on disk or in memory.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use proofmill::{Error, FileError, FileErrorKind, Result, Source};
use proofmill_formats::output::{Output, Outputs, Role};
use zeroize::Zeroizing;

use crate::prepared::Prepared;

const IN_MEMORY: &str = "the output in memory";

pub(crate) enum File {
    Path(PathBuf),
    Memory {
        name: String,
        bytes: Zeroizing<Vec<u8>>,
    },
    /// A key or a `.wasm` whose bytes were recognised, and so weren't copied.
    Prepared(Arc<Prepared>),
}

impl File {
    /// All of its room is taken at once, since a growing vector would leave copies of a witness behind.
    pub(crate) fn in_memory(name: String, len: i64) -> Option<Self> {
        let mut bytes = Zeroizing::new(Vec::new());
        bytes.try_reserve_exact(len.try_into().ok()?).ok()?;
        Some(Self::Memory { name, bytes })
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        if let Self::Path(path) = self { Some(path) } else { None }
    }

    pub(crate) fn open(&self) -> Result<Source<'_>> {
        match self {
            Self::Path(path) => Ok(Source::open(path)?),
            Self::Memory { name, bytes } => Ok(Source::from_bytes(name, &**bytes)),
            Self::Prepared(_) => unreachable!("a prepared file is only asked of the cache"),
        }
    }
}

/// An error from a writer, which may be passing on that of the file that it reads.
fn failure(cause: io::Error) -> Error {
    let own = |cause| {
        FileError::new(
            FileErrorKind::Io,
            IN_MEMORY,
            format_args!("{cause}; check the free memory and TMPDIR"),
        )
    };
    cause.downcast::<FileError>().unwrap_or_else(own).into()
}

pub(crate) fn to_vec(
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    capacity: usize,
) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(capacity);
    write(&mut bytes).map(|()| bytes).map_err(failure)
}

/// Checks that a secret can be written to `path`, and returns what then writes it whole or not at all.
pub(crate) fn secret_output(path: &Path, inputs: &[File]) -> Result<Outputs> {
    let inputs = Vec::from_iter(inputs.iter().filter_map(File::path));
    Ok(Outputs::prepare(&[Output { path, role: Role::Secret }], &inputs, false)?)
}

/// Runs a step of a ceremony, which writes to a path. Without one, its output passes through a temporary folder
/// into memory. No such output is secret.
pub(crate) fn written<T>(
    path: Option<&Path>,
    step: impl FnOnce(&Path) -> Result<T>,
) -> Result<(T, Option<Vec<u8>>)> {
    if let Some(path) = path {
        return Ok((step(path)?, None));
    }
    let folder = tempfile::tempdir().map_err(failure)?;
    let path = folder.path().join("output");
    Ok((step(&path)?, Some(fs::read(&path).map_err(failure)?)))
}
