//! Verifying a Groth16 key: its chain of contributions, and that it is the initial key divided by their δ.

use std::{mem, sync::Arc};

use ark_ec::{AffineRepr, CurveGroup};
use ark_ff::{Field, Zero};
use proofmill_formats::{
    Groth16Key, Kind,
    ceremony::{Encoding, Header, Phase2, Transcript, ptau::Ptau},
    r1cs::R1cs,
    zkey::Zkey,
};
use rayon::prelude::*;

use super::{contexts, contributions, notes, open};
use crate::{
    Device, Engine, FileError, FileErrorKind, Job, Result, Source,
    ceremony::{
        Checks, Verified,
        arithmetic::{Load, Points, Series, Weights},
        checks::{as_finding, failure, require_secret},
        circuit_hash::{Differences, circuit_hash},
        contributor::of_beacon,
        files::both,
        knowledge::{self, have_same_ratio},
        setup::{initial_header, initial_key, note_unverified, require_power, shape_of},
    },
    curve::{Curve, with_curve},
    protocols::groth16::domains::Domains,
    random::secret_scalar,
};

/// What a key should have come from.
enum Origin<'a> {
    Circuit(R1cs<'a>),
    InitialKey(Zkey<'a>),
}

/// Succeeds if a key comes from a circuit and a `.ptau` by sound contributions, and in each phase at least one
/// isn't a beacon. Otherwise it is [`Error::Unverified`](crate::Error::Unverified).
///
/// The `origin` is the circuit's `.r1cs`, or its initial key, which is then trusted to be that circuit's. Of
/// the `.ptau`, only the points that are read are checked, for their subgroups.
/// [`ptau::verify`](crate::ceremony::ptau::verify) does the rest.
pub fn verify(
    engine: &Engine,
    origin: Source<'_>,
    ptau: Source<'_>,
    key: Source<'_>,
    checks: &Checks,
) -> Result<Verified> {
    let origin = if Kind::of_source(&origin)? == Kind::Zkey {
        Origin::InitialKey(open(origin)?)
    } else {
        Origin::Circuit(R1cs::open(origin)?)
    };
    let (ptau, file) = (Ptau::open(ptau)?, open(key)?);
    let verified = with_curve!(file.curve(), E => all::<E>(engine, &origin, &ptau, &file, checks));
    [ptau.source(), file.source()].into_iter().try_for_each(Source::require_unchanged)?;
    verified.map_err(as_finding).inspect(|_| note_unverified(&ptau))
}

fn all<E: Curve>(
    engine: &Engine,
    origin: &Origin<'_>,
    ptau: &Ptau<'_>,
    file: &Zkey<'_>,
    checks: &Checks,
) -> Result<Verified> {
    let (source, key, records) = (file.source(), file.phase2::<E>()?, ptau.records::<E>()?);
    checks.admit(source, notes(&key.transcript))?;
    let (name, shape) = match origin {
        Origin::Circuit(circuit) => (
            circuit.name(),
            circuit
                .curve()
                .require_scalar_field::<E::ScalarField>(circuit.name())
                .map(|()| shape_of(circuit))?,
        ),
        Origin::InitialKey(initial) => (
            initial.name(),
            require_initial::<E>(initial).and_then(|()| Ok(initial.groth16_shape::<E>()?))?,
        ),
    };
    require_power(ptau, name, shape.domain_size)?;
    let foreign = |part: &str| {
        failure(
            source,
            format_args!("{part} isn't that of a key from {name} and {}", ptau.source().name()),
        )
    };
    let Header { delta_g1, delta_g2, .. } = key.header;
    if (file.groth16_shape::<E>()?, key.header)
        != (shape, Header { delta_g1, delta_g2, ..initial_header(ptau)? })
    {
        return Err(foreign("section 2 (header)"));
    }
    chain(engine.job(), source, &key)?;

    let differences = || Differences::<E>::new(engine, &ptau.powers()?[0], shape.domain_size);
    let ((mut ours, differences), initial) = both(
        || Ok((file.groth16_key::<E>()?, differences()?)),
        || match origin {
            Origin::Circuit(circuit) => Ok(initial_key::<E>(engine, circuit, ptau)?.0),
            Origin::InitialKey(initial) => Ok(initial.groth16_key()?),
        },
    )?;
    let has_hash = || {
        let gives = |encoding| {
            Result::Ok(
                circuit_hash(engine.job(), &initial, &differences, encoding)?
                    == key.transcript.circuit_hash,
            )
        };
        Ok(gives(Encoding::Uncompressed)? || gives(Encoding::Flagged)?)
    };
    let (has_hash, device) = both(has_hash, || {
        first_difference(&ours, &initial).map_or(Ok(()), |section| Err(foreign(section)))?;
        divided(
            engine,
            source,
            &key,
            [mem::take(&mut ours.c), mem::take(&mut ours.h), initial.c.clone()].map(Arc::new),
            &differences,
        )
    })?;
    if !has_hash {
        return Err(foreign(
            "the circuit's hash, which from 2^15 rows on also shows whether the .ptau was larger than needed,",
        ));
    }

    let contributions = contributions(&key.transcript);
    checks.find_expected(source, &contributions)?;
    require_secret(source, notes(&key.transcript))?;
    require_secret(ptau.source(), records.iter().map(|record| &record.note))?;
    Ok(Verified {
        circuit: Some(key.transcript.circuit_hash),
        contributions,
        has_points: true,
        device,
    })
}

fn require_initial<E: Curve>(file: &Zkey<'_>) -> Result<()> {
    if file.phase2::<E>()?.header.delta_g1 == E::G1Affine::generator() {
        return Ok(());
    }
    let message = "an initial key is needed, but this one has contributions; give the key that `groth16 setup` wrote, or the .r1cs";
    Err(FileError::new(FileErrorKind::Mismatch, file.name(), message).into())
}

fn chain<E: Curve>(
    job: &Job,
    source: &Source<'_>,
    Phase2 { header, transcript, .. }: &Phase2<'_, E>,
) -> Result<()> {
    job.report("checking the contributions", 0.0);
    let (Transcript { contributions, .. }, one) = (transcript, E::G1Affine::generator());
    let contexts = contexts(transcript);
    let flaw = |index: usize| {
        let (own, context) = (&contributions[index], &contexts[index]);
        let (hash, base) = knowledge::base(&own.proof, context);
        job.cancellation.check()?;
        let cause = if hash != own.transcript {
            Some("was made for another circuit, or after other contributions")
        } else if let Some(cause) = knowledge::flaw(
            &own.proof,
            base,
            [contributions[..index].last().map_or(one, |last| last.delta), own.delta],
        ) {
            Some(cause)
        } else if let Some(beacon) = &own.note.beacon {
            let mut stream = of_beacon(job, beacon)?;
            let secret = stream.element();
            (stream.prove(&secret, context).0 != own.proof)
                .then_some("doesn't come from its beacon")
        } else {
            None
        };
        cause.map_or(Ok(()), |cause| {
            Err(failure(source, format_args!("contribution {} {cause}", index + 1)))
        })
    };
    (0..contributions.len())
        .into_par_iter()
        .map(flaw)
        .find_map_first(Result::err)
        .map_or(Ok(()), Err)?;
    if header.delta_g1 == transcript.delta()
        && have_same_ratio::<E>([one, header.delta_g1], [AffineRepr::generator(), header.delta_g2])
    {
        return Ok(());
    }
    Err(failure(source, "δ in section 2 (header) isn't what the last contribution left"))
}

/// The first of the sections that no contribution changes in which two keys differ.
fn first_difference<E: Curve>(
    key: &Groth16Key<E>,
    initial: &Groth16Key<E>,
) -> Option<&'static str> {
    let sections = [
        ("section 3 (IC)", key.verifying_key.ic == initial.verifying_key.ic),
        (
            "section 4 (coefficients)",
            (&key.a_matrix, &key.b_matrix) == (&initial.a_matrix, &initial.b_matrix),
        ),
        ("section 5 (A)", key.a == initial.a),
        ("section 6 (B1)", key.b_g1 == initial.b_g1),
        ("section 7 (B2)", key.b_g2 == initial.b_g2),
    ];
    sections.into_iter().find(|(_, is_same)| !is_same).map(|(section, _)| section)
}

