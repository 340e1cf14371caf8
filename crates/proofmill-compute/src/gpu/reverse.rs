//! Bit reversal, and the rows and columns that a vector of several pages is permuted in.

use std::ops::Range;

use proofmill_runtime::{Region, Slot, Writes};

use super::{Card, Gpu, division::MOST_PARTS, vector::PRODUCTS_PER_ELEMENT};
use crate::{Result, Scalar, Vector};

/// A vector of 2^k elements as a matrix whose rows are about a page long. Its columns are grouped
/// into as many blocks as there are rows, so a block is the size of a row.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub(super) log_count: u32,
    pub(super) log_len: u32,
}

impl Rows {
    /// `None` if the vector is best taken whole. A transform's pass needs at least four rows, and a
    /// block at least one column.
    pub(super) fn of(log_n: u32, page: usize) -> Option<Self> {
        (log_n >= 4 && log_n > page.ilog2()).then(|| {
            let log_len = page
                .ilog2()
                .max(log_n.saturating_sub(MOST_PARTS.ilog2()))
                .clamp(log_n.div_ceil(2), log_n - 2);
            Self { log_count: log_n - log_len, log_len }
        })
    }

    pub(super) fn count(self) -> usize {
        1 << self.log_count
    }

    pub(super) fn len(self) -> usize {
        1 << self.log_len
    }

    pub(super) fn row(self, row: usize) -> Range<usize> {
        row << self.log_len..(row + 1) << self.log_len
    }
}

impl Gpu {
    /// The GPU that works on a row, or on the block with the same number.
    pub(super) fn card_of(&self, rows: Rows, row: usize) -> Card<'_> {
        self.card(self.plan.owner(rows.row(row).start))
    }

    /// A block's part of each row.
    pub(super) fn block<F: Scalar>(
        &self,
        vector: &Vector<F>,
        rows: Rows,
        block: usize,
    ) -> Result<Vec<Slot>> {
        let width = rows.len() / rows.count();
        let starts = (0..rows.count()).map(|row| rows.row(row).start + block * width);
        starts.map(|start| self.bytes(vector, start..start + width)).collect()
    }

    /// Gathers each block of a vector on its GPU, lets `work` change it, and scatters it to its
    /// `destination`. In each round every GPU takes one, so that their copies and kernels overlap.
    pub(super) fn for_each_block<F: Scalar>(
        &self,
        vector: &Vector<F>,
        rows: Rows,
        destination: impl Fn(usize) -> Result<Vec<Slot>>,
        work: impl Fn(Card<'_>, Region<'_>) -> Result<()>,
    ) -> Result<()> {
        let blocks_of =
            |gpu| (0..rows.count()).filter(move |&block| self.card_of(rows, block).index == gpu);
        let mut waiting: Vec<_> = self.cards().map(|card| (card, blocks_of(card.index))).collect();
        loop {
            let (mut from, mut to, mut blocks) = (Vec::new(), Vec::new(), Vec::new());
            for (card, block) in
                waiting.iter_mut().filter_map(|(card, own)| Some((*card, own.next()?)))
            {
                from.extend(self.block(vector, rows, block)?);
                to.extend(destination(block)?);
                blocks.push((
                    card,
                    card.allocate(vector.name(), rows.len(), F::BYTES, vector.secrecy)?,
                ));
            }
            if blocks.is_empty() {
                return Ok(());
            }
            let regions: Vec<_> = blocks.iter().map(|(_, block)| block.all()).collect();
            self.memory.gather(&regions, &from)?;
            blocks.iter().try_for_each(|(card, block)| work(*card, block.all()))?;
            self.memory.scatter(&to, &regions)?;
        }
    }

    pub(super) fn reverse<F: Scalar>(&self, vector: &Vector<F>) -> Result<()> {
        let Some(rows) = Rows::of(vector.log_len()?, self.plan.division.page) else {
            let card = self.home(vector)?;
            return card
                .writing(vector, 0..vector.len(), Writes::Some, |all| card.reverse::<F>(all));
        };
        let dealt = self.new_vector::<F>(vector.name(), vector.len(), vector.secrecy)?;
        for row in 0..rows.count() {
            let card = self.card_of(rows, row);
            let from = card.reading(vector, rows.row(row))?;
            card.writing(&dealt, rows.row(row), Writes::All, |to| {
                card.deal::<F>(to, from.region(), rows)
            })?;
        }
        let row = |row| Ok(vec![self.bytes(vector, rows.row(row))?]);
        self.for_each_block(&dealt, rows, row, |card, values| card.reverse::<F>(values))
    }
}

impl Card<'_> {
    fn reverse<F: Scalar>(self, values: Region<'_>) -> Result<()> {
        let grid = self.vector_grid::<F>("bit reversal", "bit_reverse", values)?;
        let len = values.bytes() / F::BYTES;
        // SAFETY: the region has at least 2^⌊log len⌋ elements, and one thread swaps each pair.
        unsafe {
            self.launch_sliced(&grid, len as f64 * PRODUCTS_PER_ELEMENT, |launch| {
                launch.writes(values).u32(len.ilog2())
            })
        }
    }

    fn deal<F: Scalar>(self, to: Region<'_>, from: Region<'_>, rows: Rows) -> Result<()> {
        let grid = self.vector_grid::<F>("bit reversal", "deal", to)?;
        assert!([to, from].iter().all(|row| row.bytes() == rows.len() * F::BYTES));
        // SAFETY: each region is a row, which is at least as long as there are hands.
        unsafe {
            self.launch_sliced(&grid, rows.len() as f64 * PRODUCTS_PER_ELEMENT, |launch| {
                launch.writes(to).reads(from).u32(rows.log_len).u32(rows.log_count)
            })
        }
    }
}
