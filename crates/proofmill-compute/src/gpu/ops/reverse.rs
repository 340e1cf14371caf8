//! Bit reversal, and the matrix layout in which a vector of several pages is permuted or transformed.

use std::ops::Range;

use proofmill_runtime::{Region, Slot, Writes};

use super::{
    Card,
    launch::narrow,
    store::RawVector,
    vector::{PRODUCTS_PER_ELEMENT, vector_grid},
};
use crate::{Gpu, Program, Result, Scalar, Vector, gpu::plan::tiling::MAX_PARTS};

/// The extra elements that reversing a paged vector needs: it goes through a second vector.
pub(crate) fn scratch_len(len: usize) -> usize {
    len
}

/// A vector of 2^k elements, seen as a matrix whose rows are about a page long. Its columns are
/// grouped into as many blocks as there are rows, so a block is the size of a row.
#[derive(Clone, Copy)]
pub(super) struct MatrixLayout {
    pub(super) log_rows: u32,
    pub(super) log_row_len: u32,
}

impl MatrixLayout {
    /// `None` if the vector is best taken whole. A transform's pass needs at least four rows, and a
    /// block at least one column.
    pub(super) fn of(gpu: &Gpu, log_n: u32) -> Option<Self> {
        let log_page = gpu.plan.tiling.page_len.ilog2();
        (log_n >= 4 && log_n > log_page).then(|| {
            let log_row_len = log_page
                .max(log_n.saturating_sub(MAX_PARTS.ilog2()))
                .clamp(log_n.div_ceil(2), log_n - 2);
            Self { log_rows: log_n - log_row_len, log_row_len }
        })
    }

    pub(super) fn rows(self) -> usize {
        1 << self.log_rows
    }

    pub(super) fn row_len(self) -> usize {
        1 << self.log_row_len
    }

    pub(super) fn row(self, row: usize) -> Range<usize> {
        row << self.log_row_len..(row + 1) << self.log_row_len
    }

    /// The GPU that works on a row, and on the block with the same number.
    pub(super) fn owner(self, gpu: &Gpu, row: usize) -> usize {
        gpu.plan.owner(self.row(row).start)
    }

    /// A block's part of each row.
    pub(super) fn block(self, vector: &RawVector<'_>, block: usize) -> Vec<Slot> {
        let width = self.row_len() / self.rows();
        let starts = (0..self.rows()).map(|row| self.row(row).start + block * width);
        starts.map(|start| vector.bytes(start..start + width)).collect()
    }

    /// Gathers each block of a vector on its GPU, lets `work` change it, and scatters it to its
    /// `destination`. Every GPU takes one block in each round, so that their copies and kernels overlap.
    pub(super) fn for_each_block(
        self,
        vector: &RawVector<'_>,
        destination: impl Fn(usize) -> Vec<Slot>,
        work: impl Fn(Card<'_>, Region<'_>) -> Result<()>,
    ) -> Result<()> {
        let gpu = vector.gpu;
        let blocks_of = |own| (0..self.rows()).filter(move |&block| self.owner(gpu, block) == own);
        let mut waiting: Vec<_> = gpu.cards().map(|card| (card, blocks_of(card.index))).collect();
        loop {
            let (mut from, mut to, mut blocks) = (Vec::new(), Vec::new(), Vec::new());
            for (card, block) in
                waiting.iter_mut().filter_map(|(card, own)| Some((*card, own.next()?)))
            {
                from.extend(self.block(vector, block));
                to.extend(destination(block));
                blocks.push((card, vector.scratch(card, self.row_len())?));
            }
            if blocks.is_empty() {
                return Ok(());
            }
            let regions: Vec<_> = blocks.iter().map(|(_, block)| block.all()).collect();
            gpu.memory().gather(&regions, &from)?;
            blocks.iter().try_for_each(|(card, block)| work(*card, block.all()))?;
            gpu.memory().scatter(&to, &regions)?;
        }
    }
}

pub(super) fn bit_reverse_each<F: Scalar>(
    gpu: &Gpu,
    vectors: &Vector<F>,
    count: usize,
) -> Result<()> {
    vectors.part(0..vectors.len_in_batch(count)?)?.log_len()?;
    let program = Program::scalars::<F>();
    RawVector::of(gpu, vectors)?
        .in_batches(count, |part, count| bit_reverse_raw(&program, part, count))
}

/// Each vector's length must be a power of two. A paged vector is reversed in three steps: split each row into
/// groups by the low bits of the index, transpose groups and rows, and reverse each row.
pub(super) fn bit_reverse_raw(
    program: &Program,
    vector: &RawVector<'_>,
    batch: usize,
) -> Result<()> {
    let (gpu, size) = (vector.gpu, vector.element_bytes);
    let reverse = |card: Card<'_>, values: Region<'_>| {
        let len = values.bytes() / size;
        let grid = vector_grid(card, "bit reversal", program, "bit_reverse", len)?;
        // SAFETY: the region has `batch` vectors whose length is a power of two, and one thread
        // swaps each pair.
        unsafe {
            card.launch_split(&grid, len as f64 * PRODUCTS_PER_ELEMENT, &|launch| {
                launch.writes(values).u32((len / batch).ilog2()).u32(narrow(batch))
            })
        }
    };
    let Some(layout) = MatrixLayout::of(gpu, vector.len.ilog2()) else {
        let card = vector.owner(0..vector.len);
        return vector.write_on(card, 0..vector.len, Writes::Some, |all| reverse(card, all));
    };
    let (grouped, len) = (vector.new_like(scratch_len(vector.len))?, layout.row_len());
    for row in 0..layout.rows() {
        let card = gpu.card(layout.owner(gpu, row));
        let from = vector.read_on(card, layout.row(row))?;
        grouped.write_on(card, layout.row(row), Writes::All, |to| {
            let grid = vector_grid(card, "bit reversal", program, "deinterleave", len)?;
            assert!([to, from.region()].iter().all(|row| row.bytes() == len * size));
            // SAFETY: each region is a row, which is at least as long as there are groups.
            unsafe {
                card.launch_split(&grid, len as f64 * PRODUCTS_PER_ELEMENT, &|launch| {
                    let data = launch.writes(to).reads(from.region());
                    data.u32(layout.log_row_len).u32(layout.log_rows)
                })
            }
        })?;
    }
    layout.for_each_block(&grouped, |row| vec![vector.bytes(layout.row(row))], reverse)
}
