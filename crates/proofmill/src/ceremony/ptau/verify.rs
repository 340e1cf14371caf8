//! Verifying the powers of tau: the chain of contributions, and that the points are what the last one left.

use ark_ec::{
    AffineRepr, CurveGroup,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::{Field, Zero};
use proofmill_formats::ceremony::{
    Encoding, Heads, PointArray, Record, key_bytes,
    ptau::{Ptau, Size},
};
use rayon::prelude::*;

use super::{
    challenge_after,
    contribute::{self, Secrets},
    contributions,
};
use crate::{
    Device, Engine, Job, Result, Source,
    ceremony::{
        Checks, Contribution, Verified,
        arithmetic::{Arithmetic, Load, Weights},
        checks::{as_finding, failure, require_secret},
        contributor::of_beacon,
        files::{Meter, both, chunk_len, chunks},
        hashes::{self, hash_after, hash_of},
        knowledge::have_same_ratio,
        lagrange::{Equation, Level},
    },
    curve::{Curve, Member, with_curve},
    random::secret_scalar,
};

/// Succeeds if every contribution is sound, every point follows from them, and at least one isn't a beacon.
/// Otherwise it is [`Error::Unverified`](crate::Error::Unverified).
pub fn verify(engine: &Engine, ptau: Source<'_>, checks: &Checks) -> Result<Verified> {
    let file = Ptau::open(ptau)?;
    let verified = with_curve!(file.size().curve, E => all::<E>(engine, &file, checks));
    file.source().require_unchanged()?;
    verified.map_err(as_finding)
}

fn all<E: Curve>(engine: &Engine, file: &Ptau<'_>, checks: &Checks) -> Result<Verified> {
    let (source, records) = (file.source(), file.records::<E>()?);
    let (notes, contributions) =
        (|| records.iter().map(|record| &record.note), contributions(file.size(), &records));
    checks.admit(source, notes())?;
    chain(engine.job(), file, &records)?;
    let mut device = Engine::cpu();
    if file.has_points() {
        let (powers, heads) =
            (file.powers()?, records.last().map_or_else(Heads::generators, |last| last.heads));
        let firsts = (powers[0].get(0)?, powers[1].get(0)?);
        if firsts != (E::G1Affine::generator(), E::G2Affine::generator()) {
            return Err(failure(
                source,
                format_args!(
                    "{} doesn't begin with the generator",
                    powers[usize::from(firsts.0 == E::G1Affine::generator())]
                ),
            ));
        }
        let found = Heads::<E>::of(&powers)?;
        let agree = [
            found.g1[0] == heads.g1[0],
            found.g2[0] == heads.g2[0],
            found.g1[1] == heads.g1[1],
            found.g1[2] == heads.g1[2],
            found.g2[1] == heads.g2[1],
        ];
        if let Some((array, _)) = powers.iter().zip(agree).find(|(_, agrees)| !agrees) {
            return Err(failure(
                source,
                format_args!("{array} isn't what the last contribution left"),
            ));
        }
        let hashes = || last_hashes(&engine.job().quiet(), file, &records, contributions.last());
        device = both(hashes, || points(engine, file, &heads))?.1;
    }
    checks.find_expected(source, &contributions)?;
    require_secret(source, notes())?;
    Ok(Verified { circuit: None, contributions, has_points: file.has_points(), device })
}

fn chain<E: Curve>(job: &Job, file: &Ptau<'_>, records: &[Record<E>]) -> Result<()> {
    job.report("checking the contributions", 0.0);
    let challenge = |index| challenge_after(file.size(), &records[..index]);
    let flaw = |index: usize| {
        let (Record { heads: new, key, .. }, old) = (
            &records[index],
            records[..index].last().map_or_else(Heads::generators, |last| last.heads),
        );
        let in_g2 = |(j, secret): (usize, usize)| {
            have_same_ratio::<E>([key[secret].s, key[secret].x], [old.g2[j], new.g2[j]])
        };
        let cause = contribute::flaw(key, &challenge(index), [&old, new]).or_else(|| {
            (![(0, 0), (1, 2)].into_iter().all(in_g2))
                .then_some("has other factors in G2 than in G1")
        });
        cause
            .map(|cause| failure(file.source(), format_args!("contribution {} {cause}", index + 1)))
    };
    let first = (0..records.len()).into_par_iter().find_map_first(|index| {
        job.cancellation.check().map_or_else(|error| Some(error.into()), |()| flaw(index))
    });
    first.map_or(Ok(()), Err)?;
    for (index, record) in records.iter().enumerate() {
        if let Some(beacon) = &record.note.beacon
            && Secrets::<E>::draw(of_beacon(job, beacon)?, &challenge(index)).key != record.key
        {
            return Err(failure(
                file.source(),
                format_args!("contribution {} doesn't come from its beacon", index + 1),
            ));
        }
    }
    Ok(())
}

/// Recomputes the last response's hash and the next challenge's from the points, unless the file has only some.
fn last_hashes<E: Curve>(
    job: &Job,
    file: &Ptau<'_>,
    records: &[Record<E>],
    last: Option<&Contribution>,
) -> Result<()> {
    let (size @ Size { power, ceremony_power, .. }, powers) = (file.size(), file.powers()?);
    if power != ceremony_power {
        return Ok(());
    }
    let claimed = last.map_or_else(|| hash_of(&[]), |last| last.hash);
    let response = || {
        let Some((record, older)) = records.split_last() else { return Ok(claimed) };
        let mut hasher = hash_after::<E>(
            job,
            &challenge_after(size, older),
            &powers,
            Some(Encoding::Compressed),
        )?;
        hasher.update(&key_bytes(&record.key, Encoding::Uncompressed));
        Ok(hasher.finish())
    };
    if both(response, || hashes::challenge::<E>(job, &claimed, &powers))?
        == (claimed, challenge_after(size, records))
    {
        return Ok(());
    }
    Err(failure(
        file.source(),
        format_args!("the points don't have the hashes that contribution {} gives", records.len()),
    ))
}

/// Σ ρ^i·P_i and Σ ρ^i·P_(i+1), which both come from one MSM. They have the ratio τ if all neighbours do.
fn neighbours<G: Member>(
    arithmetic: &Arithmetic<'_>,
    array: &PointArray,
    rho: G::ScalarField,
    meter: &Meter<'_>,
) -> Result<[Affine<G>; 2]> {
    let mut sum = Projective::zero();
    for (range, chunk) in chunks(array) {
        sum +=
            arithmetic.sum::<G>(&arithmetic.read(&chunk)?, range.start, &Weights::powers(rho))?;
        meter.add(range.len())?;
    }
    let last = array.len() - 1;
    let sums = [
        sum - array.get::<G>(last)? * rho.pow([last as u64]),
        (sum - array.get::<G>(0)?) * (G::ScalarField::ONE / rho),
    ];
    Ok(sums.map(|sum| sum.into_affine()))
}

fn points<E: Curve>(engine: &Engine, file: &Ptau<'_>, heads: &Heads<E>) -> Result<Device> {
    let (power, powers, prepared) = (
        file.size().power,
        file.powers()?,
        file.is_prepared().then(|| file.lagrange()).transpose()?,
    );
    let (tau_g1, tau_g2) =
        ([E::G1Affine::generator(), heads.g1[0]], [E::G2Affine::generator(), heads.g2[0]]);
    let levels = || prepared.iter().flat_map(|(levels, _)| levels);
    let longest = powers.iter().chain(levels()).map(PointArray::len).fold(0, usize::max);
    let check = |arithmetic: &Arithmetic<'_>| {
        let (meter, rho) = (
            Meter::of(arithmetic.job, "checking the points", powers.iter().chain(levels())),
            *secret_scalar()?,
        );
        for array in &powers[..4] {
            let is_geometric = match array.is_g2() {
                true => arithmetic.confirms(
                    || neighbours(arithmetic, array, rho, &meter),
                    |&sums| have_same_ratio::<E>(tau_g1, sums),
                ),
                false => arithmetic.confirms(
                    || neighbours(arithmetic, array, rho, &meter),
                    |&sums| have_same_ratio::<E>(sums, tau_g2),
                ),
            };
            is_geometric?.then_some(()).ok_or_else(|| {
                failure(
                    file.source(),
                    format_args!("the points of {array} aren't successive powers of tau"),
                )
            })?;
        }
        let tops = prepared.iter().flat_map(|&(_, tops)| [tops, 0, 0, 0]);
        for ((array, levels), tops) in powers.iter().zip(levels()).zip(tops) {
            let (equation, arrays, meter) =
                (Equation::new(&Level::all(power, tops)?)?, [array, levels], Some(&meter));
            let is_basis = if array.is_g2() {
                arithmetic.confirms(
                    || equation.residue::<E::G2Config>(arithmetic, arrays, meter),
                    Zero::is_zero,
                )
            } else {
                let last = array.get(array.len() - 1)?;
                let has_next = |residue| {
                    equation
                        .missing_power(array.len(), &residue)
                        .is_some_and(|next| have_same_ratio::<E>([last, next], tau_g2))
                };
                arithmetic.confirms(
                    || equation.residue::<E::G1Config>(arithmetic, arrays, meter),
                    |residue| residue.is_zero() || has_next(*residue),
                )
            };
            is_basis?.then_some(()).ok_or_else(|| {
                failure(file.source(), format_args!("{levels} isn't the Lagrange form of {array}"))
            })?;
        }
        Ok(())
    };
    Ok(Load::new::<E>(true, chunk_len(longest), 2 * longest).run(engine, check)?.1)
}
