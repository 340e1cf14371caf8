//! A running job: its lease and its cancellation, and yielding the GPUs between launches.
//!
//! Recording is far faster than running, so an unthrottled job would queue a whole proof on the
//! device before another could ask for the GPU. A job that may be preempted therefore queues only
//! about two launches ahead.

pub(super) mod workers;
pub(super) mod workspace;

use std::{
    collections::VecDeque,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use proofmill_runtime::{
    Error as RuntimeError, Receipt,
    lease::{Cancellation, Priority, Turn},
};

use self::workspace::Workspace;
use super::{Context, Plan};
use crate::Result;

/// A new launch waits while more work than this, in full-size launches, is unfinished on its GPU.
const MAX_WORK_AHEAD: f64 = 2.0;
/// It also waits while this many launches are unfinished, however small they are.
const MAX_LAUNCHES_AHEAD: usize = 256;
/// How long a resumed job retries for its memory. A process that exits releases its lease some time
/// before the driver frees its memory.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(3);

struct Lease {
    turn: Turn,
    /// For each GPU, the launches not yet waited for, each with its size as a part of a full one.
    in_flight: Vec<Mutex<VecDeque<(Receipt, f64)>>>,
}

#[derive(Clone, Default)]
pub(super) struct Job {
    lease: Option<Arc<Lease>>,
    pub(super) cancellation: Cancellation,
    /// Set for a known-answer test, which may launch untested kernels and never yields.
    pub(super) is_self_test: bool,
    pub(super) workspace: Workspace,
}

impl Job {
    pub(super) fn new(context: &Context, turn: Option<Turn>, cancellation: Cancellation) -> Self {
        let in_flight = context.memory.queues().iter().map(|_| Mutex::default()).collect();
        let lease = turn.map(|turn| Arc::new(Lease { turn, in_flight }));
        Self { lease, cancellation, ..Self::default() }
    }

    pub(super) fn has_lease(&self) -> bool {
        self.lease.is_some()
    }

    /// Jobs without a lease are never paused, so they all have the same priority.
    pub(super) fn priority(&self) -> Priority {
        self.lease.as_ref().map_or(Priority::Normal, |lease| lease.turn.request().priority)
    }

    /// Asks other processes to leave this many bytes on each GPU, if they don't already.
    pub(super) fn request_memory(&self, context: &Context, bytes: &[usize]) -> Result<()> {
        let (Some(keeper), Some(lease)) = (&context.keeper, &self.lease) else { return Ok(()) };
        Ok(keeper.ask(&lease.turn, bytes)?)
    }

    pub(super) fn request_planned_memory(&self, context: &Context, plan: &Plan) -> Result<()> {
        plan.inputs.as_ref().map_or(Ok(()), |inputs| self.request_memory(context, &inputs.planned))
    }

    /// Fails if the job is cancelled. If another job wants the GPUs, it yields them, and returns once
    /// it has its lease and its memory back.
    pub(super) fn checkpoint(&self, context: &Context, plan: &Plan) -> Result<()> {
        self.cancellation.check()?;
        let Some(lease) = self.lease.as_ref().filter(|_| !self.is_self_test) else { return Ok(()) };
        let yield_if_asked = || lease.turn.checkpoint(|| context.memory.synchronize());
        let Some(since) = yield_if_asked()? else { return Ok(()) };
        let resumed = Instant::now();
        loop {
            self.request_planned_memory(context, plan)?;
            match context.memory.restore(since) {
                Err(RuntimeError::OutOfMemory { .. }) if resumed.elapsed() < RESTORE_TIMEOUT => {
                    thread::sleep(Duration::from_millis(5));
                    yield_if_asked()?;
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    /// Calls `launch` once the job is no longer too far ahead of this GPU. `size` is the launch's
    /// work, as a part of a full-size launch.
    pub(super) fn throttle(
        &self,
        context: &Context,
        plan: &Plan,
        gpu: usize,
        size: f64,
        launch: impl FnOnce() -> Result<Receipt>,
    ) -> Result<()> {
        self.checkpoint(context, plan)?;
        let may_yield = !self.is_self_test && self.priority() < Priority::Critical;
        let Some(lease) = self.lease.as_ref().filter(|_| may_yield) else {
            return launch().map(drop);
        };
        loop {
            let mut in_flight = lease.in_flight[gpu].lock();
            let ahead: f64 = in_flight.iter().map(|(_, size)| size).sum();
            let is_too_far = ahead > MAX_WORK_AHEAD || in_flight.len() >= MAX_LAUNCHES_AHEAD;
            let Some((oldest, _)) = in_flight.pop_front_if(|_| is_too_far) else { break };
            drop(in_flight);
            // If the launch failed, reading its result reports that.
            let _ = oldest.wait();
            self.checkpoint(context, plan)?;
        }
        let receipt = launch()?;
        lease.in_flight[gpu].lock().push_back((receipt, size));
        Ok(())
    }
}
