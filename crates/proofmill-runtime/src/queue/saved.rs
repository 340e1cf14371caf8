//! Copies of device memory in ordinary host memory, for when a GPU has to be vacated at once.

use std::{
    num::NonZero,
    ops::{Deref, DerefMut},
    thread,
};

use parking_lot::Mutex;
use proofmill_host::{clear_uncached, zeroed};

/// A thread carries this much at a time: one huge page.
pub(super) const PIECE_BYTES: usize = 2 << 20;
/// This many threads fault pages in about as fast as the bus fills them.
const MAX_THREADS: usize = 16;

/// Bytes from a device. They are cleared when dropped.
pub(crate) struct Saved(Vec<u8>);

impl Saved {
    /// It is `None` if the host has no room.
    pub(crate) fn zeros(bytes: usize) -> Option<Self> {
        zeroed(bytes).ok().map(Self)
    }
}

impl Deref for Saved {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Saved {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Saved {
    fn drop(&mut self) {
        let (threads, pieces) = (threads_for(self.len()), Mutex::new(self.chunks_mut(PIECE_BYTES)));
        in_threads(0..threads, |_| {
            for piece in std::iter::from_fn(|| pieces.lock().next()) {
                clear_uncached(piece);
                zeroize::optimization_barrier(piece);
            }
        });
    }
}

pub(super) fn threads_for(bytes: usize) -> usize {
    match bytes.div_ceil(PIECE_BYTES) {
        ..=1 => 1,
        pieces => {
            thread::available_parallelism().map_or(1, NonZero::get).min(pieces).min(MAX_THREADS)
        }
    }
}

/// Calls `work` with each item at once, the first on this thread. It skips one whose thread can't start, so
/// the calls must share one list of tasks. A rayon pool won't do: with the queue locked, a thread must not
/// steal another job's work.
pub(super) fn in_threads<T: Send>(mut items: impl Iterator<Item = T>, work: impl Fn(T) + Sync) {
    let (first, work) = (items.next(), &work);
    thread::scope(|scope| {
        items.for_each(|item| drop(thread::Builder::new().spawn_scoped(scope, move || work(item))));
        first.map(work);
    });
}
