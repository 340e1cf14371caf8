//! Giving a queue's memory back, even after it has broken.

use std::{ptr, time::Duration};

use super::{Shared, state::State};
use crate::{Result, Space};

/// How long the device of a broken queue has to finish what it was given.
const PATIENCE: Duration = Duration::from_secs(2);

impl State {
    /// Frees the idle blocks on this space's side.
    ///
    /// # Safety
    /// No command is unfinished, and none that is pending will be submitted.
    pub(super) unsafe fn free_idle(&mut self, space: Space) -> Result<()> {
        let mut outcome = Ok(());
        for block in self.pool.idle_beside(space) {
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

    /// Waits for a broken queue's device, and clears every block, since its own clearings were skipped.
    fn salvage(&mut self) -> Result<bool> {
        if !self.streams.run_dry(PATIENCE)? {
            return Ok(false);
        }
        for block in self
            .pool
            .idle_beside(Space::Device)
            .into_iter()
            .filter(|&block| !self.pool.is_stowed(block))
        {
            let (ptr, size) = self.pool.extent(block);
            // SAFETY: the range is a whole block that has memory, and nothing else uses it.
            unsafe { self.device.fill(self.streams.any(), ptr, 0, size) }?;
        }
        Ok(self.streams.run_dry(PATIENCE)?)
    }
}

impl Drop for Shared {
    /// Buffers and downloads keep the queue alive, so every block is idle by now. They are leaked if
    /// the device is hung or spoilt: it may still be writing, and a free could wait for ever.
    fn drop(&mut self) {
        self.lock().context_thread = None;
        if self.synchronize().is_err() && self.lock().salvage() != Ok(true) {
            return;
        }
        let mut state = self.lock();
        state.replays.clear(&*self.device);
        // SAFETY: every command has finished, and no other will be submitted.
        unsafe {
            // A block that the driver won't take back is lost, and nothing can be done about it.
            let _ = [Space::Device, Space::Pinned].map(|space| state.free_idle(space));
            state.staging.drain().for_each(|pinned| pinned.free(&*self.device));
        }
    }
}
