//! Data that may be on any GPU, on several, or on the host.

use std::{fmt, ops::Range, sync::Arc};

use super::{Kind, Page, Placement};
use crate::{Buffer, Error, Memory, Region, Result, Secrecy, Space};

/// Eviction scans every page, so their number is limited.
const MAX_PAGES: usize = 1 << 14;

/// The pages of one slot. They are freed when its last handle is dropped.
struct Pages {
    memory: Memory,
    name: Arc<str>,
    placement: Placement,
    secrecy: Secrecy,
    on_host: bool,
    ids: Range<usize>,
    bytes: usize,
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.memory.pages().remove(self.ids.clone());
    }
}

/// A handle to pageable bytes in a [`Memory`]. Clones and parts share the bytes.
///
/// The bytes start as zeros, and take no memory until they are used. A secret slot is cleared from
/// all memory that it has been in. Threads may use a slot concurrently, as long as none writes
/// bytes that another uses.
#[derive(Clone)]
pub struct Slot {
    pages: Arc<Pages>,
    range: Range<usize>,
}

/// Protects some bytes from eviction while commands on them are recorded. Dropping it doesn't wait.
#[derive(Clone, Debug)]
pub struct Held {
    pub(super) buffer: Arc<Buffer>,
    pub(super) range: Range<usize>,
}

impl Held {
    /// The bytes. Commands must only read those of a slot or a replica.
    pub fn region(&self) -> Region<'_> {
        self.buffer.all().part(self.range.clone())
    }
}

impl From<Buffer> for Held {
    fn from(buffer: Buffer) -> Self {
        Self { range: 0..buffer.bytes, buffer: buffer.into() }
    }
}

/// How commands write to a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    /// They write every byte and read none, so the old ones needn't be fetched.
    All,
    /// They may read the slot, or leave some of it unchanged.
    Some,
}

impl Memory {
    /// A slot that belongs on the GPUs. It may have up to 2^14 pages.
    pub fn slot(
        &self,
        placement: &Placement,
        name: &str,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Slot> {
        self.new_slot(placement.clone(), Kind::Data, name, bytes, secrecy)
    }

    /// A slot that stays in pinned host memory. A GPU works on a copy of it.
    pub fn host_slot(&self, name: &str, bytes: usize, secrecy: Secrecy) -> Result<Slot> {
        self.new_slot(Placement::on(0), Kind::Host, name, bytes, secrecy)
    }

    fn new_slot(
        &self,
        placement: Placement,
        kind: Kind,
        name: &str,
        bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Slot> {
        let (name, page_bytes): (Arc<str>, _) = (name.into(), placement.page_bytes);
        if bytes.div_ceil(page_bytes) > MAX_PAGES {
            return Err(self.queues()[0].exhausted(Space::Device, &name, bytes));
        }
        let page = |number: usize| Page {
            name: name.clone(),
            gpu: placement.owner(number),
            bytes: page_bytes.min(bytes - number * page_bytes),
            secrecy,
            kind,
            last_use: placement.last_use.clone(),
        };
        let ids = self.pages().add((0..bytes.div_ceil(page_bytes)).map(page));
        let (memory, on_host) = (self.clone(), kind == Kind::Host);
        let pages = Pages { memory, name, placement, secrecy, on_host, ids, bytes };
        Ok(Slot { pages: Arc::new(pages), range: 0..bytes })
    }
}

impl Slot {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.range.len()
    }

    /// Whether it is cleared when released.
    pub fn secrecy(&self) -> Secrecy {
        self.pages.secrecy
    }

    /// A part of this slot.
    ///
    /// # Panics
    /// Like a slice, if the range doesn't lie within it.
    pub fn part(&self, range: Range<usize>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.bytes(),
            "{range:?} is outside {self:?}"
        );
        let range = self.range.start + range.start..self.range.start + range.end;
        Self { pages: self.pages.clone(), range }
    }

    /// The slot's part of each page, in order: the page's GPU, and the part's range in this slot.
    pub fn shards(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.in_pages().map(|(number, range)| {
            let start = number * self.pages.placement.page_bytes + range.start - self.range.start;
            (self.pages.placement.owner(number), start..start + range.len())
        })
    }

