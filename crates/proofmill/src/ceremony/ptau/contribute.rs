//! Multiplying τ, α and β by secrets.

use std::path::Path;

use ark_ff::Field;
use proofmill_formats::{
    ceremony::{
        ArrayOut, Draft, Encoding, Heads, Knowledge, Note, Piece, PointArray, Record,
        ptau::{Ptau, Size, Writer},
    },
    output::Role,
};
use zeroize::Zeroizing;

use super::{challenge_after, require_whole};
use crate::{
    Device, Engine, Result, Source,
    ceremony::{
        Contributor, Hash, Receipt,
        arithmetic::{Arithmetic, Load, on_group},
        files::{Feed, Meter, chunk_len, feeding, write},
        hashes::{self, Hasher},
        knowledge::{self, Stream},
        response_hash::{ResponseHasher, response_hash},
    },
    curve::{Curve, Member, with_curve},
};

/// The runs in which snarkjs hashes a contribution of its own.
const RUN_BYTES: usize = 1 << 20;

/// Adds a contribution or a beacon. The new file isn't prepared. Its receipt has the `contribution` and the
/// `next_challenge`.
pub fn contribute(
    engine: &Engine,
    old: Source<'_>,
    contributor: &Contributor,
    new: impl AsRef<Path>,
) -> Result<Receipt> {
    let file = Ptau::open(old)?;
    require_whole(&file)?;
    write(
        engine,
        &[file.source()],
        (new.as_ref(), Role::Ptau),
        |draft| with_curve!(file.size().curve, E => add::<E>(engine, &file, contributor, draft)),
    )
}

fn add<E: Curve>(
    engine: &Engine,
    file: &Ptau<'_>,
    contributor: &Contributor,
    draft: &Draft<'_>,
) -> Result<Receipt> {
    let (size, powers, records) = (file.size(), file.powers()?, file.records::<E>()?);
    let secrets =
        Secrets::<E>::draw(contributor.stream(engine.job())?, &challenge_after(size, &records));
    let ((writer, arrays), key) = (Writer::new(draft, size, false)?, secrets.key);
    let (hasher, device) = secrets.apply(engine, size, &powers, draft, &arrays)?;
    let written = draft.reopen()?;
    let points = arrays.map(|array| array.in_file(&written));
    let step = Step { heads: Heads::of(&points)?, key, hasher, note: contributor.note() };
    Ok(Receipt { device, ..step.record(engine, size, records, Some(&points), writer)? })
}

/// A contribution's factors of τ, α and β, and their proofs.
pub(super) struct Secrets<E: Curve> {
    factors: Zeroizing<Vec<E::ScalarField>>,
    pub(super) key: [Knowledge<E>; 3],
    challenge: Hash,
}

/// What the proof for secret number `index` is bound to.
fn context(index: usize, challenge: &Hash) -> Hasher {
    Hasher::default().with(&[&[index as u8], &challenge.0])
}

/// What is wrong with a contribution's three proofs, or with the steps that they make in G1, if it answers this
/// challenge.
pub(super) fn flaw<E: Curve>(
    key: &[Knowledge<E>; 3],
    challenge: &Hash,
    [old, new]: [&Heads<E>; 2],
) -> Option<&'static str> {
    key.iter().enumerate().find_map(|(index, proof)| {
        let (_, base) = knowledge::base(proof, &context(index, challenge));
        knowledge::flaw(proof, base, [old.g1[index], new.g1[index]])
    })
}

impl<E: Curve> Secrets<E> {
    pub(super) fn draw(mut stream: Stream, challenge: &Hash) -> Self {
        let factors = Zeroizing::new(Vec::from_iter((0..3).map(|_| stream.element())));
        let key = std::array::from_fn(|index| {
            stream.prove(&factors[index], &context(index, challenge)).0
        });
        Self { factors, key, challenge: *challenge }
    }

    /// Writes the new points, and hashes them as a response.
    pub(super) fn apply(
        self,
        engine: &Engine,
        size: Size,
        from: &[PointArray; 5],
        draft: &Draft<'_>,
        to: &[ArrayOut; 5],
    ) -> Result<(ResponseHasher, Device)> {
        fn scale<G: Member>(
            arithmetic: &Arithmetic<'_>,
            arrays: (&PointArray, &ArrayOut),
            factors: [&G::ScalarField; 2],
            (write, hash, meter): (Feed<'_, Piece>, Feed<'_, Vec<u8>>, &Meter<'_>),
        ) -> Result<()> {
            arithmetic.scale_array::<G>(arrays, factors, |points, piece| {
                write(piece)?;
                hash(Encoding::Compressed.of_all(points)?)?;
                meter.add(points.len())
            })
        }
        let [tau, alpha, beta] = [0, 1, 2].map(|index| &self.factors[index]);
        let firsts = [&E::ScalarField::ONE, &E::ScalarField::ONE, alpha, beta, beta];
        Load::new::<E>(true, chunk_len(from[0].len()), 8 << size.power).run(engine, |arithmetic| {
            let (mut hasher, meter) = (
                ResponseHasher::new(size, &self.challenge, RUN_BYTES),
                Meter::of(arithmetic.job, "multiplying the points", from),
            );
            let hash = |bytes: Vec<u8>| {
                hasher.update(&bytes);
                Ok(())
            };
            feeding(hash, |hash| {
                feeding(
                    |piece| Ok(draft.write(piece)?),
                    |write| {
                        from.iter().zip(to).zip(firsts).try_for_each(|(arrays, first)| {
                            on_group!(
                                E,
                                arrays.0,
                                scale(arithmetic, arrays, [first, tau], (write, hash, &meter))
                            )
                        })
                    },
                )
            })?;
            Ok(hasher)
        })
    }
}

/// A contribution whose points are written, and hashed as a response.
pub(super) struct Step<E: Curve> {
    pub(super) heads: Heads<E>,
    pub(super) key: [Knowledge<E>; 3],
    pub(super) hasher: ResponseHasher,
    pub(super) note: Note,
}

/// The next challenge's hash, in a file without the points that would give it.
pub(super) const UNKNOWN: Hash = Hash([0xff; 64]);

impl<E: Curve> Step<E> {
    /// Ends a file with the older records and its own.
    pub(super) fn record(
        self,
        engine: &Engine,
        size: Size,
        mut records: Vec<Record<E>>,
        points: Option<&[PointArray; 5]>,
        mut writer: Writer<'_>,
    ) -> Result<Receipt> {
        let Self { heads, key, hasher, note } = self;
        let mut record =
            Record { heads, key, partial_hash: hasher.state(), next_challenge: UNKNOWN, note };
        let response = response_hash(size, &record);
        let next_challenge = points
            .map(|points| hashes::challenge::<E>(engine.job(), &response, points))
            .transpose()?;
        record.next_challenge = next_challenge.unwrap_or(UNKNOWN);
        records.push(record);
        writer.records(&records)?;
        Ok(Receipt { contribution: Some(response), next_challenge, ..Receipt::on_cpu() })
    }
}
