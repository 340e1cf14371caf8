//! Values in host memory, seen as their [`Packed`] layout without a copy.
#![allow(unsafe_code)]

use std::{marker::PhantomData, mem::offset_of, slice};

use ark_ec::short_weierstrass::Affine;
use ark_ff::{Fp, Fp2, Fp2Config, MontBackend, MontConfig};

use super::{Group, Packed};

/// Proof that a `T` in memory is nothing but the 64-bit limbs of its packed layout, and that any
/// limbs are a `T`. arkworks promises no layout, so each is checked as it is compiled.
pub struct InPlace<T>(PhantomData<T>);

impl<T: Packed> InPlace<T> {
    /// For a type whose fields are limbs that fill its packed size, and lie in their packed order.
    const fn if_ordered(ordered: bool) -> Option<Self> {
        let exact = size_of::<T>() == T::BYTES && align_of::<T>() == align_of::<u64>();
        if ordered && exact { Some(Self(PhantomData)) } else { None }
    }

    pub(crate) fn limbs<'a>(&self, values: &'a [T]) -> &'a [u64] {
        // SAFETY: `self` shows that the values are aligned limbs, with no padding.
        unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values) / 8) }
    }

    /// Their packed bytes, unless the host is big-endian.
    pub(crate) fn bytes<'a>(&self, values: &'a [T]) -> Option<&'a [u8]> {
        // SAFETY: as above.
        let bytes = unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) };
        cfg!(target_endian = "little").then_some(bytes)
    }

    pub(crate) fn limbs_mut<'a>(&self, values: &'a mut [T]) -> &'a mut [u64] {
        // SAFETY: as above, and whatever is written leaves values of the type.
        unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values) / 8) }
    }
}

impl<C: MontConfig<N>, const N: usize> InPlace<Fp<MontBackend<C, N>, N>> {
    pub(crate) const PRIME: Option<Self> = Self::if_ordered(true);
}

impl<C: Fp2Config<Fp: Packed>> InPlace<Fp2<C>> {
    pub(crate) const QUADRATIC: Option<Self> =
        Self::if_ordered(C::Fp::IN_PLACE.is_some() && offset_of!(Fp2<C>, c0) == 0);
}

impl<G: Group> InPlace<Affine<G>> {
    /// If a point has no room for an infinity flag, arkworks stores infinity as zeros, as we do.
    pub(crate) const POINT: Option<Self> =
        Self::if_ordered(G::BaseField::IN_PLACE.is_some() && offset_of!(Affine<G>, x) == 0);
}
