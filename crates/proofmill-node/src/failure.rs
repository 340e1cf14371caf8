//! The stable `code` of each error.

use napi_derive::napi;
use proofmill::{Error, ErrorKind, FileErrorKind};

/// What JavaScript makes an `Error` of.
#[napi(object, object_from_js = false)]
pub struct Failure {
    /// Programs match on these, so none may change.
    pub code: String,
    /// The cause, and the way out.
    pub message: String,
}

impl Failure {
    pub(crate) fn panic() -> Self {
        Self { code: "INTERNAL".into(), message: "proofmill panicked, which is a bug in it".into() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Cancelled => "ABORT_ERR",
            Error::Usage(_) => "BAD_ARGUMENT",
            Error::Assertion { .. } => "ASSERT_FAILED",
            Error::Unsatisfied { .. } => "UNSATISFIED",
            Error::Calculator(_) => "GENERATOR_FAILED",
            Error::File(cause) => match cause.kind() {
                FileErrorKind::Unreadable => "UNREADABLE",
                FileErrorKind::Usage => "BAD_ARGUMENT",
                FileErrorKind::Io => "IO_FAILED",
                FileErrorKind::OutOfMemory => "OUT_OF_MEMORY",
                _ => "BAD_INPUT",
            },
            _ if error.kind() == ErrorKind::Failure => "PROVER_FAILED",
            _ => "BAD_INPUT",
        };
        // Circuits' tests commonly look for these words of snarkjs's.
        let lead = if code == "ASSERT_FAILED" { "Assert Failed. " } else { "" };
        Self { code: code.into(), message: format!("{lead}{error}") }
    }
}
