//! What can go wrong on a queue, with memory or with a lease.

use std::{path::PathBuf, time::Duration};

/// The result of a runtime call.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure of the runtime or of the device beneath it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The driver failed outside any one command.
    #[error(transparent)]
    Driver(#[from] proofmill_driver::Error),
    /// A command failed. Everything computed from its output has the same error.
    #[error("the GPU command \"{command}\" failed: {cause}")]
    Command {
        /// The command's label, and the name of what it writes.
        command: String,
        /// What the driver said.
        cause: proofmill_driver::Error,
    },
    /// A buffer fits neither the budget nor the device.
    #[error(
        "out of GPU memory: \"{name}\" needs {} MiB, and {} MiB of the {} MiB available are in use",
        .bytes.div_ceil(1 << 20), .in_use >> 20, .available >> 20
    )]
    OutOfMemory {
        /// The buffer's name.
        name: String,
        /// Its size in bytes, as the pool rounds it.
        bytes: usize,
        /// The bytes that the queue's other buffers hold.
        in_use: usize,
        /// The budget, or less if the device has no more.
        available: usize,
    },
    /// A pinned buffer fits neither its budget nor the host.
    #[error(
        "out of pinned host memory: \"{name}\" needs {} MiB more", .bytes.div_ceil(1 << 20)
    )]
    OutOfPinnedMemory {
        /// The buffer's name.
        name: String,
        /// Its size in bytes.
        bytes: usize,
        /// The bytes that the queue's other pinned buffers hold. It is zero for a staging block.
        in_use: usize,
    },
    /// A slot has this key already.
    #[error("there is already a slot {0}")]
    DuplicateSlot(String),
    /// No slot has this key.
    #[error("there is no slot {0}")]
    MissingSlot(String),
    /// The folder of GPU locks can't be used.
    #[error(
        "the lock folder {} can't be used: {cause}; set PROOFMILL_LOCK_DIR to a folder that all \
         users of these GPUs can write, or give --no-lease", .folder.display()
    )]
    LockFolder {
        /// The folder.
        folder: PathBuf,
        /// What the system said.
        cause: String,
    },
    /// One of bellperson's lock files exists and can't be locked, so it may be using the GPU.
    #[error(
        "bellperson's lock {} can't be used: {cause}; make it readable by all users, or give --no-lease \
         if no bellperson runs here", .file.display()
    )]
    #[non_exhaustive]
    BellpersonLock {
        /// The file.
        file: PathBuf,
        /// What the system said.
        cause: String,
    },
    /// A request asks for no GPU, or for more than it names.
    #[error("a lease of {count} GPUs can't be had from {among}")]
    LeaseSize {
        /// How many it asks for.
        count: usize,
        /// How many it names.
        among: usize,
    },
    /// The wait for a lease timed out. The text names the holders and earlier waiters.
    #[error("no GPU became free in {0:?}: {1}")]
    LeaseTimeout(Duration, String),
    /// The caller cancelled.
    #[error("the job was cancelled")]
    Cancelled,
    /// A recorded closure failed: its label, and its error.
    #[error("the command \"{0}\" failed: {1}")]
    Closure(String, String),
    /// A closure waited for a command that can't start until the closure ends.
    #[error("a closure on the queue waited for a later command")]
    WaitInClosure,
    /// A closure was next in the queue, and the context's thread never drove the queue.
    #[error(
        "nothing has driven the queue for {0:?}; call `Queue::drive` when told that work waits"
    )]
    NotDriven(Duration),
    /// A thread couldn't be started.
    #[error("a thread can't be started: {0}")]
    Thread(String),
    /// The device finished nothing before the deadline.
    #[error("the GPU has made no progress for {0:?}, and is taken to be hung")]
    Hung(Duration),
}

impl Error {
    /// Whether the device stays unusable until the process ends.
    pub fn is_poisoned(&self) -> bool {
        use proofmill_driver::Error::Poisoned;
        matches!(
            self,
            Self::Hung(_) | Self::Driver(Poisoned(_)) | Self::Command { cause: Poisoned(_), .. }
        )
    }
}
