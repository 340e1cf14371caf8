//! The step of an MSM that adds bases into buckets.
//!
//! Each thread takes an equal share of the sorted entries. One that starts in the middle of a bucket
//! writes a partial sum instead, and merge kernels then add the partial sums to their buckets.

use std::{marker::PhantomData, ops::Range, sync::Arc};

use parking_lot::Mutex;
use proofmill_runtime::{Buffer, Region};

use super::{
    GroupKernels,
    bases::{Chunk, Chunks},
    check_plan,
    host_share::HostSum,
    sort::Entries,
    xyzz_bytes,
};
use crate::{
    BaseList, Bases, Buckets, Digits, Gpu, Group, MsmPlan, Program, Result, Secrecy, Sorted,
    Tuning,
    cost::MIXED_ADDITION,
    cpu::Integers,
    error::require,
    gpu::{
        context::source::{ACCUMULATE_THREADS, MIN_SHARE, REDUCE_THREADS},
        ops::{
            Card,
            launch::{Grid, narrow},
            store::{contents, wrap},
        },
        plan::tiling::Tiling,
    },
    handles::Worker,
    msm::{in_list, intersection},
    needs::MsmNeeds,
    windows::Windows,
};

/// Another wave of blocks is used only if each thread still gets this many entries. With fewer, its
/// partial sums cost more than it gains.
const MIN_SHARE_PER_WAVE: usize = 48;
/// Each level of a merge shrinks the partial sums by at least this factor.
const MIN_MERGE_FACTOR: usize = 4;
/// No multiprocessor holds more blocks of the kernel than this.
const MAX_RESIDENT_BLOCKS: usize = 8;
const KEY_BYTES: usize = 4;

/// The most blocks that accumulate this many entries, which bounds the number of partial sums. When
/// memory is tight, threads get longer shares, since a partial sum is the size of many entries.
fn max_blocks(
    entries: usize,
    coordinate_cost: f64,
    tuning: &Tuning,
    tiling: &Tiling,
    multiprocessors: u32,
) -> usize {
    let launches =
        tuning.launches(entries as f64 * MIXED_ADDITION * coordinate_cost, multiprocessors);
    let waves = launches * tuning.accumulate_waves.max(1) as usize;
    let share = if tiling.is_tight { 4 * MIN_SHARE } else { MIN_SHARE };
    let useful = entries.div_ceil(share * ACCUMULATE_THREADS).max(1);
    useful.min(waves * MAX_RESIDENT_BLOCKS * multiprocessors as usize)
}

/// The lengths of [`BucketState::partial_sums`]: one sum for each thread, and what a merge leaves.
fn partial_sum_lens(blocks: usize) -> [usize; 2] {
    let threads = blocks * ACCUMULATE_THREADS;
    [threads, threads.div_ceil(MIN_MERGE_FACTOR)]
}

/// The size of an MSM's partial sums, if its longest slice has this many entries.
pub(crate) fn scratch_bytes(
    msm: &MsmNeeds,
    entries: usize,
    tuning: &Tuning,
    tiling: &Tiling,
    multiprocessors: u32,
) -> usize {
    let blocks = max_blocks(entries, msm.coordinate_cost, tuning, tiling, multiprocessors);
    partial_sum_lens(blocks).iter().sum::<usize>() * (xyzz_bytes(msm.point_bytes) + KEY_BYTES)
}

/// Sums that wait to be added to their buckets, and the keys of those buckets.
struct PartialSums {
    points: Buffer,
    keys: Buffer,
}

/// An MSM's state on one GPU. Each MSM has its own partial sums, so that its merges, which leave most
/// of the GPU idle, can overlap another MSM's accumulation.
pub(super) struct BucketState {
    pub(super) buckets: Buffer,
    /// The levels of a merge alternate between these two.
    partial_sums: [PartialSums; 2],
    max_blocks: usize,
}

/// What a [`Buckets`] holds.
pub(super) struct MsmState<G: Group> {
    /// `None` for a GPU that has no slice.
    pub(super) on_gpus: Vec<Option<BucketState>>,
    pub(super) on_host: Mutex<Vec<HostSum<G>>>,
}

