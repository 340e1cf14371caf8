//! The step of an MSM that adds bases into buckets, and the slots that it works on.

use std::marker::PhantomData;

use ark_ec::short_weierstrass::Affine;
use proofmill_runtime::Buffer;

use super::{
    Gpu, Program,
    cost::{MIXED_ADDITION, coordinate_cost},
    launch::{Grid, narrow},
    sort::{Entries, Windows},
    source::{ACCUMULATE_THREADS, LEAST_SHARE, REDUCE_THREADS},
};
use crate::{
    BaseList, Bases, Buckets, Group, MsmPlan, Packed, Result, Secrecy, Sorted, error::require,
    handles::Slot,
};

/// With fewer entries than this for each thread, another wave's spills cost more than it gains.
const SHARE_WORTH_A_WAVE: usize = 48;

/// Each level of a merge leaves at most one spill in this many.
const LEAST_MERGED: usize = 4;

struct ResidentBases {
    points: Buffer,
    map: Option<Buffer>,
}

/// Room for partial sums that wait to be added to their buckets.
struct Spills {
    points: Buffer,
    keys: Buffer,
}

/// What a [`Buckets`] holds. Each MSM has its own spills, so that its merges, which leave most of
/// the GPU idle, can run beside another's accumulation.
pub(super) struct BucketState {
    pub(super) sums: Buffer,
    /// A merge's levels take turns in these. The first has a spill for each thread of
    /// `most_blocks` blocks.
    spills: [Spills; 2],
    most_blocks: usize,
}

pub(super) fn xyzz_bytes<G: Group>() -> usize {
    2 * Affine::<G>::BYTES
}

impl Gpu {
    pub(super) fn upload_bases<G: Group>(
        &self,
        name: &str,
        list: &BaseList<G>,
    ) -> Result<Bases<G>> {
        let resident = ResidentBases {
            points: self.resident(name, &list.points, Secrecy::Public)?,
            map: list
                .map
                .as_ref()
                .map(|map| self.resident(name, map, Secrecy::Public))
                .transpose()?,
        };
        Ok(Bases { slot: Slot::new(name, resident), scalars: list.scalars(), group: PhantomData })
    }

    /// The grid for a slice of this many scalars, and the products that it needs.
    ///
    /// The number of entries stays on the device, so both are for the most that there can be. Every
    /// block has the same work, so each launch is a whole number of waves.
    fn accumulation<G: Group>(&self, window_bits: u32, scalars: usize) -> Result<(Grid, f64)> {
        let entries = Windows::of::<G::ScalarField>(window_bits).count * scalars;
        let products = entries as f64 * MIXED_ADDITION * coordinate_cost::<G>();
        let grid =
            self.grid("accumulate", &Program::msm::<G>(), "accumulate", ACCUMULATE_THREADS)?;
        let one_wave_each = self.slices(products) * self.wave(&grid)?;
        let worthwhile = entries / (one_wave_each * ACCUMULATE_THREADS * SHARE_WORTH_A_WAVE);
        let waves = worthwhile.min(self.tuning.accumulate_waves as usize).max(1);
        let useful = entries.div_ceil(LEAST_SHARE * ACCUMULATE_THREADS);
        Ok((grid.with_blocks(useful.min(waves * one_wave_each)), products))
    }

    pub(super) fn empty_buckets<G: Group>(
        &self,
        name: &str,
        plan: &MsmPlan<G::ScalarField>,
    ) -> Result<Buckets<G>> {
        let &MsmPlan { window_bits, secrecy, .. } = plan;
        require!(window_bits != 0, "the plan for \"{name}\" belongs to another back end");
        let mut most_blocks = 1;
        for slice in plan.slices() {
            most_blocks =
                most_blocks.max(self.accumulation::<G>(window_bits, slice.len())?.0.blocks);
        }
        let spills = |count| -> Result<_> {
            let allocate = |element_bytes| self.allocate(name, count, element_bytes, secrecy);
            Ok(Spills { points: allocate(xyzz_bytes::<G>())?, keys: allocate(4)? })
        };
        let buckets = Windows::of::<G::ScalarField>(window_bits).buckets();
        let threads = most_blocks * ACCUMULATE_THREADS;
        let state = BucketState {
            sums: self.allocate_zeroed(name, buckets, xyzz_bytes::<G>(), secrecy)?,
            spills: [spills(threads)?, spills(threads.div_ceil(LEAST_MERGED))?],
            most_blocks,
        };
        Ok(Buckets { slot: Slot::new(name, state), window_bits, secrecy, group: PhantomData })
    }

