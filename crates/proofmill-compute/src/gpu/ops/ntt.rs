//! The wrapper of the Cooley–Tukey NTT in `kernels/ntt.cu`, and how it is split into passes.
//!
//! A vector of several pages is seen as a matrix, as in Bailey's four-step FFT. The top levels of the
//! butterfly tree combine only elements of one column, so they run on one block of columns at a time,
//! gathered from every row. Each row is then a subtree, which is an NTT over a coset. So every element
//! is brought to a GPU twice, wherever its page is.

use std::ops::Range;

use proofmill_runtime::{Held, Region, Writes};

use super::{
    Card,
    launch::narrow,
    reverse::MatrixLayout,
    store::{Piece, Pieces, RawVector, contents, wrap},
    vector::bit_products,
};
use crate::{
    Direction, Domain, Gpu, Program, Result, Scalar, Secrecy, Transform, Tuning, Vector,
    domain::BitProducts, gpu::context::source::NTT_LOG_TILE, needs::TransformNeeds,
};

const NAME: &str = "twiddles";

/// The twiddles of a paged transform. Each row is a coset, so it has as many as it has elements.
pub(crate) fn paged_twiddle_len(transform: &TransformNeeds) -> usize {
    transform.len
}

/// The fields of the kernel's `Pass` that differ between the passes of one transform.
#[derive(Debug, PartialEq, Eq)]
struct Pass {
    low_bit: u32,
    stages: u32,
    log_columns: u32,
}

/// Whether full tiles of this many values would leave half of the GPU idle. Smaller tiles, with a thread for
/// each butterfly, then spread the work.
fn is_small(values: usize, multiprocessors: u32) -> bool {
    (2 * values) >> NTT_LOG_TILE <= multiprocessors as usize
}

/// The fewest passes that cover these bits of the index, lowest first. A pass from bit 0 is
/// contiguous, and fills its tile. The strided passes share the remaining stages, in even numbers
/// where they can, since the kernel does two stages in a round.
fn passes(bits: Range<u32>, batch: usize, tuning: &Tuning, multiprocessors: u32) -> Vec<Pass> {
    let is_small = is_small(batch << bits.end, multiprocessors);
    let max_log_tile = NTT_LOG_TILE as u32 - if is_small { 2 } else { 0 };
    let log_tile = tuning.ntt_log_tile.clamp(6, max_log_tile) & !1;
    // A strided pass leaves its tile room for four columns, so that it moves whole 128-byte lines,
    // unless it is told to fill the tile, or the values are few enough to stay in the cache.
    let max_strided = match tuning.ntt_stages {
        stages if stages >= NTT_LOG_TILE as u32 || (is_small && stages >= log_tile) => log_tile,
        stages => stages.clamp(4, log_tile - 2) & !1,
    };
    let mut passes = Vec::new();
    let mut low_bit = bits.start;
    while low_bit < bits.end {
        let left = bits.end - low_bit;
        let share = if low_bit == 0 {
            log_tile
        } else {
            left.div_ceil(left.div_ceil(max_strided)).next_multiple_of(2)
        };
        // A thread's four values span two of a pass's bits, so no pass is left with just one.
        let stages = if left == share + 1 { share - 1 } else { share.min(left) };
        passes.push(Pass { low_bit, stages, log_columns: low_bit.min(log_tile - stages) });
        low_bit += stages;
    }
    passes
}

type Compute = dyn Fn(Card<'_>, Region<'_>) -> Result<()> + Send + Sync;

/// A table of twiddles. A GPU computes it again whenever it isn't resident.
struct Table {
    len: usize,
    element_bytes: usize,
    compute: Box<Compute>,
    piece: Piece,
}

impl Table {
    fn new<F: Scalar>(card: Card<'_>, pieces: &mut Pieces<'_>, of: BitProducts<F>) -> Result<Self> {
        let (len, piece) = (of.len, pieces.next(card.index, of.len * F::BYTES));
        let compute: Box<Compute> =
            Box::new(move |card, to| bit_products(card, to, &of, Secrecy::Public));
        let table = Self { len, element_bytes: F::BYTES, compute, piece };
        if table.piece.replica.is_some() {
            table.fetch(card)?;
        }
        Ok(table)
    }

