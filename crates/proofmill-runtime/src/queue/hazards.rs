//! Which earlier commands a new one must follow.

use std::{collections::HashMap, ops::Range};

use super::Ticket;
use crate::{Error, Region, memory::BlockId};

/// A command's use of a range of device memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    pub(crate) block: BlockId,
    pub(crate) range: Range<usize>,
    pub(crate) writes: bool,
}

impl Access {
    pub(crate) fn new(region: Region<'_>, writes: bool) -> Self {
        Self {
            block: region.buffer.block,
            range: region.offset..region.offset + region.bytes,
            writes,
        }
    }

    pub(crate) fn conflicts_with(&self, other: &Self) -> bool {
        self.block == other.block
            && (self.writes || other.writes)
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }

    fn covers(&self, other: &Self) -> bool {
        self.range.start <= other.range.start && other.range.end <= self.range.end
    }
}

#[derive(Default)]
struct History {
    accesses: Vec<(Access, Ticket)>,
    /// Why the block's contents can't be trusted.
    failure: Option<Error>,
}

/// The unfinished accesses to each block. A history outlives the buffer that made it, which is what
/// lets a released block be reused without waiting.
#[derive(Default)]
pub(crate) struct Hazards(HashMap<BlockId, History>);

impl Hazards {
    /// The commands that conflict with these accesses.
    pub(crate) fn conflicts(&self, accesses: &[Access]) -> Vec<Ticket> {
        let mut tickets = Vec::new();
        for access in accesses {
            let earlier = self.0.get(&access.block).map_or(&[][..], |history| &history.accesses);
            tickets.extend(
                earlier
                    .iter()
                    .filter(|(old, _)| old.conflicts_with(access))
                    .map(|&(_, ticket)| ticket),
            );
        }
        tickets
    }

    /// Notes a command's accesses. An old access is dropped once waiting for the new one implies
    /// waiting for it, whatever would have conflicted with it.
    pub(crate) fn note(
        &mut self,
        accesses: &[Access],
        ticket: Ticket,
        finished: impl Fn(Ticket) -> bool,
    ) {
        for access in accesses {
            let history = &mut self.0.entry(access.block).or_default().accesses;
            history.retain(|(old, old_ticket)| {
                let implied = access.writes || (!old.writes && old_ticket.stream == ticket.stream);
                !(finished(*old_ticket) || (implied && access.covers(old)))
            });
            history.push((access.clone(), ticket));
        }
    }

    pub(crate) fn failure(&self, accesses: &[Access]) -> Option<Error> {
        accesses.iter().find_map(|access| self.0.get(&access.block)?.failure.clone())
    }

    /// Marks what a failed or skipped command would have written.
    pub(crate) fn fail(&mut self, accesses: &[Access], error: &Error) {
        for access in accesses.iter().filter(|access| access.writes) {
            self.0.entry(access.block).or_default().failure.get_or_insert_with(|| error.clone());
        }
    }

    pub(crate) fn forgive(&mut self, block: BlockId) {
        if let Some(history) = self.0.get_mut(&block) {
            history.failure = None;
        }
    }

    pub(crate) fn forget(&mut self, block: BlockId) {
        self.0.remove(&block);
    }
}
