//! The first phase: powers of tau, in `.ptau` files.
//!
//! Files are streamed, so the host's memory doesn't grow with their power, except as [`prepare`] says.

mod contribute;
mod exchange;
mod prepare;
mod verify;

use std::path::{Path, PathBuf};

use proofmill_formats::{
    ceremony::{
        ArrayOut, Draft, PointArray, Record,
        ptau::{POWERS, Ptau, Size, Writer},
    },
    output::Role,
};

pub use self::{
    contribute::contribute,
    exchange::{answer_challenge, export_challenge, import_response},
    prepare::{convert, prepare},
    verify::verify,
};
use super::{
    Contribution, Hash, Receipt,
    arithmetic::on_group,
    files::{Meter, chunk_len, chunks, cut, write, write_all},
    hashes::first_challenge,
    response_hash::response_hash,
};
use crate::{
    CurveId, Engine, Error, Result, Source,
    curve::{Curve, Member, with_curve},
};

/// Starts a ceremony for circuits of up to 2^`power` rows. The power is from 1 to 28. Its receipt has the
/// first `challenge`.
pub fn new(engine: &Engine, curve: CurveId, power: u32, path: impl AsRef<Path>) -> Result<Receipt> {
    fn fill<G: Member>(
        draft: &Draft<'_>,
        array: &ArrayOut,
        len: usize,
        meter: &Meter<'_>,
    ) -> Result<()> {
        let generators = vec![G::GENERATOR; chunk_len(len)];
        cut(len, generators.len()).try_for_each(|range| {
            draft.write(array.piece(range.start, &generators[..range.len()])?)?;
            meter.add(range.len())
        })
    }
    fn start<E: Curve>(engine: &Engine, size: Size, draft: &Draft<'_>) -> Result<()> {
        let ((mut writer, arrays), meter) = (
            Writer::new(draft, size, false)?,
            Meter::new(engine.job(), "writing the points", 5 << size.power),
        );
        writer.records::<E>(&[])?;
        arrays
            .iter()
            .zip(size.lens())
            .try_for_each(|(array, len)| on_group!(E, array, fill(draft, array, len, &meter)))
    }
    if !POWERS.contains(&power) {
        return Err(Error::Usage(format!(
            "the power is {power}; give one from {} to {}",
            POWERS.start(),
            POWERS.end()
        )));
    }
    write(engine, &[], (path.as_ref(), Role::Ptau), |draft| {
        with_curve!(curve, E => start::<E>(engine, Size { curve, power, ceremony_power: power }, draft))?;
        Ok(Receipt { challenge: Some(first_challenge(curve, power)), ..Receipt::on_cpu() })
    })
}

/// From a prepared file, writes one for each smaller power: `PREFIX01.ptau`, `PREFIX02.ptau` and so on.
pub fn truncate(engine: &Engine, ptau: Source<'_>, prefix: impl AsRef<Path>) -> Result<Receipt> {
    let file = Ptau::open(ptau)?;
    let (powers, (levels, _), whole) = (file.powers()?, file.lagrange()?, file.size());
    let paths = Vec::from_iter((1..whole.power).map(|power| {
        let mut path = PathBuf::from(prefix.as_ref());
        path.as_mut_os_string().push(format!("{power:02}.ptau"));
        path
    }));
    write_all(
        engine,
        &[file.source()],
        (&Vec::from_iter(paths.iter().map(PathBuf::as_path)), Role::Ptau),
        |drafts| {
            let meter = Meter::new(engine.job(), "copying the points", 1 << whole.power);
            for (size, draft) in (1..).map(|power| Size { power, ..whole }).zip(drafts) {
                let (mut writer, arrays) = Writer::new(draft, size, true)?;
                with_curve!(size.curve, E => writer.records(&file.records::<E>()?))?;
                let rooms = arrays
                    .into_iter()
                    .chain(writer.lagrange(1)?)
                    .zip(size.lens().into_iter().chain(size.lagrange_lens(1)));
                powers
                    .iter()
                    .chain(&levels)
                    .zip(rooms)
                    .try_for_each(|(from, (to, len))| draft.copy(&from.part(0..len), &to))?;
                meter.add(1 << size.power)?;
            }
            Ok(Receipt::on_cpu())
        },
    )
}

/// The hash of the challenge that follows some records.
fn challenge_after<E: Curve>(size: Size, records: &[Record<E>]) -> Hash {
    records.last().map_or_else(
        || first_challenge(size.curve, size.ceremony_power),
        |last| last.next_challenge,
    )
}

pub(crate) fn contributions<E: Curve>(size: Size, records: &[Record<E>]) -> Vec<Contribution> {
    let describe = |(index, record): (usize, &Record<E>)| Contribution {
        name: record.note.name.clone(),
        beacon: record.note.beacon.clone(),
        hash: response_hash(size, record),
        challenges: Some([challenge_after(size, &records[..index]), record.next_challenge]),
    };
    records.iter().enumerate().map(describe).collect()
}

/// Checks that every point is on its curve.
pub(crate) fn read_all<E: Curve>(file: &Ptau<'_>) -> Result<()> {
    fn read<G: Member>(chunk: &PointArray) -> Result<()> {
        Ok(chunk.read::<G>().map(drop)?)
    }
    let (powers, levels) = (
        file.has_points().then(|| file.powers()).transpose()?,
        file.is_prepared().then(|| file.lagrange()).transpose()?,
    );
    let arrays = powers.iter().flatten().chain(levels.iter().flat_map(|(levels, _)| levels));
    arrays.flat_map(chunks).try_for_each(|(_, chunk)| on_group!(E, chunk, read(&chunk)))
}

/// A response covers all of a ceremony's points, so a truncated file can take none.
fn require_whole(file: &Ptau<'_>) -> Result<()> {
    let Size { power, ceremony_power, .. } = file.size();
    if power == ceremony_power {
        return Ok(());
    }
    let message = format_args!(
        "the file was truncated from the power {ceremony_power}, so it takes no contributions; use the whole file"
    );
    Err(file.unsuitable(message).into())
}
