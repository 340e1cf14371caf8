//! Contributions by way of challenge and response files.

use std::path::Path;

use proofmill_formats::{
    ceremony::{
        Draft, Heads, Note,
        exchange::{self, Exchange, Kind},
        ptau::{Ptau, Writer},
    },
    output::Role,
};

use super::{
    challenge_after,
    contribute::{Secrets, Step, UNKNOWN, flaw},
    require_whole,
};
use crate::{
    CurveId, Engine, FileError, FileErrorKind, Result, Source,
    ceremony::{
        Contributor, Receipt,
        checks::{failure, warn_if_public},
        files::{both, reencode, write},
        hashes::{self, hash_after, hash_arrays, hash_of},
        response_hash::{ResponseHasher, response_hash},
    },
    curve::{Curve, with_curve},
};

/// The runs in which snarkjs hashes a response that it imports.
const RUN_BYTES: usize = 1 << 24;

/// Writes the challenge for the next contributor. Its receipt has the `previous` response and the `challenge`.
pub fn export_challenge(
    engine: &Engine,
    ptau: Source<'_>,
    challenge: impl AsRef<Path>,
) -> Result<Receipt> {
    fn export<E: Curve>(engine: &Engine, file: &Ptau<'_>, draft: &Draft<'_>) -> Result<Receipt> {
        let (size, powers, records) = (file.size(), file.powers()?, file.records::<E>()?);
        let previous =
            records.last().map_or_else(|| hash_of(&[]), |last| response_hash(size, last));
        let arrays = exchange::write::<E>(draft, size, &previous, None)?;
        let ((), hash) = both(
            || reencode::<E>(&engine.job().quiet(), draft, powers.iter().zip(&arrays)),
            || hashes::challenge::<E>(engine.job(), &previous, &powers),
        )?;
        if hash != challenge_after(size, &records) {
            return Err(failure(
                file.source(),
                "its points don't have the hash that its last record gives",
            ));
        }
        warn_if_public(file.source(), records.iter().map(|record| &record.note));
        Ok(Receipt { previous: Some(previous), challenge: Some(hash), ..Receipt::on_cpu() })
    }
    let file = Ptau::open(ptau)?;
    require_whole(&file)?;
    write(
        engine,
        &[file.source()],
        (challenge.as_ref(), Role::Exchange),
        |draft| with_curve!(file.size().curve, E => export::<E>(engine, &file, draft)),
    )
}

/// Contributes to a challenge. Its receipt has the `previous` response that the challenge claims, the
/// `challenge` and the `contribution`.
pub fn answer_challenge(
    engine: &Engine,
    curve: CurveId,
    challenge: Source<'_>,
    contributor: &Contributor,
    response: impl AsRef<Path>,
) -> Result<Receipt> {
    fn answer<E: Curve>(
        engine: &Engine,
        file: &Exchange<'_>,
        contributor: &Contributor,
        draft: &Draft<'_>,
    ) -> Result<Receipt> {
        let (&Exchange { size, previous, ref arrays, .. }, stream) =
            (file, contributor.stream(engine.job())?);
        let challenge = hash_after::<E>(engine.job(), &previous, arrays, None)?.finish();
        let secrets = Secrets::<E>::draw(stream, &challenge);
        let (rooms, key) =
            (exchange::write(draft, size, &challenge, Some(&secrets.key))?, secrets.key);
        let (hasher, device) = secrets.apply(engine, size, arrays, draft, &rooms)?;
        let contribution = Some(hasher.with_key(&key));
        Ok(Receipt {
            previous: Some(previous),
            challenge: Some(challenge),
            contribution,
            ..Receipt::on(device)
        })
    }
    let file = Exchange::open(&challenge, Kind::Challenge, curve)?;
    write(
        engine,
        &[&challenge],
        (response.as_ref(), Role::Exchange),
        |draft| with_curve!(curve, E => answer::<E>(engine, &file, contributor, draft)),
    )
}

/// Adds a response to the file whose challenge it answers. That is all that is checked, beside the curve, so
/// [`verify`](super::verify) the new file. Unless `with_points`, it gets only the records, which is enough for
/// the next import. Its receipt has the `contribution`, and with points the `next_challenge`.
pub fn import_response(
    engine: &Engine,
    old: Source<'_>,
    response: Source<'_>,
    name: &str,
    with_points: bool,
    new: impl AsRef<Path>,
) -> Result<Receipt> {
    fn import<E: Curve>(
        engine: &Engine,
        file: &Ptau<'_>,
        source: &Source<'_>,
        (note, with_points): (Note, bool),
        draft: &Draft<'_>,
    ) -> Result<Receipt> {
        let (size, mut records, response) =
            (file.size(), file.records::<E>()?, Exchange::open(source, Kind::Response, E::ID)?);
        let (heads, key) = (Heads::of(&response.arrays)?, response.key()?);
        let is_answer = match records.last_mut() {
            // A file without points doesn't know its challenge's hash, so the response's proofs must show that
            // it follows the last record.
            Some(last) if last.next_challenge == UNKNOWN => {
                last.next_challenge = response.previous;
                flaw(&key, &response.previous, [&last.heads, &heads]).is_none()
            }
            _ => response.previous == challenge_after(size, &records),
        };
        if response.size != size || !is_answer {
            let message = format_args!(
                "the response answers another challenge than that of {}; give the file that its challenge came from",
                file.source().name()
            );
            return Err(FileError::new(FileErrorKind::Mismatch, source.name(), message).into());
        }
        let mut hasher = ResponseHasher::new(size, &response.previous, RUN_BYTES);
        hash_arrays::<E>(engine.job(), &response.arrays, None, |bytes| hasher.update(bytes))?;
        let step = Step { heads, key, hasher, note };
        if !with_points {
            return step.record(engine, size, records, None, Writer::without_points(draft, size)?);
        }
        let (writer, arrays) = Writer::new(draft, size, false)?;
        reencode::<E>(engine.job(), draft, response.arrays.iter().zip(&arrays))?;
        let written = draft.reopen()?;
        step.record(
            engine,
            size,
            records,
            Some(&arrays.map(|array| array.in_file(&written))),
            writer,
        )
    }
    let file = Ptau::open(old)?;
    require_whole(&file)?;
    write(
        engine,
        &[file.source(), &response],
        (new.as_ref(), Role::Ptau),
        |draft| with_curve!(file.size().curve, E => import::<E>(engine, &file, &response, (Note::new(name, None), with_points), draft)),
    )
}
