//! Paging: the table of where every page is, and LRU eviction.
//!
//! Moving a page only records a copy. Its old buffer is released at once, and the queue makes that
//! memory's next owner wait for the copy.

mod copy;
mod placement;
mod replica;
mod scratch;
mod slot;
mod unpinned;

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    sync::Arc,
};

pub(super) use copy::find_peers;
pub use placement::Placement;
pub use replica::Replica;
pub use scratch::Scratch;
pub use slot::{Held, Slot, Writes};

use self::placement::LastUse;
use crate::{Buffer, Queue, Result, Secrecy, Space, footprint, queue::Saved};

/// How many buffers [`Memory::stream`](crate::Memory::stream) cycles through on each GPU. A program
/// that plans its memory must allow for this many chunks.
///
/// It is how far uploads may run ahead of kernels. Chunks differ in how long they take to upload
/// and to process, and with fewer buffers each side often waits for the other.
pub const STREAM_BUFFERS: usize = 6;

/// Within a placement, pages are evicted in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// Dropped on eviction, since its contents don't matter.
    Scratch,
    /// Dropped on eviction, since its owner can recreate it.
    Replica,
    /// Spilled to the host on eviction.
    Data,
    /// Never on a GPU.
    Host,
}

struct Page {
    name: Arc<str>,
    gpu: usize,
    bytes: usize,
    secrecy: Secrecy,
    kind: Kind,
    last_use: LastUse,
}

/// A page that is nowhere holds zeros. It can't be evicted while a [`Held`] shares it.
struct Entry {
    page: Page,
    used: u64,
    on_gpu: Option<Arc<Buffer>>,
    /// Kept when the page returns to its GPU, since releasing a secret buffer means clearing it.
    on_host: Option<Arc<Buffer>>,
    /// Its bytes, if it has neither buffer because its GPU was vacated, or pinned memory is spared.
    saved: Option<Saved>,
    /// Whether the GPU's copy has changed since the host's was made.
    dirty: bool,
}

impl Entry {
    /// Gives the first buffer of a page that has none its bytes. A pinned one already holds zeros.
    fn initialise(&mut self, buffer: &mut Buffer) -> Result<()> {
        match &mut self.saved {
            Some(saved) => buffer.queue.clone().load(buffer, saved)?,
            None if buffer.is_pinned() => {}
            None => drop(buffer.queue.fill(buffer.all(), 0)?),
        }
        self.dirty = self.saved.take().is_some() && !buffer.is_pinned();
        Ok(())
    }
}

fn is_unheld(buffer: &Arc<Buffer>) -> bool {
    Arc::strong_count(buffer) == 1
}

#[derive(Default)]
pub(super) struct PageTable {
    queues: Vec<Queue>,
    entries: HashMap<usize, Entry>,
    made: usize,
    clock: u64,
    /// The ring of stream buffers of each GPU, least recently used first.
    stream_buffers: Vec<VecDeque<Arc<Buffer>>>,
    pub(super) evictions: Vec<u64>,
    spares_pinned: bool,
}

impl PageTable {
    pub(super) fn new(queues: &[Queue]) -> Self {
        let stream_buffers = vec![VecDeque::new(); queues.len()];
        let evictions = vec![0; queues.len()];
        Self { queues: queues.into(), stream_buffers, evictions, ..Self::default() }
    }

    /// Adds pages, which take no memory yet, and returns their numbers.
    fn add(&mut self, pages: impl IntoIterator<Item = Page>) -> Range<usize> {
        let first = self.made;
        for page in pages {
            let entry =
                Entry { page, used: 0, on_gpu: None, on_host: None, saved: None, dirty: false };
            self.entries.insert(self.made, entry);
            self.made += 1;
        }
        first..self.made
    }

    fn remove(&mut self, ids: Range<usize>) {
        ids.for_each(|id| drop(self.entries.remove(&id)));
    }

    fn entry(&mut self, id: usize) -> &mut Entry {
        self.entries.get_mut(&id).expect("a page lasts as long as its handle")
    }

    pub(super) fn touch_placement(&mut self, placement: &Placement) {
        self.clock += 1;
        placement.last_use.set(self.clock);
    }

    /// Marks a page as the most recently used, and returns its GPU buffer if it has one.
    fn touch(&mut self, id: usize) -> Option<Arc<Buffer>> {
        self.clock += 1;
        let (now, entry) = (self.clock, self.entry(id));
        entry.used = now;
        entry.page.last_use.set(now);
        entry.on_gpu.clone()
    }

    /// Allocates a buffer for a page on its GPU.
    fn allocate_for(&mut self, id: usize) -> Result<Buffer> {
        let Page { ref name, gpu, bytes, secrecy, .. } = self.entry(id).page;
        let name = name.clone();
        self.allocate(gpu, &name, bytes, secrecy)
    }