    fn fetch(&self, card: Card<'_>) -> Result<Held> {
        if let Some(replica) = &self.piece.replica {
            return replica.hold(|to| (self.compute)(card, to));
        }
        let buffer = card.allocate(NAME, self.len, self.element_bytes, Secrecy::Public)?;
        (self.compute)(card, buffer.all()).map(|()| buffer.into())
    }
}

/// What a [`Transform`] holds.
enum Twiddles {
    Whole(Table),
    /// The top of the tree for each GPU, and the subtree of each row.
    Paged {
        layout: MatrixLayout,
        tops: Vec<Table>,
        subtrees: Vec<Table>,
    },
}

/// The levels of a butterfly tree to compute on contiguous values.
#[derive(Clone, Copy)]
struct Levels {
    direction: Direction,
    /// They are the butterflies on this bit of the index, and on all higher bits.
    low_bit: u32,
    /// Whether the twiddles are stored as a heap, as a coset's are.
    is_heap: bool,
    /// An inverse transform divides by 2 to this power.
    halvings: u32,
    /// How many vectors the values hold.
    batch: usize,
}

pub(super) fn transform<F: Scalar>(
    gpu: &Gpu,
    domain: Domain<F>,
    direction: Direction,
) -> Result<Transform<F>> {
    let (all, everything) = (domain.twiddles(direction), vec![1.0; gpu.cards().count()]);
    let resident = &mut Pieces::new(gpu, NAME, &everything);
    let twiddles = match MatrixLayout::of(gpu, domain.log_size()) {
        None => Twiddles::Whole(Table::new(gpu.card(gpu.plan.owner(0)), resident, all)?),
        Some(layout) => {
            let top = |card| Table::new(card, resident, all.prefix(all.len / layout.row_len()));
            let planned = &mut Pieces::new(gpu, NAME, &gpu.plan.resident.twiddles);
            let subtree = |row| {
                let node = domain.tree() / layout.row_len() + row;
                let card = gpu.card(layout.owner(gpu, row));
                Table::new(card, planned, all.subtree(node, layout.log_row_len))
            };
            Twiddles::Paged {
                layout,
                tops: gpu.cards().map(top).collect::<Result<_>>()?,
                subtrees: (0..layout.rows()).map(subtree).collect::<Result<_>>()?,
            }
        }
    };
    Ok(Transform { storage: wrap(gpu, NAME, twiddles), domain, direction })
}

pub(super) fn ntt_each<F: Scalar>(
    gpu: &Gpu,
    transform: &Transform<F>,
    vectors: &Vector<F>,
    batch: usize,
) -> Result<()> {
    let &Transform { ref storage, domain, direction } = transform;
    vectors.part(0..vectors.len_in_batch(batch)?)?.check_len(domain.size())?;
    let (is_heap, halvings) = (domain.tree() != 0, domain.log_size());
    let (program, twiddles) = (Program::scalars::<F>(), contents(gpu, storage)?);
    RawVector::of(gpu, vectors)?.in_batches(batch, |part, batch| {
        ntt_raw(
            &program,
            twiddles,
            part,
            Levels { direction, low_bit: 0, is_heap, halvings, batch },
        )
    })
}

