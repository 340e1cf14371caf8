//! Admission control: letting only as many jobs run at once as fit in memory together.

use std::{collections::VecDeque, time::Duration};

use parking_lot::{Condvar, Mutex};

use super::{Memory, Placement};
use crate::{Result, cancellation::Cancellation, priority::Priority};

/// A share of 1 in fixed point. Shares are integers so that they add up exactly.
const FULL_SHARE: u32 = 1 << 10;
/// How often a waiting job checks whether it has been cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The memory that a job needs in order to be admitted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Reservation {
    /// The job runs together with others, as long as all their shares add up to at most 1.
    Share {
        /// The fraction of `bytes` that this job uses.
        share: f64,
        /// Bytes needed on each GPU by all the jobs that may run together.
        bytes: Vec<usize>,
    },
    /// The job runs alone, in an arena of this many bytes on each GPU. All of its buffers are
    /// suballocated from the arena, so it makes no driver allocation however their sizes change. A device
    /// without virtual memory has no arena.
    Exclusive(Vec<usize>),
}

impl Reservation {
    /// The job's share, out of [`FULL_SHARE`].
    fn share(&self) -> u32 {
        match self {
            Self::Share { share, .. } => {
                ((share * f64::from(FULL_SHARE)).ceil() as u32).clamp(1, FULL_SHARE)
            }
            Self::Exclusive(_) => FULL_SHARE,
        }
    }

    pub(super) fn share_of(&self, bytes: usize) -> usize {
        bytes / FULL_SHARE as usize * self.share() as usize
    }

    pub(super) fn bytes(&self) -> &[usize] {
        let (Self::Share { bytes, .. } | Self::Exclusive(bytes)) = self;
        bytes
    }
}

/// The running and waiting jobs of one priority.
#[derive(Default)]
struct Jobs {
    /// The sum of the running jobs' shares.
    load: u32,
    /// How many running jobs may still record commands.
    recording: usize,
    arrivals: u64,
    waiting: VecDeque<u64>,
}

#[derive(Default)]
pub(super) struct Gate {
    /// One for each priority. A job never waits here for one of lower priority: the lease has
    /// paused that job, and its memory is reclaimed if needed.
    by_priority: Mutex<[Jobs; Priority::ALL.len()]>,
    changed: Condvar,
}

impl Gate {
    pub(super) fn is_idle(&self) -> bool {
        self.by_priority.lock().iter().all(|jobs| jobs.load == 0)
    }
}

/// Permission for a job to run. Dropping it lets waiting jobs in.
#[must_use]
pub struct Admission {
    memory: Memory,
    priority: Priority,
    share: u32,
    is_recording: bool,
}

impl Memory {
    /// Waits until the reservation fits. Jobs of one priority are admitted in order of arrival, so
    /// a thread that already has an admission must not ask for another. The placement becomes the
    /// most recently used, so other placements are evicted first.
    ///
    /// Running jobs of a lower priority are assumed to be paused. They should call
    /// [`restore`](Self::restore) when they resume.
    pub fn admit(
        &self,
        placement: &Placement,
        reservation: &Reservation,
        priority: Priority,
        cancellation: &Cancellation,
    ) -> Result<Admission> {
        let (gate, own, share) = (&self.0.gate, priority as usize, reservation.share());
        let mut by_priority = gate.by_priority.lock();
        let arrival = by_priority[own].arrivals;
        by_priority[own].arrivals += 1;
        by_priority[own].waiting.push_back(arrival);
        while by_priority[own].waiting[0] != arrival || by_priority[own].load + share > FULL_SHARE {
            cancellation
                .check()
                .inspect_err(|_| by_priority[own].waiting.retain(|&other| other != arrival))?;
            gate.changed.wait_for(&mut by_priority, POLL_INTERVAL);
        }
        let preempts =
            by_priority[own].load == 0 && by_priority[..own].iter().any(|jobs| jobs.load > 0);
        let jobs = &mut by_priority[own];
        jobs.waiting.pop_front();
        jobs.load += share;
        jobs.recording += 1;
        drop(by_priority);
        gate.changed.notify_all();

        let admission = Admission { memory: self.clone(), priority, share, is_recording: true };
        self.pages().touch_placement(placement);
        self.make_room_for(reservation, preempts)?;
        Ok(admission)
    }
}

impl Admission {
    /// Ends the admission, after waiting until the secrets that the job released have been cleared.
    /// If other jobs are still recording, the last of them does the waiting.
    pub fn finish(mut self) -> Result<()> {
        if self.stop_recording() == 0 { self.memory.synchronize() } else { Ok(()) }
    }

    /// Returns how many other jobs of this priority are still recording.
    fn stop_recording(&mut self) -> usize {
        let jobs = &mut self.memory.0.gate.by_priority.lock()[self.priority as usize];
        jobs.recording -= usize::from(std::mem::take(&mut self.is_recording));
        jobs.recording
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.stop_recording();
        self.memory.pages().release_stream_buffers();
        self.memory.0.gate.by_priority.lock()[self.priority as usize].load -= self.share;
        self.memory.0.gate.changed.notify_all();
    }
}
