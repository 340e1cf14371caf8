//! The choices that affect speed and never results.

use crate::windows::{WINDOW_BITS, Windows};

/// A build of the kernel that adds bases into buckets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Accumulator {
    /// Products are inlined up to 256 bits, and called beyond.
    #[default]
    Usual,
    /// The other way round, for another size of instruction cache.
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
    pub slice_products: u64,
    /// The length of an MSM's first slice, or half that of a long MSM's. Nothing hides its upload, so it is
    /// short.
    pub first_slice_scalars: usize,
    /// Later slices double in length up to this, which bounds the sort's memory.
    pub most_slice_scalars: usize,
    /// The MSM's window, from 2 to 22 bits. `None` takes the one that needs fewest products.
    pub window_bits: Option<u32>,
    /// Bits to add to the window that needs fewest products.
    pub window_change: i32,
    /// The most rows in a table of multiples, counting the bases themselves.
    pub table_rows: usize,
    /// Shorter MSMs get no table.
    pub least_table_scalars: usize,
    /// The kernel that does most of an MSM.
    pub accumulator: Accumulator,
    /// The logarithm of the most elements that a block of a transform holds: 6, 8 or 10.
    pub ntt_log_tile: u32,
    /// The most stages in a strided pass of a transform: 4, 6, 8 or 10.
    pub ntt_stages: u32,
    /// How many times one launch of bucket accumulation fills the GPU. More even out the blocks'
    /// finishing times, and each costs a spill for every thread.
    pub accumulate_waves: u32,
    /// The part of each MSM's scalars, from 0 to 1, that the host's cores sum meanwhile.
    pub cpu_share: f64,
    /// Cuts vectors into pages of at most this many elements, rounded down to a power of two, even
    /// where memory and the number of GPUs don't call for it.
    pub page_elements: Option<usize>,
    /// The most of each base list, matrix and paged transform to keep resident, from 0 to 1.
    pub resident_share: f64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            slice_products: 2_400_000,
            first_slice_scalars: 1 << 18,
            most_slice_scalars: 1 << 21,
            window_bits: None,
            window_change: 0,
            table_rows: 32,
            least_table_scalars: 1 << 13,
            accumulator: Accumulator::Usual,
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
    /// The longest slice, whose scalars must be numbered with 24 bits, and its entries with 32.
    pub(super) fn most_slice(&self) -> usize {
        self.most_slice_scalars.clamp(1, 1 << 23)
    }

    /// How many launches this many products need, on a GPU of this size.
    pub(super) fn slices(&self, products: f64, multiprocessors: u32) -> usize {
        (products / self.slice_size(multiprocessors)).ceil().max(1.0) as usize
    }

    /// The products in a full slice.
    pub(super) fn slice_size(&self, multiprocessors: u32) -> f64 {
        self.slice_products as f64 * f64::from(multiprocessors)
    }
}

impl Windows {
    /// Of at most `most_bits`, those that the tuning wants, or else those that need fewest products.
    pub(super) fn choose(
        scalar_bits: u32,
        scalars: usize,
        tuning: &Tuning,
        most_bits: u32,
        most_rows: usize,
    ) -> Self {
        let (least, of) = (*WINDOW_BITS.start(), |bits| Self::new(scalar_bits, bits, most_rows));
        let cheapest = || {
            let all = (least..=most_bits).map(of);
            let best = all.min_by(|a, b| a.products(scalars).total_cmp(&b.products(scalars)));
            best.expect("there are windows").bits.saturating_add_signed(tuning.window_change)
        };
        of(tuning.window_bits.unwrap_or_else(cheapest).clamp(least, most_bits))
    }
}
