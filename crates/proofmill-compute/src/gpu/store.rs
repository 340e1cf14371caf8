//! What the handles of the GPU back end hold, and bringing that to a GPU.

use std::{any::Any, ops::Range};

use proofmill_runtime::{Buffer, Held, Memory, Region, Replica, Writes};

use super::{Card, Gpu};
use crate::{Error, Result, Scalar, Secrecy, Vector, handles::Slot};

/// Kernels number elements with 32 bits, and a grid may overshoot its count by a block.
pub(super) const MOST_ELEMENTS: usize = 1 << 31;

pub(super) fn check_count(name: &str, len: usize) -> Result<()> {
    if len > MOST_ELEMENTS {
        let message = format!("\"{name}\" has {len} elements, and the GPU's limit is 2^31");
        return Err(Error::Unsupported(message));
    }
    Ok(())
}

/// Consecutive ranges that cover this one, and end at multiples of `step`.
pub(super) fn cut(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let numbers =
        if range.is_empty() { 0..0 } else { range.start / step..range.end.div_ceil(step) };
    numbers.map(move |number| range.start.max(number * step)..range.end.min((number + 1) * step))
}

/// Some of a list of bases, a matrix or a transform, which the host can make again.
pub(super) struct Piece {
    pub(super) gpu: usize,
    pub(super) bytes: usize,
    /// Without one, it is made for each use.
    pub(super) replica: Option<Replica>,
}

/// Makes the pieces of one thing, of which each GPU keeps its planned part. The kept ones are
/// spread evenly, so that every upload has kernels to hide behind.
pub(super) struct Pieces<'a> {
    gpu: &'a Gpu,
    name: &'a str,
    parts: &'a [f64],
    /// For each GPU, the bytes that it may still keep.
    credit: Vec<f64>,
}

impl Pieces<'_> {
    pub(super) fn next(&mut self, gpu: usize, bytes: usize) -> Piece {
        self.credit[gpu] += self.parts[gpu] * bytes as f64;
        let replica = (self.credit[gpu] >= bytes as f64).then(|| {
            self.credit[gpu] -= bytes as f64;
            self.gpu.memory.replica(&self.gpu.plan.placement, gpu, self.name, bytes)
        });
        Piece { gpu, bytes, replica }
    }
}

impl Gpu {
    pub(super) fn slot(&self, name: &str, contents: impl Any + Send + Sync) -> Slot {
        Slot::new(name, (self.memory.clone(), contents))
    }

