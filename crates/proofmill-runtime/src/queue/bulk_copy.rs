//! Copying device memory to [`Saved`] bytes, and back.
//!
//! Pinning new memory takes half a second for each gibibyte, and one thread takes nearly as long to fault
//! it in. So the bytes pass through the staging blocks, and many threads carry them on from there.

use parking_lot::Mutex;
use proofmill_driver::DevicePtr;
use proofmill_host::clear_uncached;

use super::{
    Access, Action, Command, Queue, State,
    saved::{PIECE_BYTES, Saved, in_threads, threads_for},
    staging::{NextBlock, STAGING_BYTES, StagingBlock},
    watchdog::Watchdog,
};
use crate::{Buffer, Result};

const _: () = assert!(STAGING_BYTES == 2 * PIECE_BYTES, "two threads share a staging block");

impl Queue {
    /// Waits for the queue, and copies a device buffer. It is `None` if the host has no room, or if a failed
    /// command has left the buffer invalid.
    pub(crate) fn save(&self, buffer: &Buffer) -> Result<Option<Saved>> {
        let (mut state, read) = (self.0.drain()?, [Access::new(buffer.all(), false)]);
        let room = state.hazards.failure(&read).is_none().then(|| Saved::zeros(buffer.bytes));
        let Some(mut saved) = room.flatten() else { return Ok(None) };
        state.swap_in_for(&read)?;
        state.copy_saved(buffer.ptr, &mut saved, false).map(|()| Some(saved))
    }

    /// Fills a new buffer with what was saved of another.
    pub(crate) fn load(&self, buffer: &mut Buffer, saved: &mut Saved) -> Result<()> {
        if buffer.is_pinned() {
            return buffer.on_host().map(|bytes| bytes.copy_from_slice(saved));
        }
        let mut state = self.0.drain()?;
        state.swap_in_for(&[Access::new(buffer.all(), true)])?;
        state.copy_saved(buffer.ptr, saved, true)
    }
}

impl State {
    /// Copies from device memory that no command touches, or to it if `to_device`.
    pub(crate) fn copy_saved(
        &mut self,
        start: DevicePtr,
        saved: &mut [u8],
        to_device: bool,
    ) -> Result<()> {
        let (threads, mut blocks) = (threads_for(saved.len()), Vec::new());
        let borrowed = (0..threads.div_ceil(2))
            .try_for_each(|_| self.idle_staging().map(|block| blocks.push(block)));
        let pieces =
            Mutex::new((start.0..).step_by(PIECE_BYTES).zip(saved.chunks_mut(PIECE_BYTES)));
        let (outcome, state) = (Mutex::new(borrowed), Mutex::new(self));
        let halves = blocks.iter_mut().flat_map(|block| {
            let addresses = (block.address()..).step_by(PIECE_BYTES);
            // SAFETY: the block is idle. A thread touches its half only between the copies that it waits
            // for, or to clear it once the queue is broken, when nothing will use their results.
            addresses.zip(unsafe { block.bytes() }.chunks_mut(PIECE_BYTES))
        });
        in_threads(halves.take(threads), |(host, half)| {
            let copied =
                std::iter::from_fn(|| pieces.lock().next()).try_for_each(|(address, piece)| {
                    let (device, bytes) = (DevicePtr(address), piece.len());
                    if to_device {
                        half[..bytes].copy_from_slice(piece);
                        return Self::run_beside(
                            &state,
                            Action::Upload { to: device, from: host, bytes },
                        );
                    }
                    Self::run_beside(&state, Action::Download { to: host, from: device, bytes })?;
                    piece.copy_from_slice(std::hint::black_box(&half[..bytes]));
                    Ok(())
                });
            clear_uncached(half);
            if copied.is_err() {
                *outcome.lock() = copied;
            }
        });
        // A broken queue's copies may never finish, so their blocks are leaked.
        let state = state.into_inner();
        if state.broken.is_none() {
            blocks.into_iter().for_each(|block| state.staging.put_back(block, None));
        }
        outcome.into_inner()
    }

    fn idle_staging(&mut self) -> Result<StagingBlock> {
        let Self { staging, streams, device, .. } = self;
        match staging.next_block(false, |copy| copy.is_over(|fence| streams.is_finished(fence))) {
            NextBlock::Allocate => StagingBlock::allocate(&**device),
            NextBlock::Take(mut block, _) => {
                // SAFETY: its last copy has finished.
                unsafe { block.clear_secret() };
                Ok(block)
            }
        }
    }

    /// Runs a command on memory that no other command touches, and waits for it.
    pub(crate) fn run_now(&mut self, action: Action) -> Result<()> {
        Self::run_beside(&Mutex::new(self), action)
    }

    /// Like [`run_now`](Self::run_now), while other threads do the same.
    fn run_beside(shared: &Mutex<&mut Self>, action: Action) -> Result<()> {
        let command = Command { label: "swap", subject: "".into(), accesses: Vec::new(), action };
        let mut state = shared.lock();
        state.check()?;
        // SAFETY: it conflicts with nothing, and has finished when this returns, unless the queue is broken.
        let submitted = unsafe { state.streams.submit(&command, &[]) };
        let closed =
            submitted.and_then(|submitted| state.streams.close_group().map(|()| submitted));
        let (fence, issued) = closed.map_err(|cause| state.mark_broken(command.error(cause)))?;
        let mut watchdog = Watchdog::new(state.progress());
        loop {
            state.poll()?;
            if state.streams.is_finished(fence) {
                return issued.map_err(|cause| command.error(cause));
            }
            state.check_progress(&mut watchdog, None)?;
            drop(state);
            watchdog.pause();
            state = shared.lock();
        }
    }
}
