//! Single operations in a field of four limbs whose modulus is a constant, for towers of extensions.
//!
//! A pairing has four additions to each product. Whether one needs its correction is a coin toss, so
//! none of them branches.

use std::hint::select_unpredictable;

#[cfg(target_arch = "x86_64")]
use super::adx::Adx;
use super::{
    Arithmetic, Portable, Words,
    words::{LimbOps, added, subtracted},
};

type Limbs = [u64; 4];

/// Montgomery arithmetic modulo an odd prime p < 2^254, with R = 2^256. Arguments and results are below p.
pub trait FixedField {
    /// The modulus.
    const P: Limbs;

    /// a + b mod p.
    #[inline(always)]
    fn add(a: &Limbs, b: &Limbs) -> Limbs {
        let sum = added(a, b).0;
        let (less, borrow) = subtracted(&sum, &Self::P);
        [0, 1, 2, 3].map(|i| select_unpredictable(borrow, sum[i], less[i]))
    }

    /// a − b mod p.
    #[inline(always)]
    fn sub(a: &Limbs, b: &Limbs) -> Limbs {
        let (difference, borrow) = subtracted(a, b);
        added(&difference, &Self::P.map(|limb| select_unpredictable(borrow, limb, 0))).0
    }

    /// Σ a_i·b_i/R mod p, for at most three terms, with one reduction.
    #[inline(never)]
    fn dot<const T: usize>(a: &[Limbs; T], b: &[Limbs; T]) -> Limbs {
        #[inline(always)]
        fn with<const T: usize>(
            words: &Words<impl LimbOps, 4>,
            a: &[Limbs; T],
            b: &[Limbs; T],
        ) -> Limbs {
            words.reduce(words.dot(a, b))
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(adx) = Adx::chosen() {
            return with(&Words::new(adx, &Self::P), a, b);
        }
        with(&Words::new(Portable, &Self::P), a, b)
    }
}
