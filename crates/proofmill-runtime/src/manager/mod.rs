//! The memory manager: slots that spill and shard, over one queue for each GPU.

mod admission;
mod copy;
mod named;
mod pages;
mod placement;
mod replica;
mod slot;
mod yielding;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use admission::{Admission, Claim};
pub use named::Slots;
pub use pages::STREAM_BUFFERS;
pub use placement::Placement;
pub use replica::Replica;
pub use slot::{Held, Slot, Writes};

use self::{admission::Gate, pages::PageTable};
use crate::{Buffer, MemoryUse, Queue, Result, Secrecy, memory::headroom};

/// The memory of one or more GPUs. Clones share it. A GPU is named by its queue's position, and
/// using one that isn't there is a panic.
///
/// It hands out three things. A [`Buffer`] stays on its GPU. A [`Slot`] is spilled to the host when
/// room is needed, and a [`Replica`] is dropped. Whichever [`Placement`] was used longest ago leaves
/// first, its replicas before its slots.
///
/// A [closure on a queue](Queue::call) must not use or own any of it, since a thread that is making
/// room may be waiting for that closure.
#[derive(Clone)]
pub struct Memory(Arc<Shared>);

struct Shared {
    queues: Vec<Queue>,
    /// Whether the first GPU copies straight from the second.
    reaches: Vec<Vec<bool>>,
    pages: Mutex<PageTable>,
    gate: Gate,
}

/// Clones are equal, and nothing else is.
impl PartialEq for Memory {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// What a [`Memory`] holds for one GPU. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// On the GPU.
    pub device: MemoryUse,
    /// In the host's pinned pool.
    pub pinned: MemoryUse,
    /// The slots that belong on the GPU, and are on the host for want of room.
    pub spilled: usize,
    /// How many times a page or a replica has had to leave the GPU.
    pub evictions: u64,
}

impl Memory {
    /// Manages these queues' memory, each within its own budget. Two may be on one card.
    ///
    /// # Panics
    /// If there are none.
    pub fn new(queues: Vec<Queue>) -> Result<Self> {
        assert!(!queues.is_empty(), "a memory manager needs a queue");
        queues.iter().try_for_each(Queue::stock_staging)?;
        let reaches = copy::find_peers(&queues)?;
        let pages = Mutex::new(PageTable::new(&queues));
        Ok(Self(Arc::new(Shared { queues, reaches, pages, gate: Gate::default() })))
    }

    /// The queue of each GPU.
    pub fn queues(&self) -> &[Queue] {
        &self.0.queues
    }

    /// Allocates a buffer on a GPU, making room if need be.
    pub fn allocate(
        &self,
        gpu: usize,
        name: &str,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        self.pages().allocate(gpu, &name.into(), bytes, secrecy)
    }

    /// What is held for each GPU.
    pub fn usage(&self) -> Vec<Usage> {
        let pages = self.pages();
        let usage = |(gpu, queue): (usize, &Queue)| Usage {
            device: queue.memory_use(),
            pinned: queue.pinned_use(),
            spilled: pages.spilled(gpu),
            evictions: pages.evictions[gpu],
        };
        self.queues().iter().enumerate().map(usage).collect()
    }

    /// The most that could be used on each GPU now, counting what is held already: its budget, or
    /// less if other processes leave less. Queues on one card share it evenly.
    pub fn available(&self) -> Result<Vec<usize>> {
        let available = |queue: &Queue| {
            let (memory, sharing) = (queue.device().memory()?, || self.sharing(queue));
            let held: usize = sharing().map(|other| other.memory_use().reserved).sum();
            let card = (held + memory.free_bytes).saturating_sub(headroom(memory.total_bytes));
            Ok(queue.memory_use().budget.min(card / sharing().count()))
        };
        self.queues().iter().map(available).collect()
    }

    /// Gives idle memory back to the driver, once every command has finished. If what an exclusive
    /// job took is now mostly idle, it is vacated.
    pub fn trim(&self) -> Result<()> {
        self.pages().release_stream_buffers();
        let trim = |(gpu, queue): (usize, &Queue)| {
            // A little that was put in an arena after its job mustn't keep all of it.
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

    /// Waits for every command recorded so far, on every GPU.
    pub fn synchronize(&self) -> Result<()> {
        let flushed = self.queues().iter().try_for_each(Queue::flush);
        self.queues().iter().map(Queue::synchronize).fold(flushed, Result::and)
    }

    /// The queues on the same card as this one, itself included.
    pub(crate) fn sharing(&self, queue: &Queue) -> impl Iterator<Item = &Queue> {
        self.queues().iter().filter(|other| other.device().info() == queue.device().info())
    }

    /// No caller's code runs under this lock, so only a bug of ours can poison it.
    fn pages(&self) -> MutexGuard<'_, PageTable> {
        self.0.pages.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
