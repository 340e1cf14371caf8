//! Scans and batch inversion on the host, a run for each task.

use rayon::prelude::*;
use zeroize::Zeroizing;

use crate::{Scalar, Scan};

const RUN: usize = 1 << 10;

/// The indices of a run in the scan's order.
fn order<F>(scan: Scan<F>, len: usize) -> impl Iterator<Item = usize> {
    let descends = matches!(scan, Scan::Horner(_));
    (0..len).map(move |k| if descends { len - 1 - k } else { k })
}

fn step<F: Scalar>(scan: Scan<F>, so_far: F, value: F) -> F {
    match scan {
        Scan::Sum => so_far + value,
        Scan::Product => so_far * value,
        Scan::Horner(z) => so_far * z + value,
    }
}

fn run_totals<F: Scalar>(values: &[F], scan: Scan<F>) -> Zeroizing<Vec<F>> {
    Zeroizing::new(values.par_chunks(RUN).map(|run| fold(run, scan)).collect())
}

pub(super) fn fold<F: Scalar>(values: &[F], scan: Scan<F>) -> F {
    if values.len() > RUN {
        return fold(&run_totals(values, scan), scan.over_runs(RUN));
    }
    order(scan, values.len()).fold(scan.identity(), |so_far, i| step(scan, so_far, values[i]))
}

pub(super) fn scan<F: Scalar>(values: &mut [F], scan: Scan<F>) -> F {
    let rewrite = |run: &mut [F], carry| {
        order(scan, run.len())
            .fold(carry, |so_far, i| step(scan, so_far, std::mem::replace(&mut run[i], so_far)))
    };
    if values.len() <= RUN {
        return rewrite(values, scan.identity());
    }
    let mut carries = run_totals(values, scan);
    let total = self::scan(&mut carries, scan.over_runs(RUN));
    values.par_chunks_mut(RUN).zip(&*carries).for_each(|(run, &carry)| {
        rewrite(run, carry);
    });
    total
}

/// Batch inversion by Montgomery's trick. arkworks has it too, but doesn't clear its running
/// products.
pub(super) fn invert<F: Scalar>(values: &mut [F]) {
    values.par_chunks_mut(RUN).for_each(|run| {
        let mut before = Zeroizing::new(Vec::from_iter(
            run.iter().map(|&value| if value.is_zero() { F::ONE } else { value }),
        ));
        let mut rest = scan(&mut before, Scan::Product).inverse().expect("no factor is zero");
        for (value, &before) in
            run.iter_mut().zip(&*before).rev().filter(|(value, _)| !value.is_zero())
        {
            (*value, rest) = (rest * before, rest * *value);
        }
    });
}
