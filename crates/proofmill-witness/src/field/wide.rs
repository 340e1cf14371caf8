//! 256-bit integers, signed in two's complement or unsigned as each method says.

use std::{
    array,
    cmp::Ordering,
    ops::{Add, BitAnd, BitOr, BitXor, Mul, Neg, Not, Shl, Shr, Sub},
};

/// Four limbs, the least significant first. The operators wrap, and the order is the unsigned one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Wide(pub(crate) [u64; 4]);

impl zeroize::DefaultIsZeroes for Wide {}

impl From<i64> for Wide {
    #[inline(always)]
    fn from(word: i64) -> Self {
        let sign = (word >> 63) as u64;
        Self([word as u64, sign, sign, sign])
    }
}

impl Wide {
    pub(crate) const ZERO: Self = Self([0; 4]);
    pub(crate) const ONE: Self = Self([1, 0, 0, 0]);

    /// Reads the first 32 bytes, which are little-endian.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        Self(array::from_fn(|limb| u64::from_le_bytes(bytes.as_chunks().0[limb])))
    }

    /// 2^bits − 1, for any number of bits.
    #[inline(always)]
    pub(crate) fn mask(bits: u32) -> Self {
        Self(array::from_fn(|limb| !u64::MAX.unbounded_shl(bits.saturating_sub(64 * limb as u32))))
    }

    #[inline(always)]
    pub(crate) fn is_zero(self) -> bool {
        self.0[0] | self.0[1] | self.0[2] | self.0[3] == 0
    }

    #[inline(always)]
    pub(crate) fn is_negative(self) -> bool {
        self.0[3] >> 63 == 1
    }

    /// The signed value, if it and its negative both fit a word.
    #[inline(always)]
    pub(crate) fn to_word(self) -> Option<i64> {
        let word = self.0[0] as i64;
        ((self - word.into()).is_zero() && word != i64::MIN).then_some(word)
    }

    /// The length of the unsigned value.
    #[inline]
    pub(crate) fn bits(self) -> u32 {
        let top = self.0.iter().rposition(|&limb| limb != 0);
        top.map_or(0, |top| 64 * (top as u32 + 1) - self.0[top].leading_zeros())
    }

    /// The length of the signed value's magnitude.
    pub(crate) fn magnitude_bits(self) -> u32 {
        if self.is_negative() { -self } else { self }.bits()
    }

    /// k, if the value is 2^k.
    #[inline]
    pub(crate) fn exact_log(self) -> Option<u32> {
        (!self.is_zero() && (self & (self - Self::ONE)).is_zero()).then(|| self.bits() - 1)
    }

    /// A key that sorts in the signed order.
    #[inline(always)]
    pub(crate) fn signed_key(&self) -> Self {
        *self ^ Self([0, 0, 0, 1 << 63])
    }

    /// The 64 bits that start at some bit below 256, with zeros beyond the end.
    #[inline(always)]
    pub(crate) fn word_at(&self, first: u32) -> u64 {
        let limb = first as usize / 64 % 4;
        let next = self.0[(limb + 1) % 4] * u64::from(limb < 3);
        ((u128::from(next) << 64 | u128::from(self.0[limb])) >> (first % 64)) as u64
    }

    /// The unsigned quotient and remainder, by Algorithm D of Knuth's TAOCP, section 4.3.1. Both are
    /// zero for a divisor of zero.
    pub(crate) fn div_rem(self, divisor: Self) -> (Self, Self) {
        let bits = divisor.bits();
        if bits == 0 {
            return (Self::ZERO, Self::ZERO);
        } else if let Some(log) = divisor.exact_log() {
            return (self >> log, self & Self::mask(log));
        }
        let (len, shift) = (bits.div_ceil(64) as usize, bits.wrapping_neg() % 64);
        let (v, [a, b, c, d]) = ((divisor << shift).0, (self << shift).0);
        let (mut u, mut quotient) = ([a, b, c, d, self.0[3].unbounded_shr(64 - shift)], [0; 4]);
        for place in (0..=4 - len).rev() {
            let u = &mut u[place..=place + len];
            // The divisor's top bit is set, so this estimate is at most two too large.
            let top = u128::from(u[len]) << 64 | u128::from(u[len - 1]);
            let mut digit = u64::try_from(top / u128::from(v[len - 1])).unwrap_or(u64::MAX);
            let (mut carry, mut borrow) = (0, false);
            for (limb, &v) in u.iter_mut().zip(&v[..len]) {
                let (low, high) = digit.carrying_mul(v, carry);
                ((*limb, borrow), carry) = (limb.borrowing_sub(low, borrow), high);
            }
            (u[len], borrow) = u[len].borrowing_sub(carry, borrow);
            while borrow {
                let mut carry = false;
                for (limb, &v) in u.iter_mut().zip(v[..len].iter().chain(&[0])) {
                    (*limb, carry) = limb.carrying_add(v, carry);
                }
                (digit, borrow) = (digit - 1, !carry);
            }
            quotient[place] = digit;
        }
        (Self(quotient), Self([u[0], u[1], u[2], u[3]]) >> shift)
    }

    #[inline(always)]
    fn halves(self) -> (u128, u128) {
        let join = |low: u64, high: u64| u128::from(high) << 64 | u128::from(low);
        (join(self.0[0], self.0[1]), join(self.0[2], self.0[3]))
    }

    #[inline(always)]
    fn from_halves(low: u128, high: u128) -> Self {
        Self([low as u64, (low >> 64) as u64, high as u64, (high >> 64) as u64])
    }
}

