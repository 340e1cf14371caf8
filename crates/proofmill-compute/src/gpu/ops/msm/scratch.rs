//! The sizes of an MSM's scratch, and taking it from the job's workspace.

use super::{
    Method,
    entries::{COUNTER_BYTES, DIGIT_BYTES, ENTRY_BYTES},
    slices, windows,
};
use crate::{
    Arrival, Result, Secrecy,
    gpu::{
        job::workspace::{Arrays, Purpose, total_bytes},
        ops::Card,
        plan::Plan,
    },
    needs::MsmNeeds,
    windows::Windows,
};

/// The memory for sorting a slice of this many scalars. It holds the digits, their entries after each
/// of the two passes, and for each pass at most one counter for each bucket.
pub(crate) fn sort_bytes(windows: Windows, scalars: usize) -> usize {
    windows.count * scalars * (DIGIT_BYTES + 2 * ENTRY_BYTES)
        + 2 * COUNTER_BYTES * windows.buckets()
}

/// What one of the planned job's MSMs needs for its longest slice.
fn usual_bytes(plan: &Plan, scalar_bits: u32, msm: &MsmNeeds, purpose: Purpose) -> usize {
    let longest =
        slices(plan, msm.scalars, Arrival::Resident).iter().map(|(slice, _)| slice.len()).max();
    let windows = windows(plan, scalar_bits, (msm.scalars as f64 * plan.largest_share) as usize);
    let entries = windows.count * longest.unwrap_or(0);
    // A filter has fewer counters than a 64th of the entries.
    let counted = total_bytes(&[
        entries * ENTRY_BYTES,
        windows.buckets().max(entries / 64) * COUNTER_BYTES,
        1,
    ]);
    match purpose {
        Purpose::Digits => entries * DIGIT_BYTES,
        Purpose::Entries => counted,
        Purpose::Temporary => {
            let chains =
                msm.chain_shape.and_then(|shape| Method::of(plan).chains(shape, windows, entries));
            chains.map_or(0, |chains| chains.scratch_bytes()).max(counted)
        }
    }
}

/// Arrays of these sizes in bytes.
pub(super) fn take<const N: usize>(
    card: Card<'_>,
    name: &str,
    purpose: Purpose,
    sizes: [usize; N],
    secrecy: Secrecy,
) -> Result<Arrays<N>> {
    let plan = &card.gpu.plan;
    let usual = || {
        let Some(needs) = plan.inputs.as_ref().map(|inputs| &inputs.needs) else { return 0 };
        needs
            .msms
            .iter()
            .map(|msm| usual_bytes(plan, needs.scalar_bits, msm, purpose))
            .fold(0, usize::max)
    };
    card.gpu.job.workspace.take(card, (name, purpose, secrecy), sizes, usual)
}
