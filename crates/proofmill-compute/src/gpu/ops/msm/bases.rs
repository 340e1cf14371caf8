//! Lists of bases, in chunks that are each resident or streamed.

use std::{ops::Range, sync::Arc};

use ark_ec::{AffineRepr, short_weierstrass::Affine};
use proofmill_runtime::{Held, Lent, Region};
use rayon::prelude::*;

use super::{chunk_end, table::fill_table};
use crate::{
    BaseList, Bases, Gpu, Group, Packed, Program, Result,
    gpu::{
        ops::{
            Card,
            group::GroupKernels,
            store::{Piece, Pieces, wrap},
        },
        plan::tiling::check_count,
    },
    msm::NO_BASE,
    windows::Windows,
};

/// A [`BaseList`]'s points, without their group's type.
trait HostPoints: Send + Sync {
    fn upload(&self, card: Card<'_>, to: Region<'_>, range: Range<usize>) -> Result<()>;

    /// Uploads the points with these indices, and infinity for [`NO_BASE`].
    fn upload_indexed(&self, card: Card<'_>, to: Region<'_>, indices: &[u32]) -> Result<()>;

    fn is_finite(&self, index: usize) -> bool;

    /// Their memory, if it is laid out as on a GPU, and otherwise nothing.
    fn bytes(&self, range: Range<usize>) -> &[u8];
}

impl<G: Group> HostPoints for Vec<Affine<G>> {
    fn upload(&self, card: Card<'_>, to: Region<'_>, range: Range<usize>) -> Result<()> {
        card.upload(to, &self[range])
    }

    fn upload_indexed(&self, card: Card<'_>, to: Region<'_>, indices: &[u32]) -> Result<()> {
        card.upload_mapped::<u32, Affine<G>>(to, indices, |&index, out| {
            self.get(index as usize).unwrap_or(&Affine::identity()).pack(out)
        })
    }

    fn is_finite(&self, index: usize) -> bool {
        self.get(index).is_some_and(|point| !point.is_zero())
    }

    fn bytes(&self, range: Range<usize>) -> &[u8] {
        Affine::<G>::IN_PLACE.and_then(|layout| layout.bytes(&self[range])).unwrap_or_default()
    }
}

/// Keeps a range of points alive while the driver has them pinned.
struct PinnedPoints(Arc<dyn HostPoints>, Range<usize>);

impl AsRef<[u8]> for PinnedPoints {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes(self.1.clone())
    }
}

/// The bases of a range of scalars. On a GPU it is its points, any table's other rows, and any map.
pub(super) struct Chunk {
    pub(super) scalars: Range<usize>,
    /// The range of the list's points that it holds, if it has a map. Otherwise it holds one point for
    /// each scalar, because the list has no map or because that is smaller.
    mapped: Option<Range<usize>>,
    /// The number of its points. A table has this many in each row.
    pub(super) points: usize,
    /// About what part of its scalars have a finite base.
    pub(super) density: f64,
    /// The size of the points in all rows.
    rows_bytes: usize,
    piece: Piece,
    /// The points, pinned in place, if every job streams them. Copying them to pinned memory each time
    /// would take the host twice as long as the transfer.
    pinned: Option<Lent>,
}

impl Chunk {
    /// Splits its memory into the rows of points and the map.
    fn arrays<'a>(&self, all: Region<'a>) -> (Region<'a>, Option<Region<'a>>) {
        let end = self.rows_bytes;
        (all.part(0..end), self.mapped.as_ref().map(|_| all.part(end..all.bytes())))
    }
}

/// The points that a launch adds.
#[derive(Clone)]
pub(super) enum Addends<'a> {
    /// A resident chunk is held only while a launch is recorded, so a paused job's can be dropped.
    Resident(Card<'a>, &'a Chunks, &'a Chunk),
    Streamed(Held, &'a Chunk),
    Sums(Region<'a>),
}

impl Addends<'_> {
    /// The size of all their rows.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Resident(.., chunk) | Self::Streamed(_, chunk) => chunk.rows_bytes,
            Self::Sums(sums) => sums.bytes(),
        }
    }

    /// Lends their rows and any map, for commands to read.
    pub(super) fn lend<T>(
        &self,
        record: impl FnOnce(Region<'_>, Option<Region<'_>>) -> Result<T>,
    ) -> Result<T> {
        let (held, chunk) = match *self {
            Self::Resident(card, chunks, chunk) => (chunks.fetch(card, chunk)?, chunk),
            Self::Streamed(ref held, chunk) => (held.clone(), chunk),
            Self::Sums(sums) => return record(sums, None),
        };
        let (rows, map) = chunk.arrays(held.region());
        record(rows, map)
    }
}

/// A [`Bases`] holds its [`BaseList`], for the host's slices, and this.
pub(super) struct Chunks {
    pub(super) chunks: Vec<Chunk>,
    pub(super) table: Option<Windows>,
    table_kernels: GroupKernels,
    points: Arc<dyn HostPoints>,
    map: Option<Arc<Vec<u32>>>,
    first_scalar: usize,
}

