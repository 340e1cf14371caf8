//! Public host memory that is pinned where it lies, so that uploads from it need no copy.

use std::{mem::ManuallyDrop, ops::Range, ptr::NonNull, sync::Arc};

use super::{Queue, command::Command};
use crate::{Region, Result};

/// Host bytes that a GPU reads in place. Dropping this waits for the queue, and then unpins them.
/// If it can't wait, on a broken queue or in a closure, the bytes stay pinned and their owner is
/// leaked.
pub struct Lent {
    queue: Queue,
    /// Dropped only once the device can no longer read the bytes.
    owner: ManuallyDrop<Arc<dyn AsRef<[u8]> + Send + Sync>>,
    /// The part of the bytes that is whole pages, and so is pinned. It starts at `address`.
    pages: Range<usize>,
    address: usize,
}

fn pointer(address: usize) -> NonNull<u8> {
    NonNull::new(std::ptr::with_exposed_provenance_mut(address)).expect("it came from a slice")
}

impl Queue {
    /// Pins bytes that will be uploaded many times. Returns `None` if they contain no whole page,
    /// if the driver refuses, or if the queue has a
    /// [`pinned_budget`](crate::QueueOptions::pinned_budget). Use [`upload`](Self::upload) in those
    /// cases.
    pub fn lend(&self, owner: Arc<dyn AsRef<[u8]> + Send + Sync>) -> Option<Lent> {
        let bytes = self.0.may_lend.then(|| (*owner).as_ref())?;
        let page = proofmill_host::os::page_size();
        let first = bytes.as_ptr().align_offset(page);
        let len = Some(bytes.len().checked_sub(first)? / page * page).filter(|&len| len > 0)?;
        let address = bytes[first..].as_ptr().expose_provenance();
        // SAFETY: the range is whole pages of a slice, whose owner is kept until they are unpinned.
        unsafe { self.device().pin(pointer(address), len) }.ok()?;
        Some(Lent {
            queue: self.clone(),
            owner: ManuallyDrop::new(owner),
            pages: first..first + len,
            address,
        })
    }
}

impl Lent {
    /// Records an upload of all the bytes.
    ///
    /// # Panics
    /// If the region has another size, or belongs to another queue.
    pub fn upload(&self, to: Region<'_>) -> Result<()> {
        let (bytes, queue) = ((**self.owner).as_ref(), &self.queue);
        assert_eq!(to.bytes(), bytes.len());
        queue.assert_owns(to.buffer);
        for end in [0..self.pages.start, self.pages.end..bytes.len()] {
            if !end.is_empty() {
                queue.upload_over(to.part(end.clone()), |out| out.copy_from_slice(&bytes[end]))?;
            }
        }
        queue.record(Command::upload(to.part(self.pages.clone()), self.address))?;
        queue.flush()
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let is_idle = self.queue.synchronize().is_ok();
        // SAFETY: the range is pinned, and every upload from it has finished.
        if is_idle && unsafe { self.queue.device().unpin(pointer(self.address)) }.is_ok() {
            // SAFETY: it isn't used again.
            unsafe { ManuallyDrop::drop(&mut self.owner) };
        }
    }
}
