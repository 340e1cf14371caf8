//! The bookkeeping of device memory: which blocks exist, and which are idle.
//!
//! A released block is kept for the next request of its size class, so that a repeated job makes
//! no driver allocation. It can be handed out at once, because the queue orders commands by block.

use std::collections::HashMap;

use proofmill_driver::DevicePtr;

/// Names a block from its allocation until it goes back to the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BlockId(u64);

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
    idle: HashMap<usize, Vec<BlockId>>,
    made: u64,
    pub(crate) usage: MemoryUse,
}

impl Pool {
    pub(crate) fn new(budget: usize) -> Self {
        let usage = MemoryUse { budget, ..MemoryUse::default() };
        Self { blocks: HashMap::new(), idle: HashMap::new(), made: 0, usage }
    }

    /// Takes an idle block of this size class.
    pub(crate) fn reuse(&mut self, size: usize) -> Option<(BlockId, DevicePtr)> {
        let id = self.idle.get_mut(&size)?.pop()?;
        self.usage.in_use += size;
        Some((id, self.blocks[&id].0))
    }

    pub(crate) fn has_room(&self, size: usize) -> bool {
        size <= self.usage.budget - self.usage.reserved
    }

    /// Takes charge of a new allocation, which is in use.
    pub(crate) fn adopt(&mut self, ptr: DevicePtr, size: usize) -> BlockId {
        self.made += 1;
        let id = BlockId(self.made);
        self.blocks.insert(id, (ptr, size));
        self.usage.in_use += size;
        self.usage.reserved += size;
        self.usage.peak = self.usage.peak.max(self.usage.reserved);
        id
    }

    pub(crate) fn release(&mut self, id: BlockId) {
        let size = self.blocks[&id].1;
        self.usage.in_use -= size;
        self.idle.entry(size).or_default().push(id);
    }

    /// Gives up the idle blocks, for the caller to free.
    pub(crate) fn take_idle(&mut self) -> Vec<(BlockId, DevicePtr)> {
        self.usage.reserved = self.usage.in_use;
        let ids = self.idle.drain().flat_map(|(_, ids)| ids);
        ids.map(|id| (id, self.blocks.remove(&id).expect("an idle block exists").0)).collect()
    }
}
