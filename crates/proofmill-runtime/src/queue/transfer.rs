//! Copies between ordinary host memory and the device, through the staging blocks.

use super::{Queue, Shared, Ticket, command::Command};
use crate::{
    Region, Result, Secrecy,
    memory::{BlockId, Pinned, STAGING_BYTES, Turn},
};

/// A staging block on loan. It goes back, with its last copy, however the borrower ends.
struct Loan {
    queue: Queue,
    pinned: Option<Pinned>,
    copy: Option<Ticket>,
    bytes: usize,
}

impl Loan {
    fn new(queue: &Queue, region: Region<'_>) -> Result<Self> {
        queue.assert_owns(region.buffer);
        assert!(region.bytes <= STAGING_BYTES, "{region:?} is larger than a staging block");
        let shared = &queue.0;
        let turn = {
            let mut state = shared.lock();
            state.poll_uploads()?;
            let state = &mut *state;
            state.staging.next_turn(|ticket| state.streams.is_finished(ticket))
        };
        let mut pinned = match turn {
            Turn::Allocate => Pinned::allocate(&*shared.device)?,
            Turn::Take(pinned, last_copy) => {
                if let Err(error) = shared.wait_for(last_copy.as_slice()) {
                    // Its secret is cleared when the buffer that it belongs to is released.
                    shared.lock().staging.park(pinned, last_copy);
                    return Err(error);
                }
                pinned
            }
        };
        // SAFETY: the block is new, or its last copy has finished.
        unsafe { pinned.hand_to(region.buffer.block) };
        if region.buffer.secrecy == Secrecy::Secret {
            pinned.mark_secret(region.buffer.block, region.bytes);
        }
        Ok(Self { queue: queue.clone(), pinned: Some(pinned), copy: None, bytes: region.bytes })
    }

    fn pinned(&mut self) -> &mut Pinned {
        self.pinned.as_mut().expect("the block is held until the loan is dropped")
    }

    fn submit(&mut self, command: &Command) -> Result<()> {
        if self.bytes > 0 {
            self.copy = Some(self.queue.0.lock().submit_now(command)?);
        }
        Ok(())
    }

    /// The block's bytes, once no copy is using them.
    fn bytes(&mut self) -> Result<&mut [u8]> {
        if let Some(ticket) = self.copy {
            self.queue.0.wait_for(&[ticket])?;
            self.copy = None;
        }
        let bytes = self.bytes;
        // SAFETY: the only copy that could use the block has finished.
        Ok(&mut unsafe { self.pinned().bytes() }[..bytes])
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some(mut pinned) = self.pinned.take() else { return };
        if self.copy.is_none() && self.queue.0.lock().check().is_ok() {
            // SAFETY: no copy was submitted, or it has finished.
            unsafe { pinned.scrub() };
        }
        self.queue.0.lock().staging.park(pinned, self.copy);
    }
}

/// A download that has been submitted. Other work can be recorded before waiting for it.
#[must_use]
pub struct Download(Loan);

impl Download {
    /// Waits, and lends the bytes to `consume`.
    pub fn wait<T>(mut self, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        Ok(consume(self.0.bytes()?))
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        // A secret that is on its way can be cleared only after it has arrived.
        let _ = self.0.bytes();
    }
}

impl Queue {
    /// Records an upload, whose bytes `produce` must all write. Several threads can each fill a
    /// part of a larger region.
    ///
    /// # Panics
    /// If the region belongs to another queue, or is larger than [`STAGING_BYTES`].
    pub fn upload(&self, to: Region<'_>, produce: impl FnOnce(&mut [u8])) -> Result<()> {
        let mut loan = Loan::new(self, to)?;
        produce(loan.bytes()?);
        let command = Command::upload(to, loan.pinned().address());
        loan.submit(&command)
    }

    /// Starts a download.
    ///
    /// # Panics
    /// As [`upload`](Self::upload) does.
    pub fn download(&self, from: Region<'_>) -> Result<Download> {
        let mut loan = Loan::new(self, from)?;
        let command = Command::download(loan.pinned().address(), from);
        loan.submit(&command)?;
        Ok(Download(loan))
    }
}

impl Shared {
    /// Clears the staging blocks that carried this block's secret.
    pub(super) fn scrub_staging_of(&self, block: BlockId) {
        loop {
            let Some((mut pinned, copy)) =
                self.lock().staging.take_secret(|owner, _| owner == block)
            else {
                return;
            };
            // A broken queue's upload may never end. It only reads the block, and nothing will use
            // what it copies, so the secret is cleared all the same.
            let _ = self.wait_for(copy.as_slice());
            // SAFETY: the last copy has finished, or is an abandoned one.
            unsafe { pinned.scrub() };
            self.lock().staging.park(pinned, None);
        }
    }
}
