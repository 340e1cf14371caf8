//! The watchdog that tells a slow device from a hung one, and the backoff between polls.

use std::{
    thread,
    time::{Duration, Instant},
};

/// A wait yields this long before sleeping, since a sleep overshoots by more than a short kernel.
const YIELD_FOR: Duration = Duration::from_millis(2);
const POLL_INTERVAL: Duration = Duration::from_micros(20);

/// How many groups have finished, and how many commands have left the queue.
pub(super) type Progress = (u64, u64);

/// Remembers when a waiting thread last saw the queue make progress.
pub(super) struct Watchdog {
    progress: Progress,
    since: Instant,
}

impl Watchdog {
    pub(super) fn new(progress: Progress) -> Self {
        Self { progress, since: Instant::now() }
    }

    /// How long the queue has made no progress. Time spent in a closure doesn't count.
    pub(super) fn stall(&mut self, progress: Progress, is_in_closure: bool) -> Duration {
        let now = Instant::now();
        if progress != self.progress {
            *self = Self::new(progress);
        } else if is_in_closure {
            self.since = now.checked_sub(YIELD_FOR).unwrap_or(now);
        } else {
            return now - self.since;
        }
        Duration::ZERO
    }

    pub(super) fn pause(&self) {
        if self.since.elapsed() < YIELD_FOR {
            thread::yield_now()
        } else {
            thread::sleep(POLL_INTERVAL)
        }
    }
}
