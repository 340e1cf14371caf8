//! The inverse NTT of points on the host, in the stages that `gpu/ops/point_ntt.rs` describes.

use std::{mem, ops::Range};

use ark_ec::short_weierstrass::Affine;
use ark_ff::Field;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{
    Cpu,
    points::{Block, block_len},
};
use crate::{
    Domain, Glv, Interpolated, Points, Result, domain::reverse_bits, handles::Storage, host,
    split::Split,
};

type Store<G> = Mutex<Vec<Affine<G>>>;

pub(super) fn point_vector<G: Glv>(name: &str, len: usize) -> Result<Points<G>> {
    Ok(Points::new(
        Storage::new(name, Store::<G>::new(host::filled(name, len, Affine::identity())?)),
        len,
    ))
}

pub(super) fn write_points<G: Glv>(
    to: &Points<G>,
    range: Range<usize>,
    from: &[Affine<G>],
) -> Result<()> {
    to.storage.contents::<Store<G>>().map(|store| store.lock()[range].copy_from_slice(from))
}

pub(super) fn interpolate_points<G: Glv>(
    cpu: &Cpu,
    domain: Domain<G::ScalarField>,
    points: Points<G>,
) -> Result<Interpolated<G>> {
    let (mut points, split) =
        (mem::take(&mut *points.storage.contents::<Store<G>>()?.lock()), Split::of::<G>()?);
    let (size, one, len) = (domain.size(), G::ScalarField::ONE, block_len(domain.size() / 2));
    let (over_size, mut ratio) = (one / G::ScalarField::from(size as u64), one / domain.root());
    for half in (0..domain.log_size()).rev().map(|log_half| 1 << log_half) {
        // A task has a part of one block, or several whole ones. `first` is the position of its first point.
        let task = |first: usize, mut pairs: Vec<(&mut Affine<G>, &mut Affine<G>)>| {
            let mut twiddle =
                ratio.pow([(first % half) as u64]) * if first < half { over_size } else { one };
            let halves = Vec::from_iter((1..=pairs.len()).map(|next| {
                let following = if next % half == 0 { one } else { twiddle * ratio };
                split.halves(mem::replace(&mut twiddle, following))
            }));
            let (mut sums, seconds): (Vec<_>, Vec<_>) =
                pairs.iter().map(|(lo, hi)| (**lo, **hi)).unzip();
            let mut differences = sums.clone();
            Block::run::<G>(cpu, len, |block| {
                block.add(&mut sums, Some(&seconds), |i| Some((i, false)));
                block.add(&mut differences, Some(&seconds), |i| Some((i, true)));
                // In the last stage, all twiddles but the first are 1.
                let count = if half == 1 { usize::from(first == 0) } else { halves.len() };
                block.multiply(&mut differences[..count], &halves[..count]);
            })?;
            pairs
                .iter_mut()
                .zip(sums.into_iter().zip(differences))
                .for_each(|((lo, hi), new)| (**lo, **hi) = new);
            Result::Ok(())
        };
        let step = 2 * half.max(len);
        points.par_chunks_mut(step).enumerate().try_for_each(|(number, points)| {
            if half <= len {
                let blocks = points.chunks_mut(2 * half).map(|block| block.split_at_mut(half));
                return task(
                    number * step,
                    blocks.flat_map(|(lo, hi)| lo.iter_mut().zip(hi)).collect(),
                );
            }
            let (lo, hi) = points.split_at_mut(half);
            let parts = lo.par_chunks_mut(len).zip(hi.par_chunks_mut(len)).enumerate();
            parts.try_for_each(|(part, (lo, hi))| {
                task(number * step + part * len, lo.iter_mut().zip(hi).collect())
            })
        })?;
        ratio.square_in_place();
    }
    Block::run::<G>(cpu, 1, |block| block.multiply(&mut points[..1], &[split.halves(over_size)]))?;
    let read = move |range: Range<usize>| {
        host::collect(
            "points",
            range.into_par_iter().map(|i| points[reverse_bits(i, domain.log_size())]),
        )
    };
    Ok(Interpolated { len: size, read: Box::new(read) })
}
