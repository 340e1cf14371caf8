//! A queue's memory pool: which blocks it has from the driver, and which of them are idle.
//!
//! Normally each buffer has its own block. A released block is kept for the next request of its
//! size class, so a repeated job makes no driver allocation. But memory then never moves between
//! size classes, so a job that is short of memory reserves one block, the arena, and suballocates
//! its buffers from that.
//!
//! Released memory can be reused at once, because the queue orders commands by address.

mod arena;
mod swapped;

use std::{
    collections::{BTreeSet, HashMap},
    sync::atomic::{AtomicU64, Ordering},
};

use proofmill_driver::DevicePtr;

pub(super) use self::swapped::Contents;
use self::{arena::FreeRanges, swapped::SwappedBlock};

/// The kinds of memory. Kernels and copies can use all of them, except that OpenCL has no managed memory, and
/// its kernels can't reach pinned memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Space {
    /// The device's own memory.
    Device,
    /// Page-locked host memory. It has a separate budget.
    Pinned,
    /// Migrated by the driver between host and device. It is limited to what the card has free.
    Managed,
}

/// Identifies a block from its allocation until it is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BlockId {
    pub(crate) space: Space,
    number: u64,
}

/// Where a buffer is: its block, and its offset in the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Location {
    pub(crate) block: BlockId,
    pub(crate) start: usize,
}

/// A queue's use of device memory or of pinned memory, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// Held by buffers.
    pub in_use: usize,
    /// Allocated from the driver, including idle blocks. It never exceeds the budget.
    pub reserved: usize,
    /// The most that was ever reserved.
    pub peak: usize,
    /// The limit.
    pub budget: usize,
}

/// The bytes that a buffer of this size counts against a budget: its size class. Sizes are rounded
/// up to a multiple of 256, and large ones by at most a sixteenth or 512 MiB, whichever is less, so
/// that similar requests share blocks.
pub fn footprint(bytes: usize) -> usize {
    let step = 1 << bytes.max(1).ilog2().saturating_sub(4).clamp(8, 29);
    bytes.max(1).checked_next_multiple_of(step).unwrap_or(usize::MAX)
}

/// The bytes of a card left to the driver, for kernels, their stacks and graphs. Plans leave all of
/// this free, and allocations leave at least half.
pub(crate) fn headroom(total_bytes: usize) -> usize {
    (total_bytes / 32).min(384 << 20)
}

#[derive(Default)]
pub(crate) struct Pool {
    pub(super) blocks: HashMap<BlockId, (DevicePtr, usize)>,
    idle: HashMap<(Space, usize), BTreeSet<BlockId>>,
    arena: Option<(BlockId, FreeRanges)>,
    swapped: HashMap<BlockId, SwappedBlock>,
    /// The blocks whose contents swapping doesn't keep, each with whether it has discarded them.
    pub(super) disposable: HashMap<BlockId, bool>,
    /// For device and managed memory, then for pinned memory.
    usage: [MemoryUse; 2],
}

fn side(space: Space) -> usize {
    usize::from(space == Space::Pinned)
}

impl Pool {
    pub(crate) fn new(budget: usize, pinned_budget: usize) -> Self {
        let usage =
            [budget, pinned_budget].map(|budget| MemoryUse { budget, ..Default::default() });
        Self { usage, ..Self::default() }
    }

    pub(crate) fn usage(&self, space: Space) -> MemoryUse {
        self.usage[side(space)]
    }

    pub(crate) fn extent(&self, block: BlockId) -> (DevicePtr, usize) {
        self.blocks[&block]
    }

    pub(crate) fn address(&self, location: Location) -> DevicePtr {
        DevicePtr(self.blocks[&location.block].0.0 + location.start as u64)
    }

    /// Allocates from the arena, or else takes the oldest idle block of this size. Either way a
    /// repeated job gets the same addresses.
    pub(crate) fn reuse(&mut self, space: Space, size: usize) -> Option<Location> {
        let arena = self.arena.as_mut().filter(|_| space == Space::Device);
        let cut = arena
            .and_then(|(block, free)| Some(Location { block: *block, start: free.take(size)? }));
        let location = match cut {
            Some(location) => location,
            None => Location { block: self.idle.get_mut(&(space, size))?.pop_first()?, start: 0 },
        };
        self.usage[side(space)].in_use += size;
        Some(location)
    }

    /// Whether a new block of this size is allowed. No device block is while there is an arena,
    /// which was sized to leave the driver and other processes only what they need.
    pub(crate) fn has_room(&self, space: Space, size: usize) -> bool {
        let MemoryUse { budget, reserved, .. } = self.usage(space);
        size <= budget - reserved && (space != Space::Device || self.arena.is_none())
    }

    pub(crate) fn managed(&self) -> usize {
        let managed = self.blocks.iter().filter(|(id, _)| id.space == Space::Managed);
        managed.map(|(_, &(_, size))| size).sum()
    }

    /// Adds a new allocation as an idle block.
    pub(crate) fn adopt(&mut self, space: Space, ptr: DevicePtr, size: usize) {
        let id = self.enter(space, ptr, size);
        self.idle.entry((space, size)).or_default().insert(id);
    }

    pub(crate) fn adopt_as_arena(&mut self, ptr: DevicePtr, size: usize) {
        self.arena = Some((self.enter(Space::Device, ptr, size), FreeRanges::new(size)));
    }

    /// Block numbers are unique across pools, since one copy may touch the blocks of two.
    fn enter(&mut self, space: Space, ptr: DevicePtr, size: usize) -> BlockId {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let id = BlockId { space, number: MADE.fetch_add(1, Ordering::Relaxed) };
        self.blocks.insert(id, (ptr, size));
        let usage = &mut self.usage[side(space)];
        usage.reserved += size;
        usage.peak = usage.peak.max(usage.reserved);
        id
    }

    pub(crate) fn arena_size(&self) -> Option<usize> {
        self.arena.as_ref().map(|(block, _)| self.blocks[block].1)
    }

    pub(crate) fn release(&mut self, Location { block, start }: Location, size: usize) {
        self.disposable.remove(&block);
        if let Some(swapped) = self.swapped.get_mut(&block) {
            return swapped.release(start, size);
        }
        self.usage[side(block.space)].in_use -= size;
        match &mut self.arena {
            Some((arena, free)) if *arena == block => free.give_back(start, size),
            _ => _ = self.idle.entry((block.space, size)).or_default().insert(block),
        }
    }

    /// The blocks that hold no buffer, among those that count against this space's budget.
    pub(crate) fn idle_blocks(&self, space: Space) -> Vec<BlockId> {
        let arena = self.arena.iter().filter(|(_, free)| Some(free.total()) == self.arena_size());
        let abandoned =
            self.swapped.iter().filter(|(_, swapped)| swapped.used == 0).map(|(block, _)| block);
        let idle =
            self.idle.values().flatten().chain(arena.map(|(block, _)| block)).chain(abandoned);
        idle.copied().filter(|block| side(block.space) == side(space)).collect()
    }

    /// Removes an idle block, which the caller must free.
    pub(crate) fn remove(&mut self, block: BlockId) -> DevicePtr {
        let (ptr, size) = self.blocks.remove(&block).expect("an idle block exists");
        if self.swapped.remove(&block).is_some() {
            return ptr;
        }
        self.usage[side(block.space)].reserved -= size;
        if self.arena.take_if(|(arena, _)| *arena == block).is_none() {
            let class = self.idle.get_mut(&(block.space, size)).expect("the block is idle");
            class.remove(&block);
            if class.is_empty() {
                self.idle.remove(&(block.space, size));
            }
        }
        ptr
    }
}
