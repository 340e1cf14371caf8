//! The choices that affect speed and never results.

use crate::{
    Block,
    windows::{WINDOW_BITS, Windows},
};

/// An entry has 24 bits for its scalar's index, and the entries are counted in 32.
pub(crate) const MAX_SLICE_LEN: usize = 1 << 23;

/// A build of the kernel that adds bases into buckets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Accumulator {
    /// Products are inlined up to 256 bits under CUDA, and otherwise called.
    #[default]
    Usual,
    /// The opposite, which may suit another instruction cache.
    Swapped,
    /// A multiprocessor holds two blocks fewer, so that each thread has more registers.
    Roomy,
}

/// How the GPU back end divides its work. The defaults were measured on an H100.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tuning {
    /// The most work in one launch, as 256-bit products for each multiprocessor. The default takes
    /// about 5 ms.
    pub launch_products: u64,
    /// The length of an MSM's first slice, which is short because no work overlaps its upload. A
    /// long MSM's may be up to twice this.
    pub first_slice_scalars: usize,
    /// Later slices grow up to this length, which bounds the sort's memory. With batch-affine
    /// accumulation they may be twice as long.
    pub max_slice_scalars: usize,
    /// The MSM's window, from 2 to 22 bits. `None` takes the one that needs fewest products.
    pub window_bits: Option<u32>,
    /// Bits to add to the window that needs fewest products.
    pub window_change: i32,
    /// The most rows in a table of multiples, counting the bases themselves.
    pub table_rows: usize,
    /// Shorter MSMs get no table.
    pub min_table_scalars: usize,
    /// The kernel that adds bases into buckets in XYZZ coordinates.
    pub accumulator: Accumulator,
    /// Whether long slices first go through batch-affine accumulation, if there is memory for that.
    /// `None` decides by the card's memory bandwidth. It needs CUDA.
    pub batch_affine: Option<bool>,
    /// The size of that kernel's blocks.
    pub block: Block,
    /// The fewest non-zero digits that it takes. `None` decides by the number of buckets.
    pub min_chained_entries: Option<usize>,
    /// With n digits for each multiprocessor, its chains have the length √(n / this). Longer
    /// chains leave fewer sums to add, but need more inversions.
    pub chain_scale: f64,
    /// With at least this many digits, those with no base are dropped first, if there are many.
    pub min_filtered_entries: usize,
    /// The logarithm of the most elements that a block of a transform holds: 6, 8 or 10.
    pub ntt_log_tile: u32,
    /// The most stages in a strided pass of a transform: 4, 6, 8 or 10.
    pub ntt_stages: u32,
    /// How many times one launch of bucket accumulation fills the GPU. More waves even out the
    /// blocks' finishing times, but each adds a partial sum for every thread.
    pub accumulate_waves: u32,
    /// The part of each MSM's scalars, from 0 to 1, that the host's cores sum meanwhile.
    pub cpu_share: f64,
    /// Cuts vectors into pages of at most this many elements, rounded down to a power of two, even
    /// where memory and the number of GPUs don't call for it.
    pub page_elements: Option<usize>,
    /// The largest fraction of each base list, matrix and paged transform to keep resident.
    pub resident_share: f64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            launch_products: 2_400_000,
            first_slice_scalars: 1 << 18,
            max_slice_scalars: 1 << 21,
            window_bits: None,
            window_change: 0,
            table_rows: 32,
            min_table_scalars: 1 << 9,
            accumulator: Accumulator::Usual,
            batch_affine: None,
            block: Block::Largest,
            min_chained_entries: None,
            chain_scale: 720.0,
            min_filtered_entries: 1 << 20,
            ntt_log_tile: 10,
            ntt_stages: 8,
            accumulate_waves: 4,
            cpu_share: 0.0,
            page_elements: None,
            resident_share: 1.0,
        }
    }
}

impl Tuning {
    /// The longest slice of an MSM.
    pub(crate) fn max_slice_len(&self, has_chains: bool) -> usize {
        self.max_slice_scalars
            .saturating_mul(if has_chains { 2 } else { 1 })
            .clamp(1, MAX_SLICE_LEN)
    }

    /// How many launches this many products need, on a GPU of this size.
    pub(crate) fn launches(&self, products: f64, multiprocessors: u32) -> usize {
        (products / self.launch_size(multiprocessors)).ceil().max(1.0) as usize
    }

    /// The products in a full-size launch.
    pub(crate) fn launch_size(&self, multiprocessors: u32) -> f64 {
        self.launch_products as f64 * f64::from(multiprocessors)
    }

    /// The windows for an MSM: those that are set here, or else those that need the fewest
    /// `products`. They have at most `max_bits`, and need a table of at most `max_rows`.
    pub(crate) fn windows(
        &self,
        scalar_bits: u32,
        max_bits: u32,
        max_rows: usize,
        products: impl Fn(Windows) -> f64,
    ) -> Windows {
        let (min_bits, of) =
            (*WINDOW_BITS.start(), |bits| Windows::new(scalar_bits, bits, max_rows));
        let cheapest = || {
            let all = (min_bits..=max_bits).map(of);
            let best = all.min_by(|&a, &b| products(a).total_cmp(&products(b)));
            best.expect("there are windows").bits.saturating_add_signed(self.window_change)
        };
        of(self.window_bits.unwrap_or_else(cheapest).clamp(min_bits, max_bits))
    }
}
