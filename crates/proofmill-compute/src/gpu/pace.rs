//! Yielding a leased GPU between slices.
//!
//! Recording is far faster than running, so left alone a whole proof would be on the device before
//! anyone could ask for it. A job that may have to yield therefore stays a little ahead, no more.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use proofmill_runtime::{
    Receipt,
    lease::{Priority, SharedLease},
};

use super::{Card, Gpu};
use crate::Result;

/// The most unfinished work on a GPU, in full slices, when another launch is added.
const MOST_AHEAD: f64 = 2.0;
/// However short they are, no more launches than this are kept track of.
const MOST_TRACKED: usize = 256;

type Launches = VecDeque<(Receipt, f64)>;

pub(super) struct Pace {
    lease: Arc<SharedLease>,
    /// For each GPU, its latest launches and their sizes.
    recent: Vec<Mutex<Launches>>,
}

impl Gpu {
    /// The same GPUs, yielding between slices whenever this lease is held and must be given up.
    pub fn leased(&self, lease: Arc<SharedLease>) -> Self {
        let recent = self.cards().map(|_| Mutex::default()).collect();
        Self { pace: Some(Arc::new(Pace { lease, recent })), ..self.clone() }
    }

    /// The lease that its jobs are to join.
    pub fn lease(&self) -> Option<&SharedLease> {
        self.pace.as_ref().map(|pace| &*pace.lease)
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
        let Some(pace) = self.gpu.pace.as_ref().filter(|_| !self.gpu.on_trial) else {
            return launch().map(drop);
        };
        loop {
            pace.lease.checkpoint(|| self.gpu.memory.synchronize())?;
            let mut recent = pace.recent(self);
            let ahead: f64 = recent.iter().map(|(_, size)| size).sum();
            let is_far = ahead > MOST_AHEAD || recent.len() >= MOST_TRACKED;
            let Some((oldest, _)) = recent.pop_front_if(|_| is_far) else { break };
            drop(recent);
            // A failure shows where its result is read.
            let _ = oldest.wait();
        }
        let receipt = launch()?;
        if pace.lease.priority() < Priority::Urgent {
            let each = self.gpu.tuning.slice_size(self.queue.device().info().multiprocessors);
            pace.recent(self).push_back((receipt, products / each));
        }
        Ok(())
    }
}
