//! The Lagrange forms of the powers of tau: their levels, computing them, and checking them.

use std::{ops::Range, sync::Arc};

use ark_ec::{
    CurveGroup,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::Zero;
use proofmill_compute::{Domain, Scalar};
use proofmill_formats::ceremony::{ArrayOut, Draft, PointArray};

use super::{
    arithmetic::{Arithmetic, Points, Series, Weights},
    files::{Meter, chunk_len, chunks, cut, feeding},
};
use crate::{
    Error, Result, curve::Member, protocols::groth16::domains::Domains, random::secret_scalar,
};

/// A transform of up to this many points can't fill a GPU, so those are recorded together.
const MAX_SMALL_LEVEL: usize = 1 << 16;

/// One inverse NTT within a Lagrange form.
#[derive(Clone, Copy)]
pub(super) struct Level<F> {
    /// The number of its first point.
    pub(super) start: usize,
    domain: Domain<F>,
    /// Its input j is the power P_j, or with these factors ratio^j·(low·P_j + high·P_(n + j)). A power that the
    /// file lacks counts as infinity.
    mix: Option<Mix<F>>,
}

#[derive(Clone, Copy)]
struct Mix<F> {
    low: F,
    high: F,
    ratio: F,
}

impl<F: Scalar> Level<F> {
    pub(super) fn new(start: usize, domain: Domain<F>) -> Self {
        Self { start, domain, mix: None }
    }

    /// A level of 2^`log_n` points.
    ///
    /// If the field has no root of that order, the domain is the largest subgroup H, of size m, and then its
    /// coset g·H. With c = g^m, the basis is (c − X^m)/(c − 1) times that of H, and then (X^m − 1)/(c − 1)
    /// times that of H at X/g.
    pub(super) fn at(start: usize, log_n: u32) -> Result<Vec<Self>> {
        let Domains { rows, coset, .. } = Domains::<F>::snarkjs(1 << log_n.min(F::TWO_ADICITY))?;
        Ok(if rows.log_size() == log_n {
            vec![Self::new(start, rows)]
        } else {
            Self::with_coset(start, rows, coset.shift())
        })
    }

    fn with_coset(start: usize, domain: Domain<F>, shift: F) -> Vec<Self> {
        let power = shift.pow([domain.size() as u64]);
        let factor = F::ONE / (power - F::ONE);
        vec![
            Self {
                start,
                domain,
                mix: Some(Mix { low: power * factor, high: -factor, ratio: F::ONE }),
            },
            Self {
                start: start + domain.size(),
                domain,
                mix: Some(Mix { low: -factor, high: factor, ratio: F::ONE / shift }),
            },
        ]
    }

    /// The levels up to a power, and then `tops` copies of the next.
    pub(super) fn all(power: u32, tops: usize) -> Result<Vec<Self>> {
        let below = (0..=power).map(|log_n| Self::at((1 << log_n) - 1, log_n));
        let above = (1..=tops).map(|copy| Self::at((copy << (power + 1)) - 1, power + 1));
        Ok(below.chain(above).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Its scalar multiples, or about that.
    pub(super) fn work(&self) -> usize {
        self.domain.size() * self.domain.log_size() as usize / 2
    }

    fn input<G: Member<ScalarField = F>>(
        &self,
        arithmetic: &Arithmetic<'_>,
        powers: &PointArray,
        range: Range<usize>,
    ) -> Result<Points<G>> {
        let read = |start: usize| {
            let mut points = powers
                .part(start.min(powers.len())..powers.len().min(start + range.len()))
                .read()?;
            points.resize(range.len(), Affine::identity());
            Result::Ok(Arc::new(points))
        };
        let Some(Mix { low, high, ratio }) = self.mix else { return read(range.start) };
        let part = |start, factor: F| {
            arithmetic.scale(&read(start)?, &(factor * ratio.pow([range.start as u64])), &ratio)
        };
        let parts = [&part(range.start, -low)?[..], &part(self.domain.size() + range.start, high)?]
            .concat();
        arithmetic.differences(&parts.into(), range.len())
    }
}

/// A random combination of some levels' equations.
///
/// If L is the inverse NTT of P, then Σ ρ^j·P_j = Σ L_i·(ρ^n − 1)/(ρ·ω^i − 1). Level k's equation is
/// multiplied by σ^k, so that the errors of two levels can't cancel.
pub(super) struct Equation<F> {
    of_powers: Weights<F>,
    of_levels: Weights<F>,
    /// For each level, the weight of its last input.
    last_weights: Vec<(usize, F)>,
}

impl<F: Scalar> Equation<F> {
    pub(super) fn new(levels: &[Level<F>]) -> Result<Self> {
        let (rho, sigma, mut weight) = (*secret_scalar::<F>()?, *secret_scalar::<F>()?, F::ONE);
        let (mut of_powers, mut series, mut last_weights) = (Vec::new(), Vec::new(), Vec::new());
        for &Level { start, domain, mix } in levels {
            let size = domain.size();
            let factor = F::ONE / (weight * (rho.pow([size as u64]) - F::ONE));
            series.push(Series {
                range: start..start + size,
                first: factor * rho,
                ratio: domain.root(),
                constant: -factor,
            });
            let Mix { low, high, ratio } =
                mix.unwrap_or(Mix { low: F::ONE, high: F::ZERO, ratio: F::ONE });
            of_powers.push(Series::new(0..size, weight * low, rho * ratio));
            of_powers.extend(mix.map(|_| Series::new(size..2 * size, weight * high, rho * ratio)));
            last_weights.push((size - 1, weight * rho.pow([size as u64 - 1])));
            weight *= sigma;
        }
        Ok(Self {
            of_powers: Weights::sum_of(of_powers),
            of_levels: Weights { series, are_reciprocal: true },
            last_weights,
        })
    }

    /// The levels' side less the powers' side. For a verifier, who gives its meter, the levels' points are tested for their subgroup.
    pub(super) fn residue<G: Member<ScalarField = F>>(
        &self,
        arithmetic: &Arithmetic<'_>,
        [powers, levels]: [&PointArray; 2],
        verifier: Option<&Meter<'_>>,
    ) -> Result<Projective<G>> {
        let mut residue = Projective::zero();
        let first = self.of_levels.series.first().map_or(0, |series| series.range.start);
        for (range, chunk) in chunks(&levels.part(first..levels.len())) {
            let points =
                if verifier.is_some() { arithmetic.read(&chunk)? } else { chunk.read()?.into() };
            residue += arithmetic.sum(&points, first + range.start, &self.of_levels)?;
            verifier.map_or(Ok(()), |meter| meter.add(range.len()))?;
        }
        for (range, chunk) in chunks(powers) {
            residue -= arithmetic.sum(&chunk.read()?.into(), range.start, &self.of_powers)?;
        }
        Ok(residue)
    }

    /// The power with this index, which the file lacks, as the first level that needs it must have had it. A
    /// truncated file's top level came from a longer list, and a prepared file's from infinity.
    pub(super) fn missing_power<G: Member<ScalarField = F>>(
        &self,
        index: usize,
        residue: &Projective<G>,
    ) -> Option<Affine<G>> {
        let (_, weight) = self.last_weights.iter().find(|(last, _)| *last == index)?;
        Some((*residue * weight.inverse()?).into_affine())
    }
}

/// The inverse NTT of points in memory, checked.
pub(super) fn transform<G: Member>(
    arithmetic: &Arithmetic<'_>,
    domain: Domain<G::ScalarField>,
    points: &Points<G>,
) -> Result<Points<G>> {
    let results: Points<G> = arithmetic
        .interpolate(domain, points.len(), |_| Ok(points.clone()))?
        .read(0..points.len())?
        .into();
    let Equation { of_powers, of_levels, .. } = &Equation::new(&[Level::new(0, domain)])?;
    let is_right = !arithmetic.is_gpu()
        || (results.iter().all(Affine::is_on_curve)
            && arithmetic.sum(&results, 0, of_levels)? == arithmetic.sum(points, 0, of_powers)?);
    if is_right { Ok(results) } else { Err(arithmetic.fault()) }
}

/// Writes levels that end an array. A GPU's are then read back and checked.
pub(super) fn write_levels<G: Member>(
    arithmetic: &Arithmetic<'_>,
    draft: &Draft<'_>,
    (powers, to): (&PointArray, &ArrayOut),
    levels: &[Level<G::ScalarField>],
    meter: &Meter<'_>,
) -> Result<()> {
    if G::EIGENVALUE.is_some() {
        chunks(powers).try_for_each(|(_, chunk)| arithmetic.read::<G>(&chunk).map(drop))?;
    }
    let (step, has_room) = (chunk_len(powers.len()), arithmetic.has_room());
    feeding(
        |piece| Ok(draft.write(piece)?),
        |write| {
            for group in levels
                .chunk_by(|_, next| has_room && next.domain.size() <= MAX_SMALL_LEVEL.min(step / 2))
            {
                let start = |level: &Level<_>| {
                    arithmetic.interpolate(level.domain, step, |range| {
                        level.input::<G>(arithmetic, powers, range)
                    })
                };
                for (level, points) in
                    group.iter().zip(group.iter().map(start).collect::<Result<Vec<_>>>()?)
                {
                    for range in cut(level.domain.size(), step) {
                        write(to.piece(level.start + range.start, &points.read(range)?)?)?;
                    }
                    meter.add(level.work())?;
                }
            }
            Ok(())
        },
    )?;
    if !arithmetic.is_gpu() {
        return Ok(());
    }
    let file = draft.reopen()?;
    match Equation::new(levels)?.residue::<G>(arithmetic, [powers, &to.in_file(&file)], None) {
        Ok(residue) if residue.is_zero() => Ok(()),
        Err(error) if !matches!(&error, Error::File(cause) if cause.is_bad_input() && cause.file() == file.name()) => {
            Err(error)
        }
        _ => Err(arithmetic.fault()),
    }
}

#[cfg(test)]
mod tests {
    use ark_bn254::{Fr, G1Affine, g1};
    use ark_ec::AffineRepr;
    use ark_ff::Field;
    use proofmill_formats::ceremony::ptau::Ptau;

    use super::*;
    use crate::{
        CurveId, DeviceChoice, Engine, Source,
        ceremony::{Contributor, arithmetic::Load, ptau},
    };

    /// Only BN254's power 28 has such a level, so here it is on a smaller subgroup. A Lagrange basis has
    /// Σ x_i^j·L_i = τ^j.
    #[test]
    fn a_level_beyond_the_largest_subgroup_is_the_basis_of_that_and_its_coset() {
        let (engine, folder) = (&Engine::new(DeviceChoice::Cpu), tempfile::tempdir().unwrap());
        let [old, new] = ["old", "new"].map(|name| folder.path().join(name));
        ptau::new(engine, CurveId::Bn254, 2, &old).unwrap();
        ptau::contribute(engine, Source::open(old).unwrap(), &Contributor::new("", ""), &new)
            .unwrap();
        let file = Ptau::open(Source::open(new).unwrap()).unwrap();
        let (powers, domain, shift) =
            (&file.powers().unwrap()[0], Domains::snarkjs(4).unwrap().rows, Fr::from(25));
        let levels = Level::with_coset(0, domain, shift);
        let compute = |arithmetic: &Arithmetic<'_>| {
            let of = |level: &Level<Fr>| {
                transform(arithmetic, domain, &level.input::<g1::Config>(arithmetic, powers, 0..4)?)
            };
            let (basis, equation) = (
                Arc::new([&of(&levels[0])?[..], &of(&levels[1])?].concat()),
                Equation::new(&levels)?,
            );
            assert_eq!(
                arithmetic.sum(&basis, 0, &equation.of_levels)?,
                arithmetic.sum(&powers.read()?.into(), 0, &equation.of_powers)?
            );
            Ok(basis)
        };
        let basis = Load::new::<ark_bn254::Bn254>(false, 8, 0).run(engine, compute).unwrap().0;
        let xs = Vec::from_iter(
            [Fr::ONE, shift]
                .into_iter()
                .flat_map(|first| (0..4).map(move |i| first * domain.root().pow([i]))),
        );
        for (j, power) in (0..).zip(powers.read().unwrap().into_iter().chain([G1Affine::zero()])) {
            assert_eq!(
                basis.iter().zip(&xs).map(|(point, x)| *point * x.pow([j])).sum::<Projective<_>>(),
                power,
                "{j}"
            );
        }
    }
}