    fn install(&mut self, id: usize, buffer: &Arc<Buffer>) {
        self.entry(id).on_gpu = Some(buffer.clone());
    }

    /// Makes a page resident on its GPU. Its contents are restored only if they are `needed`.
    /// Returns `None` while another thread holds the page's host buffer, since moving the page
    /// would lose that thread's write.
    fn page_in(&mut self, id: usize, needed: bool, writes: bool) -> Result<Option<Arc<Buffer>>> {
        let buffer = match self.touch(id) {
            Some(buffer) => buffer,
            None if !self.entry(id).on_host.as_ref().is_none_or(is_unheld) => return Ok(None),
            None => {
                let (mut buffer, entry) = (self.allocate_for(id)?, self.entry(id));
                match &entry.on_host {
                    Some(spilled) if needed => {
                        drop(buffer.queue.copy(buffer.all(), spilled.all())?)
                    }
                    None if needed => entry.initialise(&mut buffer)?,
                    _ => entry.saved = None,
                }
                let buffer = Arc::new(buffer);
                self.install(id, &buffer);
                buffer
            }
        };
        self.entry(id).dirty |= writes;
        Ok(Some(buffer))
    }

    /// The page's buffer, wherever it is, without evicting anything. A page that has no memory yet
    /// goes on its GPU if there is room, and otherwise in pinned memory. It is `None` if that is spared.
    fn in_place(&mut self, id: usize, writes: bool) -> Result<Option<Arc<Buffer>>> {
        if self.touch(id).is_none() && self.entry(id).on_host.is_none() {
            let entry = self.entries.get_mut(&id).expect("it was just touched");
            let Page { ref name, gpu, bytes, secrecy, kind, .. } = entry.page;
            let queue = &self.queues[gpu];
            let room = (kind != Kind::Host)
                .then(|| queue.try_allocate(Space::Device, name, bytes, secrecy));
            let mut buffer = match room.transpose()? {
                Some(Some(buffer)) => buffer,
                Some(None) if self.spares_pinned => return Ok(None),
                _ => queue.allocate_in(Space::Pinned, name.clone(), bytes, secrecy)?,
            };
            entry.initialise(&mut buffer)?;
            let place = if buffer.is_pinned() { &mut entry.on_host } else { &mut entry.on_gpu };
            *place = Some(buffer.into());
        }
        let entry = self.entry(id);
        entry.dirty |= writes && entry.on_gpu.is_some();
        Ok(entry.on_gpu.as_ref().or(entry.on_host.as_ref()).cloned())
    }

    pub(super) fn allocate(
        &mut self,
        gpu: usize,
        name: &Arc<str>,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        let queue = self.queues[gpu].clone();
        loop {
            if let Some(buffer) = queue.try_allocate(Space::Device, name, bytes, secrecy)? {
                return Ok(buffer);
            }
            if bytes > queue.memory_use().budget || !self.evict_one(gpu)? {
                return Err(queue.exhausted(Space::Device, name, footprint(bytes)));
            }
        }
    }

    /// Evicts one page or stream buffer from a GPU, and returns whether there was one to evict.
    fn evict_one(&mut self, gpu: usize) -> Result<bool> {
        let Some(first) = self.victim(gpu, |_| true) else {
            return Ok(self.drop_stream_buffer(gpu));
        };
        if self.spares_pinned {
            self.save(first)?;
        }
        if self.evict(first)? {
            return Ok(true);
        }
        // Pinned memory is full. Try a page that is clean or already has a host buffer. Failing
        // that, free the host buffers of resident pages, and try again.
        if let Some(other) = self.victim(gpu, |entry| !entry.dirty || entry.on_host.is_some()) {
            return self.evict(other);
        }
        for entry in self.entries.values_mut().filter(|entry| entry.page.gpu == gpu) {
            entry.dirty |= entry.on_gpu.is_some() && entry.on_host.take().is_some();
        }
        if self.drop_stream_buffer(gpu) || self.evict(first)? {
            return Ok(true);
        }
        let Page { name, bytes, .. } = &self.entries[&first].page;
        Err(self.queues[gpu].exhausted(Space::Pinned, name, *bytes))
    }

    /// The next page to evict, among the unheld ones that are `allowed`.
    fn victim(&self, gpu: usize, allowed: impl Fn(&Entry) -> bool) -> Option<usize> {
        let movable = self.entries.iter().filter(|(_, entry)| {
            entry.page.gpu == gpu && entry.on_gpu.as_ref().is_some_and(is_unheld) && allowed(entry)
        });
        let first = movable
            .min_by_key(|(_, Entry { page, used, .. })| (page.last_use.get(), page.kind, used));
        first.map(|(&id, _)| id)
    }

