//! Batch-affine accumulation: the wrapper of `kernels/chains.cu`, and when it is worth its while.
//!
//! It turns a slice's sorted entries into a much shorter list of sums, which XYZZ additions finish.
//! Only the device knows how many digits aren't zero, so the host gives it a rule, and has memory and
//! launches ready for any outcome.

use proofmill_runtime::Region;

use super::{
    bases::Addends,
    entries::{COUNTER_BYTES, ENTRY_BYTES},
    input::Input,
};
use crate::{
    Program, Result, Tuning,
    chain_shape::ChainShape,
    cost::{AFFINE_ADDITION, MIXED_ADDITION},
    gpu::{
        context::source::{ARRANGE_THREADS, MAX_CHAIN_LENGTH},
        job::workspace::total_bytes,
        ops::{Card, launch::narrow},
        plan::hardware::Hardware,
    },
    windows::Windows,
};

const WARP: usize = 32;
const MIN_CHAIN_LENGTH: usize = 2;
const MAX_THREADS: usize = 512;
const CODE_BYTES: usize = 4;
/// The size of the kernel's `Layout`.
const LAYOUT_BYTES: usize = 5 * COUNTER_BYTES;
/// An entry has 24 bits for a sum's place, and a code 30 for a base's, of which one value is taken.
const MAX_PLACES: usize = 1 << 24;
const MAX_POINTS: usize = (1 << 30) - 1;
/// An addition reads its base twice, and writes and reads its record.
const POINTS_MOVED: f64 = 4.5;
/// If an affine addition saves less than this part of a mixed one, chains are never worth it.
const MIN_GAIN: f64 = 0.15;
/// The kernel that arranges the entries loops over them, in this many blocks for each multiprocessor.
const ARRANGE_BLOCKS: usize = 64;

/// How a slice is cut into chains.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chains {
    shape: ChainShape,
    /// Fewer entries than this are left as they are.
    pub(super) min_entries: usize,
    max_entries: usize,
    /// Chains have the least length whose square, times this, reaches the number of entries.
    scale: usize,
    buckets: usize,
    multiprocessors: usize,
}

impl Chains {
    /// The chains for slices of up to this many entries, unless XYZZ additions alone are as fast.
    ///
    /// Of n entries in b buckets, chains of the length √(n/s) leave √(s·n) + b sums. Each takes a mixed
    /// addition, and at the best length the inversions cost as much as the first term. So if an affine
    /// addition gains the part g of a mixed one, chains pay where 2√(s·n) + b < g·n.
    pub(super) fn new(
        tuning: &Tuning,
        hardware: Hardware,
        shape: ChainShape,
        windows: Windows,
        max_entries: usize,
    ) -> Option<Self> {
        let moving = POINTS_MOVED * shape.point_bytes() as f64 / hardware.bytes_per_product;
        let addition = match tuning.batch_affine {
            Some(false) => return None,
            Some(true) => AFFINE_ADDITION,
            None => AFFINE_ADDITION.max(moving / shape.coordinate_cost),
        };
        let gain = Some(1.0 - addition / MIXED_ADDITION).filter(|&gain| gain >= MIN_GAIN)?;
        let (multiprocessors, buckets) = (hardware.multiprocessors as usize, windows.buckets());
        let scale = tuning.chain_scale * multiprocessors as f64;
        let scale = scale.clamp(1.0, f64::from(u32::MAX));
        let root = (scale.sqrt() + (scale + gain * buckets as f64).sqrt()) / gain;
        let min_entries = tuning.min_chained_entries.unwrap_or((root * root) as usize).max(1);
        let chains = Self {
            shape,
            min_entries,
            max_entries,
            scale: scale as usize,
            buckets,
            multiprocessors,
        };
        (min_entries <= max_entries && chains.places(max_entries) <= MAX_PLACES).then_some(chains)
    }

    /// The most chains that up to this many entries are cut into, in whole groups.
    fn count(&self, entries: usize) -> usize {
        let of_length = |length: usize| {
            let is_longest = length == MAX_CHAIN_LENGTH;
            let taken =
                if is_longest { entries } else { entries.min(length * length * self.scale) };
            taken.div_ceil(length * WARP) * WARP
        };
        (MIN_CHAIN_LENGTH..=MAX_CHAIN_LENGTH).map(of_length).fold(0, usize::max)
    }

