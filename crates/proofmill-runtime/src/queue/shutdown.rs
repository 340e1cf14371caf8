//! Freeing a queue's memory, even after the queue has broken.

use std::{ptr, time::Duration};

use super::{Shared, state::State};
use crate::{Result, Space};

/// How long a broken queue waits for its device to finish the submitted commands.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(2);

impl State {
    /// Frees the idle blocks that count against this space's budget.
    ///
    /// # Safety
    /// No command is unfinished, and none that is pending will be submitted.
    pub(super) unsafe fn free_idle(&mut self, space: Space) -> Result<()> {
        let mut outcome = Ok(());
        for block in self.pool.idle_blocks(space) {
            let ptr = self.pool.remove(block);
            self.hazards.forget(block);
            let pinned = ptr::NonNull::new(ptr::with_exposed_provenance_mut(ptr.0 as usize))
                .filter(|_| block.space == Space::Pinned);
            // SAFETY: no buffer holds the block, and the caller vouches for the commands.
            outcome = outcome.and(unsafe {
                pinned.map_or_else(|| self.device.free(ptr), |ptr| self.device.free_pinned(ptr))
            });
        }
        Ok(outcome?)
    }

    /// Waits for a broken queue's device, and zeroes every block, since the commands that clear
    /// secrets were skipped. Returns false if the device doesn't become idle.
    fn clear_after_break(&mut self) -> Result<bool> {
        if !self.streams.wait_idle(SHUTDOWN_DEADLINE)? {
            return Ok(false);
        }
        for block in self
            .pool
            .idle_blocks(Space::Device)
            .into_iter()
            .filter(|&block| !self.pool.is_swapped_out(block))
        {
            let (ptr, size) = self.pool.extent(block);
            // SAFETY: the range is a whole block that has memory, and nothing else uses it.
            unsafe { self.device.fill(self.streams.any(), ptr, 0, size) }?;
        }
        Ok(self.streams.wait_idle(SHUTDOWN_DEADLINE)?)
    }
}

impl Drop for Shared {
    /// Buffers and downloads keep the queue alive, so every block is idle by now. The blocks are
    /// leaked if the device is hung or poisoned: it may still write to them, and a free could block
    /// for ever.
    fn drop(&mut self) {
        self.lock().context_thread = None;
        if self.synchronize().is_err() && self.lock().clear_after_break() != Ok(true) {
            return;
        }
        let mut state = self.lock();
        state.graphs.clear(&*self.device);
        // SAFETY: every command has finished, and no other will be submitted.
        unsafe {
            // Nothing can be done if the driver refuses to free a block.
            let _ = [Space::Device, Space::Pinned].map(|space| state.free_idle(space));
            state.staging.drain().for_each(|pinned| pinned.free(&*self.device));
        }
    }
}
