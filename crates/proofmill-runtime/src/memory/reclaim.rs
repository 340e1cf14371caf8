//! Reclaiming GPU memory for another job or process, and taking it back.
//!
//! This is the one place that coordinates the pools, paging and swapping. It tries the cheapest
//! first: freeing idle blocks, then evicting pages, and last swapping out whole blocks.

use std::time::Instant;

use super::Memory;
use crate::{MemoryUse, Queue, Reservation, Result};

impl Memory {
    /// Frees idle memory, once every command has finished. If no job is running and an arena is
    /// less than a quarter full, its pages are evicted first.
    pub fn trim(&self) -> Result<()> {
        self.pages().release_stream_buffers();
        let trim = |(gpu, queue): (usize, &Queue)| {
            // A few pages allocated after the arena's job ended mustn't keep the whole arena alive.
            let is_sparse =
                queue.arena_size().is_some_and(|size| queue.memory_use().in_use < size / 4);
            let emptied = if is_sparse && self.0.gate.is_idle() {
                self.pages().evict_all(gpu)
            } else {
                Ok(())
            };
            queue.trim().and(emptied)
        };
        self.queues().iter().enumerate().map(trim).fold(Ok(()), Result::and)
    }

    /// Spills every slot and drops every replica that isn't held, then trims.
    pub fn vacate(&self) -> Result<()> {
        (0..self.queues().len()).try_for_each(|gpu| self.pages().evict_all(gpu))?;
        self.trim()
    }

    /// Frees memory until a GPU has this many bytes free, or nothing more can be freed.
    ///
    /// Idle blocks are freed first, then replicas and slots are evicted. Last, buffers are swapped
    /// out to the host. Their addresses stay valid, and each is swapped in when a command uses it.
    pub fn reclaim(&self, gpu: usize, free_bytes: usize) -> Result<()> {
        let queue = &self.queues()[gpu];
        let lack = || Result::Ok(free_bytes.saturating_sub(self.free_bytes(queue)?));
        while lack()? > 0 {
            queue.trim()?;
            let lack = lack()?;
            if lack > 0 && !self.pages().evict_some(gpu, lack)? {
                return queue.swap_out(lack);
            }
        }
        Ok(())
    }

    /// Makes room for a job that has just been admitted, and allocates its arena if it is exclusive.
    /// Only a job that `preempts` paused ones may swap their buffers out.
    pub(super) fn make_room_for(&self, reservation: &Reservation, preempts: bool) -> Result<()> {
        for (gpu, (queue, &bytes)) in self.queues().iter().zip(reservation.bytes()).enumerate() {
            // An arena that can't be swapped out would hold its memory against every other process.
            let exclusive = matches!(reservation, Reservation::Exclusive(_))
                && queue.device().virtual_memory().is_some();
            let must_swap = preempts && {
                let room = queue.arena_size().unwrap_or(self.available()?[gpu]);
                self.pages().immovable(gpu) + reservation.share_of(bytes) > room
            };
            // An arena that is too small must be emptied and replaced.
            if must_swap || queue.arena_size().map_or(exclusive, |size| size < bytes) {
                self.pages().evict_all(gpu)?;
                if preempts {
                    queue.swap_out(usize::MAX)?;
                }
                let MemoryUse { in_use, budget, .. } = queue.memory_use();
                if exclusive {
                    queue.reserve_arena(bytes.min(budget - in_use))
                } else {
                    queue.trim()
                }?;
            }
        }
        Ok(())
    }

    /// Swaps in every buffer that was swapped out at `since` or later, after evicting all pages to
    /// make room for them.
    pub fn restore(&self, since: Instant) -> Result<()> {
        for (gpu, queue) in self.queues().iter().enumerate() {
            if queue.has_swapped_out_since(since) {
                self.pages().evict_all(gpu)?;
                queue.trim().and_then(|()| queue.swap_in_since(since))?;
            }
        }
        Ok(())
    }
}
