//! Making and releasing buffers.

use std::sync::{Arc, MutexGuard};

use proofmill_driver::DevicePtr;

use super::{Queue, Shared, command::Command, state::State};
use crate::{
    Buffer, Error, MemoryUse, Result, Secrecy,
    memory::{BlockId, size_class},
};

impl Queue {
    /// Allocates a buffer. Its contents are arbitrary, though never another buffer's secret.
    pub fn allocate(
        &self,
        name: impl Into<Arc<str>>,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        let name = name.into();
        let size = size_class(bytes);
        let mut state = self.0.lock();
        let mut found = self.0.find_block(&mut state, size)?;
        if found.is_none() {
            state = self.0.trim(state)?;
            found = self.0.find_block(&mut state, size)?;
        }
        drop(state);
        let Some((block, ptr)) = found else {
            let MemoryUse { in_use, reserved, budget, .. } = self.memory_use();
            let available = budget.min(reserved + self.device().memory()?.free_bytes);
            return Err(Error::OutOfMemory { name: name.to_string(), bytes, in_use, available });
        };
        Ok(Buffer { queue: self.clone(), block, ptr, bytes, name, secrecy })
    }

    /// What the queue holds of the device's memory.
    pub fn memory_use(&self) -> MemoryUse {
        self.0.lock().pool.usage
    }

    /// Gives idle blocks back to the driver, once every command has finished.
    pub fn trim(&self) -> Result<()> {
        self.0.trim(self.0.lock()).map(drop)
    }

    pub(crate) fn release(&self, buffer: &Buffer) {
        if buffer.secrecy == Secrecy::Secret {
            self.0.scrub_staging_of(buffer.block);
        }
        let mut state = self.0.lock();
        // The batch may yet fail this block, and that must not reach its next owner.
        state.flush();
        state.hazards.forgive(buffer.block);
        if buffer.secrecy == Secrecy::Secret && buffer.bytes > 0 {
            let clear = Command::fill("clear", buffer.all(), 0);
            let cleared = state.submit_now(&clear).or_else(|_| {
                state.hazards.forgive(buffer.block);
                state.submit_now(&clear)
            });
            if let Err(error) = cleared {
                // The secret is still there, so no other job may be given this memory.
                state.give_up(error);
            }
        }
        state.pool.release(buffer.block);
    }
}

impl Shared {
    /// An idle or a new block of this size, if the budget and the device allow.
    fn find_block(&self, state: &mut State, size: usize) -> Result<Option<(BlockId, DevicePtr)>> {
        state.check()?;
        if let Some(found) = state.pool.reuse(size) {
            return Ok(Some(found));
        }
        if !state.pool.has_room(size) {
            return Ok(None);
        }
        match self.device.allocate(size) {
            Ok(ptr) => Ok(Some((state.pool.adopt(ptr, size), ptr))),
            Err(proofmill_driver::Error::OutOfMemory { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn trim<'a>(&self, state: MutexGuard<'a, State>) -> Result<MutexGuard<'a, State>> {
        if state.pool.usage.reserved == state.pool.usage.in_use {
            return state.check().map(|()| state);
        }
        // The driver's free waits for the whole device with no deadline, so wait here first.
        let mut state = self.drain(state)?;
        let mut outcome = Ok(());
        for (block, ptr) in state.pool.take_idle() {
            state.hazards.forget(block);
            // SAFETY: no buffer holds the block, and no command is unfinished.
            outcome = outcome.and(unsafe { self.device.free(ptr) });
        }
        Ok(outcome.map(|()| state)?)
    }
}
