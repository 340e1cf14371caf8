//! The second phase: contributions to one circuit's Groth16 key.
//!
//! Each multiplies δ by a secret, and divides the bases of C and H by it.

mod bellman;
mod verify;

use std::path::Path;

use ark_ec::CurveGroup;
use ark_ff::Field;
use proofmill_formats::{
    ceremony::{self as file, ArrayOut, Draft, Encoding::Uncompressed, Phase2, Transcript},
    output::Role,
    zkey::{Order, Zkey},
};
use zeroize::Zeroizing;

pub use self::{
    bellman::{contribute_to_bellman, export_bellman, import_bellman},
    verify::verify,
};
use super::{
    Contribution, Contributor, Receipt,
    arithmetic::Load,
    checks,
    files::{Meter, both, chunk_len, feeding, write},
    hashes::{Hasher, hash_of},
};
use crate::{
    Engine, FileError, FileErrorKind, Protocol, Result, Source,
    curve::{Curve, with_curve},
    pairing::times,
};

/// Adds a contribution or a beacon. Its receipt has the `circuit` and the `contribution`.
pub fn contribute(
    engine: &Engine,
    old: Source<'_>,
    contributor: &Contributor,
    new: impl AsRef<Path>,
) -> Result<Receipt> {
    fn add<E: Curve>(
        engine: &Engine,
        file: &Zkey<'_>,
        contributor: &Contributor,
        draft: &Draft<'_>,
    ) -> Result<Receipt> {
        let mut key = file.phase2::<E>()?;
        let factor = draw(engine, file.source(), &mut key, contributor)?;
        let (rooms, copy) = key.write_zkey(draft, Order::Numbered)?;
        Ok(both(|| Ok(copy()?), || divide(engine, &key, &factor, draft, &rooms))?.1)
    }
    let file = open(old)?;
    write(
        engine,
        &[file.source()],
        (new.as_ref(), Role::Zkey),
        |draft| with_curve!(file.curve(), E => add::<E>(engine, &file, contributor, draft)),
    )
}

/// Warns, by a [`tracing`] event, if a Groth16 key's transcript shows that anyone can forge proofs under it.
pub fn warn_if_public(key: Source<'_>) {
    let Ok(file) = Zkey::open(key) else { return };
    with_curve!(file.curve(), E => {
        if let Some(transcript) = file.transcript::<E>().ok().filter(Transcript::is_recorded) {
            checks::warn_if_public(file.source(), notes(&transcript));
        }
    })
}

/// Why someone may know a key's secrets, if its file shows that.
pub(crate) fn exposure<E: Curve>(file: &Zkey<'_>) -> Result<Option<String>> {
    Ok(if file.is_for_development()? {
        Some("no ceremony made it, so whoever ran `dev-setup` could forge proofs under it".into())
    } else if file.protocol() == Protocol::Groth16 {
        let transcript = file.transcript::<E>().ok();
        checks::exposure(transcript.iter().flat_map(notes))
    } else {
        None
    })
}

fn open(source: Source<'_>) -> Result<Zkey<'_>> {
    let file = Zkey::open(source)?;
    if file.protocol() == Protocol::Groth16 {
        return Ok(file);
    }
    let message = format_args!(
        "this is a {} key, which has no ceremony of its own; verify the .ptau, and make the key from that yourself",
        file.protocol()
    );
    Err(FileError::new(FileErrorKind::Mismatch, file.name(), message).into())
}

fn notes<E: Curve>(transcript: &Transcript<E>) -> impl Iterator<Item = &file::Note> {
    transcript.contributions.iter().map(|one| &one.note)
}

pub(crate) fn contributions<E: Curve>(transcript: &Transcript<E>) -> Vec<Contribution> {
    let describe = |one: &file::Contribution<E>| Contribution {
        name: one.note.name.clone(),
        beacon: one.note.beacon.clone(),
        hash: hash_of(&[&one.bytes(Uncompressed)]),
        challenges: None,
    };
    transcript.contributions.iter().map(describe).collect()
}

/// What each contribution's proof is bound to, and last what the next one's will be: the circuit's hash and all
/// earlier contributions.
fn contexts<E: Curve>(transcript: &Transcript<E>) -> Vec<Hasher> {
    let mut all = vec![Hasher::default().with(&[&transcript.circuit_hash.0])];
    for (index, one) in transcript.contributions.iter().enumerate() {
        all.push(all[index].clone().with(&[&one.bytes(Uncompressed)]));
    }
    all
}

/// Draws a secret, applies it to a key's header and transcript, and returns its inverse.
fn draw<E: Curve>(
    engine: &Engine,
    source: &Source<'_>,
    key: &mut Phase2<'_, E>,
    contributor: &Contributor,
) -> Result<Zeroizing<E::ScalarField>> {
    let Phase2 { header, transcript, .. } = key;
    if header.delta_g1 != transcript.delta() {
        let message = "the key's δ isn't what its transcript left, so no contribution to it would verify; start from a key that `groth16 setup` made";
        return Err(FileError::new(FileErrorKind::Mismatch, source.name(), message).into());
    }
    let mut stream = contributor.stream(engine.job())?;
    let secret = Zeroizing::new(stream.element::<E::ScalarField>());
    let (proof, hash) =
        stream.prove(&*secret, &contexts(transcript)[transcript.contributions.len()]);
    (header.delta_g1, header.delta_g2) = (
        times(header.delta_g1, &secret).into_affine(),
        times(header.delta_g2, &secret).into_affine(),
    );
    transcript.contributions.push(file::Contribution {
        delta: header.delta_g1,
        proof,
        transcript: hash,
        note: contributor.note(),
    });
    Ok(Zeroizing::new(E::ScalarField::ONE / *secret))
}

/// Writes C and H, times the inverse of the secret that [`draw`] has applied.
fn divide<E: Curve>(
    engine: &Engine,
    key: &Phase2<'_, E>,
    inverse: &E::ScalarField,
    draft: &Draft<'_>,
    rooms: &[ArrayOut; 2],
) -> Result<Receipt> {
    let arrays @ [c, h] = [&key.arrays.c, &key.arrays.h];
    let ((), device) = Load::new::<E>(false, chunk_len(c.len().max(h.len())), c.len() + h.len())
        .run(engine, |arithmetic| {
            let meter = Meter::of(arithmetic.job, "multiplying the points", arrays);
            feeding(
                |piece| Ok(draft.write(piece)?),
                |write| {
                    arrays.into_iter().zip(rooms).try_for_each(|pair| {
                        arithmetic.scale_array::<E::G1Config>(
                            pair,
                            [inverse, &E::ScalarField::ONE],
                            |points, piece| write(piece).and_then(|()| meter.add(points.len())),
                        )
                    })
                },
            )
        })?;
    let contribution = contributions(&key.transcript).pop().map(|last| last.hash);
    Ok(Receipt { circuit: Some(key.transcript.circuit_hash), contribution, ..Receipt::on(device) })
}