/// Checks a random combination of C against the initial key's, and one of H against the powers of tau.
///
/// The polynomial Σ ρ^j·X^j, for j < n − 1, stands for any quotient. Its product with X^n − 1 at τ is Σ ρ^j·D_j,
/// and H takes that product's values on the coset of g, which are d = g^n − 1 times its own.
fn divided<E: Curve>(
    engine: &Engine,
    source: &Source<'_>,
    key: &Phase2<'_, E>,
    [c, h, initial_c]: [Points<E::G1Config>; 3],
    differences: &Differences<E>,
) -> Result<Device> {
    let (size, one) = (h.len(), E::ScalarField::ONE);
    let Domains { rows, coset, .. } = Domains::snarkjs(size)?;
    let by_delta = |sums: &[E::G1; 2]| {
        sums.iter().all(Zero::is_zero)
            || have_same_ratio::<E>(
                sums.map(|sum| sum.into_affine()),
                [AffineRepr::generator(), key.header.delta_g2],
            )
    };
    let load = Load::new::<E>(false, size.max(c.len()), (size + c.len()) / 4)
        .with(|needs| needs.transform(rows));
    let ((), device) = load.run(engine, |arithmetic| {
        for (points, array) in [(&c, &key.arrays.c), (&h, &key.arrays.h)] {
            arithmetic.test_subgroup(points, |index| array.outside_subgroup(index).into())?;
        }
        let rho = *secret_scalar()?;
        let (weights, quotient) =
            (Weights::powers(rho), Weights::sum_of([Series::new(0..size - 1, one, rho)]));
        let of_c =
            || Ok([arithmetic.sum(&c, 0, &weights)?, arithmetic.sum(&initial_c, 0, &weights)?]);
        let of_h = || {
            Ok([
                arithmetic.sum_by_values(
                    &h,
                    rows,
                    [coset.shift_power() - one, rho * coset.shift()],
                )?,
                arithmetic.sum(&differences.points, 0, &quotient)?,
            ])
        };
        for (array, holds) in [
            (&key.arrays.c, arithmetic.confirms(of_c, by_delta)?),
            (&key.arrays.h, arithmetic.confirms(of_h, by_delta)?),
        ] {
            holds.then_some(()).ok_or_else(|| {
                failure(source, format_args!("{array} isn't the initial key's divided by δ"))
            })?;
        }
        Ok(())
    })?;
    Ok(device)
}
