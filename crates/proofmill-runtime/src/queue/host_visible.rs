//! Pinned and managed buffers, which the host can access directly.

use std::{ptr, slice, sync::Arc};

use crate::{Buffer, Queue, Result, Secrecy, Space};

impl Queue {
    /// Allocates memory in any space. Pinned and managed buffers start as zeros.
    pub fn allocate_in(
        &self,
        space: Space,
        name: impl Into<Arc<str>>,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        let buffer = self.allocate_uninitialised(space, name.into(), bytes, secrecy)?;
        if space != Space::Device {
            self.fill(buffer.all(), 0)?;
        }
        Ok(buffer)
    }
}

impl Buffer {
    /// Waits for every command that uses the buffer, and lends its bytes to the host.
    ///
    /// # Panics
    /// If the buffer is in [`Space::Device`].
    pub fn on_host(&mut self) -> Result<&mut [u8]> {
        assert!(self.location.block.space != Space::Device, "the host can't reach {self:?}");
        self.queue.wait_for_regions(&[(self.all(), true)])?;
        // SAFETY: the host can reach the block, and its bytes were filled when it was allocated.
        // Every command on it has finished, and no other can be recorded during this borrow.
        Ok(unsafe {
            slice::from_raw_parts_mut(
                ptr::with_exposed_provenance_mut(self.ptr.0 as usize),
                self.bytes,
            )
        })
    }
}
