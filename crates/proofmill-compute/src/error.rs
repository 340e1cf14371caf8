//! What can go wrong on a back end.

/// The result of a back end's call.
pub type Result<T> = std::result::Result<T, Error>;

/// A back end's failure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The arguments don't fit together: lengths differ, say, or a handle is another back end's.
    #[error("{0}")]
    Mismatch(String),
    /// The kernels can't serve this field, curve or size.
    #[error("{0}")]
    Unsupported(String),
    /// Values that were to be looked up aren't all in their table.
    #[error("\"{values}\" has a value that isn't in the table \"{table}\"")]
    NotInTable {
        /// The values' name.
        values: String,
        /// The table's name.
        table: String,
    },
    /// The host has too little memory.
    #[error("out of host memory: \"{name}\" needs {} MiB", .bytes.div_ceil(1 << 20))]
    OutOfHostMemory {
        /// The slot's name.
        name: String,
        /// Its size.
        bytes: usize,
    },
    /// No plan fits the job into a GPU's budget, or into what other processes leave free.
    #[error(
        "too little GPU memory: this job needs at least {} on each GPU, and has {}",
        size(*.minimum, usize::div_ceil), size(*.available, std::ops::Div::div)
    )]
    TooLittleMemory {
        /// The least budget that the job runs in, in bytes.
        minimum: usize,
        /// What the smallest GPU has for it.
        available: usize,
    },
    /// Kernels gave a wrong answer to a known question.
    #[error("the GPU gave a wrong result in the known-answer test of its {0} kernels")]
    SelfTest(&'static str),
    /// The runtime or the device failed.
    #[error(transparent)]
    Runtime(#[from] proofmill_runtime::Error),
}

/// A size as `--gpu-memory` takes it, rounded as `divide` does.
fn size(bytes: usize, divide: fn(usize, usize) -> usize) -> String {
    let (unit, name) = if bytes < 16 << 20 { (1 << 10, "KiB") } else { (1 << 20, "MiB") };
    format!("{}{name}", divide(bytes, unit))
}

impl From<proofmill_driver::Error> for Error {
    fn from(error: proofmill_driver::Error) -> Self {
        Self::Runtime(error.into())
    }
}

/// Fails with [`Error::Mismatch`] and the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Mismatch(format!($($message)+)));
        }
    };
}
pub(crate) use require;

pub(crate) fn no_thread(cause: impl std::fmt::Display) -> Error {
    proofmill_runtime::Error::Thread(cause.to_string()).into()
}
