//! Why a request or a job has no proof.

use std::{fmt::Display, io, path::Path};

use proofmill::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

pub(crate) type Outcome<T> = Result<T, Failure>;

/// Clients match on these names, and the queue stores them, so none may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Code {
    BadRequest,
    BadInput,
    Unauthorized,
    Forbidden,
    UnknownRoute,
    UnknownCircuit,
    UnknownJob,
    MethodNotAllowed,
    Timeout,
    IdempotencyConflict,
    Cancelled,
    TooLarge,
    UnsupportedMediaType,
    NoGenerator,
    Unsatisfied,
    QueueFull,
    GeneratorFailed,
    ProverFailed,
    WorkerLost,
    CircuitUnavailable,
    StateUnavailable,
    Draining,
    Expired,
    /// A code from a later version of proofmill.
    #[serde(other)]
    Unknown,
}

impl Code {
    pub(crate) fn status(self) -> u16 {
        match self {
            Self::BadRequest | Self::BadInput => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::UnknownRoute | Self::UnknownCircuit | Self::UnknownJob => 404,
            Self::MethodNotAllowed => 405,
            Self::Timeout => 408,
            Self::IdempotencyConflict | Self::Cancelled => 409,
            Self::TooLarge => 413,
            Self::UnsupportedMediaType | Self::NoGenerator => 415,
            Self::Unsatisfied => 422,
            Self::QueueFull => 429,
            Self::GeneratorFailed | Self::ProverFailed | Self::WorkerLost | Self::Unknown => 500,
            Self::CircuitUnavailable | Self::StateUnavailable | Self::Draining | Self::Expired => {
                503
            }
        }
    }

    /// Whether the same input might succeed another time, or on another worker.
    pub(crate) fn is_transient(self) -> bool {
        !matches!(self, Self::BadInput | Self::Unsatisfied)
    }

    pub(crate) fn name(self) -> String {
        serde_json::json!(self).as_str().expect("a code is a string").into()
    }

    /// The message gives the cause and then, after a semicolon, the remedy.
    pub(crate) fn because(self, message: impl Display) -> Failure {
        Failure { code: self, message: message.to_string(), uses_attempt: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub(crate) code: Code,
    pub message: String,
    /// Whether a transient failure counts against the job's attempts, because the job may have caused it.
    #[serde(skip)]
    pub(crate) uses_attempt: bool,
}

impl Failure {
    /// Classifies a library error. One that isn't the fault of the input `name` gets the code `otherwise`.
    pub(crate) fn of_input(error: &Error, name: &str, otherwise: Code) -> Self {
        let code = match error {
            Error::Cancelled => Code::Cancelled,
            Error::File(cause) if cause.is_bad_input() && cause.file() == name => Code::BadInput,
            _ if error.kind() == ErrorKind::Invalid => Code::Unsatisfied,
            _ => otherwise,
        };
        code.because(for_client(error))
    }

    /// For a request whose key or generator changed while in use, or hasn't settled.
    pub(crate) fn unsettled(path: &Path) -> Self {
        Code::CircuitUnavailable.because(format_args!(
            "{:?} is being written, or was changed or removed meanwhile; send the request again",
            path.file_name().unwrap_or_default()
        ))
    }

    pub(crate) fn draining() -> Self {
        Code::Draining.because("the server is shutting down; send the request again")
    }
}

/// An I/O error here means that memory, file descriptors or threads ran out.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Code::ProverFailed
            .because(format_args!("the system refused a resource: {error}; check its limits"))
    }
}

impl From<Failure> for Error {
    fn from(Failure { code, message, .. }: Failure) -> Self {
        let kind = match code {
            Code::Unsatisfied => ErrorKind::Invalid,
            Code::Timeout | Code::Cancelled | Code::QueueFull => ErrorKind::Failure,
            _ if code.status() < 500 => ErrorKind::BadInput,
            _ => ErrorKind::Failure,
        };
        // The text may come from another machine, and goes to a terminal.
        Self::other(kind, message.replace(char::is_control, " "))
    }
}

/// A library error's message. Its remedy for a file of the wrong kind is meant for a command line.
pub(crate) fn for_client(error: &Error) -> String {
    error.to_string().replace("the order of the arguments", "the request's body and Content-Type")
}

/// An error and its causes, on one line.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
