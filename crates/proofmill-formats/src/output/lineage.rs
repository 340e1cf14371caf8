//! Whether replacing one file by another would lose a contribution, which can't be made again.

use std::collections::HashSet;
use std::path::Path;

use crate::ceremony::{
    Encoding, Transcript, bellman,
    exchange::{self, Exchange},
    key_bytes,
    ptau::Ptau,
};
use crate::dev_mark::Mark;
use crate::zkey::{Protocol, Zkey};
use crate::{Curve, CurveId, Kind, Result, Source, with_curve};

/// The contributions that a file holds.
#[derive(Default)]
struct Lineage {
    /// Bytes that tell each from any other.
    contributions: HashSet<Vec<u8>>,
    /// The power up to which it has their points, if they are powers of tau.
    power: u32,
}

impl Lineage {
    fn of(path: &Path) -> Result<Self> {
        let source = Source::open(path)?;
        Ok(match Kind::of_source(&source)? {
            Kind::Ptau => {
                let file = Ptau::open(source)?;
                let contributions = with_curve!(file.size().curve, E => {
                    file.records::<E>()?.iter().map(|record| key_bytes(&record.key, Encoding::Montgomery)).collect()
                });
                Self { contributions, power: if file.has_points() { file.size().power } else { 0 } }
            }
            Kind::Zkey if matches!(Mark::of(&source)?, Mark::Own(_)) => Self::default(),
            Kind::Zkey => match Zkey::open(source)? {
                file if file.protocol() != Protocol::Groth16 => Self::default(),
                file => with_curve!(file.curve(), E => Self::of_key::<E>(&file)?),
            },
            _ => CurveId::ALL
                .iter()
                .find_map(|&curve| with_curve!(curve, E => Self::of_exchange::<E>(&source)))
                .unwrap_or_default(),
        })
    }

    fn of_transcript<E: Curve>(transcript: &Transcript<E>) -> Self {
        Self {
            contributions: transcript
                .contributions
                .iter()
                .map(|one| one.bytes(Encoding::Montgomery))
                .collect(),
            power: 0,
        }
    }

    /// A δ that the transcript doesn't account for counts as a contribution too.
    fn of_key<E: Curve>(file: &Zkey<'_>) -> Result<Self> {
        let key = file.phase2::<E>()?;
        let mut lineage = Self::of_transcript(&key.transcript);
        lineage.contributions.extend(
            (key.header.delta_g1 != key.transcript.delta())
                .then(|| key.header.bytes(Encoding::Montgomery)),
        );
        Ok(lineage)
    }

    /// That of bellman's parameters or of a response, which have no signature.
    fn of_exchange<E: Curve>(source: &Source<'_>) -> Option<Self> {
        if let Ok(key) = bellman::open::<E>(source) {
            return Some(Self::of_transcript(&key.transcript));
        }
        let response = Exchange::open(source, exchange::Kind::Response, E::ID).ok()?;
        Some(Self {
            contributions: [key_bytes(&response.key::<E>().ok()?, Encoding::Montgomery)].into(),
            power: response.size.power,
        })
    }
}

/// A damaged file may still hold the only copy of a contribution, so it counts as lost too.
pub(super) fn would_be_lost(old: &Path, new: &Path) -> bool {
    let (Ok(old), Ok(new)) = (Lineage::of(old), Lineage::of(new)) else { return true };
    !old.contributions.iter().all(|one| old.power <= new.power && new.contributions.contains(one))
}

/// Whether a file is bellman's parameters, which on BLS12-381 begin as bellperson's do.
pub(super) fn is_bellman(source: &Source<'_>) -> bool {
    bellman::open::<ark_bls12_381::Bls12_381>(source).is_ok()
}