/// The tuned accumulation kernel, and the program that has the merges.
struct Kernels {
    accumulate: GroupKernels,
    merge: Program,
}

pub(crate) fn buckets<G: Group>(
    gpu: &Gpu,
    name: &str,
    plan: &MsmPlan<G::ScalarField>,
) -> Result<Buckets<G>> {
    check_plan(gpu, plan, name)?;
    let &MsmPlan { ref slices, windows, secrecy, .. } = plan;
    let on_gpus = Kernels::new::<G>(gpu).empty_buckets(gpu, name, slices, windows, secrecy)?;
    let storage = wrap(gpu, name, MsmState::<G> { on_gpus, on_host: Mutex::default() });
    Ok(Buckets { storage, windows, secrecy, group: PhantomData })
}

pub(crate) fn accumulate<G: Group>(
    gpu: &Gpu,
    buckets: &mut Buckets<G>,
    sorted: &Sorted<G::ScalarField>,
    bases: &Bases<G>,
) -> Result<()> {
    buckets.check_accumulation(sorted)?;
    let Digits { storage, slice, worker, windows, .. } = &sorted.0;
    let state = contents::<MsmState<G>>(gpu, &buckets.storage)?;
    let (list, chunks) = contents::<(BaseList<G>, Chunks)>(gpu, &bases.storage)?;
    let &Worker::Gpu(index) = worker else {
        let integers = contents::<Arc<Integers<_>>>(gpu, storage)?;
        let sum = HostSum::start(integers, list, bases.window.clone())?;
        state.on_host.lock().push(sum);
        return Ok(());
    };
    let (entries, card) = (contents::<Entries>(gpu, storage)?, gpu.card(index));
    let state = state.on_gpus[index].as_ref().ok_or_else(|| buckets.unrelated_to(sorted))?;
    require!(
        windows.rows() == 1 || Some(*windows) == chunks.table,
        "the bases \"{}\" have no table for the digits of \"{}\"",
        bases.name(),
        storage.name
    );
    let (kernels, slice) = (Kernels::new::<G>(gpu), &in_list(slice, &bases.window));
    for chunk in chunks.chunks.iter().filter(|chunk| intersection(&chunk.scalars, slice).is_some())
    {
        let held = chunks.fetch(card, chunk)?;
        kernels.accumulate(card, state, *windows, (entries, slice), (chunk, held.region()))?;
    }
    Ok(())
}

impl Kernels {
    fn new<G: Group>(gpu: &Gpu) -> Self {
        let accumulate = GroupKernels::new::<G>(Program::msm_with::<G>(gpu.tuning().accumulator));
        Self { accumulate, merge: Program::msm::<G>() }
    }

    /// The grid for a slice of this many scalars, and its cost in products.
    ///
    /// The real number of entries stays on the device, so both assume that no digit is zero. Every
    /// block has the same work, so each launch is a whole number of waves.
    fn grid(&self, card: Card<'_>, windows: Windows, scalars: usize) -> Result<(Grid, f64)> {
        let entries = windows.count * scalars;
        let products = entries as f64 * MIXED_ADDITION * self.accumulate.coordinate_cost;
        let grid =
            card.grid("accumulate", &self.accumulate.program, "accumulate", ACCUMULATE_THREADS)?;
        let one_wave_each = card.launches(products) * card.wave(&grid)?;
        let worthwhile = entries / (one_wave_each * ACCUMULATE_THREADS * MIN_SHARE_PER_WAVE);
        let waves = worthwhile.min(card.gpu.tuning().accumulate_waves as usize).max(1);
        let useful = entries.div_ceil(MIN_SHARE * ACCUMULATE_THREADS);
        Ok((grid.with_blocks(useful.min(waves * one_wave_each)), products))
    }

