//! The product of a sparse matrix and a vector of points, from a back end's multiples and sums.

use std::ops::Range;

use ark_ec::short_weierstrass::Affine;
use ark_ff::{Field, One};
use rayon::prelude::*;

use crate::{
    Backend, Glv, MAX_RUN, Result, Scalars, Secrecy, SparseMatrix,
    error::require,
    host,
    points::{batch, batches},
};

/// A sparse product takes this many terms at a time.
pub(crate) const TERMS_AT_ONCE: usize = 1 << 19;

/// See [`Toolkit::point_product`](crate::Toolkit::point_product).
pub(crate) fn product<B: Backend + ?Sized, G: Glv>(
    backend: &B,
    matrix: &SparseMatrix<G::ScalarField>,
    points: &[Affine<G>],
) -> Result<Vec<Affine<G>>> {
    require!(
        points.len() == matrix.width,
        "a matrix of width {} can't take {} points",
        matrix.width,
        points.len()
    );
    row_sums(backend, &matrix.row_starts, &|terms| {
        // Most coefficients are ±1 or short, once their sign is moved to the point.
        let signed = terms.into_par_iter().map(|term| {
            let point = points[matrix.columns[term] as usize];
            match matrix.value(term) {
                Some(&value) if !value.is_one() && -value < value => (-point, -value),
                value => (point, value.copied().unwrap_or(G::ScalarField::ONE)),
            }
        });
        let (mut terms, factors): (Vec<_>, Vec<_>) = signed.unzip();
        let others: Vec<_> =
            (0..terms.len()).into_par_iter().filter(|&term| !factors[term].is_one()).collect();
        let (bases, factors): (Vec<_>, Vec<_>) =
            others.par_iter().map(|&term| (terms[term], factors[term])).unzip();
        let scalars = backend.vector("coefficients", factors.len(), Secrecy::Public)?;
        backend.write(&scalars, Scalars::Elements(&factors))?;
        others
            .into_iter()
            .zip(backend.scale_points(&bases, &scalars)?)
            .for_each(|(term, scaled)| terms[term] = scaled);
        Ok(terms)
    })
}

/// Each row's sum of the `terms`. A long row is cut into runs, whose sums are a row of the next level. So the
/// work is even, however the terms are spread.
fn row_sums<B: Backend + ?Sized, G: Glv>(
    backend: &B,
    row_starts: &[u32],
    terms: &dyn Fn(Range<usize>) -> Result<Vec<Affine<G>>>,
) -> Result<Vec<Affine<G>>> {
    let (mut starts, mut first_runs) = (Vec::new(), Vec::with_capacity(row_starts.len()));
    for row in row_starts.windows(2) {
        first_runs.push(starts.len());
        starts.push(row[0]);
        starts.extend((row[0]..row[1]).step_by(MAX_RUN).skip(1));
    }
    first_runs.push(starts.len());
    starts.extend(row_starts.last());
    let mut sums = host::filled("sums", starts.len() - 1, Affine::identity())?;
    for runs in batches(&starts, TERMS_AT_ONCE) {
        let (range, own) = batch(&starts, &runs);
        sums[runs].copy_from_slice(&backend.sum_runs(&terms(range)?, &own)?);
    }
    if starts.len() == row_starts.len() {
        return Ok(sums);
    }

    let (mut long_rows, mut long_starts, mut parts) = (Vec::new(), vec![0], Vec::new());
    for (row, runs) in first_runs.windows(2).enumerate().filter(|(_, runs)| runs[1] > runs[0] + 1) {
        parts.extend_from_slice(&sums[runs[0]..runs[1]]);
        long_rows.push(row);
        long_starts.push(parts.len() as u32);
    }
    let mut rows = host::collect("sums", first_runs.par_windows(2).map(|runs| sums[runs[0]]))?;
    let long_sums = row_sums(backend, &long_starts, &|range| Ok(parts[range].to_vec()))?;
    long_rows.into_iter().zip(long_sums).for_each(|(row, sum)| rows[row] = sum);
    Ok(rows)
}
