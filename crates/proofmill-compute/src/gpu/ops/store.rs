//! What the GPU back end's handles hold, and bringing that to a GPU.

use std::{any::Any, ops::Range, sync::Arc};

use ark_ec::short_weierstrass::Affine;
use proofmill_runtime::{Buffer, Held, Memory, Region, Replica, Slot, Writes};

use super::Card;
use crate::{
    Glv, Gpu, Packed, Points, Result, Scalar, Secrecy, Vector, gpu::plan::tiling::check_count,
    handles::Storage,
};

/// The pages that an operation holds at once: one of each input, one of its output, one that is being
/// fetched and one that is being evicted.
pub(crate) fn pages_held(inputs: usize) -> usize {
    inputs + 3
}

/// Consecutive ranges that cover this one, and end at multiples of `step`.
pub(super) fn cut(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let numbers =
        if range.is_empty() { 0..0 } else { range.start / step..range.end.div_ceil(step) };
    numbers.map(move |number| range.start.max(number * step)..range.end.min((number + 1) * step))
}

/// Wraps a handle's contents, marking them as this back end's.
pub(super) fn wrap(gpu: &Gpu, name: &str, contents: impl Any + Send + Sync) -> Storage {
    Storage::new(name, (gpu.memory().clone(), contents))
}

/// A handle's contents, or an error if it is another back end's.
pub(super) fn contents<'a, T: 'static>(gpu: &Gpu, storage: &'a Storage) -> Result<&'a T> {
    let (memory, contents) = storage.contents::<(Memory, T)>()?;
    if memory == gpu.memory() { Ok(contents) } else { Err(storage.foreign()) }
}

/// A [`Vector`] without its field's type. Its ranges count elements.
pub(super) struct RawVector<'a> {
    pub(super) gpu: &'a Gpu,
    slot: Slot,
    pub(super) name: Arc<str>,
    pub(super) len: usize,
    pub(super) element_bytes: usize,
    pub(super) secrecy: Secrecy,
}