    /// The number of each page that the slot overlaps, and the overlap's range in that page.
    fn in_pages(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let (Range { start, end }, size) = (self.range.clone(), self.pages.placement.page_bytes);
        let numbers = if start == end { 0..0 } else { start / size..end.div_ceil(size) };
        numbers.map(move |number| {
            (number, start.saturating_sub(number * size)..size.min(end - number * size))
        })
    }

    /// Pages the slot in and holds it, if it lies within one page that belongs on this GPU.
    fn hold_in_page(&self, gpu: usize, writes: Option<Writes>) -> Result<Option<Held>> {
        let Pages { memory, placement, ids, on_host, bytes, .. } = &*self.pages;
        let mut pages = self.in_pages();
        let (Some((number, range)), None) = (pages.next(), pages.next()) else { return Ok(None) };
        if *on_host || placement.owner(number) != gpu {
            return Ok(None);
        }
        let whole = range.len() == placement.page_bytes.min(bytes - number * placement.page_bytes);
        let needed = !(whole && writes == Some(Writes::All));
        let buffer = memory.pages().page_in(ids.start + number, needed, writes.is_some())?;
        Ok(buffer.map(|buffer| Held { buffer, range }))
    }

    fn scratch(&self, gpu: usize, filled: bool) -> Result<Buffer> {
        let Pages { memory, name, secrecy, .. } = &*self.pages;
        let buffer = memory.allocate(gpu, name, self.bytes(), *secrecy)?;
        if filled {
            memory.gather(&[buffer.all()], std::slice::from_ref(self))?;
        }
        Ok(buffer)
    }

    /// The slot's bytes, contiguous on a GPU, for commands to read. If they lie within one of that
    /// GPU's pages, they are paged in and used in place. Otherwise they are copied.
    pub fn read_on(&self, gpu: usize) -> Result<Held> {
        match self.hold_in_page(gpu, None)? {
            Some(held) => Ok(held),
            None => Ok(self.scratch(gpu, true)?.into()),
        }
    }

    /// Like [`read_on`](Self::read_on), but `record` records commands that change the bytes. If it
    /// fails, the slot's contents are unspecified.
    pub fn write_on<T, E: From<Error>>(
        &self,
        gpu: usize,
        writes: Writes,
        record: impl FnOnce(Region<'_>) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        if let Some(held) = self.hold_in_page(gpu, Some(writes))? {
            return record(held.region());
        }
        let copy = self.scratch(gpu, writes == Writes::Some)?;
        let recorded = record(copy.all())?;
        self.pages.memory.scatter(std::slice::from_ref(self), &[copy.all()])?;
        Ok(recorded)
    }

    /// The page table's number for each page that the slot overlaps, and the overlap's range in that page.
    pub(super) fn in_table(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.in_pages().map(|(number, range)| (self.pages.ids.start + number, range))
    }

    /// Holds the slot's bytes wherever they are now, on GPUs or in pinned memory. It is `None` if some are
    /// in neither.
    pub(super) fn in_place(&self, writes: bool) -> Result<Option<Vec<Held>>> {
        let mut table = self.pages.memory.pages();
        let held =
            |(id, range)| Ok(table.in_place(id, writes)?.map(|buffer| Held { buffer, range }));
        self.in_table().map(held).collect()
    }

    /// Allocates every page now, so that a shortage is reported now.
    pub(in crate::memory) fn materialize(&self) -> Result<()> {
        if self.pages.on_host {
            return self.in_place(false).map(drop);
        }
        self.shards().try_for_each(|(gpu, range)| {
            self.part(range).hold_in_page(gpu, Some(Writes::Some)).map(drop)
        })
    }

    /// A new slot of the same size and kind.
    pub(in crate::memory) fn sibling(&self, name: &str) -> Result<Self> {
        let Pages { memory, placement, secrecy, on_host, .. } = &*self.pages;
        let kind = if *on_host { Kind::Host } else { Kind::Data };
        memory.new_slot(placement.clone(), kind, name, self.bytes(), *secrecy)
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.pages.memory
    }

    pub(super) fn name(&self) -> &str {
        &self.pages.name
    }
}

impl fmt::Debug for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Slot({:?}, {} bytes)", self.pages.name, self.bytes())
    }
}
