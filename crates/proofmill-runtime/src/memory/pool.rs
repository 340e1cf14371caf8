//! The bookkeeping of device memory: which blocks exist, and which are idle.
//!
//! A released block is kept for the next request of its size class, so that a repeated job makes
//! no driver allocation. It can be handed out at once, because the queue orders commands by block.

use std::collections::{BTreeSet, HashMap};

use proofmill_driver::DevicePtr;

/// The kinds of memory. Kernels and copies can use all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    /// The device's own.
    Device,
    /// The host's, page-locked. It doesn't count against the budget.
    Pinned,
    /// Moved by the driver to whichever side uses it. It never exceeds what the card has free.
    Managed,
}

/// Names a block from its allocation until it goes back to the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BlockId {
    pub(crate) space: Space,
    number: u64,
}

/// What a queue holds of its device's memory, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// Held by buffers.
    pub in_use: usize,
    /// Taken from the driver, which includes idle blocks. It never exceeds the budget.
    pub reserved: usize,
    /// The most that was ever reserved.
    pub peak: usize,
    /// The limit.
    pub budget: usize,
}

/// Rounds a size up by at most a sixteenth, so that similar requests share blocks.
pub(crate) fn size_class(bytes: usize) -> usize {
    let step = (1 << bytes.max(1).ilog2().saturating_sub(4)).max(256);
    bytes.max(1).checked_next_multiple_of(step).unwrap_or(usize::MAX)
}

pub(crate) struct Pool {
    blocks: HashMap<BlockId, (DevicePtr, usize)>,
    idle: HashMap<(Space, usize), BTreeSet<BlockId>>,
    made: u64,
    pub(crate) usage: MemoryUse,
}

impl Pool {
    pub(crate) fn new(budget: usize) -> Self {
        let usage = MemoryUse { budget, ..MemoryUse::default() };
        Self { blocks: HashMap::new(), idle: HashMap::new(), made: 0, usage }
    }

    /// Takes the oldest idle block of this size class, so that a repeated job gets the same ones.
    pub(crate) fn reuse(&mut self, space: Space, size: usize) -> Option<(BlockId, DevicePtr)> {
        let id = self.idle.get_mut(&(space, size))?.pop_first()?;
        self.usage.in_use += charge(space, size);
        Some((id, self.blocks[&id].0))
    }

    pub(crate) fn has_room(&self, space: Space, size: usize) -> bool {
        charge(space, size) <= self.usage.budget - self.usage.reserved
    }

    pub(crate) fn managed(&self) -> usize {
        self.blocks
            .iter()
            .filter(|(id, _)| id.space == Space::Managed)
            .map(|(_, &(_, size))| size)
            .sum()
    }

    /// Takes charge of a new allocation, which is in use.
    pub(crate) fn adopt(&mut self, space: Space, ptr: DevicePtr, size: usize) -> BlockId {
        self.made += 1;
        let id = BlockId { space, number: self.made };
        self.blocks.insert(id, (ptr, size));
        self.usage.in_use += charge(space, size);
        self.usage.reserved += charge(space, size);
        self.usage.peak = self.usage.peak.max(self.usage.reserved);
        id
    }

    pub(crate) fn release(&mut self, id: BlockId) {
        let size = self.blocks[&id].1;
        self.usage.in_use -= charge(id.space, size);
        self.idle.entry((id.space, size)).or_default().insert(id);
    }

    pub(crate) fn has_idle(&self) -> bool {
        self.idle.values().any(|ids| !ids.is_empty())
    }

    /// Gives up the idle blocks, for the caller to free.
    pub(crate) fn take_idle(&mut self) -> Vec<(BlockId, DevicePtr)> {
        self.usage.reserved = self.usage.in_use;
        let ids = self.idle.drain().flat_map(|(_, ids)| ids);
        ids.map(|id| (id, self.blocks.remove(&id).expect("an idle block exists").0)).collect()
    }
}

/// What a block takes of the budget.
fn charge(space: Space, size: usize) -> usize {
    if space == Space::Pinned { 0 } else { size }
}
