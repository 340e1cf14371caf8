//! Allocating and releasing buffers.

use std::sync::Arc;

use proofmill_driver::{DevicePtr, Error as DriverError, MemoryInfo};

use super::{
    CommandStatus, Queue, Shared, buffer::BufferId, command::Command, state::State, wait::Guard,
};
use crate::{
    Buffer, Error, MemoryUse, Result, STAGING_BYTES, Secrecy, Space, footprint,
    queue::pool::{Location, headroom},
};

impl Queue {
    /// Allocates device memory. Its contents are arbitrary, though never another buffer's secret.
    pub fn allocate(
        &self,
        name: impl Into<Arc<str>>,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        self.allocate_uninitialised(Space::Device, name.into(), bytes, secrecy)
    }

    pub(super) fn allocate_uninitialised(
        &self,
        space: Space,
        name: Arc<str>,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        let buffer = self.try_allocate(space, &name, bytes, secrecy)?;
        buffer.ok_or_else(|| self.exhausted(space, &name, footprint(bytes)))
    }

    /// Allocates uninitialised memory, or returns `None` if there is no room.
    pub(crate) fn try_allocate(
        &self,
        space: Space,
        name: &Arc<str>,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Option<Buffer>> {
        let size = footprint(bytes);
        let mut state = self.0.lock();
        let mut found = find_location(&mut state, space, size)?;
        let MemoryUse { in_use, budget, .. } = state.pool.usage(space);
        if found.is_none() && size <= budget - in_use {
            drop(state);
            state = self.0.free_idle_blocks(space)?;
            found = find_location(&mut state, space, size)?;
        }
        Ok(found.map(|location| Buffer {
            queue: self.clone(),
            id: BufferId::next(),
            location,
            ptr: state.pool.address(location),
            bytes,
            name: name.clone(),
            secrecy,
        }))
    }

    /// The out-of-memory error for a buffer that doesn't fit.
    pub(crate) fn exhausted(&self, space: Space, name: &str, bytes: usize) -> Error {
        let MemoryUse { in_use, reserved, budget, .. } = self.0.lock().pool.usage(space);
        let name = name.into();
        if space == Space::Pinned {
            return Error::OutOfPinnedMemory { name, bytes, in_use };
        }
        self.device().memory().map_or_else(Error::from, |memory| {
            let available = budget.min(reserved + memory.free_bytes);
            Error::OutOfMemory { name, bytes, in_use, available }
        })
    }

    /// Allocates an arena of this size, unless the queue already has one. Until the arena is
    /// trimmed, all device buffers are suballocated from it.
    pub(crate) fn reserve_arena(&self, bytes: usize) -> Result<()> {
        let mut state = self.0.free_idle_blocks(Space::Device)?;
        if state.pool.arena_size().is_some() {
            return Ok(());
        }
        let Some(ptr) = new_block(&state, Space::Device, bytes)? else {
            drop(state);
            return Err(self.exhausted(Space::Device, "the job's memory", bytes));
        };
        state.pool.adopt_as_arena(ptr, bytes);
        Ok(())
    }

    pub(crate) fn arena_size(&self) -> Option<usize> {
        self.0.lock().pool.arena_size()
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

    /// The queue's use of device memory.
    pub fn memory_use(&self) -> MemoryUse {
        self.0.lock().pool.usage(Space::Device)
    }

    /// The queue's use of pinned host memory, not counting its staging blocks.
    pub fn pinned_use(&self) -> MemoryUse {
        self.0.lock().pool.usage(Space::Pinned)
    }

    /// Gives idle blocks back to the driver, once every command has finished.
    pub fn trim(&self) -> Result<()> {
        self.0.trim()
    }

    /// Prepares a buffer to be overwritten: later commands won't inherit an earlier one's failure.
    pub(crate) fn clear_failure(&self, buffer: &Buffer) {
        self.0.lock().push(Command::release(buffer, Secrecy::Public), CommandStatus::default());
    }

    /// Returns a buffer's memory to the pool. It can be reused at once, since the next owner's
    /// commands are ordered after this release.
    pub(crate) fn release(&self, buffer: &Buffer) {
        if buffer.secrecy == Secrecy::Secret {
            self.0.clear_staging_of(buffer.id);
        }
        let mut state = self.0.lock();
        // If the buffer is swapped out, the pool clears its copy on the host instead.
        let on_device = if state.pool.is_swapped_out(buffer.location.block) {
            Secrecy::Public
        } else {
            buffer.secrecy
        };
        state.push(Command::release(buffer, on_device), CommandStatus::default());
        state.pool.release(buffer.location, footprint(buffer.bytes));
        state.clear_if_broken(buffer.location.block);
        state.sample_memory();
        // Flush so that a secret is cleared promptly. If that fails, the queue is already broken.
        if buffer.secrecy == Secrecy::Secret || state.open >= state.options.batch_commands {
            let _ = self.0.flush_batch(state);
        }
    }
}

/// Finds `size` bytes in the pool, or else in a new block if the budget and the device allow one.
fn find_location(state: &mut State, space: Space, size: usize) -> Result<Option<Location>> {
    state.check()?;
    let mut found = state.pool.reuse(space, size);
    if found.is_none()
        && let Some(ptr) = new_block(state, space, size)?
    {
        state.pool.adopt(space, ptr, size);
        found = state.pool.reuse(space, size);
    }
    state.sample_memory();
    Ok(found)
}

fn new_block(state: &State, space: Space, bytes: usize) -> Result<Option<DevicePtr>> {
    let device = &state.device;
    // The driver counts managed pages as used only once they are touched, so subtract all of ours
    // from what it reports as free.
    let is_free = || {
        let MemoryInfo { free_bytes, total_bytes, .. } = device.memory()?;
        Result::Ok(
            bytes.saturating_add(state.pool.managed() + headroom(total_bytes) / 2) <= free_bytes,
        )
    };
    if !state.pool.has_room(space, bytes) || (space != Space::Pinned && !is_free()?) {
        return Ok(None);
    }
    let allocated = match space {
        Space::Device => device.allocate(bytes),
        Space::Pinned => device
            .allocate_pinned(bytes)
            .map(|ptr| DevicePtr(ptr.as_ptr().expose_provenance() as u64)),
        Space::Managed => match device.managed_memory() {
            Some(managed) => managed.allocate_managed(bytes),
            None => Err(DriverError::Unusable(format!(
                "{} has no managed memory; use pinned memory",
                device.info().name
            ))),
        },
    };
    match allocated {
        Err(DriverError::OutOfMemory { .. }) => Ok(None),
        ptr => Ok(Some(ptr?)),
    }
}

impl Shared {
    pub(super) fn trim(&self) -> Result<()> {
        [Space::Device, Space::Pinned]
            .into_iter()
            .try_for_each(|space| self.free_idle_blocks(space).map(drop))
    }

    /// Frees the idle blocks that count against this space's budget.
    fn free_idle_blocks(&self, space: Space) -> Result<Guard<'_>> {
        let state = self.lock();
        if state.pool.idle_blocks(space).is_empty() {
            return state.check().map(|()| state);
        }
        drop(state);
        // The driver's free blocks on the whole device with no deadline, so drain the queue first.
        let mut state = self.drain()?;
        // SAFETY: no command is pending or unfinished.
        unsafe { state.free_idle(space) }.map(|()| state)
    }
}
