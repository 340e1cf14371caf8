//! Where a contribution's secrets come from.

use proofmill_formats::ceremony::Note;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::{Beacon, files::Meter, knowledge::Stream};
use crate::{Error, Job, Result, random};

/// Unless `long_beacons` is set, beacons may take 2^32 hashes in all, which is a few minutes.
pub(super) const MAX_BEACON_EXPONENT: u8 = 32;
const HASHES_AT_ONCE: u64 = 1 << 18;

/// A contribution's name, and the source of its secrets.
pub struct Contributor {
    name: String,
    entropy: Zeroizing<String>,
    beacon: Option<Beacon>,
    /// Whether its beacon may take more than 2^32 hashes. They can't be shared among cores, and whoever
    /// verifies must do them too.
    pub long_beacons: bool,
}

impl Contributor {
    /// One whose secrets come from the operating system, mixed with any `entropy`.
    pub fn new(name: &str, entropy: &str) -> Self {
        Self {
            name: name.into(),
            entropy: Zeroizing::new(entropy.into()),
            beacon: None,
            long_beacons: false,
        }
    }

    /// One whose secrets anyone can compute, from 1 to 255 bytes that are hashed 2^`exponent` times. The
    /// exponent is from 10 to 63. A beacon ends a ceremony; by itself it protects nothing.
    pub fn beacon(name: &str, bytes: &[u8], exponent: u32) -> Result<Self> {
        if !(1..=255).contains(&bytes.len()) {
            return Err(Error::Usage(format!(
                "the beacon has {} bytes; give from 1 to 255",
                bytes.len()
            )));
        }
        let Ok(exponent @ 10..=63) = u8::try_from(exponent) else {
            return Err(Error::Usage(format!(
                "the beacon's exponent is {exponent}; give one from 10 to 63"
            )));
        };
        Ok(Self { beacon: Some(Beacon { bytes: bytes.into(), exponent }), ..Self::new(name, "") })
    }

    pub(super) fn note(&self) -> Note {
        Note::new(&self.name, self.beacon.clone())
    }

    pub(super) fn stream(&self, job: &Job) -> Result<Stream> {
        match &self.beacon {
            Some(Beacon { exponent, .. })
                if *exponent > MAX_BEACON_EXPONENT && !self.long_beacons =>
            {
                Err(Error::Usage(format!(
                    "the beacon takes 2^{exponent} hashes in a row, which every verifier must repeat; \
                 give an exponent up to {MAX_BEACON_EXPONENT}, or --long-beacons"
                )))
            }
            Some(beacon) => of_beacon(job, beacon),
            None => {
                // The system's bytes never enter a hasher, whose buffer can't be cleared.
                let (text, mut seed) =
                    (blake2b_simd::blake2b(self.entropy.as_bytes()), Zeroizing::new([0; 32]));
                random::fill(&mut *seed)?;
                seed.iter_mut().zip(text.as_bytes()).for_each(|(byte, mask)| *byte ^= mask);
                Ok(Stream::new(&seed))
            }
        }
    }
}

/// The exponent is below 64.
pub(super) fn of_beacon(job: &Job, Beacon { bytes, exponent }: &Beacon) -> Result<Stream> {
    let (meter, mut seed) =
        (Meter::new(job, "hashing the beacon", 1 << exponent), Sha256::digest(bytes));
    for count in 1..1u64 << exponent {
        seed = Sha256::digest(seed);
        if count % HASHES_AT_ONCE == 0 {
            meter.add(HASHES_AT_ONCE as usize)?;
        }
    }
    Ok(Stream::new(&seed.into()))
}
