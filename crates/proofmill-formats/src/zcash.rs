//! BLS12-381's points as Zcash encodes them: big-endian, with flags in the top three bits.

use ark_bls12_381::{Fq, Fq2, g1};
use ark_ec::AffineRepr;
use ark_ec::short_weierstrass::{Affine, SWCurveConfig};
use ark_ff::{BigInt, Field, PrimeField};

use crate::encoding::{Flaw, PointCheck};

const COMPRESSED: u8 = 0x80;
const INFINITY: u8 = 0x40;
const LARGER_Y: u8 = 0x20;

/// A coordinate field. Slices must be exactly `BYTES` long.
pub(crate) trait Coordinate: Field {
    const BYTES: usize;

    fn read(bytes: &[u8]) -> Option<Self>;
    fn write(&self, bytes: &mut [u8]);
}

impl Coordinate for Fq {
    const BYTES: usize = 48;

    #[inline]
    fn read(bytes: &[u8]) -> Option<Self> {
        let (words, _) = bytes.as_chunks();
        Self::from_bigint(BigInt(std::array::from_fn(|i| u64::from_be_bytes(words[5 - i]))))
    }

    #[inline]
    fn write(&self, bytes: &mut [u8]) {
        for (word, limb) in bytes.as_chunks_mut().0.iter_mut().rev().zip(self.into_bigint().0) {
            *word = limb.to_be_bytes();
        }
    }
}

impl Coordinate for Fq2 {
    const BYTES: usize = 96;

    #[inline]
    fn read(bytes: &[u8]) -> Option<Self> {
        read_pair(bytes).map(|(c1, c0)| Self::new(c0, c1))
    }

    #[inline]
    fn write(&self, bytes: &mut [u8]) {
        write_pair(&self.c1, &self.c0, bytes);
    }
}

#[inline]
fn read_pair<F: Coordinate>(bytes: &[u8]) -> Option<(F, F)> {
    Some((F::read(&bytes[..F::BYTES])?, F::read(&bytes[F::BYTES..])?))
}

#[inline]
fn write_pair<F: Coordinate>(first: &F, second: &F, bytes: &mut [u8]) {
    first.write(&mut bytes[..F::BYTES]);
    second.write(&mut bytes[F::BYTES..]);
}

/// G1 or G2.
pub(crate) trait Group: SWCurveConfig<BaseField: Coordinate> {
    /// The length of an uncompressed point.
    const BYTES: usize = 2 * Self::BaseField::BYTES;
}

impl<G: SWCurveConfig<BaseField: Coordinate>> Group for G {}

#[inline]
pub(crate) fn read_point<G: Group>(bytes: &[u8], check: PointCheck) -> Result<Affine<G>, Flaw> {
    let point = match bytes[0] & (COMPRESSED | INFINITY | LARGER_Y) {
        0 => {
            let (x, y) = read_pair::<G::BaseField>(bytes).ok_or(Flaw::UnreducedCoordinate)?;
            // arkworks reads (0, 0) as infinity, so a zeroed region would otherwise pass as valid points.
            Some(Affine::new_unchecked(x, y))
                .filter(|point| !point.is_zero())
                .ok_or(Flaw::OffCurve)?
        }
        _ if bytes[0] == INFINITY && bytes[1..].iter().all(|&byte| byte == 0) => Affine::identity(),
        _ => return Err(Flaw::Flags),
    };
    check.apply(point)
}

#[inline]
pub(crate) fn write_point<G: Group>(point: &Affine<G>, bytes: &mut [u8]) {
    let (x, y) = point.xy().unwrap_or_default();
    write_pair(&x, &y, bytes);
    bytes[0] |= if point.is_zero() { INFINITY } else { 0 };
}

/// Writes x, with a flag for the larger y. arkworks orders both fields as Zcash does.
pub(crate) fn write_compressed<G: Group>(point: &Affine<G>, bytes: &mut [u8]) {
    let (x, y) = point.xy().unwrap_or_default();
    x.write(bytes);
    bytes[0] |=
        COMPRESSED | if point.is_zero() { INFINITY } else { 0 } | if y > -y { LARGER_Y } else { 0 };
}

/// Whether `head` begins with a finite G1 point. Random bytes do so with probability about 2^−381.
pub(crate) fn begins_with_point(head: &[u8]) -> bool {
    head.get(..<g1::Config as Group>::BYTES).is_some_and(|bytes| {
        read_point::<g1::Config>(bytes, PointCheck::OnCurve).is_ok_and(|point| !point.is_zero())
    })
}