    /// Evicts a page. Returns false if it must be spilled and pinned memory is full.
    fn evict(&mut self, id: usize) -> Result<bool> {
        let entry = self.entries.get_mut(&id).expect("a victim exists");
        let Page { ref name, gpu, bytes, secrecy, .. } = entry.page;
        if let (true, Some(on_gpu)) = (entry.dirty, &entry.on_gpu) {
            let queue = &self.queues[gpu];
            let room = match entry.on_host.clone() {
                None => queue.try_allocate(Space::Pinned, name, bytes, secrecy)?.map(Arc::new),
                old => old.inspect(|old| queue.clear_failure(old)),
            };
            let Some(spilled) = room else { return Ok(false) };
            queue.copy(spilled.all(), on_gpu.all())?;
            entry.on_host = Some(spilled);
        }
        (entry.on_gpu, entry.dirty) = (None, false);
        self.evictions[gpu] += u64::from(entry.page.kind != Kind::Scratch);
        Ok(true)
    }

    /// Like [`evict_one`](Self::evict_one), while another job waits. A page that would need new pinned
    /// memory is [`Saved`] instead, which is several times faster if it happens only once.
    fn vacate_one(&mut self, gpu: usize) -> Result<bool> {
        match self.victim(gpu, |_| true) {
            Some(id) if self.save(id)? => self.evict(id),
            _ => self.evict_one(gpu),
        }
    }

    /// Copies a page that is about to be evicted to ordinary memory, if it would need new pinned memory.
    /// Returns whether it did.
    fn save(&mut self, id: usize) -> Result<bool> {
        if let Entry { on_gpu: Some(buffer), on_host: None, dirty: true, .. } = self.entry(id)
            && let Some(saved) = buffer.queue.save(buffer)?
        {
            (self.entry(id).saved, self.entry(id).dirty) = (Some(saved), false);
            return Ok(true);
        }
        Ok(false)
    }

    fn drop_stream_buffer(&mut self, gpu: usize) -> bool {
        let buffers = &mut self.stream_buffers[gpu];
        buffers.iter().position(is_unheld).and_then(|at| buffers.remove(at)).is_some()
    }

    /// Evicts until `bytes` fewer are in use, and returns whether anything was evicted.
    pub(super) fn evict_some(&mut self, gpu: usize, bytes: usize) -> Result<bool> {
        let queue = self.queues[gpu].clone();
        let (goal, mut any) = (queue.memory_use().in_use.saturating_sub(bytes), false);
        while queue.memory_use().in_use > goal && self.vacate_one(gpu)? {
            any = true;
        }
        Ok(any)
    }

    /// The bytes in use on a GPU that no eviction would free.
    pub(super) fn immovable(&self, gpu: usize) -> usize {
        let own = self.entries.values().filter(|entry| entry.page.gpu == gpu);
        let movable = own.filter(|entry| entry.on_gpu.as_ref().is_some_and(is_unheld));
        let bytes = movable.map(|entry| footprint(entry.page.bytes)).sum();
        self.queues[gpu].memory_use().in_use.saturating_sub(bytes)
    }

    pub(super) fn evict_all(&mut self, gpu: usize) -> Result<()> {
        while self.vacate_one(gpu)? {}
        Ok(())
    }

    /// The least recently used stream buffer. A fresh allocation would often get the memory that
    /// was released last, and its upload would then wait for the kernels just recorded.
    fn stream_buffer(&mut self, gpu: usize, bytes: usize) -> Result<Arc<Buffer>> {
        let buffers = &mut self.stream_buffers[gpu];
        let oldest = (buffers.len() >= STREAM_BUFFERS).then(|| buffers.pop_front()).flatten();
        let buffer = match oldest.filter(|buffer| is_unheld(buffer) && buffer.bytes >= bytes) {
            Some(buffer) => {
                buffer.queue.clear_failure(&buffer);
                buffer
            }
            None => self.allocate(gpu, &"streamed".into(), bytes, Secrecy::Public)?.into(),
        };
        self.stream_buffers[gpu].push_back(buffer.clone());
        Ok(buffer)
    }

    pub(super) fn release_stream_buffers(&mut self) {
        self.stream_buffers.iter_mut().for_each(VecDeque::clear);
    }

    pub(super) fn spilled(&self, gpu: usize) -> usize {
        let is_spilled = |Entry { page, on_gpu, on_host, saved, .. }: &&Entry| {
            (page.gpu, page.kind) == (gpu, Kind::Data)
                && on_gpu.is_none()
                && (on_host.is_some() || saved.is_some())
        };
        self.entries.values().filter(is_spilled).map(|entry| entry.page.bytes).sum()
    }
}
