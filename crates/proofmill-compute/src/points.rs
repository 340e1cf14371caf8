//! Vectors of points: their handles, and the arguments of the operations on them.

use std::{marker::PhantomData, ops::Range};

use ark_ec::{
    AffineRepr, CurveGroup,
    scalar_mul::{double_and_add_affine, glv::GLVConfig},
    short_weierstrass::Affine,
};
use ark_ff::{Field, One};
use rayon::prelude::*;

use crate::{Domain, Group, Result, error::require, handles::Storage};

/// The most points that [`Backend::sum_runs`](crate::Backend::sum_runs) adds up in one run.
pub const MAX_RUN: usize = 32;

/// A group with the endomorphism (x, y) → (βx, y), which halves the doublings in a scalar multiple.
pub trait Glv: Group + GLVConfig {}

impl<G: Group + GLVConfig> Glv for G {}

/// A vector of public points, which are written piece by piece and then interpolated.
#[derive(Debug)]
pub struct Points<G> {
    pub(crate) storage: Storage,
    pub(crate) len: usize,
    group: PhantomData<G>,
}

impl<G: Glv> Points<G> {
    pub(crate) fn new(storage: Storage, len: usize) -> Self {
        Self { storage, len, group: PhantomData }
    }

    pub(crate) fn check_range(&self, first: usize, len: usize) -> Result<Range<usize>> {
        let fits = first.checked_add(len).is_some_and(|end| end <= self.len);
        require!(fits, "{len} points from {first} on are beyond \"{}\"", self.storage.name);
        Ok(first..first + len)
    }

    pub(crate) fn check_domain(&self, domain: Domain<G::ScalarField>) -> Result<()> {
        let fits = domain.size() == self.len && domain.shift().is_one();
        require!(
            fits,
            "\"{}\" needs a subgroup of {} points as its domain",
            self.storage.name,
            self.len
        );
        Ok(())
    }
}

type Read<G> = dyn Fn(Range<usize>) -> Result<Vec<Affine<G>>> + Send + Sync;

/// The result of [`Backend::interpolate_points`](crate::Backend::interpolate_points), which may
/// still be on its way.
pub struct Interpolated<G: Glv> {
    pub(crate) len: usize,
    pub(crate) read: Box<Read<G>>,
}

impl<G: Glv> Interpolated<G> {
    /// Waits for the points, and copies a range of them to the host.
    pub fn read(&self, range: Range<usize>) -> Result<Vec<Affine<G>>> {
        require!(
            range.start <= range.end && range.end <= self.len,
            "{range:?} is beyond {} points",
            self.len
        );
        (self.read)(range)
    }
}

/// A test of membership in the subgroup of prime order: whether σ(P) = k·P, for an endomorphism
/// σ(x, y) = (a·x̄, b·ȳ). The bar is conjugation, in an extension.
///
/// For the k of a pairing-friendly curve it is exact, and twice as fast as multiplying by the order: see El
/// Housni, Guillevic and Piellard, IACR ePrint 2022/352.
#[derive(Clone, Copy)]
pub struct SubgroupTest<G: Glv> {
    pub(crate) eigenvalue: u128,
    pub(crate) factors: [G::BaseField; 2],
}

impl<G: Glv> SubgroupTest<G> {
    /// The test with this k. The generator determines a and b.
    pub fn new(eigenvalue: u128) -> Self {
        let image =
            double_and_add_affine(&G::GENERATOR, [eigenvalue as u64, (eigenvalue >> 64) as u64])
                .into_affine();
        let factors = [(image.x, G::GENERATOR.x), (image.y, G::GENERATOR.y)]
            .map(|(to, from)| to / from.frobenius_map(1));
        Self { eigenvalue, factors }
    }

    /// σ(P).
    pub(crate) fn image(&self, point: &Affine<G>) -> Affine<G> {
        let [a, b] = self.factors;
        point.xy().map_or(*point, |(x, y)| {
            Affine::new_unchecked(a * x.frobenius_map(1), b * y.frobenius_map(1))
        })
    }
}

pub(crate) fn check_runs(points: usize, starts: &[u32]) -> Result<()> {
    let is_short =
        |pair: &[u32]| pair[1].checked_sub(pair[0]).is_some_and(|len| len as usize <= MAX_RUN);
    let fits = starts.first() == Some(&0) && starts.last().map(|&end| end as usize) == Some(points);
    require!(
        fits && starts.par_windows(2).all(is_short),
        "the runs' starts must rise from 0 to {points}, by at most {MAX_RUN}"
    );
    Ok(())
}

/// Consecutive ranges of runs, each with at most this many runs and terms, unless it is a single run.
pub(crate) fn batches(starts: &[u32], max_len: usize) -> impl Iterator<Item = Range<usize>> {
    let mut first = 0;
    std::iter::from_fn(move || {
        let ends = &starts[first + 1..starts.len().min(first + 1 + max_len)];
        let runs = first
            ..first + ends.partition_point(|&end| (end - starts[first]) as usize <= max_len).max(1);
        (!ends.is_empty()).then(|| runs.clone()).inspect(|_| first = runs.end)
    })
}

/// The terms of a batch of runs, and its starts among them.
pub(crate) fn batch(starts: &[u32], runs: &Range<usize>) -> (Range<usize>, Vec<u32>) {
    let own = &starts[runs.start..=runs.end];
    (own[0] as usize..own[runs.len()] as usize, own.iter().map(|start| start - own[0]).collect())
}
