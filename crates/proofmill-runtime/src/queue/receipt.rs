//! What became of each command.

use std::sync::{Arc, OnceLock};

use super::{Queue, Ticket, state::State};
use crate::{Error, Result};

/// How far a command has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It waits in the queue.
    Recorded,
    /// The device has it.
    Submitted,
    /// It has run.
    Finished,
    /// It failed, or the device did before it was seen to finish.
    Failed(Error),
    /// It wasn't run, because of this failure of a command that it depends on.
    Skipped(Error),
}

/// How a command left the queue.
#[derive(Clone, Debug)]
pub(crate) enum Exit {
    Submitted(Ticket),
    /// It had nothing for the device to do.
    Done,
    Failed(Error),
    Skipped(Error),
}

/// A command's exit, once it has one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fate(Arc<OnceLock<Exit>>);

impl Fate {
    pub(crate) fn settle(&self, exit: Exit) {
        self.0.set(exit).expect("a command leaves the queue once");
    }

    /// Whether the device has finished with the command, or will never see it.
    pub(crate) fn is_over(&self, finished: impl Fn(Ticket) -> bool) -> bool {
        self.0
            .get()
            .is_some_and(|exit| !matches!(exit, &Exit::Submitted(ticket) if !finished(ticket)))
    }

    pub(crate) fn outcome(&self, state: &State) -> Outcome {
        match (self.0.get(), state.broken.clone()) {
            (Some(Exit::Failed(error)), _) => Outcome::Failed(error.clone()),
            (Some(Exit::Skipped(cause)), _) => Outcome::Skipped(cause.clone()),
            _ if state.is_over(self) => Outcome::Finished,
            (Some(_), Some(error)) => Outcome::Failed(error),
            (Some(_), None) => Outcome::Submitted,
            (None, Some(error)) => Outcome::Skipped(error),
            (None, None) => Outcome::Recorded,
        }
    }
}

/// Stands for one recorded command. Dropping it has no effect on the command.
#[derive(Clone)]
pub struct Receipt {
    pub(super) queue: Queue,
    pub(super) fate: Fate,
}

impl Receipt {
    /// How far the command has come. It doesn't wait, and submits nothing.
    pub fn outcome(&self) -> Outcome {
        let mut state = self.queue.0.lock();
        // A failure to poll breaks the queue, which the outcome then shows.
        let _ = state.poll();
        self.fate.outcome(&state)
    }

    /// Waits for the command. The error names the command that failed: this, or one before it.
    pub fn wait(&self) -> Result<()> {
        let waited = self.queue.0.wait_for(&self.fate);
        match self.fate.outcome(&self.queue.0.lock()) {
            Outcome::Finished => Ok(()),
            Outcome::Failed(error) | Outcome::Skipped(error) => Err(error),
            Outcome::Recorded | Outcome::Submitted => waited,
        }
    }
}
