//! Public host memory that is pinned where it lies, so that uploads from it need no copy.

use std::{mem::ManuallyDrop, ops::Range, ptr::NonNull, sync::Arc};

use parking_lot::RwLock;

use super::{Queue, STAGING_BYTES, command::Command};
use crate::{Region, Result};

/// Host bytes that a GPU reads in place. Dropping this waits for the queue, and then unpins them.
/// If it can't wait, on a broken queue or in a closure, the bytes stay pinned and their owner is
/// leaked.
pub struct Lent(Arc<Loan>);

pub(super) struct Loan {
    queue: Queue,
    /// Dropped only once the device can no longer read the bytes.
    owner: ManuallyDrop<Arc<dyn AsRef<[u8]> + Send + Sync>>,
    /// The part of the bytes that is pinned: whole pages from `address`, or nothing once they are unpinned.
    pages: RwLock<Range<usize>>,
    address: usize,
}

fn pointer(address: usize) -> NonNull<u8> {
    NonNull::new(std::ptr::with_exposed_provenance_mut(address)).expect("it came from a slice")
}

impl Queue {
    /// Pins bytes that will be uploaded many times. Returns `None` if they contain no whole page,
    /// if the driver can't or won't, if pinned memory has run out before, or if the queue has a
    /// [`pinned_budget`](crate::QueueOptions::pinned_budget). Use [`upload`](Self::upload) in those
    /// cases.
    pub fn lend(&self, owner: Arc<dyn AsRef<[u8]> + Send + Sync>) -> Option<Lent> {
        let (mut loans, bytes) = (self.0.loans.lock(), (*owner).as_ref());
        let loans = loans.as_mut()?;
        let page = proofmill_host::os::page_size();
        let first = bytes.as_ptr().align_offset(page);
        let len = Some(bytes.len().checked_sub(first)? / page * page).filter(|&len| len > 0)?;
        let address = bytes[first..].as_ptr().expose_provenance();
        // SAFETY: the range is whole pages of a slice, whose owner is kept until they are unpinned.
        unsafe { self.device().pinning()?.pin(pointer(address), len) }.ok()?;
        let (owner, pages) = (ManuallyDrop::new(owner), RwLock::new(first..first + len));
        let loan = Arc::new(Loan { queue: self.clone(), owner, pages, address });
        loans.retain(|loan| loan.strong_count() > 0);
        loans.push(Arc::downgrade(&loan));
        Some(Lent(loan))
    }

    /// Unpins all that is lent, and lends no more. Those uploads then pass through the staging blocks.
    pub(crate) fn recall_loans(&self) {
        let loans = self.0.loans.lock().take();
        for loan in loans.into_iter().flatten().filter_map(|loan| loan.upgrade()) {
            loan.unpin();
        }
    }
}

impl Lent {
    /// Records an upload of all the bytes.
    ///
    /// # Panics
    /// If the region has another size, or belongs to another queue.
    pub fn upload(&self, to: Region<'_>) -> Result<()> {
        let Loan { queue, owner, pages, address } = &*self.0;
        let (bytes, pages) = ((***owner).as_ref(), pages.read());
        assert_eq!(to.bytes(), bytes.len());
        queue.assert_owns(to.buffer);
        for end in [0..pages.start, pages.end..bytes.len()] {
            for start in end.clone().step_by(STAGING_BYTES) {
                let part = start..end.end.min(start + STAGING_BYTES);
                queue
                    .upload_over(to.part(part.clone()), |out| out.copy_from_slice(&bytes[part]))?;
            }
        }
        if !pages.is_empty() {
            queue.record(Command::upload(to.part(pages.clone()), *address))?;
        }
        queue.flush()
    }
}

impl Loan {
    /// Returns whether the bytes are now unpinned.
    fn unpin(&self) -> bool {
        let mut pages = self.pages.write();
        let may_unpin = !pages.is_empty() && self.queue.synchronize().is_ok();
        let pinning = self.queue.device().pinning().expect("it pinned them");
        // SAFETY: the range is pinned, every upload from it has finished, and the lock holds off new ones.
        if may_unpin && unsafe { pinning.unpin(pointer(self.address)) }.is_ok() {
            *pages = 0..0;
        }
        pages.is_empty()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if self.unpin() {
            // SAFETY: it isn't used again.
            unsafe { ManuallyDrop::drop(&mut self.owner) };
        }
    }
}
