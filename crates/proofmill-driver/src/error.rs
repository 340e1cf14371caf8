//! What can go wrong below the runtime.

/// The result of a driver or compiler call.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure of the driver, a device or the kernel compiler.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The machine has no NVIDIA GPU. This is ordinary, and `auto` doesn't warn of it.
    #[error("no NVIDIA GPU was found: {0}")]
    NoGpu(String),
    /// There is a GPU, but it or its driver can't be used. The text says how to fix that.
    #[error("{0}")]
    Unusable(String),
    /// A module isn't cached, and no compiler was found. The text says how to fix that.
    #[error("{0}")]
    NoCompiler(String),
    /// The compiler rejected a module.
    #[error("compiling the kernels of {module} failed:\n{log}")]
    Compile {
        /// The module's name.
        module: String,
        /// What the compiler said.
        log: String,
    },
    /// Text from the user, such as an architecture, can't be accepted.
    #[error("{0}")]
    Invalid(String),
    /// An allocation was refused.
    #[error("the driver could not allocate {bytes} bytes")]
    OutOfMemory {
        /// The size asked for.
        bytes: usize,
    },
    /// A call failed, and the device is still usable.
    #[error("{call} failed: {cause}")]
    Call {
        /// The driver function.
        call: &'static str,
        /// The driver's name and description of the error.
        cause: String,
    },
    /// A sticky error: every later call in this process fails too.
    #[error("the GPU can't be used until this process ends: {0}")]
    Poisoned(String),
}

impl Error {
    pub(crate) fn no_such_device(ordinal: usize, visible: usize) -> Self {
        Self::Invalid(format!(
            "there is no device {ordinal}: {visible} can be seen, counted from 0"
        ))
    }
}

/// The dynamic loader's message, which `libloading` leaves out of its own.
pub(crate) fn loader_message(error: libloading::Error) -> String {
    std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
}
