//! The hash that names a circuit's initial key, with snarkjs's quirks.
//!
//! It covers the key as bellman has it, whose bases for the quotient are D_j = τ^(n+j) − τ^j in G1, for
//! j < n − 1. From n = 2^15 on, snarkjs hashes one more of those than it counts.

use ark_ec::{CurveGroup, short_weierstrass::Affine};
use ark_ff::{AdditiveGroup, Field, PrimeField};
use num_bigint::BigUint;
use proofmill_formats::{
    Groth16Key,
    ceremony::{Encoding, Header, PointArray},
};

use super::{
    Hash,
    arithmetic::{Load, Points},
    files::{Feed, Meter, both, feeding},
    hashes::Hasher,
};
use crate::{
    Engine, Job, Result,
    curve::{Curve, Member},
};

const MIN_SIZE_WITH_SURPLUS: usize = 1 << 15;
const HASHED_AT_ONCE: usize = 1 << 16;

/// The D_j of a domain, and the surplus one if snarkjs hashes it.
pub(super) struct Differences<E: Curve> {
    pub(super) points: Points<E::G1Config>,
    size: usize,
}

impl<E: Curve> Differences<E> {
    /// The powers are at least 2n − 1.
    pub(super) fn new(engine: &Engine, powers: &PointArray, size: usize) -> Result<Self> {
        let has_surplus = size >= MIN_SIZE_WITH_SURPLUS;
        let array = powers.part(0..powers.len().min(2 * size - usize::from(!has_surplus)));
        let load = Load::new::<E>(false, 2 * size, size / 4);
        let read: Points<E::G1Config> = both(|| load.warm(engine), || Ok(array.read()?))?.1.into();
        let (mut points, _) = load.run(engine, |arithmetic| {
            arithmetic.test_subgroup(&read, |index| array.outside_subgroup(index).into())?;
            arithmetic.differences(&read, size)
        })?;
        if has_surplus && points.len() < size {
            std::sync::Arc::make_mut(&mut points)
                .push(beyond_the_powers::<E>(&powers.bytes_beyond()?, read[size - 1]));
        }
        Ok(Self { points, size })
    }
}

/// The surplus D_(n−1) if the file has no power 2n − 1. snarkjs then takes the bytes that follow the powers for
/// one. They aren't reduced, so the result depends on its very steps: those of adding two affine points into
/// Jacobian coordinates, in Montgomery form modulo R, with one correction by q in each operation.
fn beyond_the_powers<E: Curve>(bytes: &[u8], subtracted: E::G1Affine) -> E::G1Affine {
    let (q, bits): (&BigUint, _) = (&E::BaseField::MODULUS.into(), 4 * bytes.len());
    let radix = &(BigUint::from(1u8) << bits);
    let minus_inverse = &(radix - q.modinv(radix).expect("q is odd"));
    let corrected = |value: BigUint| if value >= *q { value - q } else { value } % radix;
    let twice = |a: &BigUint| corrected(a + a);
    let less = |a: &BigUint, b: &BigUint| if a >= b { a - b } else { (a + q + radix - b) % radix };
    let times =
        |a: &BigUint, b: &BigUint| corrected((a * b + a * b * minus_inverse % radix * q) >> bits);
    let coordinates = |bytes: &[u8]| {
        [0, bytes.len() / 2].map(|start| BigUint::from_bytes_le(&bytes[start..][..bytes.len() / 2]))
    };

    let ([x1, y1], [x2, y2]) =
        (&coordinates(bytes), &coordinates(&Encoding::Montgomery.of(&-subtracted)));
    let (h, s) = (&less(x2, x1), &twice(&less(y2, y1)));
    let i = &twice(&twice(&times(h, h)));
    let (j, v) = (&times(h, i), &times(x1, i));
    let x = less(&less(&times(s, s), j), &twice(v));
    let y = less(&times(&less(v, &x), s), &twice(&times(y1, j)));
    let over_radix = E::BaseField::ONE / E::BaseField::ONE.double().pow([bits as u64]);
    let [x, y, z] = [x, y, twice(h)].map(|value| E::BaseField::from(value) * over_radix);
    E::G1::new_unchecked(x, y, z).into_affine()
}

/// The encoding is `Uncompressed`, or for a key from before May 2023 `Flagged`.
pub(super) fn circuit_hash<E: Curve>(
    job: &Job,
    key: &Groth16Key<E>,
    differences: &Differences<E>,
    encoding: Encoding,
) -> Result<Hash> {
    fn list<G: Member>(
        (hash, meter, encoding): (Feed<'_, Vec<u8>>, &Meter<'_>, Encoding),
        count: usize,
        points: &[Affine<G>],
    ) -> Result<()> {
        hash((count as u32).to_be_bytes().into())?;
        points.chunks(HASHED_AT_ONCE).try_for_each(|chunk| {
            hash(encoding.of_all(chunk)?).and_then(|()| meter.add(chunk.len()))
        })
    }
    let (mut hasher, meter) =
        (Hasher::default(), Meter::new(job, "hashing the key", 4 * key.a.len() + differences.size));
    let update = |bytes: Vec<u8>| {
        hasher.update(&bytes);
        Ok(())
    };
    feeding(update, |hash| {
        let (to, ic) = ((hash, &meter, encoding), &key.verifying_key.ic);
        hash(Header::of(key).bytes(encoding))?;
        list(to, ic.len(), ic)?;
        list(to, differences.size - 1, &differences.points)?;
        [&key.c, &key.a, &key.b_g1]
            .into_iter()
            .try_for_each(|points| list(to, points.len(), points))?;
        list(to, key.b_g2.len(), &key.b_g2)
    })?;
    Ok(hasher.finish())
}
