//! Corrupting a kernel's output, which is found by comparing memory before and after the launch.

use std::sync::Arc;

use super::{
    memory::{Block, Space},
    random::Random,
};

/// Allocations, and what they held.
pub(super) struct Snapshot<'a>(Vec<(&'a Block, Vec<u8>)>);

impl<'a> Snapshot<'a> {
    /// Copies those of the blocks that are in this space.
    ///
    /// # Safety
    /// Nothing writes to those meanwhile.
    pub(super) unsafe fn of(blocks: &'a [Arc<Block>], space: Space) -> Self {
        let own = blocks.iter().filter(|block| block.space == space);
        // SAFETY: the caller vouches for them.
        Self(own.map(|block| (&**block, unsafe { block.contents() }.to_vec())).collect())
    }

    /// Flips one bit in one of the bytes that have changed since, if any has.
    ///
    /// # Safety
    /// Nothing else touches the blocks meanwhile.
    pub(super) unsafe fn flip_a_changed_bit(self, random: &mut Random) {
        let mut changed = Vec::new();
        for (block, before) in &self.0 {
            // SAFETY: the caller vouches for the block, and the slice is gone before the write.
            let after = unsafe { block.contents() };
            let offsets = (0..block.bytes).filter(|&offset| after[offset] != before[offset]);
            changed.extend(offsets.map(|offset| (block, offset)));
        }
        if !changed.is_empty() {
            let (block, offset) = changed[random.below(changed.len())];
            // SAFETY: the offset is within the block, which the caller vouches for.
            unsafe { *block.start().as_ptr().add(offset) ^= 1 << random.below(8) };
        }
    }
}