impl Ord for Wide {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let ((a, a_high), (b, b_high)) = (self.halves(), other.halves());
        (a_high, a).cmp(&(b_high, b))
    }
}

impl PartialOrd for Wide {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

macro_rules! operator {
    ($Trait:ident $method:ident $Other:ty, |$a:ident, $b:ident| $body:expr) => {
        impl $Trait<$Other> for Wide {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $b: $Other) -> Self {
                let $a = self;
                $body
            }
        }
    };
}

operator!(Add add Wide, |a, b| {
    let ((a, a_high), (b, b_high)) = (a.halves(), b.halves());
    let (low, carry) = a.overflowing_add(b);
    Wide::from_halves(low, a_high.wrapping_add(b_high).wrapping_add(carry.into()))
});
operator!(Sub sub Wide, |a, b| {
    let ((a, a_high), (b, b_high)) = (a.halves(), b.halves());
    let (low, borrow) = a.overflowing_sub(b);
    Wide::from_halves(low, a_high.wrapping_sub(b_high).wrapping_sub(borrow.into()))
});
operator!(Mul mul Wide, |a, b| {
    let ((a, a_high), (b, b_high)) = (a.halves(), b.halves());
    let (low, high) = a.carrying_mul(b, 0);
    Wide::from_halves(low, high.wrapping_add(a.wrapping_mul(b_high)).wrapping_add(a_high.wrapping_mul(b)))
});
operator!(BitAnd bitand Wide, |a, b| Wide(array::from_fn(|limb| a.0[limb] & b.0[limb])));
operator!(BitOr bitor Wide, |a, b| Wide(array::from_fn(|limb| a.0[limb] | b.0[limb])));
operator!(BitXor bitxor Wide, |a, b| Wide(array::from_fn(|limb| a.0[limb] ^ b.0[limb])));
operator!(Shr shr u32, |a, shift| {
    let (low, high) = a.halves();
    let carried = high.unbounded_shl(128u32.wrapping_sub(shift)) | high.unbounded_shr(shift.wrapping_sub(128));
    Wide::from_halves(low.unbounded_shr(shift) | carried, high.unbounded_shr(shift))
});
operator!(Shl shl u32, |a, shift| {
    let (low, high) = a.halves();
    let carried = low.unbounded_shr(128u32.wrapping_sub(shift)) | low.unbounded_shl(shift.wrapping_sub(128));
    Wide::from_halves(low.unbounded_shl(shift), high.unbounded_shl(shift) | carried)
});

impl Neg for Wide {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::ZERO - self
    }
}

impl Not for Wide {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0.map(u64::not))
    }
}
