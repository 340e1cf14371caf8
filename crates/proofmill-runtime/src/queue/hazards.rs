//! Hazard tracking: which earlier commands a new one must wait for.

use std::{collections::HashMap, ops::Range};

use super::pool::{BlockId, Location};
use crate::{Error, Region};

/// The point at which a submitted command is known to have finished: the end of the `number`th
/// group of commands of its stream, counting from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fence {
    pub(crate) stream: usize,
    pub(super) number: u64,
}

/// A command's use of a range of device memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    location: Location,
    /// Within the block.
    range: Range<usize>,
    writes: bool,
}

impl Access {
    pub(crate) fn new(region: Region<'_>, writes: bool) -> Self {
        let (location, bytes) = (region.buffer.location, region.bytes);
        let start = location.start + region.offset;
        Self { location, range: start..start + bytes, writes }
    }

    pub(crate) fn block(&self) -> BlockId {
        self.location.block
    }

    pub(crate) fn conflicts_with(&self, other: &Self) -> bool {
        self.location.block == other.location.block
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
    /// The unfinished accesses to each block. They outlive the buffer that made them, so released
    /// memory can be reused without waiting.
    histories: HashMap<BlockId, Vec<(Access, Fence)>>,
    /// The buffers whose contents are invalid, each with the failure that caused it.
    failures: HashMap<Location, Error>,
}

impl Hazards {
    /// The commands that conflict with these accesses.
    pub(crate) fn conflicts(&self, accesses: &[Access]) -> Vec<Fence> {
        let mut fences = Vec::new();
        for access in accesses {
            let earlier = self.histories.get(&access.block()).into_iter().flatten();
            let conflicting = earlier.filter(|(old, _)| old.conflicts_with(access));
            fences.extend(conflicting.map(|&(_, fence)| fence));
        }
        fences
    }

    /// Adds a command's accesses. An older access is forgotten if it has finished, or if everything
    /// that conflicts with it also conflicts with the new access, which runs after it.
    pub(crate) fn add(
        &mut self,
        accesses: &[Access],
        fence: Fence,
        finished: impl Fn(Fence) -> bool,
    ) {
        for access in accesses {
            let history = self.histories.entry(access.location.block).or_default();
            history.retain(|(old, old_fence)| {
                let implied = access.writes || (!old.writes && old_fence.stream == fence.stream);
                !(finished(*old_fence) || (implied && access.covers(old)))
            });
            history.push((access.clone(), fence));
        }
    }

    pub(crate) fn failure(&self, accesses: &[Access]) -> Option<Error> {
        accesses.iter().find_map(|access| self.failures.get(&access.location).cloned())
    }

    /// Marks what a failed or skipped command would have written.
    pub(crate) fn fail(&mut self, accesses: &[Access], error: &Error) {
        for access in accesses.iter().filter(|access| access.writes) {
            self.failures.entry(access.location).or_insert_with(|| error.clone());
        }
    }

    pub(crate) fn clear_failure(&mut self, location: Location) {
        self.failures.remove(&location);
    }

    pub(crate) fn forget(&mut self, block: BlockId) {
        self.histories.remove(&block);
    }
}
