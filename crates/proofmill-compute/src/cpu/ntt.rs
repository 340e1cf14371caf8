//! The Cooley–Tukey NTT on the host: the remainder tree of `kernels/ntt.cu`, walked depth first so
//! that each subtree stays in cache. `proofmill-cpu` does it for the fields that it supports.

use ark_ff::BigInteger;
use proofmill_cpu::{Instructions, Ntt};
use rayon::prelude::*;

use crate::{Direction, Scalar, domain::BitProducts};

/// Below this many elements, handing work to another thread costs more than it saves.
const PARALLEL: usize = 1 << 10;

pub(super) fn fill<F: Scalar>(out: &mut [F], table: &BitProducts<F>) {
    let Some(first) = out.first_mut() else { return };
    *first = table.first;
    // Entries 2^t + b and 2^t + 2^j + b, for b < 2^j < 2^t, differ by factors[j].
    for (top, &lead) in table.leads.iter().enumerate() {
        let end = out.len().min(2 << top);
        let level = &mut out[1 << top..end];
        level[0] = lead;
        for (j, &factor) in table.factors[..top].iter().enumerate() {
            let Some((known, rest)) = level.split_at_mut_checked(1 << j) else { break };
            rest.par_iter_mut()
                .zip(&*known)
                .with_min_len(PARALLEL)
                .for_each(|(new, &old)| *new = old * factor);
        }
    }
}

pub(super) fn ntt<F: Scalar>(
    instructions: Instructions,
    values: &mut [F],
    twiddles: &[F],
    root: usize,
    direction: Direction,
) {
    let scale = (direction == Direction::Inverse).then(|| reciprocal::<F>(values.len()));
    let Some((ntt, in_place)) = Ntt::new(instructions, F::characteristic()).zip(F::IN_PLACE) else {
        walk(values, twiddles, root, direction);
        if let Some(scale) = scale {
            values.par_iter_mut().with_min_len(PARALLEL).for_each(|value| *value *= scale);
        }
        return;
    };
    let (values, twiddles) = (in_place.limbs_mut(values), in_place.limbs(twiddles));
    match scale {
        None => ntt.forward(values, twiddles, root),
        Some(scale) => ntt.inverse(values, twiddles, root, in_place.limbs(&[scale])),
    }
}

/// 1/n for a domain's size, which divides r − 1. It is −(r − 1)/n, and needs no inversion.
fn reciprocal<F: Scalar>(n: usize) -> F {
    let mut order = F::MODULUS;
    order.sub_with_borrow(&1u8.into());
    -F::from_bigint(order >> n.ilog2()).expect("it is below r")
}

/// Transforms the subtree at `node`, leaving an inverse's factor of n for the caller to divide out.
fn walk<F: Scalar>(values: &mut [F], twiddles: &[F], node: usize, direction: Direction) {
    if values.len() < 2 {
        return;
    }
    let parallel = values.len() > PARALLEL;
    let (low, high) = values.split_at_mut(values.len() / 2);
    let twiddle = twiddles[node];
    let butterfly = |(low, high): (&mut F, &mut F)| {
        if node != 0 && direction == Direction::Forward {
            *high *= twiddle;
        }
        (*low, *high) = (*low + *high, *low - *high);
        if node != 0 && direction == Direction::Inverse {
            *high *= twiddle;
        }
    };
    let butterflies = |low: &mut [F], high: &mut [F]| {
        if parallel {
            low.par_iter_mut().zip(high).with_min_len(PARALLEL).for_each(butterfly);
        } else {
            low.iter_mut().zip(high).for_each(butterfly);
        }
    };

    if direction == Direction::Forward {
        butterflies(low, high);
    }
    let child = |half: &mut [F], side: usize| walk(half, twiddles, 2 * node + side, direction);
    if parallel {
        rayon::join(|| child(low, 0), || child(high, 1));
    } else {
        child(low, 0);
        child(high, 1);
    }
    if direction == Direction::Inverse {
        butterflies(low, high);
    }
}
