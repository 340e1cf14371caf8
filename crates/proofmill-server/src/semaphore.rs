//! A semaphore whose waiters are served by priority.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use proofmill::Priority;
use tokio::sync::oneshot;

/// The weight of a job that takes a whole place.
pub(crate) const WHOLE: usize = 64;

/// How many jobs are running, or what they weigh, by priority.
#[derive(Clone, Copy, Default)]
pub(crate) struct Running(pub(crate) [usize; Priority::ALL.len()]);

impl Running {
    /// Running jobs of lower priority don't count: the new job starts beside them, and they yield the device.
    pub(crate) fn has_room(self, priority: Priority, width: usize) -> bool {
        self.0[priority as usize..].iter().sum::<usize>() < width
    }
}

type Rank = (Reverse<Priority>, u64);

#[derive(Default)]
struct Waiters {
    running: Running,
    arrived: u64,
    /// Each with its weight.
    waiting: BTreeMap<Rank, (oneshot::Sender<()>, usize)>,
}

#[derive(Clone)]
pub(crate) struct PrioritySemaphore {
    pub(crate) width: usize,
    waiters: Arc<Mutex<Waiters>>,
}

/// A job's place among the waiters, and then among those that run, until it is dropped.
pub(crate) struct Permit {
    semaphore: PrioritySemaphore,
    rank: Rank,
    weight: usize,
}

impl PrioritySemaphore {
    pub(crate) fn new(width: usize) -> Self {
        Self { width, waiters: Arc::default() }
    }

    /// Waits behind higher priorities, and behind earlier arrivals of the same. The job takes `weight` out
    /// of [`WHOLE`] of a place.
    pub(crate) async fn enter(&self, priority: Priority, weight: usize) -> Permit {
        let (sender, opened) = oneshot::channel();
        let permit = {
            let mut waiters = self.waiters.lock();
            waiters.arrived += 1;
            let rank = (Reverse(priority), waiters.arrived);
            waiters.waiting.insert(rank, (sender, weight));
            self.advance(&mut waiters);
            Permit { semaphore: self.clone(), rank, weight }
        };
        opened.await.expect("a waiter is removed only by its own permit, or to be let in");
        permit
    }

    fn advance(&self, waiters: &mut Waiters) {
        while let Some(first) = waiters.waiting.first_entry()
            && let (Reverse(priority), _) = *first.key()
            && waiters.running.has_room(priority, self.width * WHOLE)
        {
            let (opener, weight) = first.remove();
            waiters.running.0[priority as usize] += weight;
            // If the waiter was cancelled, dropping its permit releases the slot.
            let _ = opener.send(());
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let (Self { semaphore, rank, weight }, mut waiters) =
            (&*self, self.semaphore.waiters.lock());
        if waiters.waiting.remove(rank).is_none() {
            waiters.running.0[rank.0.0 as usize] -= weight;
        }
        semaphore.advance(&mut waiters);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::{Priority::*, PrioritySemaphore, WHOLE};

    #[test]
    fn jobs_go_by_priority_then_arrival_and_never_wait_for_lower_ones() {
        let semaphore = PrioritySemaphore::new(1);
        let enter = |priority| Box::pin(semaphore.enter(priority, WHOLE));
        let low = enter(Background).now_or_never().unwrap();
        let running = enter(Normal).now_or_never().unwrap();
        let [mut last, mut gone, mut first, mut second] =
            [Background, Normal, Normal, Normal].map(enter);
        for waiter in [&mut last, &mut gone, &mut first, &mut second] {
            assert!(waiter.now_or_never().is_none());
        }
        assert!(enter(Urgent).now_or_never().is_some());
        drop((gone, running, low));
        let passed = first.now_or_never().unwrap();
        assert!((&mut second).now_or_never().is_none());
        drop(passed);
        assert!((&mut last).now_or_never().is_none());
        assert!(second.now_or_never().is_some());
        assert!(last.now_or_never().is_some());
    }

    #[test]
    fn light_jobs_share_a_place() {
        let semaphore = PrioritySemaphore::new(1);
        let entered = [(); 5].map(|()| semaphore.enter(Normal, WHOLE / 4).now_or_never());
        assert_eq!(entered.each_ref().map(Option::is_some), [true, true, true, true, false]);
    }
}
