//! The wrapper of `kernels/ntt.cu`, and how a transform is split into passes.
//!
//! A vector of several pages is taken as rows. The top levels of the remainder tree join elements
//! of one column, so they are done on one block of columns at a time, gathered from every row. Each
//! row is then a subtree, which is a transform over a coset. Wherever its pages are, every element
//! is thus moved to a GPU twice.

use std::ops::Range;

use proofmill_runtime::{Held, Region, Writes};

use super::{
    Card, Gpu, Program, Tuning,
    launch::narrow,
    reverse::Rows,
    source::NTT_LOG_TILE,
    store::{Piece, Pieces},
};
use crate::{Direction, Domain, Result, Scalar, Secrecy, Transform, Vector, domain::BitProducts};

/// The kernel's `Pass`, less what belongs to the whole transform.
#[derive(Debug, PartialEq, Eq)]
struct Pass {
    low_bit: u32,
    stages: u32,
    log_columns: u32,
}

/// The fewest passes over these bits, lowest first. One from bit 0 is contiguous and fills its tile.
/// The others share the remaining stages, in even numbers as far as they can, since a round does two.
fn passes(bits: Range<u32>, tuning: &Tuning, multiprocessors: u32) -> Vec<Pass> {
    // Where full tiles would leave half of the GPU idle, smaller ones spread the work.
    let is_short = (2u64 << bits.end) >> NTT_LOG_TILE <= u64::from(multiprocessors);
    let most_tile = NTT_LOG_TILE as u32 - if is_short { 2 } else { 0 };
    let log_tile = tuning.ntt_log_tile.clamp(6, most_tile) & !1;
    // A strided pass leaves its tile room for four columns, so that it moves whole 128-byte lines,
    // unless it is told to fill the tile.
    let most_strided = match tuning.ntt_stages {
        stages if stages >= NTT_LOG_TILE as u32 => log_tile,
        stages => stages.clamp(4, log_tile - 2) & !1,
    };
    let mut passes = Vec::new();
    let mut low_bit = bits.start;
    while low_bit < bits.end {
        let left = bits.end - low_bit;
        let share = if low_bit == 0 {
            log_tile
        } else {
            left.div_ceil(left.div_ceil(most_strided)).next_multiple_of(2)
        };
        // A thread's four values span two of a pass's bits, so no pass is left with just one.
        let stages = if left == share + 1 { share - 1 } else { share.min(left) };
        passes.push(Pass { low_bit, stages, log_columns: low_bit.min(log_tile - stages) });
        low_bit += stages;
    }
    passes
}

/// A table of twiddles, which a GPU computes whenever it doesn't have it.
struct Table<F> {
    products: BitProducts<F>,
    piece: Piece,
}

/// What a [`Transform`] holds.
enum Twiddles<F> {
    Whole(Table<F>),
    /// The top of the tree for each GPU, and the subtree of each row.
    InRows {
        rows: Rows,
        tops: Vec<Table<F>>,
        subtrees: Vec<Table<F>>,
    },
}

/// Some levels of a tree, on values that are contiguous.
#[derive(Clone, Copy)]
struct Levels {
    direction: Direction,
    /// The levels are the butterflies on this bit of a position and on those above it.
    low_bit: u32,
    /// Whether the table is a heap, as a coset's is.
    is_heap: bool,
    /// The logarithm of what an inverse divides by.
    halvings: u32,
}

