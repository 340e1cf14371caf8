//! The choices that affect speed and never results.

/// How the GPU back end divides its work. The defaults were measured on an H100.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tuning {
    /// The most work in one launch, as 256-bit products for each multiprocessor. The default takes
    /// about 5 ms.
    pub slice_products: u64,
    /// The length of an MSM's first slice. Nothing hides its upload, so it is short.
    pub first_slice_scalars: usize,
    /// Later slices double in length up to this, which bounds the sort's memory.
    pub most_slice_scalars: usize,
    /// The MSM's window, from 2 to 21 bits. `None` takes the one that needs fewest products.
    pub window_bits: Option<u32>,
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
            accumulate_waves: 4,
            cpu_share: 0.0,
            page_elements: None,
            resident_share: 1.0,
        }
    }
}

impl Tuning {
    /// The longest slice, whose entries must be numbered with 32 bits.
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
