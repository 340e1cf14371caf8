//! Arithmetic modulo a prime p < R/2, on one element at a time or on several.

/// Repeats a block for each index below a constant, which is at most 8. The optimiser won't unroll
/// loops this large by itself, and only unrolled can their arrays live in registers.
macro_rules! unrolled {
    ($index:ident in ..$count:expr => $body:block) => {
        unrolled!(@each $index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    (@each $index:ident, $count:expr, $body:block, $($value:literal)+) => {$(
        if $value < $count {
            let $index: usize = std::convert::identity($value);
            $body
        }
    )+};
}

#[cfg(target_arch = "x86_64")]
mod adx;
pub(crate) mod extension;
pub(crate) mod fixed;
#[cfg(target_arch = "x86_64")]
mod ifma;
mod inverse;
pub(crate) mod scalar;
#[cfg(test)]
mod tests;
mod words;

pub(crate) use self::{
    inverse::Inverter,
    words::{Portable, Words},
};
use crate::{Instructions, instructions::Set, scratch::Plain};

/// One bit for each lane.
pub(crate) type Mask = u8;

/// The most lanes that an arithmetic has.
pub(crate) const MAX_LANES: usize = Mask::BITS as usize;

/// Operations on vectors of integers, lane by lane. An integer is *reduced* if it is below p.
///
/// An implementation has its own Montgomery radix R′ = 2^s·R. So the product of two elements is
/// `product(widen(a), b)`, and a factor that is used twice is widened once.
pub(crate) trait Arithmetic<const N: usize>: Sync {
    type Vector: Plain;
    /// An element in the form that is quickest to multiply by.
    type Factor: Plain;
    const LANES: usize;

    /// Runs `work` with this implementation's target features enabled. They apply only to inlined
    /// code, so the closure and all that it calls are `#[inline(always)]`.
    fn enter<T>(&self, work: impl FnOnce() -> T) -> T;

    /// The same integer in every lane.
    fn splat(&self, integer: &[u64; N]) -> Self::Vector;

    /// Lane i is `from[i * stride]`.
    fn load(&self, from: &[[u64; N]], stride: usize) -> Self::Vector;

    /// The reverse of `load`, for integers below R.
    fn store(&self, a: Self::Vector, to: &mut [[u64; N]], stride: usize);

    /// 2^s·a, for a < R.
    fn widen(&self, a: Self::Vector) -> Self::Vector;

    /// An integer that is congruent to a·b/R′ and below a·b/R′ + p, for a ≤ 2^s·(R − p) and b < R.
    /// So it is below 2p if a is reduced before widening, or if both are below 2p and 4p < R.
    fn product(&self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// Prepares a reduced integer for `scale`.
    fn factor(&self, a: Self::Vector) -> Self::Factor;

    /// a·b/R mod p, for b whose top limb is at most 2^64 − N.
    fn scale(&self, a: &Self::Factor, b: Self::Vector) -> Self::Vector;

    /// a + b, which must be below R′.
    fn sum(&self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// a − b + p, for a < p and b ≤ p.
    fn difference(&self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// a mod p, for a < 2p.
    fn reduce(&self, a: Self::Vector) -> Self::Vector;

    /// The lanes in which the integers are equal.
    fn equal(&self, a: Self::Vector, b: Self::Vector) -> Mask;

    /// a in the lanes of the mask, and b in the others.
    fn select(&self, mask: Mask, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// a + b mod p, for a < p and b ≤ p.
    #[inline(always)]
    fn add(&self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        self.reduce(self.sum(a, b))
    }

    /// a − b mod p, for a < p and b ≤ p.
    #[inline(always)]
    fn sub(&self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        self.reduce(self.difference(a, b))
    }

    /// The product, reduced, of factors for which it is below 2p.
    #[inline(always)]
    fn mul(&self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        self.reduce(self.product(a, b))
    }
}

/// Work that can be done with any arithmetic.
pub(crate) trait Work<const N: usize> {
    type Output;

    fn run(self, arithmetic: &impl Arithmetic<N>) -> Self::Output;
}

/// Runs work with the arithmetic for these instructions. L is the number of 52-bit limbs that hold
/// R.
pub(crate) fn dispatch<const N: usize, const L: usize, W: Work<N>>(
    instructions: Instructions,
    modulus: &[u64; N],
    work: W,
) -> W::Output {
    const { assert!(L == (64 * N).div_ceil(52)) };
    match instructions.0 {
        Set::Portable => work.run(&Words::new(Portable, modulus)),
        #[cfg(target_arch = "x86_64")]
        Set::Adx => work.run(&Words::new(adx::Adx::new(instructions), modulus)),
        #[cfg(target_arch = "x86_64")]
        Set::Ifma => work.run(&ifma::Ifma::<N, L>::new(instructions, modulus)),
    }
}

/// Whether a modulus is odd, and leaves this many of its limbs' top bits clear.
pub(crate) fn has_room(modulus: &[u64], spare_bits: u32) -> bool {
    matches!(modulus, [low, .., top] if low % 2 == 1 && top.leading_zeros() >= spare_bits)
}

/// −1/p mod 2^64. An odd p is its own inverse mod 8, and Newton's step doubles the correct bits.
#[inline(always)]
fn negated_inverse(p: u64) -> u64 {
    (0..5).fold(p, |x, _| x.wrapping_mul(2u64.wrapping_sub(p.wrapping_mul(x)))).wrapping_neg()
}

/// The 64 bits of an integer that start at some bit, with zeros beyond its end.
#[inline(always)]
pub(crate) fn bits_at(limbs: &[u64], first: usize) -> u64 {
    let limb = |index: usize| u128::from(limbs.get(index).copied().unwrap_or(0));
    ((limb(first / 64 + 1) << 64 | limb(first / 64)) >> (first % 64)) as u64
}
