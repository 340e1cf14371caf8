//! Letting only as many jobs run at once as fit in memory together.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::{Memory, Placement};
use crate::{MemoryUse, Result};

/// Shares are counted in whole parts of this, so that they add up exactly.
const WHOLE: u32 = 1 << 10;

/// What a job asks of a [`Memory`].
#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    /// To run beside others, as long as all their shares add up to at most 1.
    Share {
        /// Its share.
        share: f64,
        /// What as many such jobs as may run at once count on having, on each GPU.
        bytes: Vec<usize>,
    },
    /// To run alone, with this many bytes on each GPU in one piece, which all of its buffers are cut
    /// from. However their sizes change, the driver is then never called.
    Exclusive(Vec<usize>),
}

#[derive(Default)]
struct Line {
    /// The shares of the running jobs.
    load: u32,
    /// How many of those jobs may still record commands.
    recording: usize,
    arrived: u64,
    admitted: u64,
}

#[derive(Default)]
pub(super) struct Gate {
    line: Mutex<Line>,
    moved: Condvar,
}

impl Gate {
    pub(super) fn is_idle(&self) -> bool {
        self.line().load == 0
    }
    fn line(&self) -> MutexGuard<'_, Line> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A job's turn. Dropping it ends the turn.
#[must_use]
pub struct Admission {
    memory: Memory,
    share: u32,
    is_recording: bool,
}

impl Memory {
    /// Waits until the claim can be met. Jobs are admitted in order of arrival, so a thread must not
    /// ask while it has an admission already. The placement counts as used, so others make way.
    pub fn admit(&self, placement: &Placement, claim: &Claim) -> Result<Admission> {
        let (share, bytes) = match claim {
            Claim::Share { share, bytes } => {
                (((share * f64::from(WHOLE)).ceil() as u32).clamp(1, WHOLE), bytes)
            }
            Claim::Exclusive(bytes) => (WHOLE, bytes),
        };
        let gate = &self.0.gate;
        let mut line = gate.line();
        let ticket = line.arrived;
        line.arrived += 1;
        let waits = |line: &mut Line| line.admitted != ticket || line.load + share > WHOLE;
        line = gate.moved.wait_while(line, waits).unwrap_or_else(PoisonError::into_inner);
        (line.admitted, line.load) = (ticket + 1, line.load + share);
        line.recording += 1;
        drop(line);
        gate.moved.notify_all();

        let admission = Admission { memory: self.clone(), share, is_recording: true };
        self.pages().note_use(&placement.recency);
        let exclusive = matches!(claim, Claim::Exclusive(_));
        for (gpu, (queue, &bytes)) in self.queues().iter().zip(bytes).enumerate() {
            // An arena that is too small has to go, and everything in it.
            if queue.arena_size().map_or(exclusive, |size| size < bytes) {
                self.pages().evict_all(gpu)?;
                let MemoryUse { in_use, budget, .. } = queue.memory_use();
                if exclusive {
                    queue.reserve_arena(bytes.min(budget - in_use))
                } else {
                    queue.trim()
                }?;
            }
        }
        Ok(admission)
    }
}

impl Admission {
    /// Ends the turn, once the secrets that the job released have been cleared. While other jobs
    /// run, the last of them waits for that instead.
    pub fn finish(mut self) -> Result<()> {
        if self.stop_recording() == 0 { self.memory.synchronize() } else { Ok(()) }
    }

    /// Returns how many others still are.
    fn stop_recording(&mut self) -> usize {
        let mut line = self.memory.0.gate.line();
        line.recording -= usize::from(std::mem::take(&mut self.is_recording));
        line.recording
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.stop_recording();
        self.memory.pages().release_stream_buffers();
        self.memory.0.gate.line().load -= self.share;
        self.memory.0.gate.moved.notify_all();
    }
}
