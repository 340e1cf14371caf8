//! The outcome of each command.

use super::{
    Queue,
    state::State,
    status::{CommandStatus, SubmitResult},
};
use crate::{Error, Result};

/// How far a command has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It is waiting in the queue.
    Recorded,
    /// It has been submitted to the device.
    Submitted,
    /// It has run.
    Finished,
    /// It failed, or the device did before it was seen to finish.
    Failed(Error),
    /// It wasn't run, because of this failure of a command that it depends on.
    Skipped(Error),
}

impl CommandStatus {
    fn outcome(&self, state: &State) -> Outcome {
        match (self.get(), state.broken.clone()) {
            (Some(SubmitResult::Failed(error)), _) => Outcome::Failed(error.clone()),
            (Some(SubmitResult::Skipped(cause)), _) => Outcome::Skipped(cause.clone()),
            _ if state.is_over(self) => Outcome::Finished,
            (Some(_), Some(error)) => Outcome::Failed(error),
            (Some(_), None) => Outcome::Submitted,
            (None, Some(error)) => Outcome::Skipped(error),
            (None, None) => Outcome::Recorded,
        }
    }
}

/// A handle to one recorded command. Dropping it has no effect on the command.
#[derive(Clone)]
pub struct Receipt {
    pub(super) queue: Queue,
    pub(super) status: CommandStatus,
}

impl Receipt {
    /// How far the command has come. It doesn't wait, and submits nothing.
    pub fn outcome(&self) -> Outcome {
        let mut state = self.queue.0.lock();
        // A failure to poll breaks the queue, which the outcome then shows.
        let _ = state.poll();
        self.status.outcome(&state)
    }

    /// Waits for the command. The error names the command that failed: this, or one before it.
    pub fn wait(&self) -> Result<()> {
        let waited = self.queue.0.wait_for(&self.status);
        match self.status.outcome(&self.queue.0.lock()) {
            Outcome::Finished => Ok(()),
            Outcome::Failed(error) | Outcome::Skipped(error) => Err(error),
            Outcome::Recorded | Outcome::Submitted => waited,
        }
    }
}