    fn empty_buckets(
        &self,
        gpu: &Gpu,
        name: &str,
        slices: &[(Range<usize>, Worker)],
        windows: Windows,
        secrecy: Secrecy,
    ) -> Result<Vec<Option<BucketState>>> {
        let (size, cost) =
            (xyzz_bytes(self.accumulate.point_bytes), self.accumulate.coordinate_cost);
        let on_card = |card: Card<'_>| {
            let own = slices.iter().filter(|(_, worker)| *worker == Worker::Gpu(card.index));
            let Some(longest) = own.map(|(slice, _)| slice.len()).max() else { return Ok(None) };
            let (entries, tiling) = (windows.count * longest, &gpu.plan.tiling);
            let max_blocks =
                max_blocks(entries, cost, gpu.tuning(), tiling, card.multiprocessors())
                    .min(self.grid(card, windows, longest)?.0.blocks);
            let partial_sums = |len| -> Result<_> {
                let allocate = |element_bytes| card.allocate(name, len, element_bytes, secrecy);
                Ok(PartialSums { points: allocate(size)?, keys: allocate(KEY_BYTES)? })
            };
            let [first, second] = partial_sum_lens(max_blocks);
            Ok(Some(BucketState {
                buckets: card.allocate_zeroed(name, windows.buckets(), size, secrecy)?,
                partial_sums: [partial_sums(first)?, partial_sums(second)?],
                max_blocks,
            }))
        };
        gpu.cards().map(on_card).collect()
    }

    fn accumulate(
        &self,
        card: Card<'_>,
        state: &BucketState,
        windows: Windows,
        (entries, slice): (&Entries, &Range<usize>),
        (chunk, bases): (&Chunk, Region<'_>),
    ) -> Result<()> {
        let (grid, products) = self.grid(card, windows, slice.len())?;
        let blocks = grid.blocks.min(state.max_blocks);
        let (PartialSums { points, keys }, threads) =
            (&state.partial_sums[0], blocks * ACCUMULATE_THREADS);
        // Both starts are below 2^31, so a position before the chunk wraps to beyond it.
        let shift = narrow(slice.start).wrapping_sub(narrow(chunk.scalars.start));
        let positions = narrow(chunk.scalars.end.min(slice.end) - chunk.scalars.start);
        let ((bases, map), stored) = (chunk.arrays(bases), narrow(chunk.points));
        // SAFETY: every thread has a partial sum, the entries' keys were made for this many buckets,
        // and the kernel checks each position against the chunk, and each index against a row's
        // points. The entries name only rows that the table has.
        unsafe {
            card.launch_split(&grid.with_blocks(blocks), products, &|launch| {
                let outputs =
                    launch.writes(state.buckets.all()).writes(points.all()).writes(keys.all());
                let work = outputs.reads(entries.entries.all()).reads(entries.count());
                let list = work.u32(narrow(threads)).reads(bases).reads(map);
                list.u32(shift).u32(positions).u32(stored)
            })
        }?;
        self.merge(card, state, threads)
    }

    /// Adds `count` partial sums to their buckets, in levels that each leave fewer.
    fn merge(&self, card: Card<'_>, state: &BucketState, mut count: usize) -> Result<()> {
        let grid = |name| card.grid("merge", &self.merge, name, REDUCE_THREADS);
        // A known-answer test is small, but has to reach both kernels.
        let wave = if card.gpu.job.is_self_test { 1 } else { card.wave(&grid("merge_as_tree")?)? };
        let resident = wave * REDUCE_THREADS;
        let [mut from, mut to] = state.partial_sums.each_ref();
        // A level's first thread or block leaves no partial sum, so nothing is left when `count` is 1.
        while count > 1 {
            let in_turn = count > resident;
            let share = if in_turn {
                count.div_ceil(resident).max(MIN_MERGE_FACTOR)
            } else {
                REDUCE_THREADS
            };
            let left = count.div_ceil(share);
            let grid = if in_turn {
                grid("merge_in_turn")?.with_threads(left)
            } else {
                grid("merge_as_tree")?.with_blocks(left)
            };
            let buckets = grid.whole().writes(state.buckets.all());
            let outputs = buckets.writes(to.points.all()).writes(to.keys.all());
            let launch =
                outputs.writes(from.points.all()).reads(from.keys.all()).u32(narrow(count));
            // SAFETY: `from` holds `count` partial sums with keys of these buckets, and `to` has room
            // for the `left` that remain.
            unsafe { card.queue.launch(if in_turn { launch.u32(narrow(share)) } else { launch }) }?;
            (from, to, count) = (to, from, left);
        }
        Ok(card.queue.flush()?)
    }
}
