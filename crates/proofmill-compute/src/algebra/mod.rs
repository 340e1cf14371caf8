//! The fields and groups that back ends work with, and their layout in device memory.

mod in_place;

use ark_ec::{
    AffineRepr,
    short_weierstrass::{Affine, SWCurveConfig},
};
use ark_ff::{BigInt, BigInteger, Fp, Fp2, Fp2Config, MontBackend, MontConfig, PrimeField, Zero};

use self::in_place::InPlace;

/// A value with a fixed layout in device memory.
///
/// Integers are little-endian. A field element is its Montgomery form, an element of a quadratic
/// extension is c0 then c1, and a point is x then y, with all bytes zero for infinity.
pub trait Packed: Copy + Send + Sync + 'static {
    /// The size of the layout.
    const BYTES: usize;

    /// Whether host memory has the same layout, which saves the CPU a copy. Only this crate can
    /// prove that, so other implementations keep the default.
    const IN_PLACE: Option<InPlace<Self>> = None;

    /// Writes exactly [`BYTES`](Self::BYTES) bytes.
    fn pack(&self, out: &mut [u8]);

    /// Reads exactly [`BYTES`](Self::BYTES) bytes, and validates nothing.
    fn unpack(bytes: &[u8]) -> Self;
}

/// A prime field whose elements fill vectors. Every arkworks Montgomery field is one.
pub trait Scalar: PrimeField<BigInt: Packed> + Packed {}

impl<F: PrimeField<BigInt: Packed> + Packed> Scalar for F {}

/// A group of points on a short Weierstrass curve, over a prime field or its quadratic extension.
///
/// The GPU's kernels need a = 0, and u² = −1 in the extension.
pub trait Group: SWCurveConfig<BaseField: Packed, ScalarField: Scalar> {}

impl<G: SWCurveConfig<BaseField: Packed, ScalarField: Scalar>> Group for G {}

/// R mod p, for the R = 2^(64·limbs) of Montgomery form.
pub(crate) fn montgomery_radix<F: PrimeField>() -> F {
    F::from(2u64).pow([64 * F::BigInt::NUM_LIMBS as u64])
}

/// How many times p fits the field's limbs, up to 16.
pub(crate) fn room<F: PrimeField>() -> usize {
    let mut multiple = F::MODULUS;
    1 + (1..16).take_while(|_| !multiple.add_with_carry(&F::MODULUS)).count()
}

/// Whether values can be kept below 2p, which saves products their final subtraction.
pub(crate) fn can_be_lazy<F: PrimeField>() -> bool {
    room::<F>() >= 5
}

macro_rules! packed_integers {
    ($($type:ty),+) => {$(
        impl Packed for $type {
            const BYTES: usize = size_of::<Self>();

            #[inline]
            fn pack(&self, out: &mut [u8]) {
                out.copy_from_slice(&self.to_le_bytes());
            }

            #[inline]
            fn unpack(bytes: &[u8]) -> Self {
                Self::from_le_bytes(bytes.try_into().expect("the size is exact"))
            }
        }
    )+};
}

packed_integers!(u32, u64);

impl<const N: usize> Packed for BigInt<N> {
    const BYTES: usize = 8 * N;

    #[inline]
    fn pack(&self, out: &mut [u8]) {
        out[..8 * N].as_chunks_mut().0.copy_from_slice(&self.0.map(u64::to_le_bytes));
    }

    #[inline]
    fn unpack(bytes: &[u8]) -> Self {
        let limbs = bytes[..8 * N].as_chunks().0;
        Self(std::array::from_fn(|i| u64::from_le_bytes(limbs[i])))
    }
}

impl<C: MontConfig<N>, const N: usize> Packed for Fp<MontBackend<C, N>, N> {
    const BYTES: usize = 8 * N;
    const IN_PLACE: Option<InPlace<Self>> = InPlace::PRIME;

    #[inline]
    fn pack(&self, out: &mut [u8]) {
        self.0.pack(out);
    }

    #[inline]
    fn unpack(bytes: &[u8]) -> Self {
        Self::new_unchecked(BigInt::unpack(bytes))
    }
}

#[inline]
fn pack_pair<T: Packed>(first: &T, second: &T, out: &mut [u8]) {
    let (left, right) = out.split_at_mut(T::BYTES);
    first.pack(left);
    second.pack(right);
}

#[inline]
pub(crate) fn unpack_pair<T: Packed>(bytes: &[u8]) -> (T, T) {
    let (left, right) = bytes.split_at(T::BYTES);
    (T::unpack(left), T::unpack(right))
}

impl<C: Fp2Config<Fp: Packed>> Packed for Fp2<C> {
    const BYTES: usize = 2 * C::Fp::BYTES;
    const IN_PLACE: Option<InPlace<Self>> = InPlace::QUADRATIC;

    #[inline]
    fn pack(&self, out: &mut [u8]) {
        pack_pair(&self.c0, &self.c1, out);
    }

    #[inline]
    fn unpack(bytes: &[u8]) -> Self {
        let (c0, c1) = unpack_pair(bytes);
        Self::new(c0, c1)
    }
}

impl<G: Group> Packed for Affine<G> {
    const BYTES: usize = 2 * G::BaseField::BYTES;
    const IN_PLACE: Option<InPlace<Self>> = InPlace::POINT;

    #[inline]
    fn pack(&self, out: &mut [u8]) {
        let (x, y) = self.xy().unwrap_or_default();
        pack_pair(&x, &y, out);
    }

    #[inline]
    fn unpack(bytes: &[u8]) -> Self {
        let (x, y) = unpack_pair::<G::BaseField>(bytes);
        if x.is_zero() && y.is_zero() { Self::identity() } else { Self::new_unchecked(x, y) }
    }
}
