//! Copies between ordinary host memory and the device, through the staging blocks.

use std::collections::VecDeque;

use super::{Queue, Shared, Ticket, command::Command};
use crate::{
    Region, Result, Secrecy,
    memory::{BlockId, Pinned, STAGING_BYTES, Turn},
};

/// Splits a region into copies of whole elements, each with its offset.
fn pieces(region: Region<'_>, element_bytes: usize) -> impl Iterator<Item = (usize, Region<'_>)> {
    assert!((1..=STAGING_BYTES).contains(&element_bytes), "an element must fit a staging block");
    let step = STAGING_BYTES - STAGING_BYTES % element_bytes;
    (0..region.bytes)
        .step_by(step)
        .map(move |start| (start, region.part(start..region.bytes.min(start + step))))
}

/// A staging block on loan. It goes back, with its last copy, however the borrower ends.
struct Loan {
    queue: Queue,
    pinned: Option<Pinned>,
    copy: Option<Ticket>,
    bytes: usize,
}

impl Loan {
    fn new(queue: &Queue, region: Region<'_>) -> Result<Self> {
        let shared = &queue.0;
        let turn = {
            let mut state = shared.lock();
            state.poll()?;
            let state = &mut *state;
            state.staging.next_turn(region.bytes, |ticket| state.streams.is_finished(ticket))
        };
        let mut pinned = match turn {
            Turn::Allocate => Pinned::allocate(&*shared.device, region.bytes)?,
            Turn::Take(pinned, last_copy) => {
                // If this fails the queue is broken, and leaking the block is what is safe.
                shared.wait_for(last_copy.as_slice())?;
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
        self.copy = Some(self.queue.0.lock().submit_now(command)?);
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
pub struct Download(VecDeque<(usize, Loan)>);

impl Download {
    /// Waits, and gives `consume` each piece with its offset, in order.
    pub fn wait(mut self, mut consume: impl FnMut(usize, &[u8])) -> Result<()> {
        while let Some((offset, loan)) = self.0.front_mut() {
            consume(*offset, loan.bytes()?);
            self.0.pop_front();
        }
        Ok(())
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        // A secret that is on its way can be cleared only after it has arrived.
        for (_, loan) in &mut self.0 {
            let _ = loan.bytes();
        }
    }
}

impl Queue {
    /// Records an upload of whole elements. `produce` is given each piece's offset and must write
    /// all of its bytes; the piece before it travels meanwhile.
    ///
    /// # Panics
    /// If the region belongs to another queue, or an element is empty or larger than 8 MiB.
    pub fn upload(
        &self,
        to: Region<'_>,
        element_bytes: usize,
        mut produce: impl FnMut(usize, &mut [u8]),
    ) -> Result<()> {
        self.assert_owns(to.buffer);
        for (offset, piece) in pieces(to, element_bytes) {
            let mut loan = Loan::new(self, piece)?;
            produce(offset, loan.bytes()?);
            let command = Command::upload(piece, loan.pinned().address());
            loan.submit(&command)?;
        }
        Ok(())
    }

    /// Starts a download of whole elements. All of it is held in pinned memory until it is read,
    /// so a large region is better given to [`read`](Self::read).
    ///
    /// # Panics
    /// As [`upload`](Self::upload) does.
    pub fn download(&self, from: Region<'_>, element_bytes: usize) -> Result<Download> {
        self.assert_owns(from.buffer);
        let mut download = Download(VecDeque::new());
        for (offset, piece) in pieces(from, element_bytes) {
            let mut loan = Loan::new(self, piece)?;
            let command = Command::download(loan.pinned().address(), piece);
            loan.submit(&command)?;
            download.0.push_back((offset, loan));
        }
        Ok(download)
    }

    /// Waits for a region, and gives `consume` each piece of whole elements with its offset, in
    /// order. The next piece travels meanwhile.
    ///
    /// # Panics
    /// As [`upload`](Self::upload) does.
    pub fn read(
        &self,
        from: Region<'_>,
        element_bytes: usize,
        mut consume: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let mut started = pieces(from, element_bytes)
            .map(|(offset, piece)| (offset, self.download(piece, element_bytes)));
        let mut current = started.next();
        while let Some((offset, download)) = current {
            current = started.next();
            download?.wait(|_, bytes| consume(offset, bytes))?;
        }
        Ok(())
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
