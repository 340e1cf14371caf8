//! What lasts from job to job: the open devices, their memory, and the kernels loaded on them.

pub(super) mod library;
mod program;
pub(super) mod self_test;
pub(super) mod source;

use std::sync::Arc;

use proofmill_runtime::{Memory, lease::Keeper};

use self::library::Library;
pub use self::program::{Program, kernel_digest, kernel_sources};
use crate::{Needs, Tuning};

type ChooseTuning = dyn Fn(&Needs) -> Tuning + Send + Sync;

/// A set of open GPUs. Clones share their memory and kernels.
#[derive(Clone)]
pub(super) struct Context {
    pub(super) memory: Memory,
    /// Gives each new plan its tuning. Without it, a plan keeps the tuning of the one before.
    pub(super) choose_tuning: Option<Arc<ChooseTuning>>,
    /// One for each GPU.
    libraries: Arc<[Library]>,
    /// Negotiates memory with the other processes on these GPUs.
    pub(super) keeper: Option<Arc<Keeper>>,
}

impl Context {
    pub(super) fn new(memory: Memory) -> Self {
        let libraries = memory.queues().iter().map(|_| Library::default()).collect();
        Self { memory, choose_tuning: None, libraries, keeper: None }
    }
}
