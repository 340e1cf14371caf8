//! Handles to memory that commands use.

use std::{
    fmt,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use proofmill_driver::DevicePtr;

use crate::{
    Queue,
    queue::pool::{Location, Space},
};

/// Whether memory must be cleared when it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Secrecy {
    /// The memory is released as it is.
    Public,
    /// The memory is cleared, and so is any pinned memory that its contents passed through.
    Secret,
}

/// Identifies a buffer. Unlike an address, it is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BufferId(u64);

impl BufferId {
    pub(crate) fn next() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self(MADE.fetch_add(1, Ordering::Relaxed))
    }
}

/// A named allocation. Dropping it releases the memory after every command recorded so far.
pub struct Buffer {
    pub(crate) queue: Queue,
    pub(crate) id: BufferId,
    pub(crate) location: Location,
    pub(crate) ptr: DevicePtr,
    pub(crate) bytes: usize,
    pub(crate) name: Arc<str>,
    pub(crate) secrecy: Secrecy,
}

impl Buffer {
    /// The whole buffer.
    pub fn all(&self) -> Region<'_> {
        Region { buffer: self, offset: 0, bytes: self.bytes }
    }

    /// The queue that allocated it, which is the only one that may use it.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    pub(crate) fn is_pinned(&self) -> bool {
        self.location.block.space == Space::Pinned
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.queue.release(self);
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({:?}, {} bytes)", self.name, self.bytes)
    }
}

/// A range of a buffer's bytes. Commands on disjoint regions don't wait for each other.
#[derive(Clone, Copy, Debug)]
pub struct Region<'a> {
    pub(crate) buffer: &'a Buffer,
    pub(crate) offset: usize,
    pub(crate) bytes: usize,
}

impl Region<'_> {
    /// A part of this region.
    ///
    /// # Panics
    /// Like a slice, if the range doesn't lie within it.
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.bytes,
            "{range:?} is outside {self:?}"
        );
        Self { buffer: self.buffer, offset: self.offset + range.start, bytes: range.len() }
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Its address, for a closure that hands it to other CUDA code.
    pub fn ptr(&self) -> DevicePtr {
        DevicePtr(self.buffer.ptr.0 + self.offset as u64)
    }
}
