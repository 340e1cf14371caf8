//! Admission control: limits on a queue's jobs and bytes.

use std::ops::{Add, Sub};

use proofmill::Priority;
use proofmill_host::size;
use tokio::sync::watch;

use crate::failure::{Code, Outcome};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub jobs: u64,
    pub bytes: u64,
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { jobs: self.jobs + other.jobs, bytes: self.bytes + other.bytes }
    }
}

impl Sub for Load {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { jobs: self.jobs - other.jobs, bytes: self.bytes - other.bytes }
    }
}

impl Load {
    /// Admits a job if it fits within this limit beside the `held` ones. The last eighth of the limit is
    /// reserved for urgent and critical jobs, so that a flood of other jobs can't keep them out.
    pub(crate) fn admits(self, held: Self, bytes: u64, priority: Priority) -> Outcome<()> {
        if bytes > self.bytes {
            return Err(Code::TooLarge.because(format_args!(
                "the request takes {bytes} bytes, and the whole queue holds {}; give the server a larger queue",
                self.bytes
            )));
        }
        let is_full = |held: u64, more: u64, limit: u64| {
            held + more > if priority >= Priority::Urgent { limit } else { limit - limit / 8 }
        };
        if held.jobs > 0
            && (is_full(held.jobs, 1, self.jobs) || is_full(held.bytes, bytes, self.bytes))
        {
            return Err(Code::QueueFull.because(format_args!(
                "the queue is full, with {} jobs and {}; send the request again later",
                held.jobs,
                size::show(held.bytes)
            )));
        }
        Ok(())
    }
}

/// A running total of jobs.
#[derive(Default)]
pub(crate) struct LoadCounter(watch::Sender<Load>);

/// Counts one job in a [`LoadCounter`] until dropped.
pub(crate) struct Reservation(watch::Sender<Load>, Load);

impl LoadCounter {
    /// Counts a job. Also returns the total before it.
    pub(crate) fn add(&self, bytes: u64) -> (Load, Reservation) {
        let (own, mut before) = (Load { jobs: 1, bytes }, Load::default());
        self.0.send_modify(|total| (before, *total) = (*total, *total + own));
        (before, Reservation(self.0.clone(), own))
    }

    pub(crate) fn total(&self) -> Load {
        *self.0.borrow()
    }

    pub(crate) async fn emptied(&self) {
        // `self` owns the sender, so the wait can't fail.
        let _ = self.0.subscribe().wait_for(|total| total.jobs == 0).await;
    }
}

impl Reservation {
    pub(crate) fn resize(&mut self, bytes: u64) {
        let old = std::mem::replace(&mut self.1.bytes, bytes);
        self.0.send_modify(|total| total.bytes = total.bytes - old + bytes);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.send_modify(|total| *total = *total - self.1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_eighth_is_for_urgent_jobs() {
        let refusal = |jobs, bytes, more, priority| {
            let bound = Load { jobs: 16, bytes: 800 };
            bound.admits(Load { jobs, bytes }, more, priority).err().map(|failure| failure.code)
        };
        let full = Some(Code::QueueFull);
        assert_eq!([13, 14].map(|jobs| refusal(jobs, 0, 1, Priority::Normal)), [None, full]);
        assert_eq!([15, 16].map(|jobs| refusal(jobs, 0, 1, Priority::Urgent)), [None, full]);
        assert_eq!([100, 101].map(|more| refusal(1, 600, more, Priority::Normal)), [None, full]);
        assert_eq!([200, 201].map(|more| refusal(1, 600, more, Priority::Urgent)), [None, full]);
        assert_eq!([15, 16].map(|jobs| refusal(jobs, 0, 1, Priority::Critical)), [None, full]);
        let alone = [800, 801].map(|more| refusal(0, 0, more, Priority::Background));
        assert_eq!(alone, [None, Some(Code::TooLarge)]);
    }
}
