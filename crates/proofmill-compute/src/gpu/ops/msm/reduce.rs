//! The last step of an MSM: the buckets' weighted sum.

use std::mem;

use ark_ec::short_weierstrass::{Affine, Projective};
use ark_ff::{AdditiveGroup, Zero};
use proofmill_runtime::{Buffer, Region, Space};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::{accumulate::MsmState, xyzz_bytes};
use crate::{
    Buckets, Gpu, Group, Packed, Pending, Program, Result, Secrecy,
    algebra::unpack_pair,
    cost::FULL_ADDITION,
    gpu::{
        context::source::REDUCE_THREADS,
        ops::{Card, group::GroupKernels, launch::narrow, store::contents},
    },
    windows::Windows,
};

/// The points that a GPU sends to the host: T and each S_j, for every set and vector.
pub(super) fn output_len(windows: Windows) -> usize {
    windows.sets * windows.batch * windows.bits as usize
}

/// (x/zz, y/zzz) is the Jacobian point (x·zz, y·zzz, zz), since zz³ = zzz².
fn unpack_xyzz<G: Group>(bytes: &[u8]) -> Projective<G> {
    let (xy, scales) = bytes.split_at(Affine::<G>::BYTES);
    let ((x, y), (zz, zzz)) =
        (unpack_pair::<G::BaseField>(xy), unpack_pair::<G::BaseField>(scales));
    if zz.is_zero() { Projective::ZERO } else { Projective::new_unchecked(x * zz, y * zzz, zz) }
}

/// Σ 2^(cw)·(T_w + Σ 2^j·S_wj) by Horner's rule, where c is the window's width, T_w is the sum of
/// a vector's buckets in set w, and S_wj is the sum of those whose number has bit j.
fn combine<G: Group>(sums: &[u8], windows: Windows, vector: usize) -> Projective<G> {
    let size = xyzz_bytes(Affine::<G>::BYTES);
    let mut total = Projective::ZERO;
    for set in
        sums.chunks_exact(windows.bits as usize * size).skip(vector).step_by(windows.batch).rev()
    {
        total.double_in_place();
        for bit_sum in set[size..].chunks_exact(size) {
            total.double_in_place();
            total += unpack_xyzz::<G>(bit_sum);
        }
        total += unpack_xyzz::<G>(&set[..size]);
    }
    total
}

pub(crate) fn reduce_each<G: Group>(
    gpu: &Gpu,
    buckets: Buckets<G>,
) -> Result<Pending<Vec<Projective<G>>>> {
    let &Buckets { ref storage, windows, secrecy, .. } = &buckets;
    let MsmState { on_gpus, on_host } = contents::<MsmState<G>>(gpu, storage)?;
    let on_host = mem::take(&mut *on_host.lock());
    let (kernels, mut folded) = (GroupKernels::new::<G>(Program::msm::<G>()), Vec::new());
    for (card, state) in gpu.cards().zip(on_gpus) {
        let Some(state) = state else { continue };
        folded.push(fold(card, &kernels, &storage.name, state.buckets.all(), windows, secrecy)?);
    }
    let workspace = gpu.job.workspace.clone();
    Ok(Pending::new(move || {
        workspace.clear();
        let mut totals = Zeroizing::new(vec![Projective::ZERO; windows.batch]);
        for [_, arrived] in &mut folded {
            let sums = &*arrived.on_host()?;
            let each = totals.par_iter_mut().enumerate();
            each.for_each(|(vector, total)| *total += combine(sums, windows, vector));
        }
        // Released any sooner, these buffers would go to other work, which would then wait for ours.
        drop((folded, buckets));
        // A batch has no slice on the host.
        for sum in on_host {
            totals[0] += *sum.wait()?;
        }
        Ok(mem::take(&mut *totals))
    }))
}

/// Folds the buckets into the sums that [`combine`] takes. It returns their buffer on the GPU, and the
/// pinned buffer that they are being copied to.
fn fold(
    card: Card<'_>,
    kernels: &GroupKernels,
    name: &str,
    buckets: Region<'_>,
    windows: Windows,
    secrecy: Secrecy,
) -> Result<[Buffer; 2]> {
    let (sets, log_buckets) = (narrow(windows.sets * windows.batch), windows.log_buckets());
    let grid = |kernel| card.grid("reduce", &kernels.program, kernel, REDUCE_THREADS);
    for step in 0..log_buckets {
        let additions = (windows.buckets() >> (step + 1)) * (step as usize + 1);
        let grid = grid("fold")?.with_threads(additions);
        let products = additions as f64 * FULL_ADDITION * kernels.coordinate_cost;
        // SAFETY: each thread adds its own two buckets of one of these sets.
        unsafe {
            card.launch_split(&grid, products, &|launch| {
                launch.writes(buckets).u32(sets).u32(log_buckets).u32(step)
            })
        }?;
    }

    let len = output_len(windows);
    let gathered = card.allocate(name, len, xyzz_bytes(kernels.point_bytes), secrecy)?;
    let launch = grid("gather")?.with_threads(len).whole().writes(gathered.all()).reads(buckets);
    // SAFETY: the output has log_buckets + 1 points for each set.
    unsafe { card.queue.launch(launch.u32(sets).u32(log_buckets)) }?;
    let arrived = card.queue.allocate_in(Space::Pinned, name, gathered.all().bytes(), secrecy)?;
    card.queue.copy(arrived.all(), gathered.all())?;
    card.queue.flush()?;
    Ok([gathered, arrived])
}
