//! Which earlier commands a new one must follow.

use std::{collections::HashMap, ops::Range};

use super::Ticket;
use crate::{
    Error, Region,
    memory::{BlockId, Site},
};

/// A command's use of a range of device memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    site: Site,
    /// Within the block.
    range: Range<usize>,
    writes: bool,
}

impl Access {
    pub(crate) fn new(region: Region<'_>, writes: bool) -> Self {
        let (site, bytes) = (region.buffer.site, region.bytes);
        let start = site.start + region.offset;
        Self { site, range: start..start + bytes, writes }
    }

    pub(crate) fn block(&self) -> BlockId {
        self.site.block
    }

    pub(crate) fn conflicts_with(&self, other: &Self) -> bool {
        self.site.block == other.site.block
            && (self.writes || other.writes)
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }

    fn covers(&self, other: &Self) -> bool {
        self.range.start <= other.range.start && other.range.end <= self.range.end
    }
}

#[derive(Default)]
pub(crate) struct Hazards {
    /// The unfinished accesses to each block. They outlive the buffer that made them, which is
    /// what lets released memory be reused without waiting.
    histories: HashMap<BlockId, Vec<(Access, Ticket)>>,
    /// Why a buffer's contents can't be trusted.
    failures: HashMap<Site, Error>,
}

impl Hazards {
    /// The commands that conflict with these accesses.
    pub(crate) fn conflicts(&self, accesses: &[Access]) -> Vec<Ticket> {
        let mut tickets = Vec::new();
        for access in accesses {
            let earlier = self.histories.get(&access.site.block).map_or(&[][..], Vec::as_slice);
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
            let history = self.histories.entry(access.site.block).or_default();
            history.retain(|(old, old_ticket)| {
                let implied = access.writes || (!old.writes && old_ticket.stream == ticket.stream);
                !(finished(*old_ticket) || (implied && access.covers(old)))
            });
            history.push((access.clone(), ticket));
        }
    }

    pub(crate) fn failure(&self, accesses: &[Access]) -> Option<Error> {
        accesses.iter().find_map(|access| self.failures.get(&access.site).cloned())
    }

    /// Marks what a failed or skipped command would have written.
    pub(crate) fn fail(&mut self, accesses: &[Access], error: &Error) {
        for access in accesses.iter().filter(|access| access.writes) {
            self.failures.entry(access.site).or_insert_with(|| error.clone());
        }
    }

    pub(crate) fn forgive(&mut self, site: Site) {
        self.failures.remove(&site);
    }

    pub(crate) fn forget(&mut self, block: BlockId) {
        self.histories.remove(&block);
    }
}