pub(crate) fn bases<G: Group>(gpu: &Gpu, name: &str, list: &BaseList<G>) -> Result<Bases<G>> {
    let mut chunks = Chunks {
        chunks: Vec::new(),
        table: gpu.plan.table,
        table_kernels: GroupKernels::new::<G>(Program::tables::<G>()),
        points: list.points.clone(),
        map: list.map.clone(),
        first_scalar: list.first_scalar,
    };
    chunks.load(gpu, name, list.scalars())?;
    Ok(Bases::new(wrap(gpu, name, (list.clone(), chunks)), list.scalars()))
}

/// The smallest range that has all the points that this part of a map uses.
fn used_points(map: &[u32]) -> Range<usize> {
    let used = map.par_iter().filter(|&&index| index != NO_BASE);
    let ranges = used.map(|&index| index as usize..index as usize + 1);
    ranges.reduce_with(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}

impl Chunks {
    /// Cuts the list into chunks, and uploads the resident ones.
    fn load(&mut self, gpu: &Gpu, name: &str, scalars: Range<usize>) -> Result<()> {
        check_count(name, scalars.end)?;
        let (plan, size) = (&gpu.plan, self.table_kernels.point_bytes);
        let is_reused = plan.inputs.as_ref().is_some_and(|inputs| inputs.needs.is_reused);
        let mut pieces = Pieces::new(gpu, name, &plan.resident.bases);
        let Range { mut start, end } = scalars;
        while start < end {
            let scalars = start..chunk_end(plan, start, end);
            start = scalars.end;
            let (positions, map_bytes) = (self.positions(&scalars), scalars.len() * u32::BYTES);
            let used = self.map.as_ref().map(|map| used_points(&map[positions.clone()]));
            let mapped = used.filter(|used| used.len() * size + map_bytes <= scalars.len() * size);
            let points = mapped.as_ref().unwrap_or(&scalars).len();
            let rows_bytes = self.table.map_or(1, Windows::rows) * points * size;
            let bytes = rows_bytes + if mapped.is_some() { map_bytes } else { 0 };
            let piece = pieces.next(plan.owner(scalars.start), bytes);
            let card = gpu.card(piece.gpu);
            let contiguous = if self.map.is_some() { mapped.clone() } else { Some(positions) };
            let pinned =
                contiguous.filter(|_| is_reused && piece.replica.is_none()).and_then(|range| {
                    card.queue.lend(Arc::new(PinnedPoints(self.points.clone(), range)))
                });
            if pinned.is_some() {
                // The driver takes 30 ms to pin a gibibyte, so other jobs may be waiting.
                gpu.checkpoint()?;
            }
            let density = self.density(&scalars);
            let chunk = Chunk { scalars, mapped, points, density, rows_bytes, piece, pinned };
            if chunk.piece.replica.is_some() {
                self.fetch(card, &chunk)?;
            }
            self.chunks.push(chunk);
        }
        Ok(())
    }

    /// Where these scalars are in the map, or without one in the points.
    fn positions(&self, scalars: &Range<usize>) -> Range<usize> {
        scalars.start - self.first_scalar..scalars.end - self.first_scalar
    }

    /// Estimates a [`Chunk::density`] from a sample. Multiples of the golden ratio spread it evenly,
    /// whatever the period of a circuit's parts.
    fn density(&self, scalars: &Range<usize>) -> f64 {
        const SAMPLES: u32 = 256;
        let Range { start, end } = self.positions(scalars);
        let has_base = |&sample: &u32| {
            let position =
                start + ((sample.wrapping_mul(0x9e37_79b9) as usize * (end - start)) >> 32);
            self.points.is_finite(self.map.as_ref().map_or(position, |map| map[position] as usize))
        };
        (0..SAMPLES).filter(has_base).count() as f64 / f64::from(SAMPLES)
    }

    pub(super) fn points<'a>(&'a self, card: Card<'a>, chunk: &'a Chunk) -> Result<Addends<'a>> {
        let held = self.fetch(card, chunk)?;
        let is_resident = chunk.piece.replica.is_some() && chunk.piece.gpu == card.index;
        Ok(if is_resident {
            Addends::Resident(card, self, chunk)
        } else {
            Addends::Streamed(held, chunk)
        })
    }

    fn fetch(&self, card: Card<'_>, chunk: &Chunk) -> Result<Held> {
        chunk.piece.fetch(card, &|all| {
            let ((rows, map), kernels) = (chunk.arrays(all), &self.table_kernels);
            self.upload(card, chunk, rows.part(0..chunk.points * kernels.point_bytes), map)?;
            self.table.map_or(Ok(()), |windows| fill_table(card, kernels, rows, windows))
        })
    }

    fn upload(
        &self,
        card: Card<'_>,
        chunk: &Chunk,
        points: Region<'_>,
        indices: Option<Region<'_>>,
    ) -> Result<()> {
        let positions = self.positions(&chunk.scalars);
        let upload = |range: Range<usize>| match &chunk.pinned {
            Some(pinned) if chunk.piece.gpu == card.index => Ok(pinned.upload(points)?),
            _ => self.points.upload(card, points, range),
        };
        let Some(map) = &self.map else { return upload(positions) };
        let (Some(used), Some(indices)) = (&chunk.mapped, indices) else {
            return self.points.upload_indexed(card, points, &map[positions]);
        };
        upload(used.clone())?;
        card.upload_mapped::<u32, u32>(indices, &map[positions], |&index, out| {
            if index == NO_BASE { index } else { index - used.start as u32 }.pack(out)
        })
    }
}
