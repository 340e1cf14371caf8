//! Copies between the buffers of different queues.
//!
//! One queue makes the copy, and the other knows nothing of it. So the host orders them: it waits
//! until the other queue is done with its region, and then until the copy has ended.

use super::{Queue, Receipt, command::Command, hazards::Access};
use crate::{Region, Result};

impl Queue {
    /// Waits until these regions could be read, or written where marked, by somebody else. It fails
    /// if a command that wrote one of their buffers has.
    pub(crate) fn settle(&self, regions: &[(Region<'_>, bool)]) -> Result<()> {
        let accesses: Vec<_> =
            regions.iter().map(|&(region, writes)| Access::new(region, writes)).collect();
        let mut state = self.0.submit_all()?;
        state.fetch_stowed(&accesses)?;
        let users = state.hazards.conflicts(&accesses);
        let state = self
            .0
            .wait_until(state, |state| users.iter().all(|&user| state.streams.is_finished(user)))?;
        state.hazards.failure(&accesses).map_or(Ok(()), Err)
    }
}

struct Crossing<'a> {
    to: Region<'a>,
    from: Region<'a>,
    /// Whether the source's queue makes the copy, as only that device can read it into the host.
    pushed: bool,
}

impl<'a> Crossing<'a> {
    fn new(to: Region<'a>, from: Region<'a>) -> Self {
        Self { to, from, pushed: to.buffer.is_pinned() && !from.buffer.is_pinned() }
    }

    fn maker(&self) -> &Queue {
        if self.pushed { self.from } else { self.to }.buffer.queue()
    }

    /// The other queue's region, and whether it is written.
    fn foreign(&self) -> (Region<'_>, bool) {
        (if self.pushed { self.to } else { self.from }, self.pushed)
    }

    fn record(&self) -> Result<Receipt> {
        let (foreign, writes) = self.foreign();
        self.maker().record(Command::copy(self.to, self.from).ignoring(foreign, writes))
    }

    /// A copy that can't be seen to end may yet touch both buffers, so neither is ever freed.
    fn finish(&self, receipt: &Receipt) -> Result<()> {
        receipt.wait().inspect_err(|error| {
            if !self.maker().0.lock().is_over(&receipt.fate) {
                for region in [self.to, self.from] {
                    region.buffer.queue.0.lock().give_up(error.clone());
                }
            }
        })
    }
}

/// Makes copies, each given as its destination and its source, and waits for them. Where both ends
/// are on devices, the destination's must reach the source's.
pub(crate) fn copy_across(queues: &[Queue], copies: &[(Region<'_>, Region<'_>)]) -> Result<()> {
    queues.iter().for_each(|queue| queue.0.lock().lent += 1);
    let outcome = copy_lent(queues, copies);
    queues.iter().for_each(|queue| queue.0.lock().lent -= 1);
    outcome
}

fn copy_lent(queues: &[Queue], copies: &[(Region<'_>, Region<'_>)]) -> Result<()> {
    let crossings: Vec<_> = copies.iter().map(|&(to, from)| Crossing::new(to, from)).collect();
    queues.iter().try_for_each(Queue::flush)?;
    for queue in queues {
        let foreign = crossings.iter().map(Crossing::foreign);
        queue.settle(&Vec::from_iter(foreign.filter(|(region, _)| queue.owns(region.buffer))))?;
    }
    // Whatever fails from here on, every copy that was recorded is waited for.
    let receipts: Vec<_> = crossings.iter().map(Crossing::record).collect();
    let mut outcome = queues.iter().try_for_each(Queue::flush);
    for (crossing, receipt) in crossings.iter().zip(receipts) {
        outcome = outcome.and(receipt.and_then(|receipt| crossing.finish(&receipt)));
    }
    outcome
}
