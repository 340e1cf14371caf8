//! Scalar multiples, sums and subgroup tests of many points. A task takes a block of them through the same
//! steps together, so that each step's affine additions share an inversion.

use ark_ec::{AffineRepr, short_weierstrass::Affine};
use proofmill_cpu::{Add, NO_TERM};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::{
    Cpu,
    msm::{curve, out_of_memory},
    store::view,
};
use crate::{
    Error, Glv, Packed, Result, SubgroupTest, Vector, host,
    split::{self, HALF_DIGITS, Half, Split, digit, half_of},
};

/// The points in a task. With more, their tables would outgrow a core's cache; with fewer, inversions count.
pub(super) fn block_len(points: usize) -> usize {
    points.div_ceil(rayon::current_num_threads()).next_power_of_two().clamp(32, 512)
}

/// One task's additions.
pub(super) struct Block<'a, 'b> {
    add: &'a mut Add<'b>,
    picks: Zeroizing<Vec<u32>>,
}

impl Block<'_, '_> {
    /// Runs a task on up to this many points.
    pub(super) fn run<G: Glv>(
        cpu: &Cpu,
        len: usize,
        mut task: impl FnMut(&mut Block<'_, '_>),
    ) -> Result<()> {
        cpu.cancellation.check()?;
        let unsupported = || {
            let needs = "a modulus stored in 256 or 384 bits with the top two clear, \
                         u² = −1 in an extension, and `type ZeroFlag = ()`";
            Error::Unsupported(format!("the CPU's operations on points need {needs}"))
        };
        let curve = curve::<G>(cpu.instructions)
            .filter(|_| Affine::<G>::IN_PLACE.is_some())
            .ok_or_else(unsupported)?;
        let mut work =
            |add: &mut Add<'_>| task(&mut Block { add, picks: Zeroizing::new(vec![NO_TERM; len]) });
        curve.with_add(len, &mut work).map_err(out_of_memory("points"))
    }

    /// Adds to sum i the term that `pick` names, or subtracts it. Without terms, each sum is its own.
    pub(super) fn add<G: Glv>(
        &mut self,
        sums: &mut [Affine<G>],
        terms: Option<&[Affine<G>]>,
        pick: impl Fn(usize) -> Option<(usize, bool)>,
    ) {
        let (layout, picks) =
            (Affine::<G>::IN_PLACE.expect("`run` has checked it"), &mut self.picks[..sums.len()]);
        for (i, out) in picks.iter_mut().enumerate() {
            *out =
                pick(i).map_or(NO_TERM, |(term, subtracts)| 2 * term as u32 + u32::from(subtracts));
        }
        (self.add)(layout.limbs_mut(sums), terms.map(|terms| layout.limbs(terms)), picks);
    }

    /// Replaces each P by k₀·P + k₁·(βx, y), as `kernels/multiple.cuh` does.
    pub(super) fn multiply<G: Glv>(&mut self, points: &mut [Affine<G>], halves: &[[Half; 2]]) {
        let len = points.len();
        let mut tables = [points.to_vec(), Vec::new()];
        for row in 1..8 {
            tables[0].extend_from_within((row - 1) * len..);
            self.add(&mut tables[0][row * len..], Some(points), |i| Some((i, false)));
        }
        if halves.iter().any(|[_, mapped]| *mapped != split::ZERO) {
            tables[1] = tables[0].iter().map(G::endomorphism_affine).collect();
        }
        points.fill(Affine::identity());
        for place in (0..HALF_DIGITS).rev() {
            (0..4).for_each(|_| self.add(points, None, |i| Some((i, false))));
            for (half, table) in tables.iter().enumerate() {
                self.add(points, Some(table), |i| {
                    let digit = digit(&halves[i][half], place);
                    Some(((digit.unsigned_abs() as usize).checked_sub(1)? * len + i, digit < 0))
                });
            }
        }
    }
}

pub(super) fn scale_points<G: Glv>(
    cpu: &Cpu,
    points: &[Affine<G>],
    scalars: &Vector<G::ScalarField>,
) -> Result<Vec<Affine<G>>> {
    let (split, scalars, len) = (Split::of::<G>()?, view(scalars)?, block_len(points.len()));
    let mut scaled = host::collect("points", points.par_iter().copied())?;
    scaled.par_chunks_mut(len).zip(scalars.par_chunks(len)).try_for_each(|(points, scalars)| {
        let halves =
            Zeroizing::new(Vec::from_iter(scalars.iter().map(|&scalar| split.halves(scalar))));
        Block::run::<G>(cpu, len, |block| block.multiply(points, &halves))
    })?;
    Ok(scaled)
}

pub(super) fn sum_runs<G: Glv>(
    cpu: &Cpu,
    points: &[Affine<G>],
    starts: &[u32],
) -> Result<Vec<Affine<G>>> {
    let mut sums = host::filled("sums", starts.len() - 1, Affine::identity())?;
    let len = block_len(sums.len());
    sums.par_chunks_mut(len).enumerate().try_for_each(|(number, sums)| {
        let starts = &starts[number * len..][..=sums.len()];
        let (first, longest) =
            (starts[0], starts.windows(2).map(|run| run[1] - run[0]).fold(0, u32::max));
        Block::run::<G>(cpu, len, |block| {
            for step in 0..longest {
                let pick = |i: usize| {
                    (starts[i] + step < starts[i + 1])
                        .then(|| ((starts[i] - first + step) as usize, false))
                };
                block.add(sums, Some(&points[first as usize..]), pick);
            }
        })
    })?;
    Ok(sums)
}

pub(super) fn outside_subgroup<G: Glv>(
    cpu: &Cpu,
    points: &[Affine<G>],
    test: &SubgroupTest<G>,
) -> Result<Option<usize>> {
    let len = block_len(points.len());
    let halves = vec![[half_of(test.eigenvalue), split::ZERO]; len];
    let first_in = |(number, points): (usize, &[Affine<G>])| {
        let mut multiples = points.to_vec();
        Block::run::<G>(cpu, len, |block| block.multiply(&mut multiples, &halves))?;
        let differs = |(point, multiple): (&Affine<G>, Affine<G>)| {
            !point.is_zero() && test.image(point) != multiple
        };
        Ok(points.iter().zip(multiples).position(differs).map(|index| number * len + index))
    };
    points.par_chunks(len).enumerate().map(first_in).find_map_first(Result::transpose).transpose()
}
