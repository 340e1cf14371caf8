//! Copies between the buffers of different queues.
//!
//! One queue makes the copy, and the other doesn't track it. So the host orders the two: it waits
//! until the other queue has finished with its region, and then until the copy has finished.

use super::{Queue, Receipt, command::Command, hazards::Access};
use crate::{Region, Result};

impl Queue {
    /// Waits until the host or another queue may read these regions, or write those marked `true`.
    /// Fails if a command that wrote to one of their buffers failed.
    pub(crate) fn wait_for_regions(&self, regions: &[(Region<'_>, bool)]) -> Result<()> {
        let accesses: Vec<_> =
            regions.iter().map(|&(region, writes)| Access::new(region, writes)).collect();
        let mut state = self.0.submit_all()?;
        state.swap_in_for(&accesses)?;
        let users = state.hazards.conflicts(&accesses);
        let state = self
            .0
            .wait_until(state, |state| users.iter().all(|&user| state.streams.is_finished(user)))?;
        state.hazards.failure(&accesses).map_or(Ok(()), Err)
    }
}

struct CrossCopy<'a> {
    to: Region<'a>,
    from: Region<'a>,
    /// Whether the source's queue makes the copy. It does for a copy from a device to the host,
    /// since only that device can read the source.
    pushed: bool,
}

impl<'a> CrossCopy<'a> {
    fn new(to: Region<'a>, from: Region<'a>) -> Self {
        Self { to, from, pushed: to.buffer.is_pinned() && !from.buffer.is_pinned() }
    }

    fn copying_queue(&self) -> &Queue {
        if self.pushed { self.from } else { self.to }.buffer.queue()
    }

    /// The other queue's region, and whether it is written.
    fn foreign(&self) -> (Region<'_>, bool) {
        (if self.pushed { self.to } else { self.from }, self.pushed)
    }

    fn record(&self) -> Result<Receipt> {
        let (foreign, writes) = self.foreign();
        self.copying_queue().record(Command::copy(self.to, self.from).ignoring(foreign, writes))
    }

    /// Waits for the copy. If it isn't seen to finish it may still touch both buffers, so both
    /// queues are marked broken, and never free them.
    fn finish(&self, receipt: &Receipt) -> Result<()> {
        receipt.wait().inspect_err(|error| {
            if !self.copying_queue().0.lock().is_over(&receipt.status) {
                for region in [self.to, self.from] {
                    region.buffer.queue.0.lock().mark_broken(error.clone());
                }
            }
        })
    }
}

/// Makes the copies, each given as (destination, source), and waits for them. A copy between two
/// devices needs peer access from the destination to the source.
pub(crate) fn copy_across(queues: &[Queue], copies: &[(Region<'_>, Region<'_>)]) -> Result<()> {
    queues.iter().for_each(|queue| queue.0.lock().cross_copies += 1);
    let outcome = copy_and_wait(queues, copies);
    queues.iter().for_each(|queue| queue.0.lock().cross_copies -= 1);
    outcome
}

fn copy_and_wait(queues: &[Queue], copies: &[(Region<'_>, Region<'_>)]) -> Result<()> {
    let copies_across: Vec<_> = copies.iter().map(|&(to, from)| CrossCopy::new(to, from)).collect();
    queues.iter().try_for_each(Queue::flush)?;
    for queue in queues {
        let foreign = copies_across.iter().map(CrossCopy::foreign);
        queue.wait_for_regions(&Vec::from_iter(
            foreign.filter(|(region, _)| queue.owns(region.buffer)),
        ))?;
    }
    // Wait for every copy that was recorded, even after a failure.
    let receipts: Vec<_> = copies_across.iter().map(CrossCopy::record).collect();
    let mut outcome = queues.iter().try_for_each(Queue::flush);
    for (crossing, receipt) in copies_across.iter().zip(receipts) {
        outcome = outcome.and(receipt.and_then(|receipt| crossing.finish(&receipt)));
    }
    outcome
}