fn ntt_raw(
    program: &Program,
    twiddles: &Twiddles,
    vector: &RawVector<'_>,
    all: Levels,
) -> Result<()> {
    let in_place = |range, table: &Table, levels| {
        let card = vector.gpu.card(table.piece.gpu);
        vector.write_on(card, range, Writes::Some, |values| {
            butterflies(card, program, values, table, levels)
        })
    };
    let (layout, tops, subtrees) = match twiddles {
        Twiddles::Whole(table) => return in_place(0..vector.len, table, all),
        Twiddles::Paged { .. } if all.batch > 1 => {
            let one = |index| {
                ntt_raw(
                    program,
                    twiddles,
                    &vector.in_batch(all.batch, index),
                    Levels { batch: 1, ..all },
                )
            };
            return (0..all.batch).try_for_each(one);
        }
        Twiddles::Paged { layout, tops, subtrees } => (*layout, tops, subtrees),
    };
    let on_columns = || {
        let levels = Levels { low_bit: layout.log_row_len - layout.log_rows, ..all };
        layout.for_each_block(
            vector,
            |block| layout.block(vector, block),
            |card, values| butterflies(card, program, values, &tops[card.index], levels),
        )
    };
    let on_rows = || {
        let levels = Levels { is_heap: true, halvings: 0, ..all };
        (0..).zip(subtrees).try_for_each(|(row, table)| in_place(layout.row(row), table, levels))
    };
    match all.direction {
        Direction::Forward => on_columns().and_then(|()| on_rows()),
        Direction::Inverse => on_rows().and_then(|()| on_columns()),
    }
}

fn butterflies(
    card: Card<'_>,
    program: &Program,
    values: Region<'_>,
    table: &Table,
    levels: Levels,
) -> Result<()> {
    let (total, twiddles) = (values.bytes() / table.element_bytes, table.fetch(card)?);
    let len = total / levels.batch;
    let (log_n, tree) = (len.ilog2(), if levels.is_heap { len } else { 0 });
    assert_eq!(table.len, (tree + len) >> (levels.low_bit + 1));
    // A known-answer test has to reach both kernels, so it counts as small and has one pass with each.
    let is_self_test = card.gpu.job.is_self_test;
    let multiprocessors = if is_self_test { u32::MAX } else { card.multiprocessors() };
    let mut passes =
        passes(levels.low_bit..log_n, levels.batch, card.gpu.tuning(), multiprocessors);
    let [in_fours, in_pairs] = match levels.direction {
        Direction::Forward => {
            passes.reverse();
            ["ntt_forward", "ntt_forward_in_pairs"]
        }
        Direction::Inverse => ["ntt_inverse", "ntt_inverse_in_pairs"],
    };
    for Pass { low_bit, stages, log_columns } in passes {
        let tile = 1usize << (stages + log_columns);
        let is_in_pairs = is_small(total, multiprocessors) && !(is_self_test && low_bit == 0);
        let (name, threads) =
            if is_in_pairs { (in_pairs, tile / 2) } else { (in_fours, tile.div_ceil(4)) };
        let grid = card.grid("NTT", program, name, threads)?;
        let halvings = if low_bit + stages == log_n { levels.halvings } else { 0 };
        let pass = [low_bit, stages, log_columns, narrow(tree), halvings, log_n];
        let products = total as f64 * f64::from(stages) / 2.0;
        // SAFETY: the tiles partition the values, and the table has every node of these levels. A
        // tile fits either kernel's shared memory, since `passes` quarters it if `is_small`.
        unsafe {
            card.launch_split(&grid.with_blocks(total / tile), products, &|launch| {
                launch.writes(values).reads(twiddles.region()).words(&pass)
            })
        }?;
    }
    Ok(card.queue.flush()?)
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
            for pass in passes(0..log_n, 1, &tuning, 132) {
                assert_eq!(pass.low_bit, next);
                assert!(pass.stages + pass.log_columns <= tile && pass.stages >= log_n.min(2));
                assert!(pass.low_bit == 0 || pass.log_columns >= 2 || stages == 10 || log_n <= 16);
                next += pass.stages;
            }
            assert_eq!(next, log_n);
        }
        assert_eq!(
            [16, 26].map(|log_n| passes(0..log_n, 1, &Tuning::default(), 132).len()),
            [2, 3]
        );
    }

    #[test]
    fn tiles_shrink_only_where_they_would_leave_half_of_the_gpu_idle() {
        let first = |log_n, of| passes(0..log_n, 1, &Tuning::default(), of)[0].stages;
        assert_eq!([first(16, 132), first(17, 132), first(16, 84)], [8, 10, 10]);
    }
}
