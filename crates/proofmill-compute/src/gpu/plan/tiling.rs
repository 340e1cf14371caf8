//! The sizes of the parts that a job's data is cut into.

use super::Tuning;
use crate::{Error, Result, windows::WINDOW_BITS};

/// Kernels index elements with 32 bits, and a grid may overshoot its count by a block.
const MAX_ELEMENTS: usize = 1 << 31;
/// The most pages, slices or gather windows in a vector. A paged NTT makes a copy for each pair of
/// pages, and a sparse product makes a pass for each window, so with more parts a job would save
/// little memory and seem to hang.
pub(crate) const MAX_PARTS: usize = 64;
pub(crate) const MIN_PART_LEN: usize = 16;

pub(crate) fn check_count(name: &str, len: usize) -> Result<()> {
    if len > MAX_ELEMENTS {
        let message = format!("\"{name}\" has {len} elements, and the GPU's limit is 2^31");
        return Err(Error::Unsupported(message));
    }
    Ok(())
}

/// Rounds down to a power of two from 1 to 2^31.
pub(crate) fn floor_power_of_two(len: usize) -> usize {
    1 << len.clamp(1, MAX_ELEMENTS).ilog2()
}

/// Each length is in elements, and is a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tiling {
    /// A page of a vector.
    pub(crate) page_len: usize,
    /// A slice of an MSM's scalars, and a chunk of its bases. It is at most a page.
    pub(crate) slice_len: usize,
    /// The window of its input vector that a sparse product reads in one pass.
    pub(crate) gather_len: usize,
    /// The widest window that an MSM may use.
    pub(crate) max_window_bits: u32,
    /// Whether memory is tight. Such a job takes its whole budget as one arena, and runs alone.
    pub(crate) is_tight: bool,
    /// Whether there is memory for batch-affine accumulation, and for the longer slices that suit it.
    pub(crate) has_chains: bool,
}

impl Tiling {
    /// Cuts nothing.
    pub(crate) const WHOLE: Self = Self {
        page_len: MAX_ELEMENTS,
        slice_len: MAX_ELEMENTS,
        gather_len: MAX_ELEMENTS,
        max_window_bits: *WINDOW_BITS.end(),
        is_tight: false,
        has_chains: false,
    };

    pub(crate) fn paged(page_len: usize, tuning: &Tuning) -> Self {
        let page_len = floor_power_of_two(page_len);
        let slice_len = page_len.min(floor_power_of_two(tuning.max_slice_len(false)));
        Self { page_len, slice_len, ..Self::WHOLE }
    }

    /// The tiling for ample memory. It has pages only if the tuning asks for them, or if several GPUs
    /// share the vectors in pages of `shard_len`.
    pub(crate) fn coarsest(tuning: &Tuning, shard_len: Option<usize>) -> Self {
        match (tuning.page_elements, shard_len) {
            (Some(page_len), _) => {
                let paged = Self::paged(page_len, tuning);
                Self { gather_len: (4 * paged.page_len).min(paged.gather_len), ..paged }
            }
            (None, Some(page_len)) => Self::paged(page_len, tuning),
            (None, None) => Self::WHOLE,
        }
    }

    /// Whether nothing is cut to save memory or to share it out.
    pub(crate) fn is_whole(&self) -> bool {
        self.slice_len == MAX_ELEMENTS
    }

    /// The size of the largest chunk that is streamed.
    pub(crate) fn stream_bytes(&self, point_bytes: usize) -> usize {
        if self.is_whole() { 0 } else { self.slice_len.max(MIN_PART_LEN) * point_bytes }
    }
}
