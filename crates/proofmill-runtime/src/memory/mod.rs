//! The memory manager, over one queue for each GPU.
//!
//! - Each queue's `pool` caches its allocations from the driver.
//! - `paging` evicts the pages of slots and replicas, least recently used (LRU) first. Evicting a
//!   slot's page *spills* it to the host. Replicas and scratch are simply dropped.
//! - Each queue's `swap` copies whole blocks of its pool to the host, even those of buffers, and keeps
//!   their addresses.
//! - `reclaim` decides which of the three gives up memory when another job or process needs it.
//! - `admission` limits how many jobs run at once.

mod admission;
mod named;
mod paging;
mod reclaim;

use std::sync::Arc;

pub use admission::{Admission, Reservation};
pub use named::Slots;
pub use paging::{Held, Placement, Replica, STREAM_BUFFERS, Scratch, Slot, Writes};
use parking_lot::{Mutex, MutexGuard};

use self::{admission::Gate, paging::PageTable};
use crate::{Buffer, MemoryUse, Queue, Result, Secrecy, queue::headroom};

/// The memory of one or more GPUs. Clones share it. A GPU is identified by its queue's index, and
/// methods panic if an index is out of range.
///
/// It hands out four kinds of memory. A [`Buffer`] stays on its GPU. When room is needed, a
/// [`Slot`] is spilled to the host, and a [`Replica`] or [`Scratch`] is dropped. The least recently used
/// [`Placement`] is evicted first, its replicas before its slots.
///
/// A [closure on a queue](Queue::call) must not use or own any of these, since a thread that is
/// evicting may be waiting for that closure.
#[derive(Clone)]
pub struct Memory(Arc<Shared>);

struct Shared {
    queues: Vec<Queue>,
    /// `[to][from]` is whether GPU `to` can copy directly from GPU `from`.
    peers: Vec<Vec<bool>>,
    pages: Mutex<PageTable>,
    gate: Gate,
    /// What others keep on the card with a UUID, for drivers that don't count that.
    kept_by_others: Mutex<Option<Box<KeptBytes>>>,
}

type KeptBytes = dyn Fn(&str) -> usize + Send;

/// A manager equals only its clones.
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
    /// The pages that belong on the GPU, but have been spilled to the host.
    pub spilled: usize,
    /// How many times a page or a replica has been evicted from the GPU.
    pub evictions: u64,
}

impl Memory {
    /// Manages these queues' memory, each within its own budget. Two queues may share a card.
    ///
    /// # Panics
    /// If there are none.
    pub fn new(queues: Vec<Queue>) -> Result<Self> {
        assert!(!queues.is_empty(), "a memory manager needs a queue");
        queues.iter().try_for_each(Queue::preallocate_staging)?;
        let peers = paging::find_peers(&queues)?;
        let pages = Mutex::new(PageTable::new(&queues));
        Ok(Self(Arc::new(Shared {
            queues,
            peers,
            pages,
            gate: Gate::default(),
            kept_by_others: Mutex::default(),
        })))
    }

    /// The queue of each GPU.
    pub fn queues(&self) -> &[Queue] {
        &self.0.queues
    }

    /// Allocates a buffer on a GPU, evicting pages if necessary.
    pub fn allocate(
        &self,
        gpu: usize,
        name: &str,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        self.pages().allocate(gpu, &name.into(), bytes, secrecy)
    }

    /// The memory held for each GPU.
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

    /// The bytes that could be used on each GPU now, including those already held. That is the
    /// budget, or less if other processes leave less. Queues on one card share it evenly.
    pub fn available(&self) -> Result<Vec<usize>> {
        let available = |queue: &Queue| {
            let (total, sharing) = (queue.device().info().total_bytes, || self.sharing(queue));
            let held: usize = sharing().map(|other| other.memory_use().reserved).sum();
            let card = (held + self.free_bytes(queue)?).saturating_sub(headroom(total));
            Ok(queue.memory_use().budget.min(card / sharing().count()))
        };
        self.queues().iter().map(available).collect()
    }

    /// What [`available`](Self::available) would return if the cards held nothing of other
    /// processes or of the driver.
    pub fn capacity(&self) -> Vec<usize> {
        let capacity = |queue: &Queue| {
            let total = queue.device().info().total_bytes;
            queue.memory_use().budget.min((total - headroom(total)) / self.sharing(queue).count())
        };
        self.queues().iter().map(capacity).collect()
    }

    /// Whether a GPU's memory is the arena of an [exclusive](Reservation::Exclusive) job, which counts on all of it.
    pub fn has_arena(&self) -> bool {
        self.queues().iter().any(|queue| queue.arena_size().is_some())
    }

    /// From now on, pins only the little that copies need. Pages are spilled to ordinary memory, which is slower,
    /// and nothing stays [lent](Queue::lend).
    pub fn spare_pinned(&self) -> Result<()> {
        self.queues().iter().for_each(Queue::recall_loans);
        self.pages().spare_pinned();
        self.queues().iter().try_for_each(Queue::trim)
    }

    /// Waits for every command recorded so far, on every GPU.
    pub fn synchronize(&self) -> Result<()> {
        let flushed = self.queues().iter().try_for_each(Queue::flush);
        self.queues().iter().map(Queue::synchronize).fold(flushed, Result::and)
    }

    /// What is free on a queue's card. If the driver has no figure, it is what no queue and no keeper holds.
    fn free_bytes(&self, queue: &Queue) -> Result<usize> {
        let memory = queue.device().memory()?;
        if memory.counts_others {
            return Ok(memory.free_bytes);
        }
        let held: usize = self.sharing(queue).map(|queue| queue.memory_use().reserved).sum();
        let uuid = &queue.device().info().uuid;
        let kept = self.0.kept_by_others.lock().as_ref().map_or(0, |kept| kept(uuid));
        Ok(memory.total_bytes.saturating_sub(held).saturating_sub(kept).min(memory.free_bytes))
    }

    pub(crate) fn count_others(&self, kept: Box<KeptBytes>) {
        *self.0.kept_by_others.lock() = Some(kept);
    }

    /// The queues on the same card as this one, itself included.
    pub(crate) fn sharing(&self, queue: &Queue) -> impl Iterator<Item = &Queue> {
        self.queues().iter().filter(|other| other.device().info() == queue.device().info())
    }

    fn pages(&self) -> MutexGuard<'_, PageTable> {
        self.0.pages.lock()
    }
}