impl Gpu {
    pub(super) fn prepare_transform<F: Scalar>(
        &self,
        domain: Domain<F>,
        direction: Direction,
    ) -> Result<Transform<F>> {
        const NAME: &str = "twiddles";
        let (all, everything) = (domain.twiddles(direction), vec![1.0; self.cards().count()]);
        let table = |pieces: &mut Pieces<'_>, gpu, products: BitProducts<F>| {
            let table = Table { piece: pieces.next(gpu, products.len * F::BYTES), products };
            if table.piece.replica.is_some() {
                self.card(gpu).twiddles(&table)?;
            }
            Result::Ok(table)
        };
        let kept = &mut self.pieces(NAME, &everything);
        let twiddles = match Rows::of(domain.log_size(), self.plan.division.page) {
            None => Twiddles::Whole(table(kept, self.plan.owner(0), all)?),
            Some(rows) => {
                let top =
                    |card: Card<'_>| table(kept, card.index, all.prefix(all.len / rows.len()));
                let planned = &mut self.pieces(NAME, &self.plan.kept.twiddles);
                let subtree = |row| {
                    let products = all.subtree(domain.tree() / rows.len() + row, rows.log_len);
                    table(planned, self.card_of(rows, row).index, products)
                };
                Twiddles::InRows {
                    rows,
                    tops: self.cards().map(top).collect::<Result<_>>()?,
                    subtrees: (0..rows.count()).map(subtree).collect::<Result<_>>()?,
                }
            }
        };
        Ok(Transform { slot: self.slot(NAME, twiddles), domain, direction })
    }

    pub(super) fn run_transform<F: Scalar>(
        &self,
        transform: &Transform<F>,
        vector: &Vector<F>,
    ) -> Result<()> {
        let &Transform { ref slot, domain, direction } = transform;
        vector.check_len(domain.size())?;
        let whole = Levels {
            direction,
            low_bit: 0,
            is_heap: domain.tree() != 0,
            halvings: domain.log_size(),
        };
        let in_place = |range, table: &Table<F>, levels| {
            let card = self.card(table.piece.gpu);
            card.writing(vector, range, Writes::Some, |values| {
                card.butterflies(values, table, levels)
            })
        };
        let (rows, tops, subtrees) = match self.contents::<Twiddles<F>>(slot)? {
            Twiddles::Whole(table) => return in_place(0..vector.len(), table, whole),
            Twiddles::InRows { rows, tops, subtrees } => (*rows, tops, subtrees),
        };
        let on_columns = || {
            let levels = Levels { low_bit: rows.log_len - rows.log_count, ..whole };
            self.for_each_block(
                vector,
                rows,
                |block| self.block(vector, rows, block),
                |card, values| card.butterflies(values, &tops[card.index], levels),
            )
        };
        let on_rows = || {
            let levels = Levels { is_heap: true, halvings: 0, ..whole };
            subtrees
                .iter()
                .enumerate()
                .try_for_each(|(row, table)| in_place(rows.row(row), table, levels))
        };
        match direction {
            Direction::Forward => on_columns().and_then(|()| on_rows()),
            Direction::Inverse => on_rows().and_then(|()| on_columns()),
        }
    }
}

impl Card<'_> {
    fn twiddles<F: Scalar>(self, table: &Table<F>) -> Result<Held> {
        let compute = |to: Region<'_>| self.bit_products(to, &table.products, Secrecy::Public);
        if let Some(replica) = &table.piece.replica {
            return replica.hold(compute);
        }
        let buffer = self.allocate("twiddles", table.products.len, F::BYTES, Secrecy::Public)?;
        compute(buffer.all()).map(|()| buffer.into())
    }

    fn butterflies<F: Scalar>(
        self,
        values: Region<'_>,
        table: &Table<F>,
        levels: Levels,
    ) -> Result<()> {
        let (len, twiddles) = (values.bytes() / F::BYTES, self.twiddles(table)?);
        let (log_n, tree) = (len.ilog2(), if levels.is_heap { len } else { 0 });
        assert_eq!(table.products.len, (tree + len) >> (levels.low_bit + 1));
        let multiprocessors = self.queue.device().info().multiprocessors;
        let mut passes = passes(levels.low_bit..log_n, &self.gpu.tuning, multiprocessors);
        let name = match levels.direction {
            Direction::Forward => {
                passes.reverse();
                "ntt_forward"
            }
            Direction::Inverse => "ntt_inverse",
        };
        for Pass { low_bit, stages, log_columns } in passes {
            let tile = 1usize << (stages + log_columns);
            let grid = self.grid("NTT", &Program::scalars::<F>(), name, tile.div_ceil(4))?;
            let halvings = if low_bit + stages == log_n { levels.halvings } else { 0 };
            let pass = [low_bit, stages, log_columns, narrow(tree), halvings].map(u32::to_le_bytes);
            let products = len as f64 * f64::from(stages) / 2.0;
            // SAFETY: the tiles partition the values, and the table has every node of these levels.
            unsafe {
                self.launch_sliced(&grid.with_blocks(len / tile), products, |launch| {
                    launch.writes(values).reads(twiddles.region()).bytes(pass.as_flattened())
                })
            }?;
        }
        Ok(self.queue.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_cover_every_bit_once_and_fit_their_tiles() {
        let shapes = [(10, 10), (8, 10), (10, 8), (10, 6), (10, 4), (8, 8), (6, 8)];
        for (log_n, (tile, stages)) in (0..=31).flat_map(|log_n| shapes.map(|shape| (log_n, shape)))
        {
            let (mut next, tuning) =
                (0, Tuning { ntt_log_tile: tile, ntt_stages: stages, ..Tuning::default() });
            for pass in passes(0..log_n, &tuning, 132) {
                assert_eq!(pass.low_bit, next);
                assert!(pass.stages + pass.log_columns <= tile && pass.stages >= log_n.min(2));
                assert!(pass.low_bit == 0 || pass.log_columns >= 2 || stages == 10);
                next += pass.stages;
            }
            assert_eq!(next, log_n);
        }
        assert_eq!(passes(0..26, &Tuning::default(), 132).len(), 3);
    }

    #[test]
    fn tiles_shrink_only_where_they_would_leave_half_of_the_gpu_idle() {
        let first = |log_n, of| passes(0..log_n, &Tuning::default(), of)[0].stages;
        assert_eq!([first(16, 132), first(17, 132), first(16, 84)], [8, 10, 10]);
    }
}
