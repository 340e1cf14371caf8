//! How a queue is set up.

use std::{fmt, sync::Arc, time::Duration};

/// Who hands a queue's batches to the device.
///
/// Whoever it is, a thread that has to wait submits what it can itself, so a full queue never
/// deadlocks. Only closures are kept for the context's thread.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Submitter {
    /// The thread that fills or flushes a batch. Every thread is the context's thread.
    #[default]
    Recorder,
    /// A thread of the queue's own. It may outlive the last handle to finish its work, so
    /// [`synchronize`](crate::Queue::synchronize) before the process ends.
    OwnThread,
    /// The caller, through [`Queue::drive`](crate::Queue::drive). This function is called whenever
    /// work waits, and must not block. The context's thread is the last one to drive, and at first
    /// the one that made the queue.
    Caller(Arc<dyn Fn() + Send + Sync>),
}

impl fmt::Debug for Submitter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Recorder => "Recorder",
            Self::OwnThread => "OwnThread",
            Self::Caller(_) => "Caller",
        })
    }
}

/// How a [`Queue`](crate::Queue) is set up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueueOptions {
    /// The most device memory to take, in bytes. The default is whatever the device can give.
    pub budget: Option<usize>,
    /// The most pinned host memory to take for buffers, in bytes. The default is no limit.
    pub pinned_budget: Option<usize>,
    /// How long a wait may see no progress before the device is taken to be hung. Dependent
    /// commands are seen to finish together, so it must exceed the time of a whole batch.
    pub hang_deadline: Duration,
    /// Who submits.
    pub submitter: Submitter,
    /// A batch is submitted when it has this many commands, from 1 to 256.
    pub batch_commands: usize,
    /// Whether to replay a repeated chain of launches as a CUDA graph.
    pub graphs: bool,
    /// Whether to wait after each command, so that an asynchronous fault names the one at fault.
    pub debug: bool,
}

impl Default for QueueOptions {
    fn default() -> Self {
        Self {
            budget: None,
            pinned_budget: None,
            hang_deadline: Duration::from_secs(60),
            submitter: Submitter::default(),
            batch_commands: 64,
            graphs: true,
            debug: false,
        }
    }
}
