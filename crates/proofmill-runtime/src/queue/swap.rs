//! Swapping: moving whole blocks to the host without their buffers' owners knowing.
//!
//! A block's contents are copied to the host and its physical memory is freed, but its virtual
//! addresses stay reserved. Recording a command on the block swaps it in first, so no pending or
//! in-flight command ever touches a block that is swapped out.

use std::{ops::Range, time::Instant};

use proofmill_driver::{DevicePtr, Error as DriverError};

use super::{
    Access, Action, Saved, State,
    pool::{BlockId, Contents},
};
use crate::{Buffer, Error, Queue, Result, Space};

impl Queue {
    /// Frees the idle blocks, and swaps others out until that has freed `bytes`. It skips those that the
    /// driver can't detach or the host has no room for.
    pub(crate) fn swap_out(&self, mut bytes: usize) -> Result<()> {
        self.trim()?;
        let Some(addresses) = self.device().virtual_memory() else { return Ok(()) };
        let mut state = self.0.drain()?;
        for (block, ranges) in state.pool.occupied() {
            let ((ptr, size), used) =
                (state.pool.extent(block), ranges.iter().map(Range::len).sum());
            let kept = if state.pool.is_disposable(block) { &[] } else { &ranges[..] };
            let room = |range: &Range<usize>| Some((range.start, Saved::zeros(range.len())?));
            if bytes > 0
                && state.cross_copies == 0
                && addresses.is_detachable(ptr)
                && let Some(mut contents) = kept.iter().map(room).collect()
            {
                state.copy_contents(ptr, &mut contents, false)?;
                state.pool.swap_out(block, used, contents);
                state.run_now(Action::Fill { to: ptr, value: 0, bytes: size })?;
                // SAFETY: nothing is pending or in flight, and later commands call `swap_in_for`.
                unsafe { addresses.detach(ptr) }?;
                bytes = bytes.saturating_sub(size);
            }
        }
        Ok(())
    }

    /// Runs `work`, during which swapping a buffer out replaces its contents with zeros. Returns whether
    /// they were kept.
    pub(crate) fn while_disposable<E>(
        &self,
        buffer: &Buffer,
        work: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<bool, E> {
        let block = buffer.location.block;
        self.0.lock().pool.make_disposable(block);
        let outcome = work();
        let was_discarded = self.0.lock().pool.disposable.remove(&block) == Some(true);
        outcome.map(|()| !was_discarded)
    }

    pub(crate) fn has_swapped_out_since(&self, time: Instant) -> bool {
        !self.0.lock().pool.swapped_out_since(time).is_empty()
    }

    /// Swaps in the blocks that were swapped out at this time or later. They go smallest first, so
    /// that the arena is last: the pool accepts no other block while it has an arena.
    pub(crate) fn swap_in_since(&self, time: Instant) -> Result<()> {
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
        let device = self.device.clone();
        let addresses = device.virtual_memory().expect("it swapped the block out");
        let attached = match self.pool.has_room(Space::Device, bytes) {
            true => addresses.attach(ptr),
            false => Err(DriverError::OutOfMemory { bytes }),
        };
        if let Err(DriverError::OutOfMemory { .. }) = attached {
            let (name, in_use) = ("a paused job's memory".into(), usage.in_use);
            let available = usage.budget.min(usage.reserved + self.device.memory()?.free_bytes);
            return Err(Error::OutOfMemory { name, bytes, in_use, available });
        }
        attached?;
        let mut contents = std::mem::take(self.pool.contents(block));
        let outcome = match contents[..] {
            [] => self.run_now(Action::Fill { to: ptr, value: 0, bytes }),
            _ => self.copy_contents(ptr, &mut contents, true),
        };
        *self.pool.contents(block) = contents;
        if outcome.is_ok() {
            self.pool.swap_in(block);
        } else if self.run_now(Action::Fill { to: ptr, value: 0, bytes }).is_ok() {
            // SAFETY: the block is still swapped out, and the fill has finished.
            unsafe { addresses.detach(ptr) }?;
        }
        outcome
    }

    /// Copies a block's ranges to the host, or back if `to_device`.
    fn copy_contents(
        &mut self,
        block: DevicePtr,
        contents: &mut Contents,
        to_device: bool,
    ) -> Result<()> {
        contents.iter_mut().try_for_each(|(start, saved)| {
            self.copy_saved(DevicePtr(block.0 + *start as u64), saved, to_device)
        })
    }
}
