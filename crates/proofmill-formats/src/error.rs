//! Errors in reading and writing files.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// The result of reading or writing a file.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure, shown as one line with the file, the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}: {message}")]
pub struct Error {
    kind: ErrorKind,
    file: String,
    message: String,
}

/// The classes of [`Error`] that a caller may treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An input is missing, forbidden or not a file.
    Unreadable,
    /// An input is truncated, inconsistent or past a limit, or its syntax is wrong.
    Malformed,
    /// An input is another kind of file than the one needed, or is for another curve, protocol or
    /// circuit.
    Mismatch,
    /// An input is well formed, but a value isn't below its modulus, or a point is off the curve,
    /// outside the subgroup or at infinity where it may not be.
    InvalidValue,
    /// The outputs asked for make no sense: one is a folder, an input or another output.
    Usage,
    /// The system failed to read or write.
    Io,
    /// The contents don't fit in memory.
    OutOfMemory,
}

impl Error {
    /// An error about `file`. The message gives the cause and then, after a semicolon, the remedy.
    pub fn new(kind: ErrorKind, file: impl Display, message: impl Display) -> Self {
        Self { kind, file: one_line(file), message: one_line(message) }
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The name of the file at fault.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// Whether the inputs or arguments are at fault, rather than the machine.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self.kind, ErrorKind::Io | ErrorKind::OutOfMemory)
    }
}

/// A writer that streams from a file passes that file's errors on within its own.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// The error for an output that can't be written, or that of the input which was being streamed to it.
pub(crate) fn write_failure(path: &Path, cause: &io::Error) -> Error {
    use io::ErrorKind::*;
    if let Some(of_input) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        return of_input.clone();
    }
    let explanation = match cause.kind() {
        NotFound | NotADirectory => "its folder doesn't exist; create the folder first",
        PermissionDenied => "permission is denied; check the modes of the file and its folder",
        ReadOnlyFilesystem => "the file system is read-only; write it elsewhere",
        StorageFull | QuotaExceeded => "the disk is full; free some space or write it elsewhere",
        FileTooLarge => {
            "it is over the limit on a file's size; check `ulimit -f` and the file system"
        }
        BrokenPipe => "its reader has closed the pipe; check the program that reads it",
        _ => &format!("{cause}; check the path and the disk"),
    };
    let message = format_args!("the output can't be written: {explanation}");
    Error::new(ErrorKind::Io, path.display(), message)
}

/// Escapes control characters, which could come from a file and would reach a terminal or a log.
fn one_line(text: impl Display) -> String {
    let mut line = String::new();
    for character in text.to_string().chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}
