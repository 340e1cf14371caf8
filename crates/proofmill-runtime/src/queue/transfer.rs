//! Copies between ordinary host memory and the device, through the staging blocks.

use super::{
    CommandStatus, Queue, Receipt, Shared,
    buffer::BufferId,
    command::Command,
    staging::{NextBlock, STAGING_BYTES, StagingBlock},
};
use crate::{Region, Result, Secrecy};

/// A borrowed staging block. Dropping this returns the block to the ring, with its last copy.
struct StagingGuard {
    queue: Queue,
    pinned: Option<StagingBlock>,
    /// A copy that may still be using the block.
    copy: Option<CommandStatus>,
    bytes: usize,
}

impl StagingGuard {
    fn new(queue: &Queue, region: Region<'_>, overwritten: usize) -> Result<Self> {
        queue.assert_owns(region.buffer);
        assert!(region.bytes <= STAGING_BYTES, "{region:?} is larger than a staging block");
        let next = {
            let mut state = queue.0.lock();
            state.poll_uploads()?;
            let state = &mut *state;
            state.staging.next_block(state.calling.is_none(), |copy| {
                copy.is_over(|fence| state.streams.is_finished(fence))
            })
        };
        let (pinned, copy) = match next {
            NextBlock::Allocate => (StagingBlock::allocate(queue.device())?, None),
            NextBlock::Take(pinned, last_copy) => (pinned, last_copy),
        };
        let mut staging =
            Self { queue: queue.clone(), pinned: Some(pinned), copy, bytes: region.bytes };
        staging.bytes()?;
        // SAFETY: the block is new, or its last copy has finished.
        unsafe { staging.pinned().prepare_for(region.buffer.id, overwritten) };
        if region.buffer.secrecy == Secrecy::Secret {
            staging.pinned().mark_secret(region.buffer.id, region.bytes);
        }
        Ok(staging)
    }

    fn pinned(&mut self) -> &mut StagingBlock {
        self.pinned.as_mut().expect("the block is held until the guard is dropped")
    }

    /// Records a copy through the block, and flushes so that the block is soon free again.
    fn submit(&mut self, command: impl FnOnce(usize) -> Command) -> Result<Receipt> {
        let command = command(self.pinned().address());
        let receipt = self.queue.record_with(command, |status| self.copy = Some(status.clone()))?;
        self.queue.flush().map(|()| receipt)
    }

    /// The block's bytes, once no copy is using them.
    fn bytes(&mut self) -> Result<&mut [u8]> {
        if let Some(copy) = &self.copy {
            self.queue.0.wait_for(copy)?;
            self.copy = None;
        }
        let bytes = self.bytes;
        // SAFETY: the only copy that could use the block has finished.
        Ok(&mut unsafe { self.pinned().bytes() }[..bytes])
    }
}

impl Drop for StagingGuard {
    fn drop(&mut self) {
        let Some(mut pinned) = self.pinned.take() else { return };
        if self.copy.is_none() {
            // SAFETY: no copy was recorded, or it has finished.
            unsafe { pinned.clear_secret() };
        }
        self.queue.0.lock().staging.put_back(pinned, self.copy.take());
    }
}

/// A download that has been submitted. Other work can be recorded before waiting for it.
#[must_use]
pub struct Download(StagingGuard, Receipt);

impl Download {
    /// Waits, and lends the bytes to `consume`.
    pub fn wait<T>(mut self, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        self.1.wait()?;
        Ok(consume(self.0.bytes()?))
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        // Wait for the copy, since a secret can be cleared only after it has arrived.
        let _ = self.0.bytes();
    }
}

impl Queue {
    /// Records an upload, whose bytes `produce` must all write. Several threads can each fill a
    /// part of a larger region.
    ///
    /// # Panics
    /// If the region is pinned, or larger than [`STAGING_BYTES`].
    pub fn upload(&self, to: Region<'_>, produce: impl FnOnce(&mut [u8])) -> Result<Receipt> {
        let mut staging = StagingGuard::new(self, to, 0)?;
        produce(staging.bytes()?);
        staging.submit(|from| Command::upload(to, from))
    }

    /// Like [`upload`](Self::upload), but skips clearing the staging block. The bytes given to
    /// `produce` may hold another buffer's secret, so it must overwrite them all and read none.
    pub fn upload_over(&self, to: Region<'_>, produce: impl FnOnce(&mut [u8])) -> Result<Receipt> {
        let mut staging = StagingGuard::new(self, to, to.bytes)?;
        produce(staging.bytes()?);
        if to.buffer.secrecy == Secrecy::Public {
            staging.pinned().mark_public();
        }
        staging.submit(|from| Command::upload(to, from))
    }

    /// Starts a download.
    ///
    /// # Panics
    /// As [`upload`](Self::upload) does.
    pub fn download(&self, from: Region<'_>) -> Result<Download> {
        let mut staging = StagingGuard::new(self, from, 0)?;
        let receipt = staging.submit(|to| Command::download(to, from))?;
        Ok(Download(staging, receipt))
    }

    /// Allocates all the staging blocks now. Otherwise their number would depend on timing, and any
    /// job might have to allocate one.
    pub(crate) fn preallocate_staging(&self) -> Result<()> {
        let missing = self.0.lock().staging.take_missing();
        for _ in 0..missing {
            let pinned = StagingBlock::allocate(self.device())?;
            self.0.lock().staging.put_back(pinned, None);
        }
        Ok(())
    }
}

impl Shared {
    /// Clears the staging blocks that carried this buffer's secret.
    pub(super) fn clear_staging_of(&self, buffer: BufferId) {
        loop {
            let Some((mut pinned, copy)) =
                self.lock().staging.take_secret(|owner, _| owner == buffer)
            else {
                return;
            };
            // A broken queue's upload may never finish. It only reads the block, and nothing will
            // use its result, so clear the secret anyway. If a healthy queue can't be waited for,
            // as in a closure, the next thread that waits clears the block.
            let waited = copy.as_ref().map_or(Ok(()), |copy| self.wait_for(copy));
            if waited.is_err() && self.lock().broken.is_none() {
                return self.lock().staging.put_back(pinned, copy);
            }
            // SAFETY: the last copy has finished, or belongs to a broken queue.
            unsafe { pinned.clear_secret() };
            self.lock().staging.put_back(pinned, None);
        }
    }
}