    /// The most places that their sums take.
    fn places(&self, entries: usize) -> usize {
        self.count(entries) + self.buckets
    }

    /// The most that XYZZ additions are left with, of up to this many entries.
    pub(super) fn left_of(&self, entries: usize) -> usize {
        if entries < self.min_entries {
            entries
        } else {
            self.places(entries).max(self.min_entries)
        }
    }

    fn blocks(&self) -> usize {
        self.multiprocessors.min(self.count(self.max_entries) / WARP)
    }

    /// The sizes of the arrays that [`add`](Self::add) needs.
    pub(super) fn sizes(&self) -> [usize; 6] {
        let (shape, places) = (self.shape, self.places(self.max_entries));
        [
            LAYOUT_BYTES,
            (self.max_entries + WARP * MAX_CHAIN_LENGTH) * CODE_BYTES,
            self.count(self.max_entries) * shape.record_bytes(),
            self.blocks() * MAX_THREADS * shape.field_bytes,
            places * ENTRY_BYTES,
            places * shape.point_bytes(),
        ]
    }

    pub(crate) fn scratch_bytes(&self) -> usize {
        total_bytes(&self.sizes())
    }

    /// Whether the kernel can name all of these points.
    pub(super) fn reaches(&self, points: &Addends<'_>) -> bool {
        (1..=MAX_POINTS).contains(&(points.bytes() / self.shape.point_bytes()))
    }

    /// Adds up an input's chains. What is left to accumulate is one of the two results: the input itself, if
    /// it proves too short, or the sums.
    pub(super) fn add<'a>(
        &self,
        card: Card<'_>,
        program: &Program,
        input: Input<'a>,
        arrays: [Region<'a>; 6],
    ) -> Result<[Input<'a>; 2]> {
        let Input { entries, count, max_entries, ref points, bounds } = input;
        assert!(max_entries == self.max_entries && self.reaches(points));
        assert_eq!(arrays.map(|array| array.bytes()), self.sizes());
        let [layout, codes, records, inverses, sum_entries, sums] = arrays;
        let blocks = (ARRANGE_BLOCKS * self.multiprocessors).min(self.count(max_entries) / WARP);
        let grid = card.grid("arrange", program, "arrange", ARRANGE_THREADS)?.with_blocks(blocks);
        points.lend(|_, map| {
            let outputs = grid.whole().writes(layout).writes(codes).writes(sum_entries);
            let launch = outputs.reads(entries).reads(count).reads(map).words(&bounds);
            // SAFETY: the arrays have room for the chains and places of any count up to `max_entries`. The
            // kernel checks each position against the bounds.
            Ok(unsafe {
                card.queue.launch(launch.words(&[self.min_entries, self.scale].map(narrow)))
            }?)
        })?;

        let threads = self.shape.threads(card.info().arch, card.gpu.tuning().block);
        let blocks = self.blocks().min(card.multiprocessors() as usize);
        let grid = card.grid("accumulate", program, "add_chains", threads)?.with_blocks(blocks);
        let products = max_entries as f64 * AFFINE_ADDITION * self.shape.coordinate_cost;
        card.by_parts(&grid, products, MAX_CHAIN_LENGTH, &|launch| {
            points.lend(|points, _| {
                let state =
                    launch.writes(sums).writes(sum_entries).writes(records).writes(inverses);
                // SAFETY: the block is the `CHAIN_THREADS` that this program was compiled with, and
                // every thread has an inverse. `arrange` has made the layout and the codes for these
                // entries and points. A missing base reads the first point, and there is one.
                Ok(unsafe {
                    card.queue.launch(state.reads(layout).reads(codes).reads(entries).reads(points))
                }?)
            })
        })?;

        let counter =
            |index: usize| layout.part(index * COUNTER_BYTES..(index + 1) * COUNTER_BYTES);
        let places = self.places(max_entries);
        let of_sums = Input {
            entries: sum_entries,
            count: counter(1),
            max_entries: places,
            points: Addends::Sums(sums),
            // An empty place has the scalar 2^24 − 1, which is beyond all others.
            bounds: [0, places - 1, places - 1].map(narrow),
        };
        Ok([Input { count: counter(0), max_entries: self.min_entries, ..input }, of_sums])
    }
}
