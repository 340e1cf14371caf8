//! Giving memory up to other processes, and taking it back.

use std::time::Instant;

use super::Memory;
use crate::{Result, memory::headroom};

impl Memory {
    /// Spills every slot and drops every replica that isn't being used, then trims.
    pub fn vacate(&self) -> Result<()> {
        (0..self.queues().len()).try_for_each(|gpu| self.pages().evict_all(gpu))?;
        self.trim()
    }

    /// Gives memory back until a GPU has this many bytes free, or there is no more to give.
    ///
    /// Idle blocks go first, then replicas and slots. Last, even buffers are copied to the host.
    /// Their addresses stay valid, and each comes back when a command uses it.
    pub fn make_way(&self, gpu: usize, free_bytes: usize) -> Result<()> {
        let queue = &self.queues()[gpu];
        let lack = || Result::Ok(free_bytes.saturating_sub(queue.device().memory()?.free_bytes));
        while lack()? > 0 {
            queue.trim()?;
            let lack = lack()?;
            if lack > 0 && !self.pages().evict_some(gpu, lack)? {
                return queue.stow();
            }
        }
        Ok(())
    }

    /// Brings back the buffers that have been copied to the host since then, all at once, while
    /// nothing else is in their way.
    pub fn restore(&self, since: Instant) -> Result<()> {
        for (gpu, queue) in self.queues().iter().enumerate() {
            if queue.has_stowed_since(since) {
                self.pages().evict_all(gpu)?;
                queue.trim().and_then(|()| queue.unstow_since(since))?;
            }
        }
        Ok(())
    }

    /// What [`available`](Self::available) would say if no other process used the GPUs, but for
    /// what the driver takes.
    pub fn capacity(&self) -> Vec<usize> {
        let capacity = |queue: &crate::Queue| {
            let total = queue.device().info().total_bytes;
            queue.memory_use().budget.min((total - headroom(total)) / self.sharing(queue).count())
        };
        self.queues().iter().map(capacity).collect()
    }
}
