//! BLAKE2b-512 of a ceremony's points. It is serial, so one thread hashes while the others read and encode.

use proofmill_formats::ceremony::{Encoding, PointArray};

use super::{
    Hash,
    arithmetic::on_group,
    files::{Meter, chunks, feeding},
};
use crate::{
    CurveId, Job, Result,
    curve::{Curve, Member},
};

/// For each curve and power, the hash of the challenge whose points are all generators. That of the power 28
/// covers 100 GB, and even the smallest file of such a ceremony needs it.
const FIRST_CHALLENGES: &str = include_str!("first_challenges.txt");

pub(super) fn first_challenge(curve: CurveId, power: u32) -> Hash {
    let prefix = format!("{} {power} ", curve.snarkjs_name());
    FIRST_CHALLENGES
        .lines()
        .find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
        .expect("the table has every power")
}

#[derive(Clone, Default)]
pub(super) struct Hasher(blake2b_simd::State);

impl Hasher {
    /// The state after some more bytes.
    pub(super) fn with(mut self, parts: &[&[u8]]) -> Self {
        parts.iter().for_each(|part| self.update(part));
        self
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub(super) fn finish(&self) -> Hash {
        Hash(*self.0.finalize().as_array())
    }
}

pub(super) fn hash_of(parts: &[&[u8]]) -> Hash {
    Hasher::default().with(parts).finish()
}

/// Gives `update` the bytes of some arrays in an encoding, or as their file has them.
pub(super) fn hash_arrays<E: Curve>(
    job: &Job,
    arrays: &[PointArray],
    encoding: Option<Encoding>,
    mut update: impl FnMut(&[u8]) + Send,
) -> Result<()> {
    fn bytes<G: Member>(
        chunk: &PointArray,
        encoding: Option<Encoding>,
    ) -> proofmill_formats::Result<Vec<u8>> {
        encoding.map_or_else(|| chunk.bytes(), |encoding| encoding.of_all(&chunk.read::<G>()?))
    }
    let (meter, hash) = (Meter::of(job, "hashing the points", arrays), |bytes: Vec<u8>| {
        update(&bytes);
        Ok(())
    });
    feeding(hash, |hash| {
        arrays.iter().flat_map(chunks).try_for_each(|(range, chunk)| {
            hash(on_group!(E, chunk, bytes(&chunk, encoding))?)?;
            meter.add(range.len())
        })
    })
}

/// The hash of another hash, and then of what [`hash_arrays`] gives.
pub(super) fn hash_after<E: Curve>(
    job: &Job,
    previous: &Hash,
    arrays: &[PointArray],
    encoding: Option<Encoding>,
) -> Result<Hasher> {
    let mut hasher = Hasher::default().with(&[&previous.0]);
    hash_arrays::<E>(job, arrays, encoding, |bytes| hasher.update(bytes))?;
    Ok(hasher)
}

/// The hash of the challenge that has these points, and follows a response.
pub(super) fn challenge<E: Curve>(
    job: &Job,
    response: &Hash,
    arrays: &[PointArray; 5],
) -> Result<Hash> {
    Ok(hash_after::<E>(job, response, arrays, Some(Encoding::Uncompressed))?.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_has_every_first_challenge() {
        fn check<E: Curve>() {
            use ark_ec::short_weierstrass::SWCurveConfig;
            let [g1, g2] = [
                Encoding::Uncompressed.of(&E::G1Config::GENERATOR),
                Encoding::Uncompressed.of(&E::G2Config::GENERATOR),
            ];
            for (power, n) in (1..=28).map(|power| (power, 1 << power)) {
                let kept = first_challenge(E::ID, power);
                if power <= 14 {
                    assert_eq!(
                        kept,
                        hash_of(&[
                            &hash_of(&[]).0,
                            &g1.repeat(2 * n - 1),
                            &g2.repeat(n),
                            &g1.repeat(2 * n),
                            &g2
                        ])
                    );
                }
            }
        }
        check::<ark_bn254::Bn254>();
        check::<ark_bls12_381::Bls12_381>();
        // The Perpetual Powers of Tau published this one.
        let published = first_challenge(CurveId::Bn254, 28).to_string();
        assert!(published.starts_with("93da9192") && published.ends_with("317c7a93"));
    }
}
