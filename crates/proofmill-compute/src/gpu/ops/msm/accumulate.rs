//! The step of an MSM that adds bases into buckets.
//!
//! Each thread takes an equal share of the sorted entries. One that starts in the middle of a bucket
//! writes a partial sum instead, and merge kernels then add the partial sums to their buckets.

use std::{marker::PhantomData, ops::Range, sync::Arc};

use parking_lot::Mutex;
use proofmill_runtime::{Buffer, Region};

use super::{
    Method,
    bases::Chunks,
    chains::Chains,
    check_plan,
    entries::Entries,
    filter::{MIN_ABSENT_SHARE, filter},
    host_share::HostSum,
    input::Input,
    scratch, xyzz_bytes,
};
use crate::{
    BaseList, Bases, Buckets, Digits, Gpu, Group, MsmPlan, Program, Result, Secrecy, Sorted,
    chain_shape::ChainShape,
    cost::MIXED_ADDITION,
    cpu::Integers,
    error::require,
    gpu::{
        context::source::{ACCUMULATE_THREADS, MIN_SHARE, REDUCE_THREADS},
        job::workspace::{Purpose, split, total_bytes},
        ops::{
            Card,
            group::GroupKernels,
            launch::{Grid, narrow},
            store::{contents, wrap},
        },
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
fn max_blocks(entries: usize, coordinate_cost: f64, method: Method<'_>) -> usize {
    let (Method { tuning, tiling, .. }, multiprocessors) =
        (method, method.hardware.multiprocessors);
    let launches =
        tuning.launches(entries as f64 * MIXED_ADDITION * coordinate_cost, multiprocessors);
    let waves = launches * tuning.accumulate_waves.max(1) as usize;
    let share = if tiling.is_tight { 4 * MIN_SHARE } else { MIN_SHARE };
    let useful = entries.div_ceil(share * ACCUMULATE_THREADS).max(1);
    useful.min(waves * MAX_RESIDENT_BLOCKS * multiprocessors as usize)
}

/// The sizes of [`BucketState::partial_sums`]. There is a sum and its bucket's key for each thread, and for
/// what a merge leaves of those. The levels of a merge alternate between the two.
fn partial_sum_sizes(blocks: usize, point_bytes: usize) -> [usize; 4] {
    let threads = blocks * ACCUMULATE_THREADS;
    let (left, size) = (threads.div_ceil(MIN_MERGE_FACTOR), xyzz_bytes(point_bytes));
    [threads * size, threads * KEY_BYTES, left * size, left * KEY_BYTES]
}

/// The size of an MSM's partial sums, if its longest slice has this many entries.
pub(crate) fn scratch_bytes(msm: &MsmNeeds, entries: usize, method: Method<'_>) -> usize {
    total_bytes(&partial_sum_sizes(
        max_blocks(entries, msm.coordinate_cost, method),
        msm.point_bytes,
    ))
}

/// An MSM's state on one GPU. Each MSM has its own partial sums, so that its merges, which leave most
/// of the GPU idle, can overlap another MSM's accumulation.
pub(super) struct BucketState {
    pub(super) buckets: Buffer,
    partial_sums: Buffer,
    max_blocks: usize,
}

/// What a [`Buckets`] holds.
pub(super) struct MsmState<G: Group> {
    /// `None` for a GPU that has no slice.
    pub(super) on_gpus: Vec<Option<BucketState>>,
    pub(super) on_host: Mutex<Vec<HostSum<G>>>,
}

/// The tuned accumulation kernels, and the program that has the merges and the filter.
struct Kernels {
    accumulate: GroupKernels,
    chains: Program,
    chain_shape: Option<ChainShape>,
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
        windows.rows() == 1 || Some(Windows { batch: 1, ..*windows }) == chunks.table,
        "the bases \"{}\" have no table for the digits of \"{}\"",
        bases.name(),
        storage.name
    );
    let (kernels, listed) = (Kernels::new::<G>(gpu), &in_list(slice, &bases.window));
    for chunk in &chunks.chunks {
        let Some(covered) = intersection(&chunk.scalars, listed) else { continue };
        let absent = 1.0 - chunk.density * covered.len() as f64 / slice.len() as f64;
        let (kept, name, secrecy) = (&mut None, &*buckets.storage.name, buckets.secrecy);
        let mut input = Input::new(entries, listed, chunk, chunks.points(card, chunk)?);
        if absent >= MIN_ABSENT_SHARE && input.max_entries >= gpu.tuning().min_filtered_entries {
            let sizes = (slice.len(), kernels.accumulate.point_bytes);
            let kept = kept.insert(filter(card, &kernels.merge, &input, sizes, name, secrecy)?);
            input = Input::new(kept, listed, chunk, input.points);
        }
        match kernels
            .chains(gpu, *windows, input.max_entries)
            .filter(|chains| chains.reaches(&input.points))
        {
            Some(chains) => {
                let arrays =
                    scratch::take(card, name, Purpose::Temporary, chains.sizes(), secrecy)?;
                kernels.add(
                    card,
                    state,
                    &chains.add(card, &kernels.chains, input, arrays.each())?,
                )?;
            }
            None => kernels.add(card, state, &[input])?,
        }
    }
    Ok(())
}

impl Kernels {
    fn new<G: Group>(gpu: &Gpu) -> Self {
        let accumulate = GroupKernels::new::<G>(Program::msm_with::<G>(gpu.tuning().accumulator));
        let (chains, chain_shape) =
            (Program::chains_with::<G>(gpu.tuning().block), ChainShape::of::<G>());
        Self { accumulate, chains, chain_shape, merge: Program::msm::<G>() }
    }

    fn products(&self, entries: usize) -> f64 {
        entries as f64 * MIXED_ADDITION * self.accumulate.coordinate_cost
    }

    /// The grid for up to this many entries. Every block has the same work, so each launch is a whole
    /// number of waves.
    fn grid(&self, card: Card<'_>, entries: usize) -> Result<Grid> {
        let grid =
            card.grid("accumulate", &self.accumulate.program, "accumulate", ACCUMULATE_THREADS)?;
        let one_wave_each = card.launches(self.products(entries)) * card.wave(&grid)?;
        let worthwhile = entries / (one_wave_each * ACCUMULATE_THREADS * MIN_SHARE_PER_WAVE);
        let waves = worthwhile.min(card.gpu.tuning().accumulate_waves as usize).max(1);
        let useful = entries.div_ceil(MIN_SHARE * ACCUMULATE_THREADS);
        Ok(grid.with_blocks(useful.min(waves * one_wave_each)))
    }

    fn empty_buckets(
        &self,
        gpu: &Gpu,
        name: &str,
        slices: &[(Range<usize>, Worker)],
        windows: Windows,
        secrecy: Secrecy,
    ) -> Result<Vec<Option<BucketState>>> {
        let GroupKernels { point_bytes, coordinate_cost, .. } = self.accumulate;
        let on_card = |card: Card<'_>| {
            let own = slices.iter().filter(|(_, worker)| *worker == Worker::Gpu(card.index));
            let Some(longest) = own.map(|(slice, _)| slice.len()).max() else { return Ok(None) };
            let entries = windows.count * windows.batch * longest;
            let entries = self
                .chains(gpu, windows, entries)
                .map_or(entries, |chains| chains.left_of(entries).min(entries));
            let max_blocks = max_blocks(entries, coordinate_cost, Method::of(&gpu.plan))
                .min(self.grid(card, entries)?.blocks);
            let bytes = total_bytes(&partial_sum_sizes(max_blocks, point_bytes));
            Ok(Some(BucketState {
                buckets: card.allocate_zeroed(
                    name,
                    windows.buckets(),
                    xyzz_bytes(point_bytes),
                    secrecy,
                )?,
                partial_sums: gpu.memory().allocate(card.index, name, bytes, secrecy)?,
                max_blocks,
            }))
        };
        gpu.cards().map(on_card).collect()
    }

    fn chains(&self, gpu: &Gpu, windows: Windows, entries: usize) -> Option<Chains> {
        Method::of(&gpu.plan).chains(self.chain_shape?, windows, entries)
    }

    /// The sums and keys that a merge starts from, and those that its first level leaves.
    fn partial_sums<'a>(&self, state: &'a BucketState) -> [[Region<'a>; 2]; 2] {
        let sizes = partial_sum_sizes(state.max_blocks, self.accumulate.point_bytes);
        let [sums, keys, next_sums, next_keys] = split(state.partial_sums.all(), sizes);
        [[sums, keys], [next_sums, next_keys]]
    }

    /// Adds an input to the buckets by XYZZ additions. Of several, all but one have the count `NONE`.
    fn add(&self, card: Card<'_>, state: &BucketState, inputs: &[Input<'_>]) -> Result<()> {
        let grid =
            self.grid(card, inputs.iter().map(|input| input.max_entries).fold(1, usize::max))?;
        let blocks = grid.blocks.min(state.max_blocks);
        let (grid, threads) = (grid.with_blocks(blocks), blocks * ACCUMULATE_THREADS);
        let [[sums, keys], _] = self.partial_sums(state);
        for Input { entries, count, max_entries, points, bounds } in inputs {
            card.by_blocks(&grid, self.products(*max_entries), &|launch| {
                points.lend(|points, map| {
                    let outputs = launch.writes(state.buckets.all()).writes(sums).writes(keys);
                    let work = outputs.reads(*entries).reads(*count).u32(narrow(threads));
                    // SAFETY: every thread has a partial sum, the entries' keys were made for this many
                    // buckets, and the kernel checks each position against the bounds. The entries name
                    // only rows that the table has.
                    Ok(unsafe { card.queue.launch(work.reads(points).reads(map).words(bounds)) }?)
                })
            })?;
        }
        self.merge(card, state, threads)
    }

    /// Adds `count` partial sums to their buckets, in levels that each leave fewer.
    fn merge(&self, card: Card<'_>, state: &BucketState, mut count: usize) -> Result<()> {
        let grid = |name| card.grid("merge", &self.merge, name, REDUCE_THREADS);
        // A known-answer test is small, but has to reach both kernels.
        let wave = if card.gpu.job.is_self_test { 1 } else { card.wave(&grid("merge_as_tree")?)? };
        let resident = wave * REDUCE_THREADS;
        let [mut from, mut to] = self.partial_sums(state);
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
            let outputs = buckets.writes(to[0]).writes(to[1]);
            let launch = outputs.writes(from[0]).reads(from[1]).u32(narrow(count));
            // SAFETY: `from` holds `count` partial sums with keys of these buckets, and `to` has room
            // for the `left` that remain.
            unsafe { card.queue.launch(if in_turn { launch.u32(narrow(share)) } else { launch }) }?;
            (from, to, count) = (to, from, left);
        }
        Ok(card.queue.flush()?)
    }
}
