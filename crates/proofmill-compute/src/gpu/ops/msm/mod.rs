//! Multi-scalar multiplication by Pippenger's bucket method.
//!
//! The scalars are taken in slices. [`sort`] recodes a slice into signed digits and groups them by
//! bucket, and [`accumulate`] adds the [`bases`] to the buckets, after a [`filter`] and [`chains`] of
//! affine additions where those pay. After the last slice, [`reduce`] takes the buckets' weighted sum.

pub(crate) mod accumulate;
pub(super) mod bases;
mod chains;
mod entries;
mod filter;
mod host_share;
mod input;
mod method;
pub(super) mod reduce;
pub(crate) mod scratch;
pub(crate) mod sort;
mod table;

use std::{marker::PhantomData, ops::Range};

use proofmill_runtime::footprint;

pub(crate) use self::method::Method;
use self::method::with_remainder;
use crate::{
    Arrival, Gpu, MsmPlan, Result, Scalar, Vector,
    error::require,
    gpu::plan::{Plan, tuning::MAX_SLICE_LEN},
    handles::Worker,
    needs::MsmNeeds,
    windows::Windows,
};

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
    base_bytes(msm, windows.rows()) - base_bytes(msm, 1) + state_bytes(msm, windows)
}

pub(super) fn msm_plan<F: Scalar>(gpu: &Gpu, scalars: &Vector<F>, arrival: Arrival) -> MsmPlan<F> {
    let windows = windows(
        &gpu.plan,
        F::MODULUS_BIT_SIZE,
        (scalars.len() as f64 * gpu.plan.largest_share) as usize,
    );
    let slices = slices(&gpu.plan, scalars.len(), arrival);
    MsmPlan { slices, windows, secrecy: scalars.secrecy, field: PhantomData }
}

/// A batch is one slice, on one GPU.
pub(super) fn msm_plan_each<F: Scalar>(
    gpu: &Gpu,
    scalars: &Vector<F>,
    batch: usize,
) -> Result<MsmPlan<F>> {
    let (len, name) = (scalars.len_in_batch(batch)?, scalars.name());
    require!(len <= MAX_SLICE_LEN, "the vectors of the batch \"{name}\" are longer than 2^23");
    let windows = Windows { batch, ..windows(&gpu.plan, F::MODULUS_BIT_SIZE, len) };
    let slices = Vec::from_iter((len > 0).then(|| (0..len, Worker::Gpu(gpu.plan.owner(0)))));
    Ok(MsmPlan { slices, windows, secrecy: scalars.secrecy, field: PhantomData })
}

/// A table's windows were chosen for the field of the job's needs, and would cut off a wider scalar.
fn windows(plan: &Plan, scalar_bits: u32, scalars: usize) -> Windows {
    let table =
        plan.table.filter(|table| table.count * table.bits as usize >= scalar_bits as usize);
    table.unwrap_or_else(|| Method::of(plan).windows(scalar_bits, scalars, 1))
}

/// The end of the chunk of bases that has scalar `start`, of `len`. No slice goes beyond it.
///
/// Tables are cut even if memory is ample. A job that loses them to another then builds again only the
/// chunks that it still needs, and loses little if it is interrupted at that.
fn chunk_end(plan: &Plan, start: usize, len: usize) -> usize {
    let (step, longest) = match plan.tiling.is_whole() && plan.table.is_some() {
        true => (Method::of(plan).max_slice_len(), Method::of(plan).longest_slice()),
        false => (plan.tiling.slice_len, plan.tiling.slice_len),
    };
    let first = start / step * step;
    if len - first <= longest { len } else { first + step }
}

fn slices(plan: &Plan, len: usize, arrival: Arrival) -> Vec<(Range<usize>, Worker)> {
    let Plan { tuning, tiling, .. } = plan;
    // The host's slice comes first, so that it is summed while all the others are.
    let mut start = (len as f64 * tuning.cpu_share.clamp(0.0, 1.0)) as usize;
    let mut slices = Vec::from_iter((start > 0).then_some((0..start, Worker::Host)));
    // Every slice ends in merges. A long MSM saves one round of them by a longer first slice, which is
    // worth the longer wait for its upload.
    let (max_len, first) = (Method::of(plan).max_slice_len(), tuning.first_slice_scalars);
    let first = (len / 8).clamp(first, first.saturating_mul(2));
    // A slice is uploaded while the one before it is summed, and chains gain more from long ones.
    let growth = if tiling.has_chains { 2 } else { 1 };
    while start < len {
        let wanted = match arrival {
            _ if !tiling.is_whole() => tiling.slice_len,
            Arrival::Resident => max_len,
            Arrival::SliceBySlice => (growth * start).max(first).clamp(1, max_len),
        };
        let limit = chunk_end(plan, start, len);
        let end = if limit - start <= with_remainder(wanted) { limit } else { start + wanted };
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
