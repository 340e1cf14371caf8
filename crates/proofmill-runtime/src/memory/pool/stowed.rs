//! The blocks that have buffers in them, and whose contents wait on the host. They count against no
//! budget meanwhile.

use std::{ops::Range, time::Instant};

use zeroize::{Zeroize, Zeroizing};

use super::{BlockId, FreeRanges, Pool, Space, side};

/// Each range that is in use: its start within the block, and its bytes.
pub(crate) type Contents = Vec<(usize, Zeroizing<Vec<u8>>)>;

pub(super) struct Stowed {
    contents: Contents,
    /// What its buffers take.
    pub(super) used: usize,
    arena: Option<FreeRanges>,
    since: Instant,
}

impl Stowed {
    /// Forgets a buffer, and clears its copy.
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
    /// The device's blocks that hold buffers, with the ranges that those take.
    pub(crate) fn occupied(&self) -> Vec<(BlockId, Vec<Range<usize>>)> {
        let idle = self.idle_beside(Space::Device);
        let is_occupied = |block: &BlockId| {
            block.space == Space::Device && !idle.contains(block) && !self.is_stowed(*block)
        };
        let ranges = |block, size| match &self.arena {
            Some((arena, free)) if *arena == block => free.taken(size),
            _ => std::iter::once(0..size).collect(),
        };
        let blocks = self.blocks.iter().filter(|(block, _)| is_occupied(block));
        blocks.map(|(&block, &(_, size))| (block, ranges(block, size))).collect()
    }

    pub(crate) fn is_stowed(&self, block: BlockId) -> bool {
        !self.stowed.is_empty() && self.stowed.contains_key(&block)
    }

    /// The blocks that were stowed at this time or later, and are still wanted.
    pub(crate) fn stowed_since(&self, time: Instant) -> Vec<BlockId> {
        let wanted = self.stowed.iter().filter(|(_, one)| one.since >= time && one.used > 0);
        wanted.map(|(&block, _)| block).collect()
    }

    pub(crate) fn stow(&mut self, block: BlockId, contents: Contents) {
        let used = contents.iter().map(|(_, bytes)| bytes.len()).sum();
        let arena = self.arena.take_if(|(arena, _)| *arena == block).map(|(_, free)| free);
        let usage = &mut self.usage[side(block.space)];
        usage.reserved -= self.blocks[&block].1;
        usage.in_use -= used;
        self.stowed.insert(block, Stowed { contents, used, arena, since: Instant::now() });
    }

    pub(crate) fn contents(&mut self, block: BlockId) -> &mut Contents {
        &mut self.stowed.get_mut(&block).expect("the block is stowed").contents
    }

    /// Counts a stowed block again. The pool must have [room](Self::has_room) for it.
    pub(crate) fn unstow(&mut self, block: BlockId) {
        let Stowed { used, arena, .. } = self.stowed.remove(&block).expect("the block is stowed");
        self.arena = arena.map(|free| (block, free));
        let usage = &mut self.usage[side(block.space)];
        usage.reserved += self.blocks[&block].1;
        usage.in_use += used;
        usage.peak = usage.peak.max(usage.reserved);
    }
}