    /// A slot's contents, if it is this back end's.
    pub(super) fn contents<'a, T: 'static>(&self, slot: &'a Slot) -> Result<&'a T> {
        let (memory, contents) = slot.contents::<(Memory, T)>()?;
        if *memory == self.memory { Ok(contents) } else { Err(slot.foreign()) }
    }

    pub(super) fn pieces<'a>(&'a self, name: &'a str, parts: &'a [f64]) -> Pieces<'a> {
        Pieces { gpu: self, name, parts, credit: vec![0.0; parts.len()] }
    }

    pub(super) fn new_vector<F: Scalar>(
        &self,
        name: &str,
        len: usize,
        secrecy: Secrecy,
    ) -> Result<Vector<F>> {
        check_count(name, len)?;
        let placement = self.plan.placement.with_page_bytes(self.plan.division.page * F::BYTES);
        let bytes = self.memory.slot(&placement, name, len * F::BYTES, secrecy)?;
        Ok(Vector::new(self.slot(name, bytes), len, secrecy))
    }

    /// The bytes of a range of a vector's elements.
    pub(super) fn bytes<F: Scalar>(
        &self,
        vector: &Vector<F>,
        range: Range<usize>,
    ) -> Result<proofmill_runtime::Slot> {
        let Range { start, end } = vector.part(range)?.range;
        let all = self.contents::<proofmill_runtime::Slot>(&vector.slot)?;
        Ok(all.part(start * F::BYTES..end * F::BYTES))
    }

    /// A vector's share of each of its pages, and the GPU that this belongs on.
    pub(super) fn shards<F: Scalar>(
        &self,
        vector: &Vector<F>,
    ) -> Result<Vec<(Card<'_>, Range<usize>)>> {
        let shard = |(gpu, bytes): (usize, Range<usize>)| {
            (self.card(gpu), bytes.start / F::BYTES..bytes.end / F::BYTES)
        };
        Ok(self.bytes(vector, 0..vector.len())?.shards().map(shard).collect())
    }

    /// Like [`shards`](Self::shards), but cut at multiples of a power of two that is at least `least`,
    /// counted from the start of the vector even if it is a part.
    pub(super) fn stretches<F: Scalar>(
        &self,
        vector: &Vector<F>,
        least: usize,
    ) -> Result<Vec<(Card<'_>, Range<usize>)>> {
        let ranges = cut(0..vector.len(), self.plan.division.page.max(least));
        ranges.map(|range| Ok((self.home(&vector.part(range.clone())?)?, range))).collect()
    }

    /// A range of a vector on each of these GPUs, whose copies are made at the same time.
    pub(super) fn broadcast<F: Scalar>(
        &self,
        vector: &Vector<F>,
        range: Range<usize>,
        gpus: &[usize],
    ) -> Result<Vec<Held>> {
        if let [gpu] = *gpus {
            return Ok(vec![self.card(gpu).reading(vector, range)?]);
        }
        let room =
            |&gpu| self.card(gpu).allocate(vector.name(), range.len(), F::BYTES, vector.secrecy);
        let copies: Vec<Buffer> = gpus.iter().map(room).collect::<Result<_>>()?;
        let regions: Vec<_> = copies.iter().map(Buffer::all).collect();
        self.memory.gather(&regions, &vec![self.bytes(vector, range)?; gpus.len()])?;
        Ok(copies.into_iter().map(Held::from).collect())
    }

    /// The GPU that has the start of a vector.
    pub(super) fn home<F: Scalar>(&self, vector: &Vector<F>) -> Result<Card<'_>> {
        let first = self.bytes(vector, 0..vector.len())?.shards().next();
        Ok(self.card(first.map_or(0, |(gpu, _)| gpu)))
    }
}

impl Card<'_> {
    /// Room for `len` elements of `element_bytes` each.
    pub(super) fn allocate(
        self,
        name: &str,
        len: usize,
        element_bytes: usize,
        secrecy: Secrecy,
    ) -> Result<Buffer> {
        check_count(name, len)?;
        Ok(self.gpu.memory.allocate(self.index, name, len * element_bytes, secrecy)?)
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

    /// A range of a vector on this GPU, for commands to read.
    pub(super) fn reading<F: Scalar>(
        self,
        vector: &Vector<F>,
        range: Range<usize>,
    ) -> Result<Held> {
        Ok(self.gpu.bytes(vector, range)?.read_on(self.index)?)
    }

    /// Lets `record` change a range of a vector on this GPU.
    pub(super) fn writing<F: Scalar>(
        self,
        vector: &Vector<F>,
        range: Range<usize>,
        writes: Writes,
        record: impl FnOnce(Region<'_>) -> Result<()>,
    ) -> Result<()> {
        self.gpu.bytes(vector, range)?.write_on(self.index, writes, record)?;
        // With several GPUs, the host may next wait for another while this one has work recorded.
        if self.gpu.memory.queues().len() > 1 {
            self.queue.flush()?;
        }
        Ok(())
    }

    /// A piece on this GPU. Unless it is resident here, `upload` is called to stream it.
    pub(super) fn fetch(
        self,
        piece: &Piece,
        upload: impl FnOnce(Region<'_>) -> Result<()>,
    ) -> Result<Held> {
        match &piece.replica {
            Some(replica) if piece.gpu == self.index => replica.hold(upload),
            _ => {
                self.gpu.memory.stream(self.index, piece.bytes, self.gpu.plan.stream_bytes, upload)
            }
        }
    }
}