    pub(super) fn bucket_state<'a, G>(&self, buckets: &'a Buckets<G>) -> Result<&'a BucketState> {
        self.contents::<BucketState>(&buckets.slot, |state| &state.sums)
    }

    pub(super) fn add_to_buckets<G: Group>(
        &self,
        buckets: &mut Buckets<G>,
        sorted: &Sorted<G::ScalarField>,
        bases: &Bases<G>,
    ) -> Result<()> {
        buckets.check_accumulation(sorted)?;
        let slice = &sorted.0.slice;
        let state = self.bucket_state(buckets)?;
        let entries = self.contents::<Entries>(&sorted.0.slot, |entries| &entries.entries)?;
        let list = self.contents::<ResidentBases>(&bases.slot, |list| &list.points)?;
        if bases.shared_with(slice).is_none() {
            return Ok(());
        }

        let (grid, products) = self.accumulation::<G>(buckets.window_bits, slice.len())?;
        let blocks = grid.blocks.min(state.most_blocks);
        let (Spills { points, keys }, threads) = (&state.spills[0], blocks * ACCUMULATE_THREADS);
        // The list overlaps the slice, so both starts are below 2^31, and a position before the
        // list wraps to beyond it.
        let shift = narrow(slice.start).wrapping_sub(narrow(bases.scalars.start));
        let (map, positions) = (list.map.as_ref().map(Buffer::all), narrow(bases.scalars.len()));
        // SAFETY: every thread has a spill, the entries' keys were made for this many buckets, and
        // the kernel checks each position against the list, whose map fits its points.
        unsafe {
            self.launch_sliced(&grid.with_blocks(blocks), products, |launch| {
                let outputs =
                    launch.writes(state.sums.all()).writes(points.all()).writes(keys.all());
                let work = outputs.reads(entries.entries.all()).reads(entries.count());
                work.u32(narrow(threads))
                    .reads(list.points.all())
                    .reads(map)
                    .u32(shift)
                    .u32(positions)
            })
        }?;
        self.merge::<G>(state, threads)
    }

    fn merge<G: Group>(&self, state: &BucketState, mut count: usize) -> Result<()> {
        let grid = |name| self.grid("merge", &Program::msm::<G>(), name, REDUCE_THREADS);
        // A known-answer test is small, and has to reach both kernels.
        let wave = if self.on_trial { 1 } else { self.wave(&grid("merge_as_tree")?)? };
        let resident = wave * REDUCE_THREADS;
        let [mut from, mut to] = state.spills.each_ref();
        // A level's first thread or block never spills, so one of them finishes the job.
        while count > 1 {
            let in_turn = count > resident;
            let share =
                if in_turn { count.div_ceil(resident).max(LEAST_MERGED) } else { REDUCE_THREADS };
            let left = count.div_ceil(share);
            let grid = if in_turn {
                grid("merge_in_turn")?.with_threads(left)
            } else {
                grid("merge_as_tree")?.with_blocks(left)
            };
            let outputs =
                grid.whole().writes(state.sums.all()).writes(to.points.all()).writes(to.keys.all());
            let launch =
                outputs.writes(from.points.all()).reads(from.keys.all()).u32(narrow(count));
            // SAFETY: `from` holds `count` spills with keys of these buckets, and `to` has room for
            // the `left` that remain.
            unsafe { self.queue.launch(if in_turn { launch.u32(narrow(share)) } else { launch }) }?;
            (from, to, count) = (to, from, left);
        }
        Ok(self.queue.flush()?)
    }
}
