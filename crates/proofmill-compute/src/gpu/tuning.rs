//! The choices that affect speed and never results.

/// How the GPU back end divides its work. The defaults were measured on an H100.
#[derive(Clone, Debug, PartialEq, Eq)]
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
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            slice_products: 2_400_000,
            first_slice_scalars: 1 << 18,
            most_slice_scalars: 1 << 21,
            window_bits: None,
            accumulate_waves: 4,
        }
    }
}
