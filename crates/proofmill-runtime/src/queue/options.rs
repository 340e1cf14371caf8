//! How a queue is set up.

use std::time::Duration;

use super::Submitter;

/// How a [`Queue`](crate::Queue) is set up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueueOptions {
    /// The most device memory to take, in bytes. The default is whatever the device can give.
    pub budget: Option<usize>,
    /// The most pinned host memory to take for buffers, in bytes. The default is no limit.
    pub pinned_budget: Option<usize>,
    /// How long a wait may see no progress before the device is considered hung. Dependent commands
    /// are seen to finish together, so this must exceed the time of a whole batch.
    pub hang_deadline: Duration,
    /// Which thread submits batches to the device.
    pub submitter: Submitter,
    /// A batch is submitted when it has this many commands, from 1 to 256.
    pub batch_commands: usize,
    /// Whether to replay a repeated chain of launches as a CUDA graph.
    pub graphs: bool,
    /// Whether to wait after each command, so that an asynchronous fault names the right command.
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
