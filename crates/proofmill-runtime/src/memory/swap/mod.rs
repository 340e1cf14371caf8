//! Swapping: moving whole blocks to the host without their buffers' owners knowing.
//!
//! A block's contents are copied to the host and its physical memory is freed, but its virtual
//! addresses stay reserved. Recording a command on the block swaps it in first, so no pending or
//! in-flight command ever touches a block that is swapped out.

#![allow(unsafe_code)]

mod blocks;

use std::time::Instant;

use proofmill_driver::{DevicePtr, Error as DriverError};
use zeroize::Zeroizing;

use self::blocks::Contents;
pub(super) use self::blocks::SwappedBlock;
use super::BlockId;
use crate::{
    Error, Queue, Result, STAGING_BYTES, Space,
    queue::{Access, Action, Command, StagingBlock, State},
};

impl Queue {
    /// Frees the idle blocks, and swaps out every other one that the driver can detach and the host
    /// has room for.
    pub(super) fn swap_out(&self) -> Result<()> {
        self.trim()?;
        let mut state = self.0.drain()?;
        for (block, ranges) in state.pool.occupied() {
            let (ptr, size) = state.pool.extent(block);
            let room = |range: std::ops::Range<usize>| {
                let mut bytes = Zeroizing::new(Vec::new());
                bytes.try_reserve_exact(range.len()).ok()?;
                bytes.resize(range.len(), 0);
                Some((range.start, bytes))
            };
            if state.cross_copies == 0
                && state.device.is_detachable(ptr)
                && let Some(mut contents) = ranges.into_iter().map(room).collect()
            {
                state.copy_contents(ptr, &mut contents, false)?;
                state.pool.swap_out(block, contents);
                state.run_now(Action::Fill { to: ptr, value: 0, bytes: size })?;
                // SAFETY: nothing is pending or in flight, and later commands call `swap_in_for`.
                unsafe { state.device.detach(ptr) }?;
            }
        }
        Ok(())
    }

    pub(super) fn has_swapped_out_since(&self, time: Instant) -> bool {
        !self.0.lock().pool.swapped_out_since(time).is_empty()
    }

    /// Swaps in the blocks that were swapped out at this time or later. They go smallest first, so
    /// that the arena is last: the pool accepts no other block while it has an arena.
    pub(super) fn swap_in_since(&self, time: Instant) -> Result<()> {
        let mut state = self.0.lock();
        let mut blocks = state.pool.swapped_out_since(time);
        blocks.sort_by_key(|&block| state.pool.extent(block).1);
        blocks.into_iter().try_for_each(|block| state.swap_in(block))
    }
}

impl State {
    /// Swaps in the blocks that these accesses touch.
    pub(crate) fn swap_in_for(&mut self, accesses: &[Access]) -> Result<()> {
        for block in accesses.iter().map(Access::block) {
            if self.pool.is_swapped_out(block) {
                self.swap_in(block)?;
            }
        }
        Ok(())
    }

    fn swap_in(&mut self, block: BlockId) -> Result<()> {
        let ((ptr, bytes), usage) = (self.pool.extent(block), self.pool.usage(Space::Device));
        let attached = match self.pool.has_room(Space::Device, bytes) {
            true => self.device.attach(ptr),
            false => Err(DriverError::OutOfMemory { bytes }),
        };
        if let Err(DriverError::OutOfMemory { .. }) = attached {
            let (name, in_use) = ("a paused job's memory".into(), usage.in_use);
            let available = usage.budget.min(usage.reserved + self.device.memory()?.free_bytes);
            return Err(Error::OutOfMemory { name, bytes, in_use, available });
        }
        attached?;
        let mut contents = std::mem::take(self.pool.contents(block));
        let outcome = self.copy_contents(ptr, &mut contents, true);
        *self.pool.contents(block) = contents;
        if outcome.is_ok() {
            self.pool.swap_in(block);
        } else if self.run_now(Action::Fill { to: ptr, value: 0, bytes }).is_ok() {
            // SAFETY: the block is still swapped out, and the fill has finished.
            unsafe { self.device.detach(ptr) }?;
        }
        outcome
    }

    /// Copies a block's ranges to the host, or back if `to_device`, through a new staging block.
    fn copy_contents(
        &mut self,
        block: DevicePtr,
        contents: &mut Contents,
        to_device: bool,
    ) -> Result<()> {
        let mut pinned = StagingBlock::allocate(&*self.device)?;
        let pieces = contents.iter_mut().flat_map(|(start, bytes)| {
            (*start..).step_by(STAGING_BYTES).zip(bytes.chunks_mut(STAGING_BYTES))
        });
        let outcome = pieces.into_iter().try_for_each(|(start, piece)| {
            let (device, host) = (DevicePtr(block.0 + start as u64), pinned.address());
            let bytes = piece.len();
            if to_device {
                // SAFETY: the last copy has finished.
                unsafe { pinned.bytes()[..bytes].copy_from_slice(piece) };
                return self.run_now(Action::Upload { to: device, from: host, bytes });
            }
            self.run_now(Action::Download { to: host, from: device, bytes })?;
            // SAFETY: the copy has finished.
            piece.copy_from_slice(unsafe { &pinned.bytes()[..bytes] });
            Ok(())
        });
        // SAFETY: every copy has finished, unless the queue is broken. In that case the staging
        // block is leaked, and nothing will use the copied bytes.
        unsafe {
            pinned.bytes().fill(0);
            if self.broken.is_none() {
                pinned.free(&*self.device);
            }
        }
        outcome
    }

    /// Runs a command on memory that no other command touches, and waits until the device is idle.
    fn run_now(&mut self, action: Action) -> Result<()> {
        self.check()?;
        let command = Command { label: "swap", subject: "".into(), accesses: Vec::new(), action };
        // SAFETY: it conflicts with nothing, and has finished when this returns.
        let submitted = unsafe { self.streams.submit(&command, &[]) };
        let (_, issued) = submitted.map_err(|cause| self.mark_broken(command.error(cause)))?;
        self.await_idle(None).and(issued.map_err(|cause| command.error(cause)))
    }
}
