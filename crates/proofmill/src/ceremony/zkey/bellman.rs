//! Contributions by way of bellman's parameters.
//!
//! Those have the quotient's bases for its coefficients, where a `.zkey` has them for its values on the coset
//! of g. With d = g^n − 1, they are D_j = d·g^j·NTT(H)_j, for j < n − 1.

use std::{path::Path, sync::Arc};

use ark_ec::short_weierstrass::Affine;
use ark_ff::Field;
use proofmill_compute::Domain;
use proofmill_formats::{
    ceremony::{Arrays, Draft, Encoding::Uncompressed, Note, PointArray, bellman},
    output::Role,
    zkey::{Order, Zkey},
};

use super::{divide, draw, notes, open};
use crate::{
    CurveId, Engine, FileError, FileErrorKind, Result, Source,
    ceremony::{
        Contributor, Receipt,
        arithmetic::Load,
        checks::warn_if_public,
        files::{both, reencode, write},
        lagrange::transform,
    },
    curve::{Curve, with_curve},
    protocols::groth16::domains::Domains,
};

fn load<E: Curve>(size: usize) -> Load {
    Load::new::<E>(false, size, size * size.ilog2() as usize / 2)
        .with(|needs| needs.points::<E::G1Config>(size))
}

/// Writes a key as bellman's parameters.
pub fn export_bellman(
    engine: &Engine,
    key: Source<'_>,
    parameters: impl AsRef<Path>,
) -> Result<Receipt> {
    fn export<E: Curve>(engine: &Engine, file: &Zkey<'_>, draft: &Draft<'_>) -> Result<Receipt> {
        let (key, one) = (file.phase2::<E>()?, E::ScalarField::ONE);
        let (Arrays { fixed, c, h }, rooms) = (&key.arrays, bellman::write(draft, &key)?);
        let (size, coset) = (h.len(), Domains::<E::ScalarField>::snarkjs(h.len())?.coset);
        // With the inverse of ω, the inverse NTT is the NTT divided by n.
        let (domain, first) = (
            Domain::new(size.ilog2(), one / E::ScalarField::from(5u64))?,
            (coset.shift_power() - one) * E::ScalarField::from(size as u64),
        );
        let others = || {
            reencode::<E>(
                &engine.job().quiet(),
                draft,
                fixed.iter().chain([c]).zip(rooms.fixed.iter().chain([&rooms.c])),
            )
        };
        let ((), (points, device)) = both(others, || {
            load::<E>(size).run(engine, |arithmetic| {
                arithmetic.job.report("transforming the points", 0.0);
                arithmetic.scale(
                    &transform::<E::G1Config>(arithmetic, domain, &arithmetic.read(h)?)?,
                    &first,
                    &coset.shift(),
                )
            })
        })?;
        draft.write(rooms.h.piece(0, &points[..size - 1])?)?;
        warn_if_public(file.source(), notes(&key.transcript));
        Ok(Receipt::on(device))
    }
    let file = open(key)?;
    write(
        engine,
        &[file.source()],
        (parameters.as_ref(), Role::Exchange),
        |draft| with_curve!(file.curve(), E => export::<E>(engine, &file, draft)),
    )
}

/// Contributes to bellman's parameters. Its receipt has the `circuit` and the `contribution`.
pub fn contribute_to_bellman(
    engine: &Engine,
    curve: CurveId,
    old: Source<'_>,
    contributor: &Contributor,
    new: impl AsRef<Path>,
) -> Result<Receipt> {
    fn add<E: Curve>(
        engine: &Engine,
        old: &Source<'_>,
        contributor: &Contributor,
        draft: &Draft<'_>,
    ) -> Result<Receipt> {
        let mut key = bellman::open::<E>(old)?;
        let factor = draw(engine, old, &mut key, contributor)?;
        let Arrays { fixed, c, h } = bellman::write(draft, &key)?;
        let copy = || {
            key.arrays.fixed.iter().zip(&fixed).try_for_each(|(from, to)| Ok(draft.copy(from, to)?))
        };
        Ok(both(copy, || divide(engine, &key, &factor, draft, &[c, h]))?.1)
    }
    write(
        engine,
        &[&old],
        (new.as_ref(), Role::Exchange),
        |draft| with_curve!(curve, E => add::<E>(engine, &old, contributor, draft)),
    )
}

