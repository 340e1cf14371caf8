//! The choices that a plan and its MSMs must make alike: slices, windows and the kind of addition.

use super::chains::Chains;
use crate::{
    Tuning,
    chain_shape::ChainShape,
    cost::{AFFINE_ADDITION, FULL_ADDITION, MIXED_ADDITION},
    gpu::plan::{Plan, hardware::Hardware, tiling::Tiling},
    windows::Windows,
};

/// Sorting a digit takes about as long as one product of 256 bits.
const SORTING: f64 = 1.0;

/// What those choices depend on.
#[derive(Clone, Copy)]
pub(crate) struct Method<'a> {
    pub(crate) tuning: &'a Tuning,
    pub(crate) tiling: &'a Tiling,
    pub(crate) hardware: Hardware,
}

/// If the bases are whole, the last slice may grow to this length, which saves sorting a short one.
pub(super) fn with_remainder(len: usize) -> usize {
    len + len / 4
}

impl<'a> Method<'a> {
    pub(super) fn of(plan: &'a Plan) -> Self {
        Self { tuning: &plan.tuning, tiling: &plan.tiling, hardware: plan.hardware }
    }

    pub(super) fn max_slice_len(self) -> usize {
        self.tuning.max_slice_len(self.tiling.has_chains)
    }

    /// The longest slice that an MSM's plan gives a GPU.
    pub(crate) fn longest_slice(self) -> usize {
        match self.tiling.is_whole() {
            true => with_remainder(self.max_slice_len()),
            false => self.tiling.slice_len,
        }
    }

    /// The windows for an MSM of this many scalars, which need a table of at most `max_rows`.
    pub(crate) fn windows(self, scalar_bits: u32, scalars: usize, max_rows: usize) -> Windows {
        let products = |windows| self.products(windows, scalars);
        self.tuning.windows(scalar_bits, self.tiling.max_window_bits, max_rows, products)
    }

    /// An MSM's cost in coordinate products: an addition for each digit, and two full additions for
    /// each bucket. Chains leave every slice a mixed addition for each bucket too.
    pub(crate) fn products(self, windows: Windows, scalars: usize) -> f64 {
        let (digits, buckets) = ((windows.count * scalars) as f64, windows.buckets() as f64);
        let additions = if self.tiling.has_chains {
            let slices = (scalars / self.longest_slice() + 2) as f64;
            let chained = digits * AFFINE_ADDITION + slices * buckets * MIXED_ADDITION;
            chained.min(digits * MIXED_ADDITION) + digits * SORTING
        } else {
            digits * MIXED_ADDITION
        };
        additions + buckets * 2.0 * FULL_ADDITION
    }

    /// [`Chains::new`], if the plan has memory for chains and its GPUs run them.
    pub(crate) fn chains(
        self,
        shape: ChainShape,
        windows: Windows,
        entries: usize,
    ) -> Option<Chains> {
        (self.tiling.has_chains && self.hardware.runs_chains)
            .then(|| Chains::new(self.tuning, self.hardware, shape, windows, entries))?
    }
}
