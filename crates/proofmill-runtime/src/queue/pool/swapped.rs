//! The pool's record of the blocks that are swapped out. They count against no budget.

use std::{cmp::Reverse, ops::Range, time::Instant};

use zeroize::Zeroize;

use super::{BlockId, FreeRanges, Pool, Space, side};
use crate::queue::Saved;

/// The offset and bytes of each of a block's ranges that is in use. A disposable block has none.
pub(crate) type Contents = Vec<(usize, Saved)>;

pub(super) struct SwappedBlock {
    contents: Contents,
    /// The bytes that its live buffers take.
    pub(super) used: usize,
    arena: Option<FreeRanges>,
    since: Instant,
}

impl SwappedBlock {
    /// Releases a buffer, and clears its copy on the host.
    pub(super) fn release(&mut self, start: usize, size: usize) {
        self.used -= size;
        self.arena.iter_mut().for_each(|free| free.give_back(start, size));
        if self.used == 0 {
            self.contents.clear();
        }
        if let Some((first, bytes)) = self.contents.iter_mut().rfind(|(first, _)| *first <= start) {
            bytes[start - *first..][..size].zeroize();
        }
    }
}

impl Pool {
    /// The device blocks that hold buffers, each with the ranges that its buffers take. The
    /// disposable ones come first, and then the largest.
    pub(crate) fn occupied(&self) -> Vec<(BlockId, Vec<Range<usize>>)> {
        let idle = self.idle_blocks(Space::Device);
        let is_occupied = |block: &BlockId| {
            block.space == Space::Device && !idle.contains(block) && !self.is_swapped_out(*block)
        };
        let ranges = |block, size| match &self.arena {
            Some((arena, free)) if *arena == block => free.taken(size),
            _ => std::iter::once(0..size).collect(),
        };
        let blocks = self.blocks.iter().filter(|(block, _)| is_occupied(block));
        let mut all =
            Vec::from_iter(blocks.map(|(&block, &(_, size))| (block, ranges(block, size))));
        all.sort_by_key(|&(block, _)| Reverse((self.is_disposable(block), self.extent(block).1)));
        all
    }

    /// An arena has other buffers too, so it is never disposable.
    pub(crate) fn make_disposable(&mut self, block: BlockId) {
        if self.arena.as_ref().is_none_or(|(arena, _)| *arena != block)
            && !self.is_swapped_out(block)
        {
            self.disposable.insert(block, false);
        }
    }

    pub(crate) fn is_disposable(&self, block: BlockId) -> bool {
        self.disposable.contains_key(&block)
    }

    pub(crate) fn is_swapped_out(&self, block: BlockId) -> bool {
        !self.swapped.is_empty() && self.swapped.contains_key(&block)
    }

    /// The blocks that were swapped out at this time or later, and still hold buffers.
    pub(crate) fn swapped_out_since(&self, time: Instant) -> Vec<BlockId> {
        let wanted = self.swapped.iter().filter(|(_, one)| one.since >= time && one.used > 0);
        wanted.map(|(&block, _)| block).collect()
    }

    pub(crate) fn swap_out(&mut self, block: BlockId, used: usize, contents: Contents) {
        self.disposable.entry(block).and_modify(|was_discarded| *was_discarded = true);
        let arena = self.arena.take_if(|(arena, _)| *arena == block).map(|(_, free)| free);
        let usage = &mut self.usage[side(block.space)];
        usage.reserved -= self.blocks[&block].1;
        usage.in_use -= used;
        self.swapped.insert(block, SwappedBlock { contents, used, arena, since: Instant::now() });
    }

    pub(crate) fn contents(&mut self, block: BlockId) -> &mut Contents {
        &mut self.swapped.get_mut(&block).expect("the block is swapped out").contents
    }

    /// Counts a block against the budget again. The pool must have [room](Self::has_room) for it.
    pub(crate) fn swap_in(&mut self, block: BlockId) {
        let SwappedBlock { used, arena, .. } =
            self.swapped.remove(&block).expect("the block is swapped out");
        self.arena = arena.map(|free| (block, free));
        let usage = &mut self.usage[side(block.space)];
        usage.reserved += self.blocks[&block].1;
        usage.in_use += used;
        usage.peak = usage.peak.max(usage.reserved);
    }
}