impl<'a> RawVector<'a> {
    /// A new vector of zeros.
    pub(super) fn new(
        gpu: &'a Gpu,
        name: &str,
        len: usize,
        element_bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Self> {
        Self::in_pages(gpu, name, [len, gpu.plan.tiling.page_len], element_bytes, secrecy)
    }

    /// Like [`new`](Self::new), with pages of another length than the plan's.
    pub(super) fn in_pages(
        gpu: &'a Gpu,
        name: &str,
        [len, page_len]: [usize; 2],
        element_bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Self> {
        check_count(name, len)?;
        let placement = gpu.plan.placement.with_page_bytes(page_len * element_bytes);
        let slot = gpu.memory().slot(&placement, name, len * element_bytes, secrecy)?;
        Ok(Self { gpu, slot, name: name.into(), len, element_bytes, secrecy })
    }

    /// A new vector of zeros, with this one's name, field and secrecy.
    pub(super) fn new_like(&self, len: usize) -> Result<Self> {
        Self::new(self.gpu, &self.name, len, self.element_bytes, self.secrecy)
    }

    pub(super) fn of<F: Scalar>(gpu: &'a Gpu, vector: &Vector<F>) -> Result<Self> {
        let Vector { storage, range, secrecy, .. } = vector;
        let slot =
            contents::<Slot>(gpu, storage)?.part(range.start * F::BYTES..range.end * F::BYTES);
        let (name, len) = (storage.name.clone(), range.len());
        Ok(Self { gpu, slot, name, len, element_bytes: F::BYTES, secrecy: *secrecy })
    }

    /// The handle of a new vector of points, which has pages of this length.
    pub(super) fn into_points<G: Glv>(self, page_len: usize) -> Points<G> {
        Points::new(wrap(self.gpu, &self.name, (self.slot, page_len)), self.len)
    }

    /// A vector of points, and the length of its pages.
    pub(super) fn of_points<G: Glv>(
        gpu: &'a Gpu,
        Points { storage, len, .. }: &Points<G>,
    ) -> Result<(Self, usize)> {
        let (slot, page_len) = contents::<(Slot, usize)>(gpu, storage)?.clone();
        let (name, element_bytes) = (storage.name.clone(), Affine::<G>::BYTES);
        Ok((Self { gpu, slot, name, len: *len, element_bytes, secrecy: Secrecy::Public }, page_len))
    }

    /// The handle of a [new](Self::new) vector.
    pub(super) fn typed<F: Scalar>(self) -> Vector<F> {
        assert_eq!(self.element_bytes, F::BYTES);
        Vector::new(wrap(self.gpu, &self.name, self.slot), self.len, self.secrecy)
    }

    pub(super) fn bytes(&self, range: Range<usize>) -> Slot {
        self.slot.part(range.start * self.element_bytes..range.end * self.element_bytes)
    }

    pub(super) fn part(&self, range: Range<usize>) -> Self {
        Self { len: range.len(), slot: self.bytes(range), name: self.name.clone(), ..*self }
    }

    /// Gives `work` a batch of `count` vectors at once if the plan has no pages, and otherwise each
    /// vector as a batch of one.
    pub(super) fn in_batches(
        &self,
        count: usize,
        work: impl Fn(&Self, usize) -> Result<()>,
    ) -> Result<()> {
        if self.gpu.plan.tiling.is_whole() {
            return work(self, count);
        }
        (0..count).try_for_each(|index| work(&self.in_batch(count, index), 1))
    }

    /// One vector of a batch of `count`.
    pub(super) fn in_batch(&self, count: usize, index: usize) -> Self {
        self.part(index * (self.len / count)..(index + 1) * (self.len / count))
    }

    /// The range that it has in each page, and the GPU that owns that page.
    pub(super) fn shards(&self) -> Vec<(Card<'a>, Range<usize>)> {
        let shard = |(gpu, bytes): (usize, Range<usize>)| {
            (self.gpu.card(gpu), bytes.start / self.element_bytes..bytes.end / self.element_bytes)
        };
        self.slot.shards().map(shard).collect()
    }

    /// Ranges of a page's length, or of `min_len` if that is longer, each with the GPU that owns its
    /// start. Unlike [`shards`](Self::shards), they are aligned to this vector even if it is a part
    /// that starts in the middle of a page.
    pub(super) fn aligned_shards(&self, min_len: usize) -> Vec<(Card<'a>, Range<usize>)> {
        let ranges = cut(0..self.len, self.gpu.plan.tiling.page_len.max(min_len));
        ranges.map(|range| (self.owner(range.clone()), range)).collect()
    }

    /// The GPU that owns the start of a range.
    pub(super) fn owner(&self, range: Range<usize>) -> Card<'a> {
        self.gpu.card(self.bytes(range).shards().next().map_or(0, |(gpu, _)| gpu))
    }

    /// A buffer for `len` elements, with this vector's name and secrecy.
    pub(super) fn scratch(&self, card: Card<'_>, len: usize) -> Result<Buffer> {
        card.allocate(&self.name, len, self.element_bytes, self.secrecy)
    }

    /// Brings a range to a GPU, for commands to read.
    pub(super) fn read_on(&self, card: Card<'_>, range: Range<usize>) -> Result<Held> {
        Ok(self.bytes(range).read_on(card.index)?)
    }

    /// Brings a range to a GPU, and lets `record` change it there.
    pub(super) fn write_on(
        &self,
        card: Card<'_>,
        range: Range<usize>,
        writes: Writes,
        record: impl FnOnce(Region<'_>) -> Result<()>,
    ) -> Result<()> {
        self.bytes(range).write_on(card.index, writes, record)?;
        // Start the work now, since the host may next wait for another GPU.
        if self.gpu.memory().queues().len() > 1 {
            card.queue.flush()?;
        }
        Ok(())
    }

    /// Brings a range to each of these GPUs. The copies run at the same time.
    pub(super) fn broadcast(&self, range: Range<usize>, gpus: &[usize]) -> Result<Vec<Held>> {
        if let [gpu] = *gpus {
            return Ok(vec![self.read_on(self.gpu.card(gpu), range)?]);
        }
        let allocate = |&gpu| self.scratch(self.gpu.card(gpu), range.len());
        let copies: Vec<Buffer> = gpus.iter().map(allocate).collect::<Result<_>>()?;
        let regions: Vec<_> = copies.iter().map(Buffer::all).collect();
        self.gpu.memory().gather(&regions, &vec![self.bytes(range); gpus.len()])?;
        Ok(copies.into_iter().map(Held::from).collect())
    }
}

/// The memory for a chunk of public data that can be made again: bases, a matrix or twiddles.
pub(super) struct Piece {
    pub(super) gpu: usize,
    bytes: usize,
    /// `None` if the chunk isn't resident, and is uploaded or computed for each use.
    pub(super) replica: Option<Replica>,
}

impl Piece {
    /// Brings the chunk to a GPU, calling `upload` unless it is already there.
    pub(super) fn fetch(
        &self,
        card: Card<'_>,
        upload: &dyn Fn(Region<'_>) -> Result<()>,
    ) -> Result<Held> {
        let Card { gpu, index, .. } = card;
        match &self.replica {
            Some(replica) if self.gpu == index => replica.hold_restarting(upload),
            _ => gpu.memory().stream(index, self.bytes, gpu.plan.stream_bytes, upload),
        }
    }
}

/// Decides which of an object's chunks are resident, given the fraction that each GPU may keep. They
/// are spread evenly among the streamed ones, so that every upload can overlap some kernels.
pub(super) struct Pieces<'a> {
    gpu: &'a Gpu,
    name: &'a str,
    fractions: &'a [f64],
    /// For each GPU, the bytes that it may still keep of the chunks so far.
    credit: Vec<f64>,
}

impl<'a> Pieces<'a> {
    pub(super) fn new(gpu: &'a Gpu, name: &'a str, fractions: &'a [f64]) -> Self {
        Self { gpu, name, fractions, credit: vec![0.0; fractions.len()] }
    }

    pub(super) fn next(&mut self, gpu: usize, bytes: usize) -> Piece {
        self.credit[gpu] += self.fractions[gpu] * bytes as f64;
        let replica = (self.credit[gpu] >= bytes as f64).then(|| {
            self.credit[gpu] -= bytes as f64;
            self.gpu.memory().replica(&self.gpu.plan.placement, gpu, self.name, bytes)
        });
        Piece { gpu, bytes, replica }
    }
}

impl Card<'_> {
    /// A buffer for `len` elements of `element_bytes` each.
    pub(super) fn allocate(
        self,
        name: &str,
        len: usize,
        element_bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        check_count(name, len)?;
        Ok(self.gpu.memory().allocate(self.index, name, len * element_bytes, secrecy)?)
    }

    pub(super) fn allocate_zeroed(
        self,
        name: &str,
        len: usize,
        element_bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        let buffer = self.allocate(name, len, element_bytes, secrecy)?;
        self.queue.fill(buffer.all(), 0)?;
        Ok(buffer)
    }
}
