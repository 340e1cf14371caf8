//! The status that a command shares with its receipt.

use std::sync::{Arc, OnceLock};

use super::Fence;
use crate::Error;

/// What happened when the queue tried to submit a command.
#[derive(Clone, Debug)]
pub(crate) enum SubmitResult {
    Submitted(Fence),
    /// The command had no work for the device.
    Done,
    Failed(Error),
    Skipped(Error),
}

/// Empty while the command is pending, and set once when it leaves the queue.
#[derive(Clone, Debug, Default)]
pub(crate) struct CommandStatus(Arc<OnceLock<SubmitResult>>);

impl CommandStatus {
    pub(crate) fn set(&self, result: SubmitResult) {
        self.0.set(result).expect("a command leaves the queue once");
    }

    /// Whether the device has finished with the command, or will never see it.
    pub(crate) fn is_over(&self, finished: impl Fn(Fence) -> bool) -> bool {
        self.0.get().is_some_and(
            |result| !matches!(result, &SubmitResult::Submitted(fence) if !finished(fence)),
        )
    }

    pub(crate) fn get(&self) -> Option<&SubmitResult> {
        self.0.get()
    }
}
