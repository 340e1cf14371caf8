//! Why there is no witness.

use std::fmt;

/// The result of a calculation.
pub type Result<T> = std::result::Result<T, Error>;

/// Why there is no witness.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The generator's file or the input's is bad.
    File(proofmill_formats::Error),
    /// This build or this machine can't run the generator.
    Usage(String),
    /// The circuit refused its input.
    Assertion {
        /// The input's name.
        input: String,
        /// The circuit's own words.
        message: String,
    },
    /// The generator ran out of time or memory, or crashed.
    Failed(String),
    /// The caller cancelled the calculation.
    Cancelled,
}

impl From<proofmill_formats::Error> for Error {
    fn from(error: proofmill_formats::Error) -> Self {
        Self::File(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(error) => error.fmt(f),
            Self::Usage(message) | Self::Failed(message) | Self::Assertion { message, .. } => {
                f.write_str(message)
            }
            Self::Cancelled => f.write_str("cancelled"),
        }
    }
}

impl std::error::Error for Error {}
