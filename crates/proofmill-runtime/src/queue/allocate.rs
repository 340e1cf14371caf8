//! Making and releasing buffers, and reaching the host's share of them.

use std::{ptr, slice, sync::Arc};

use proofmill_driver::{DevicePtr, Error as DriverError};

use super::{Fate, Queue, Shared, command::Command, state::State, wait::Guard};
use crate::{
    Buffer, Error, MemoryUse, Result, STAGING_BYTES, Secrecy, Space,
    memory::{BlockId, BufferId, size_class},
};

impl Queue {
    /// Allocates device memory. Its contents are arbitrary, though never another buffer's secret.
    pub fn allocate(
        &self,
        name: impl Into<Arc<str>>,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        self.allocate_in(Space::Device, name, bytes, secrecy)
    }

    /// Allocates any kind of memory. The kinds that the host can reach start as zeros.
    pub fn allocate_in(
        &self,
        space: Space,
        name: impl Into<Arc<str>>,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        let (name, size) = (name.into(), size_class(bytes));
        let mut found = find_block(&mut self.0.lock(), space, size)?;
        if found.is_none() {
            found = find_block(&mut *self.0.trim()?, space, size)?;
        }
        let Some((block, ptr)) = found else {
            if space == Space::Pinned {
                return Err(DriverError::OutOfMemory { bytes }.into());
            }
            let MemoryUse { in_use, reserved, budget, .. } = self.memory_use();
            let available = budget.min(reserved + self.device().memory()?.free_bytes);
            return Err(Error::OutOfMemory { name: name.to_string(), bytes, in_use, available });
        };
        let buffer =
            Buffer { queue: self.clone(), id: BufferId::next(), block, ptr, bytes, name, secrecy };
        if space != Space::Device {
            self.fill(buffer.all(), 0)?;
        }
        Ok(buffer)
    }

    /// Allocates device memory, and records the upload of these bytes to it.
    pub fn allocate_from(
        &self,
        name: impl Into<Arc<str>>,
        bytes: &[u8],
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        let buffer = self.allocate(name, bytes.len(), secrecy)?;
        for (index, piece) in bytes.chunks(STAGING_BYTES).enumerate() {
            let start = index * STAGING_BYTES;
            self.upload(buffer.all().part(start..start + piece.len()), |out| {
                out.copy_from_slice(piece)
            })?;
        }
        Ok(buffer)
    }

    /// What the queue holds of the device's memory.
    pub fn memory_use(&self) -> MemoryUse {
        self.0.lock().pool.usage
    }

    /// Gives idle blocks back to the driver, once every command has finished.
    pub fn trim(&self) -> Result<()> {
        self.0.trim().map(drop)
    }

    /// The block can be handed out again at once: its next owner's commands come after this one.
    pub(crate) fn release(&self, buffer: &Buffer) {
        if buffer.secrecy == Secrecy::Secret {
            self.0.scrub_staging_of(buffer.id);
        }
        let mut state = self.0.lock();
        state.push(Command::release(buffer), Fate::default());
        state.pool.release(buffer.block);
        state.note_memory();
        // A secret mustn't wait for the batch to fill. If this fails, the queue is broken already.
        if buffer.secrecy == Secrecy::Secret || state.open >= state.options.batch_commands {
            let _ = self.0.hand_over(state);
        }
    }
}

impl Buffer {
    /// Waits for every command that uses the buffer, and lends its bytes to the host.
    ///
    /// # Panics
    /// If the buffer is in [`Space::Device`].
    pub fn on_host(&mut self) -> Result<&mut [u8]> {
        assert!(self.block.space != Space::Device, "the host can't reach {self:?}");
        let shared = &self.queue.0;
        let (state, whole) = (shared.submit_all()?, Command::fill("", self.all(), 0));
        let users = state.hazards.conflicts(&whole.accesses);
        let state = shared
            .wait_until(state, |state| users.iter().all(|&user| state.streams.is_finished(user)))?;
        state.obstacle(&whole).map_or(Ok(()), Err)?;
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

/// An idle or a new block of this size, if the budget and the device allow.
fn find_block(
    state: &mut State,
    space: Space,
    size: usize,
) -> Result<Option<(BlockId, DevicePtr)>> {
    state.check()?;
    let found = match state.pool.reuse(space, size) {
        None if state.pool.has_room(space, size) => match new_block(state, space, size) {
            Err(DriverError::OutOfMemory { .. }) => None,
            ptr => Some(ptr.map(|ptr| (state.pool.adopt(space, ptr, size), ptr))?),
        },
        found => found,
    };
    state.note_memory();
    Ok(found)
}

fn new_block(state: &State, space: Space, bytes: usize) -> proofmill_driver::Result<DevicePtr> {
    let device = &state.device;
    match space {
        Space::Device => device.allocate(bytes),
        Space::Pinned => device
            .allocate_pinned(bytes)
            .map(|ptr| DevicePtr(ptr.as_ptr().expose_provenance() as u64)),
        // Managed pages count against the card only once touched, so all of ours are taken off what
        // it says is free.
        Space::Managed
            if bytes.saturating_add(state.pool.managed()) > device.memory()?.free_bytes =>
        {
            Err(DriverError::OutOfMemory { bytes })
        }
        Space::Managed => device.allocate_managed(bytes),
    }
}

impl Shared {
    pub(super) fn trim(&self) -> Result<Guard<'_>> {
        let state = self.lock();
        if !state.pool.has_idle() {
            return state.check().map(|()| state);
        }
        drop(state);
        // The driver's free waits for the whole device with no deadline, so wait here first.
        let mut state = self.drain()?;
        let mut outcome = Ok(());
        for (block, ptr) in state.pool.take_idle() {
            state.hazards.forget(block);
            let pinned = ptr::NonNull::new(ptr::with_exposed_provenance_mut(ptr.0 as usize))
                .filter(|_| block.space == Space::Pinned);
            // SAFETY: no buffer holds the block, and no command is pending or unfinished.
            outcome = outcome.and(unsafe {
                pinned.map_or_else(|| self.device.free(ptr), |ptr| self.device.free_pinned(ptr))
            });
        }
        Ok(outcome.map(|()| state)?)
    }
}
