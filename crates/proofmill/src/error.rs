//! What can go wrong, and whose fault it is.

use proofmill_compute::Error as ComputeError;
use proofmill_driver::Error as DriverError;
use proofmill_host::Refused;
use proofmill_runtime::Error as RuntimeError;

/// The result of a proofmill call.
pub type Result<T> = std::result::Result<T, Error>;

/// Why there is no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is bad, or couldn't be read or written.
    #[error(transparent)]
    File(#[from] proofmill_formats::Error),
    /// A setting or an argument makes no sense.
    #[error("{0}")]
    Usage(String),
    /// A row fails, or the proof was computed twice with the same result and doesn't verify.
    #[error(
        "{witness}: the witness doesn't satisfy the circuit of {key}{}; \
         compute the witness again from the circuit that the key was made for",
        .row.map_or(", or that key is damaged".into(), |row| format!(": row {row} is the first that fails"))
    )]
    #[non_exhaustive]
    Unsatisfied {
        /// The witness's name.
        witness: String,
        /// The key's name.
        key: String,
        /// The first failing row, counting from 0, if it can be told. A PLONK circuit begins with its
        /// public signals' rows.
        row: Option<usize>,
    },
    /// A tree file has a node that its leaves, or its sector, don't give.
    #[error(
        "{file}: node {index} of row {row}, at byte {offset}, is the first that is wrong; build the tree again"
    )]
    #[non_exhaustive]
    BadNode {
        /// The file's name.
        file: String,
        /// The node's height above the leaves.
        row: u32,
        /// Its number in that row.
        index: u64,
        /// Its place in the file.
        offset: u64,
    },
    /// The circuit refused its input.
    #[error("{input}: an assertion of the circuit fails: {message}; correct the input")]
    #[non_exhaustive]
    Assertion {
        /// The input's name.
        input: String,
        /// The circuit's own words.
        message: String,
    },
    /// A bellperson circuit failed, or misused its constraint system.
    #[error("{0}")]
    Synthesis(String),
    /// A witness generator ran out of time or memory, or crashed.
    #[error("{0}")]
    Calculator(String),
    /// A well-formed proof fails the verifier's equation.
    #[error("the proof is invalid for this verification key and these public signals")]
    InvalidProof,
    /// A ceremony's file fails its verification. The message names it, and the contribution or section.
    #[error("{0}")]
    Unverified(String),
    /// A device gave different answers to the same question.
    #[error("{0} computed a wrong result; run `proofmill doctor`, or choose another device")]
    WrongResult(String),
    /// No GPU can be used until this process ends.
    #[error("{0}; start the program again to use the GPU")]
    Poisoned(String),
    /// The GPU is being avoided, and there is no other.
    #[error("{device} is set aside for a while, after this fault: {cause}")]
    #[non_exhaustive]
    SetAside {
        /// The GPU.
        device: String,
        /// How it failed.
        cause: String,
    },
    /// The job's [`Cancellation`](crate::Cancellation) was used.
    #[error("the job was cancelled")]
    Cancelled,
    /// A device is missing, too small or failing.
    #[error("{0}{advice}", advice = advice(.0))]
    Device(ComputeError),
    /// The operating system gave no random bytes.
    #[error("the system's random generator failed: {0}")]
    Randomness(String),
    /// A failure of the calling program's own, such as one that a callback returns.
    #[error("{message}")]
    #[non_exhaustive]
    Other {
        /// Whose fault it is.
        kind: ErrorKind,
        /// The cause, and the way out.
        message: String,
    },
}

/// The classes of [`Error`], which are the command line's exit codes 1, 2 and 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A proof or a ceremony is invalid, or the witness doesn't satisfy the circuit.
    Invalid,
    /// Bad usage, or a bad input file.
    BadInput,
    /// A device, resource or I/O failure.
    Failure,
}

impl Error {
    /// Makes an [`Other`](Self::Other).
    pub fn other(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Other { kind, message: message.into() }
    }

    /// The error for a refusal of host memory to what has this name.
    pub(crate) fn host_memory(name: &str) -> impl Fn(Refused) -> Self {
        move |Refused(bytes)| ComputeError::OutOfHostMemory { name: name.into(), bytes }.into()
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Unsatisfied { .. }
            | Self::BadNode { .. }
            | Self::Assertion { .. }
            | Self::Unverified(_)
            | Self::InvalidProof => ErrorKind::Invalid,
            Self::Usage(_) | Self::Synthesis(_) => ErrorKind::BadInput,
            Self::Other { kind, .. } => *kind,
            Self::File(error) if error.is_bad_input() => ErrorKind::BadInput,
            _ => ErrorKind::Failure,
        }
    }

    pub(crate) fn runtime(&self) -> Option<&RuntimeError> {
        if let Self::Device(ComputeError::Runtime(error)) = self { Some(error) } else { None }
    }

    /// Whether the cause is just that the machine has no GPU.
    pub fn is_no_gpu(&self) -> bool {
        matches!(self.runtime(), Some(RuntimeError::Driver(DriverError::NoGpu(_))))
    }
}

fn advice(error: &ComputeError) -> &'static str {
    match error {
        ComputeError::TooLittleMemory { .. }
        | ComputeError::Runtime(RuntimeError::OutOfMemory { .. }) => {
            "; allow it more GPU memory, or use the CPU"
        }
        ComputeError::SelfTest(_) | ComputeError::Runtime(RuntimeError::Command { .. }) => {
            "; run `proofmill doctor`, or use the CPU"
        }
        _ => "",
    }
}

impl From<ComputeError> for Error {
    fn from(error: ComputeError) -> Self {
        match error {
            ComputeError::Runtime(error) if error.is_poisoned() => {
                Self::Poisoned(error.to_string())
            }
            ComputeError::Runtime(RuntimeError::Driver(DriverError::Invalid(message))) => {
                Self::Usage(message)
            }
            ComputeError::Runtime(RuntimeError::Cancelled) => Self::Cancelled,
            other => Self::Device(other),
        }
    }
}

impl From<RuntimeError> for Error {
    fn from(error: RuntimeError) -> Self {
        ComputeError::from(error).into()
    }
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        ComputeError::from(error).into()
    }
}

impl From<proofmill_witness::Error> for Error {
    fn from(error: proofmill_witness::Error) -> Self {
        use proofmill_witness::Error as Cause;
        match error {
            Cause::File(error) => Self::File(error),
            Cause::Usage(message) => Self::Usage(message),
            Cause::Assertion { input, message } => Self::Assertion { input, message },
            Cause::Failed(message) => Self::Calculator(message),
            Cause::Cancelled => Self::Cancelled,
        }
    }
}