/// Adds the new contributions in bellman's parameters to the key that they were exported from, each with this
/// name. Only their history is checked, so [`verify`](super::verify) the new key.
pub fn import_bellman(
    engine: &Engine,
    old: Source<'_>,
    parameters: Source<'_>,
    name: &str,
    new: impl AsRef<Path>,
) -> Result<Receipt> {
    fn import<E: Curve>(
        engine: &Engine,
        file: &Zkey<'_>,
        source: &Source<'_>,
        name: &str,
        draft: &Draft<'_>,
    ) -> Result<Receipt> {
        let (mut key, theirs, one) =
            (file.phase2::<E>()?, bellman::open::<E>(source)?, E::ScalarField::ONE);
        let lens = |Arrays { fixed, c, h }: &Arrays<PointArray>, more| {
            (fixed.each_ref().map(PointArray::len), c.len(), h.len() + more)
        };
        let (old, all) = (&mut key.transcript.contributions, &theirs.transcript.contributions);
        let cause = if (key.transcript.circuit_hash, lens(&key.arrays, 0))
            != (theirs.transcript.circuit_hash, lens(&theirs.arrays, 1))
        {
            Some("are for another circuit than")
        } else {
            let is_prefix = old.len() <= all.len()
                && old
                    .iter()
                    .zip(all)
                    .all(|(old, new)| old.bytes(Uncompressed) == new.bytes(Uncompressed));
            (!is_prefix).then_some("lack a contribution of")
        };
        if let Some(cause) = cause {
            let message = format_args!(
                "the parameters {cause} {}; give the key that they were exported from",
                file.name()
            );
            return Err(FileError::new(FileErrorKind::Mismatch, source.name(), message).into());
        }
        if old.len() == all.len() {
            tracing::warn!(
                "{} has no contribution that {} lacks, so the new key adds none",
                source.name().escape_debug(),
                file.name().escape_debug()
            );
        }
        for mut added in all[old.len()..].iter().cloned() {
            added.note = Note::new(name, None);
            old.push(added);
        }
        (key.header.delta_g1, key.header.delta_g2) =
            (theirs.header.delta_g1, theirs.header.delta_g2);

        let (([c, h], copy), size) = (key.write_zkey(draft, Order::Import)?, key.arrays.h.len());
        let Domains { rows, coset, .. } = Domains::<E::ScalarField>::snarkjs(size)?;
        let others = || {
            reencode::<E>(&engine.job().quiet(), draft, [(&theirs.arrays.c, &c)].into_iter())
                .and_then(|()| Ok(copy()?))
        };
        let ((), (points, device)) = both(others, || {
            load::<E>(size).run(engine, |arithmetic| {
                arithmetic.job.report("transforming the points", 0.0);
                let mut points = arithmetic.scale::<E::G1Config>(
                    &arithmetic.read(&theirs.arrays.h)?,
                    &(one / (coset.shift_power() - one)),
                    &(one / coset.shift()),
                )?;
                // No quotient has a coefficient for the last base.
                Arc::make_mut(&mut points).push(Affine::identity());
                transform(arithmetic, rows, &points)
            })
        })?;
        draft.write(h.piece(0, &points)?)?;
        Ok(Receipt::on(device))
    }
    let file = open(old)?;
    write(
        engine,
        &[file.source(), &parameters],
        (new.as_ref(), Role::Zkey),
        |draft| with_curve!(file.curve(), E => import::<E>(engine, &file, &parameters, name, draft)),
    )
}
