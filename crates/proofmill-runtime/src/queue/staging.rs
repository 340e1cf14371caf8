//! The pinned memory that copies pass through.
//!
//! Pinning is slow, and copies from pageable memory are slower still, so all copies reuse a small
//! ring of pinned blocks.

use std::{ptr::NonNull, slice};

use proofmill_driver::{Device, Error as DriverError};
use proofmill_host::clear_uncached;

use super::{CommandStatus, buffer::BufferId};
use crate::{Error, Result};

/// The largest single copy. It takes 80 µs on the bus, well above the cost of its driver calls.
pub const STAGING_BYTES: usize = 4 << 20;

/// Once there are this many blocks, a copy waits for one instead of allocating another. That is
/// enough to fill a few while the rest are in flight.
const RING_BLOCKS: usize = 9;

/// A block of pinned memory. Whoever holds it is its only user on the host.
pub(crate) struct StagingBlock {
    ptr: NonNull<u8>,
    /// The buffer whose secret the block may hold, and how many leading bytes that takes.
    secret: Option<(BufferId, usize)>,
}

// SAFETY: the block is plain bytes that this value owns, and it is tied to no thread.
unsafe impl Send for StagingBlock {}

impl StagingBlock {
    pub(crate) fn allocate(device: &dyn Device) -> Result<Self> {
        // Zeroed, since a slice must not cover uninitialised bytes.
        match device.allocate_pinned_zeroed(STAGING_BYTES) {
            Err(DriverError::OutOfMemory { bytes }) => {
                Err(Error::OutOfPinnedMemory { name: "staging".into(), bytes, in_use: 0 })
            }
            ptr => Ok(Self { ptr: ptr?, secret: None }),
        }
    }

    pub(crate) fn address(&self) -> usize {
        self.ptr.as_ptr().expose_provenance()
    }

    /// Prepares the block for a copy to or from `owner`, by clearing any other buffer's secret. The
    /// caller will overwrite the first `overwritten` bytes, so they are skipped, and count as
    /// `owner`'s secret until [`mark_public`](Self::mark_public).
    ///
    /// # Safety
    /// No unfinished copy uses the block.
    pub(crate) unsafe fn prepare_for(&mut self, owner: BufferId, overwritten: usize) {
        if let Some((_, held)) = self.secret.filter(|&(block, _)| block != owner) {
            let kept = overwritten.min(held);
            // SAFETY: the caller's promise is the one that `bytes` needs.
            clear_uncached(&mut unsafe { self.bytes() }[kept..held]);
            self.secret = (kept > 0).then_some((owner, kept));
        }
    }

    /// Records that public data has overwritten the block's secret.
    pub(crate) fn mark_public(&mut self) {
        self.secret = None;
    }

    pub(crate) fn mark_secret(&mut self, owner: BufferId, bytes: usize) {
        self.secret = Some((owner, self.secret.map_or(bytes, |(_, held)| held.max(bytes))));
    }

    /// # Safety
    /// No unfinished copy uses the block.
    pub(crate) unsafe fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the block is initialised and ours, and the caller says that the device is done.
        unsafe { slice::from_raw_parts_mut(self.ptr.as_ptr(), STAGING_BYTES) }
    }

    /// Clears whatever secret it holds.
    ///
    /// # Safety
    /// No unfinished copy uses the block.
    pub(crate) unsafe fn clear_secret(&mut self) {
        let secret = self.secret.take().map_or(0, |(_, bytes)| bytes);
        // SAFETY: the caller's promise is the one that `bytes` needs.
        let bytes = unsafe { self.bytes() };
        clear_uncached(&mut bytes[..secret]);
    }

    /// # Safety
    /// The block came from this device, and no unfinished copy uses it.
    pub(crate) unsafe fn free(mut self, device: &dyn Device) {
        // SAFETY: the caller's promise covers both calls, and `self` is consumed.
        unsafe {
            self.clear_secret();
            // Nothing can be done if the driver refuses to free a block.
            let _ = device.free_pinned(self.ptr);
        }
    }
}

struct IdleBlock {
    pinned: StagingBlock,
    last_copy: Option<CommandStatus>,
}

/// Where the next staging block comes from.
pub(crate) enum NextBlock {
    /// Reuse this block, once its last copy has finished.
    Take(StagingBlock, Option<CommandStatus>),
    Allocate,
}

/// The blocks that no thread holds, oldest first.
#[derive(Default)]
pub(crate) struct Staging {
    idle: Vec<IdleBlock>,
    /// How many blocks have been allocated, including those that threads hold.
    made: usize,
}

impl Staging {
    pub(crate) fn put_back(&mut self, pinned: StagingBlock, last_copy: Option<CommandStatus>) {
        self.idle.push(IdleBlock { pinned, last_copy });
    }

    pub(crate) fn next_block(
        &mut self,
        can_wait: bool,
        finished: impl Fn(&CommandStatus) -> bool,
    ) -> NextBlock {
        let free = self.idle.iter().position(|idle| idle.last_copy.as_ref().is_none_or(&finished));
        let waits = can_wait && self.made >= RING_BLOCKS && !self.idle.is_empty();
        let Some(index) = free.or(waits.then_some(0)) else {
            self.made += 1;
            return NextBlock::Allocate;
        };
        let IdleBlock { pinned, last_copy } = self.idle.remove(index);
        NextBlock::Take(pinned, last_copy)
    }

    /// How many blocks the ring lacks. They now count as allocated, so the caller must make them.
    pub(crate) fn take_missing(&mut self) -> usize {
        let missing = RING_BLOCKS.saturating_sub(self.made);
        self.made += missing;
        missing
    }

    /// Takes a block that holds a secret, if `wanted` accepts the secret's owner and the last copy.
    pub(crate) fn take_secret(
        &mut self,
        wanted: impl Fn(BufferId, Option<&CommandStatus>) -> bool,
    ) -> Option<(StagingBlock, Option<CommandStatus>)> {
        let chosen = |p: &IdleBlock| {
            p.pinned.secret.is_some_and(|(owner, _)| wanted(owner, p.last_copy.as_ref()))
        };
        let IdleBlock { pinned, last_copy } = self.idle.remove(self.idle.iter().position(chosen)?);
        Some((pinned, last_copy))
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = StagingBlock> {
        self.idle.drain(..).map(|idle| idle.pinned)
    }
}
