//! Integers, field elements and points as circom's binary files store them, and what makes them
//! valid. Every function takes a slice of exactly the encoding's length.

use ark_ec::AffineRepr;
use ark_ec::short_weierstrass::{Affine, SWCurveConfig};
use ark_ff::{BigInteger, Field, Fp, Fp2, Fp2Config, MontBackend, MontConfig, PrimeField};

/// Bytes in an element of either curve's scalar field.
pub(crate) const SCALAR_BYTES: usize = 32;

/// Why a well-formed value is invalid. Each message completes a sentence whose subject is the value.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("is not below the field's modulus")]
    Unreduced,
    #[error("has a coordinate that is not below the field's modulus")]
    UnreducedCoordinate,
    #[error("is not on the curve")]
    OffCurve,
    #[error("is not in the prime-order subgroup")]
    OutsideSubgroup,
    #[error("is the point at infinity")]
    Infinity,
    #[error("has flags that no uncompressed point has")]
    Flags,
    #[error("has the flag of infinity, and other bits too")]
    FlaggedInfinity,
}

/// How strictly a point is validated. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum PointCheck {
    /// The coordinates are reduced.
    InRange,
    OnCurve,
    /// This costs a scalar multiplication, so it is too slow for the bulk of a key.
    InSubgroup,
    /// In the subgroup and not at infinity.
    Generator,
}

impl PointCheck {
    #[inline]
    pub(crate) fn apply<P: SWCurveConfig>(self, point: Affine<P>) -> Result<Affine<P>, Flaw> {
        if self >= Self::OnCurve && !point.is_on_curve() {
            Err(Flaw::OffCurve)
        } else if self >= Self::InSubgroup && !point.is_in_correct_subgroup_assuming_on_curve() {
            Err(Flaw::OutsideSubgroup)
        } else if self >= Self::Generator && point.is_zero() {
            Err(Flaw::Infinity)
        } else {
            Ok(point)
        }
    }
}

/// A field whose elements are stored in Montgomery form, x·R, little-endian. arkworks uses the same form and
/// the same R, so reading and writing need no arithmetic.
pub trait Montgomery: Field {
    /// The length of a stored element.
    const STORED_BYTES: usize;

    /// Decodes an element, or returns `None` if it isn't below the modulus.
    fn read_montgomery(bytes: &[u8]) -> Option<Self>;

    /// Encodes an element.
    fn write_montgomery(&self, bytes: &mut [u8]);
}

impl<C: MontConfig<N>, const N: usize> Montgomery for Fp<MontBackend<C, N>, N> {
    const STORED_BYTES: usize = 8 * N;

    #[inline]
    fn read_montgomery(bytes: &[u8]) -> Option<Self> {
        read_reduced::<Self>(bytes).map(Self::new_unchecked)
    }

    #[inline]
    fn write_montgomery(&self, bytes: &mut [u8]) {
        write_integer(&self.0, bytes);
    }
}

impl<C: Fp2Config<Fp: Montgomery>> Montgomery for Fp2<C> {
    const STORED_BYTES: usize = 2 * C::Fp::STORED_BYTES;

    #[inline]
    fn read_montgomery(bytes: &[u8]) -> Option<Self> {
        read_pair(bytes).map(|(c0, c1)| Self::new(c0, c1))
    }

    #[inline]
    fn write_montgomery(&self, bytes: &mut [u8]) {
        write_pair(&self.c0, &self.c1, bytes);
    }
}

#[inline]
fn read_pair<F: Montgomery>(bytes: &[u8]) -> Option<(F, F)> {
    let (first, second) = bytes.split_at(F::STORED_BYTES);
    Some((F::read_montgomery(first)?, F::read_montgomery(second)?))
}

#[inline]
fn write_pair<F: Montgomery>(first: &F, second: &F, bytes: &mut [u8]) {
    let (first_bytes, second_bytes) = bytes.split_at_mut(F::STORED_BYTES);
    first.write_montgomery(first_bytes);
    second.write_montgomery(second_bytes);
}

#[inline]
pub(crate) fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    u32::from_le_bytes(bytes[offset..offset + 4].try_into().expect("the slice has four bytes"))
}

/// Decodes a canonical (not Montgomery) integer, or returns `None` if it isn't below `F`'s modulus.
#[inline]
pub(crate) fn read_reduced<F: PrimeField>(bytes: &[u8]) -> Option<F::BigInt> {
    let mut integer = F::BigInt::default();
    let (words, _) = bytes[..8 * F::BigInt::NUM_LIMBS].as_chunks();
    for (limb, word) in integer.as_mut().iter_mut().zip(words) {
        *limb = u64::from_le_bytes(*word);
    }
    (integer < F::MODULUS).then_some(integer)
}

#[inline]
pub(crate) fn write_integer<B: BigInteger>(integer: &B, bytes: &mut [u8]) {
    let (words, _) = bytes[..8 * B::NUM_LIMBS].as_chunks_mut();
    for (limb, word) in integer.as_ref().iter().zip(words) {
        *word = limb.to_le_bytes();
    }
}

/// Decodes x from x·R², the form of a Groth16 key's coefficients, with one Montgomery reduction.
#[inline]
pub(crate) fn read_double_montgomery<F: PrimeField + Montgomery>(bytes: &[u8]) -> Option<F> {
    let mut single = [0; SCALAR_BYTES];
    write_integer(&F::read_montgomery(bytes)?.into_bigint(), &mut single);
    F::read_montgomery(&single)
}

#[inline]
pub(crate) fn write_double_montgomery<F: PrimeField + Montgomery>(value: &F, bytes: &mut [u8]) {
    value.write_montgomery(bytes);
    let times_radix = read_reduced::<F>(bytes).and_then(F::from_bigint);
    times_radix.expect("field elements are reduced").write_montgomery(bytes);
}

pub(crate) const fn point_bytes<P: SWCurveConfig<BaseField: Montgomery>>() -> usize {
    2 * P::BaseField::STORED_BYTES
}

/// Decodes x and y. Infinity is stored as (0, 0), which is on neither curve.
#[inline]
pub(crate) fn read_point<P: SWCurveConfig<BaseField: Montgomery>>(
    bytes: &[u8],
    check: PointCheck,
) -> Result<Affine<P>, Flaw> {
    let (x, y) = read_pair::<P::BaseField>(bytes).ok_or(Flaw::UnreducedCoordinate)?;
    let at_infinity = bytes.iter().all(|&byte| byte == 0);
    check.apply(if at_infinity { Affine::identity() } else { Affine::new_unchecked(x, y) })
}

#[inline]
pub(crate) fn write_point<P: SWCurveConfig<BaseField: Montgomery>>(
    point: &Affine<P>,
    bytes: &mut [u8],
) {
    let (x, y) = point.xy().unwrap_or_default();
    write_pair(&x, &y, bytes);
}
