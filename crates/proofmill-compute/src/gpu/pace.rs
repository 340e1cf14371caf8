//! Yielding a leased GPU between slices, and asking others for its memory.
//!
//! Recording is far faster than running, so left alone a whole proof would be on the device before
//! anyone could ask for it. A job that may have to yield therefore stays a little ahead, no more.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use proofmill_runtime::{
    Error as RuntimeError, Receipt,
    lease::{Cancellation, Keeper, Priority, Turn},
};

use super::{Card, Gpu};
use crate::Result;

/// The most unfinished work on a GPU, in full slices, when another launch is added.
const MOST_AHEAD: f64 = 2.0;
/// However short they are, no more launches than this are kept track of.
const MOST_TRACKED: usize = 256;
/// A process that is ending frees its lease some time before the driver frees its memory.
const ENDING_TIME: Duration = Duration::from_secs(3);

type Launches = VecDeque<(Receipt, f64)>;

pub(super) struct Pace {
    turn: Turn,
    /// For each GPU, its latest launches and their sizes.
    recent: Vec<Mutex<Launches>>,
}

impl Gpu {
    /// The same GPUs, asking other processes for memory through the keeper of their own.
    pub fn kept_by(&self, keeper: Keeper) -> Self {
        Self { keeper: Some(Arc::new(keeper)), ..self.clone() }
    }

    /// The same GPUs, for one job. Between slices it sees whether it has been cancelled, and whether
    /// its turn must be given up. The turn lasts as long as the result and its clones.
    pub fn for_job(&self, turn: Option<Turn>, cancellation: Cancellation) -> Self {
        let recent = self.cards().map(|_| Mutex::default()).collect();
        Self {
            pace: turn.map(|turn| Arc::new(Pace { turn, recent })),
            cancellation,
            ..self.clone()
        }
    }

    /// Without a lease nothing is paused, so every job counts as equal.
    pub(super) fn priority(&self) -> Priority {
        self.pace.as_ref().map_or(Priority::Normal, |pace| pace.turn.request().priority)
    }

    /// Asks other processes to leave this much on each GPU, if they don't already.
    pub(super) fn ask_for(&self, bytes: &[usize]) -> Result<()> {
        let (Some(keeper), Some(pace)) = (&self.keeper, &self.pace) else { return Ok(()) };
        Ok(keeper.ask(&pace.turn, bytes)?)
    }

    pub(super) fn ask_for_planned(&self) -> Result<()> {
        self.plan.premises.as_ref().map_or(Ok(()), |premises| self.ask_for(&premises.taken))
    }

    /// Gives way if need be, and returns with the lease and the job's memory.
    pub(super) fn checkpoint(&self) -> Result<()> {
        self.cancellation.check()?;
        let Some(pace) = self.pace.as_ref().filter(|_| !self.on_trial) else { return Ok(()) };
        let Some(since) = pace.turn.checkpoint(|| self.memory.synchronize())? else {
            return Ok(());
        };
        let resumed = Instant::now();
        loop {
            self.ask_for_planned()?;
            match self.memory.restore(since) {
                Err(RuntimeError::OutOfMemory { .. }) if resumed.elapsed() < ENDING_TIME => {
                    thread::sleep(Duration::from_millis(5));
                    pace.turn.checkpoint(|| self.memory.synchronize())?;
                }
                outcome => return Ok(outcome?),
            }
        }
    }
}

impl Pace {
    fn recent(&self, card: Card<'_>) -> MutexGuard<'_, Launches> {
        self.recent[card.index].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Card<'_> {
    /// Records a launch of this many products when it is time to.
    pub(super) fn paced(
        self,
        products: f64,
        launch: impl FnOnce() -> Result<Receipt>,
    ) -> Result<()> {
        self.gpu.checkpoint()?;
        let may_yield = !self.gpu.on_trial && self.gpu.priority() < Priority::Urgent;
        let Some(pace) = self.gpu.pace.as_ref().filter(|_| may_yield) else {
            return launch().map(drop);
        };
        loop {
            let mut recent = pace.recent(self);
            let ahead: f64 = recent.iter().map(|(_, size)| size).sum();
            let is_far = ahead > MOST_AHEAD || recent.len() >= MOST_TRACKED;
            let Some((oldest, _)) = recent.pop_front_if(|_| is_far) else { break };
            drop(recent);
            // A failure shows where its result is read.
            let _ = oldest.wait();
            self.gpu.checkpoint()?;
        }
        let each = self.gpu.tuning.slice_size(self.queue.device().info().multiprocessors);
        let receipt = launch()?;
        pace.recent(self).push_back((receipt, products / each));
        Ok(())
    }
}
