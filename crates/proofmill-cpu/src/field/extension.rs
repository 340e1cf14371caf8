//! Coordinates of degree D: the prime field itself, or its extension by u² = −1. It needs 4p < R.

use super::{Arithmetic, Mask};

/// An [`Arithmetic`] applied to coordinates. A *factor* is a coordinate that is small enough to
/// multiply. In the prime field it is below 2p. In the extension it must be reduced, since a
/// product there first adds components.
pub(crate) struct Coordinates<'a, A, const N: usize, const D: usize>(pub(crate) &'a A);

macro_rules! by_component {
    ($(#[$doc:meta] $name:ident($($argument:ident),+);)+) => {$(
        #[$doc]
        #[inline(always)]
        pub(crate) fn $name(&self, $($argument: [A::Vector; D]),+) -> [A::Vector; D] {
            let mut out = [$($argument),+][0];
            unrolled!(i in ..D => { out[i] = self.0.$name($($argument[i]),+) });
            out
        }
    )+};
}

impl<A: Arithmetic<N>, const N: usize, const D: usize> Coordinates<'_, A, N, D> {
    by_component! {
        /// As for the arithmetic.
        add(a, b);
        /// As for the arithmetic.
        sub(a, b);
        /// Below 2p, and so a factor only in the prime field.
        difference(a, b);
        /// As for the arithmetic.
        widen(a);
    }

    #[inline(always)]
    pub(crate) fn splat(&self, coordinate: &[[u64; N]; D]) -> [A::Vector; D] {
        let mut out = [self.0.splat(&coordinate[0]); D];
        out[D - 1] = self.0.splat(&coordinate[D - 1]);
        out
    }

    /// Lane i is `from[i * stride]`.
    #[inline(always)]
    pub(crate) fn load(&self, from: &[[[u64; N]; D]], stride: usize) -> [A::Vector; D] {
        let mut out = [self.0.load(from.as_flattened(), D * stride); D];
        if D == 2 {
            out[D - 1] = self.0.load(&from.as_flattened()[1..], D * stride);
        }
        out
    }

    #[inline(always)]
    pub(crate) fn store(&self, a: [A::Vector; D], to: &mut [[[u64; N]; D]], stride: usize) {
        unrolled!(i in ..D => { self.0.store(a[i], &mut to.as_flattened_mut()[i..], D * stride) });
    }

    #[inline(always)]
    pub(crate) fn equal(&self, a: [A::Vector; D], b: [A::Vector; D]) -> Mask {
        self.0.equal(a[0], b[0]) & self.0.equal(a[D - 1], b[D - 1])
    }

    #[inline(always)]
    pub(crate) fn select(
        &self,
        mask: Mask,
        a: [A::Vector; D],
        mut b: [A::Vector; D],
    ) -> [A::Vector; D] {
        unrolled!(i in ..D => { b[i] = self.0.select(mask, a[i], b[i]) });
        b
    }

    /// a − b as a factor, for a < p and b ≤ p.
    #[inline(always)]
    pub(crate) fn gap(&self, a: [A::Vector; D], b: [A::Vector; D]) -> [A::Vector; D] {
        if D == 1 { self.difference(a, b) } else { self.sub(a, b) }
    }

    /// a·k/R′ as a factor, for a factor a and a k below 2p in the prime field.
    #[inline(always)]
    pub(crate) fn scale(&self, mut a: [A::Vector; D], k: A::Vector) -> [A::Vector; D] {
        unrolled!(i in ..D => {
            a[i] = if D == 1 { self.0.product(a[i], k) } else { self.0.mul(a[i], k) };
        });
        a
    }

    /// a·b/R′, reduced, for two factors of which the first may be widened. Karatsuba's method.
    #[inline(always)]
    pub(crate) fn mul(&self, a: [A::Vector; D], b: [A::Vector; D]) -> [A::Vector; D] {
        let f = self.0;
        let mut out = [f.mul(a[0], b[0]); D];
        if D == 2 {
            let (real, imaginary) = (out[0], f.mul(a[D - 1], b[D - 1]));
            let both = f.mul(f.sum(a[0], a[D - 1]), f.sum(b[0], b[D - 1]));
            out[0] = f.sub(real, imaginary);
            out[D - 1] = f.sub(f.sub(both, real), imaginary);
        }
        out
    }

    /// The reduced square of a factor, given also widened: (a0 + a1)(a0 − a1) + 2·a0·a1·u.
    #[inline(always)]
    pub(crate) fn square(&self, wide: [A::Vector; D], mut a: [A::Vector; D]) -> [A::Vector; D] {
        if D == 1 {
            return self.mul(wide, a);
        }
        let f = self.0;
        a[0] = f.mul(f.sum(wide[0], wide[D - 1]), f.difference(a[0], a[D - 1]));
        a[D - 1] = f.mul(wide[0], f.sum(a[D - 1], a[D - 1]));
        a
    }

    /// a/b for two factors, as a numerator that is a factor and a denominator below 2p in the prime
    /// field. In the extension, both are multiplied by the conjugate of b.
    #[inline(always)]
    pub(crate) fn rationalise(
        &self,
        a: [A::Vector; D],
        b: [A::Vector; D],
    ) -> ([A::Vector; D], A::Vector) {
        if D == 1 {
            return (a, b[0]);
        }
        let (f, mut conjugate) = (self.0, b);
        conjugate[D - 1] = f.difference(f.splat(&[0; N]), b[D - 1]);
        (self.mul(a, conjugate), f.sum(f.mul(b[0], b[0]), f.mul(b[D - 1], b[D - 1])))
    }
}
