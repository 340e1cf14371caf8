//! Multi-scalar multiplication by Pippenger's bucket method.
//!
//! The scalars are taken in slices. [`sort`] recodes a slice into signed digits and groups them by
//! bucket, and [`accumulate`] adds the [`bases`] to the buckets. After the last slice, [`reduce`]
//! takes the buckets' weighted sum.

pub(crate) mod accumulate;
pub(super) mod bases;
mod host_share;
pub(super) mod reduce;
pub(crate) mod sort;
mod table;

use std::{marker::PhantomData, ops::Range};

use ark_ec::short_weierstrass::Affine;
use proofmill_runtime::footprint;

use super::store::cut;
use crate::{
    Arrival, Gpu, Group, MsmPlan, Packed, Program, Result, Scalar, Tuning, Vector,
    cost::coordinate_cost,
    error::require,
    gpu::plan::{Plan, tiling::Tiling},
    handles::Worker,
    needs::MsmNeeds,
    windows::Windows,
};

/// One of a group's programs, and all that its wrappers need to know of the group.
pub(super) struct GroupKernels {
    pub(super) program: Program,
    /// The size of an affine point.
    pub(super) point_bytes: usize,
    pub(super) coordinate_cost: f64,
}

impl GroupKernels {
    pub(super) fn new<G: Group>(program: Program) -> Self {
        Self { program, point_bytes: Affine::<G>::BYTES, coordinate_cost: coordinate_cost::<G>() }
    }
}

/// The size of a point in XYZZ coordinates, as buckets and partial sums hold it.
fn xyzz_bytes(point_bytes: usize) -> usize {
    2 * point_bytes
}

/// The size of a list of bases, with this many rows of multiples.
pub(crate) fn base_bytes(msm: &MsmNeeds, rows: usize) -> usize {
    footprint(rows * msm.list_bytes)
}

/// The size of the buckets, and of what their reduction sends to the host.
pub(crate) fn state_bytes(msm: &MsmNeeds, windows: Windows) -> usize {
    footprint((windows.buckets() + reduce::output_len(windows)) * xyzz_bytes(msm.point_bytes))
}

/// What a table of multiples adds: its other rows, and buckets for its wider windows.
pub(crate) fn table_bytes(msm: &MsmNeeds, windows: Windows) -> usize {
    base_bytes(msm, windows.rows()) - base_bytes(msm, 1)
        + footprint(windows.buckets() * xyzz_bytes(msm.point_bytes))
}

/// The longest slice that [`msm_plan`] gives a GPU.
pub(crate) fn longest_slice(tuning: &Tuning, tiling: &Tiling) -> usize {
    if tiling.is_whole() { with_remainder(tuning.max_slice_len()) } else { tiling.slice_len }
}

/// If the bases are whole, the last slice may grow to this length, which saves sorting a short one.
fn with_remainder(len: usize) -> usize {
    len + len / 4
}

pub(super) fn msm_plan<F: Scalar>(gpu: &Gpu, scalars: &Vector<F>, arrival: Arrival) -> MsmPlan<F> {
    let Plan { tuning, tiling, table, largest_share, .. } = &*gpu.plan;
    let own = (scalars.len() as f64 * largest_share) as usize;
    let windows = table
        .unwrap_or_else(|| tuning.windows(F::MODULUS_BIT_SIZE, own, tiling.max_window_bits, 1));
    let slices = slices(&gpu.plan, scalars.len(), arrival);
    MsmPlan { slices, windows, secrecy: scalars.secrecy, field: PhantomData }
}

fn slices(plan: &Plan, len: usize, arrival: Arrival) -> Vec<(Range<usize>, Worker)> {
    let Plan { tuning, tiling, .. } = plan;
    // The host's slice comes first, so that it is summed while all the others are.
    let mut start = (len as f64 * tuning.cpu_share.clamp(0.0, 1.0)) as usize;
    let mut slices = Vec::from_iter((start > 0).then_some((0..start, Worker::Host)));
    // Every slice ends in merges. A long MSM saves one round of them by a longer first slice, which is
    // worth the longer wait for its upload.
    let (max_len, first) = (tuning.max_slice_len(), tuning.first_slice_scalars);
    let first = (len / 8).clamp(first, first.saturating_mul(2));
    while start < len {
        let wanted = match arrival {
            _ if !tiling.is_whole() => {
                cut(start..len, tiling.slice_len).next().map_or(0, |slice| slice.len())
            }
            Arrival::Resident => max_len,
            Arrival::SliceBySlice => start.max(first).clamp(1, max_len),
        };
        let allowed = if tiling.is_whole() { with_remainder(wanted) } else { wanted };
        let end = if len - start <= allowed { len } else { start + wanted };
        slices.push((start..end, Worker::Gpu(plan.owner(start))));
        start = end;
    }
    slices
}

fn check_plan<F>(gpu: &Gpu, plan: &MsmPlan<F>, name: &str) -> Result<()> {
    let gpus = gpu.cards().count();
    let is_absent = |(_, worker): &(_, Worker)| matches!(*worker, Worker::Gpu(gpu) if gpu >= gpus);
    let is_ours = plan.windows.bits != 0 && !plan.slices.iter().any(is_absent);
    require!(is_ours, "the plan for \"{name}\" belongs to another back end");
    Ok(())
}
