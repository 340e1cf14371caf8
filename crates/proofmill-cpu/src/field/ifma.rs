//! Arithmetic on eight elements at a time with AVX-512 IFMA, in L limbs of 52 bits. Its radix is
//! 2^(52L). Register i of a vector holds limb i of every lane, and between operations every limb
//! is below 2^52.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{Arithmetic, Mask, bits_at, negated_inverse};
use crate::{Instructions, instructions::Set};

const BITS: usize = 52;
const LIMB: u64 = (1 << BITS) - 1;

/// A modulus, and proof that the processor has the instructions.
pub(super) struct Ifma<const N: usize, const L: usize> {
    p: [u64; L],
    negated_inverse: u64,
}

/// Wraps intrinsics that touch no memory. The wrappers are private, and reached only through an
/// [`Ifma`].
macro_rules! instructions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty = $call:expr;)+) => {$(
        #[inline(always)]
        fn $name($($argument: $type),*) -> $output {
            // SAFETY: an `Ifma` exists, so the processor has the instruction.
            unsafe { $call }
        }
    )+};
}

type Register = __m512i;

instructions! {
    fn all(x: u64) -> Register = _mm512_set1_epi64(x as i64);
    fn plus(a: Register, b: Register) -> Register = _mm512_add_epi64(a, b);
    fn minus(a: Register, b: Register) -> Register = _mm512_sub_epi64(a, b);
    fn or(a: Register, b: Register) -> Register = _mm512_or_si512(a, b);
    fn limb(a: Register) -> Register = _mm512_and_si512(a, all(LIMB));
    fn carry(a: Register) -> Register = _mm512_srai_epi64::<52>(a);
    fn up(a: Register, bits: usize) -> Register = _mm512_sllv_epi64(a, all(bits as u64));
    fn down(a: Register, bits: usize) -> Register = _mm512_srlv_epi64(a, all(bits as u64));
    fn add_low(t: Register, a: Register, b: Register) -> Register = _mm512_madd52lo_epu64(t, a, b);
    fn add_high(t: Register, a: Register, b: Register) -> Register = _mm512_madd52hi_epu64(t, a, b);
    fn negative(a: Register) -> Mask = _mm512_cmplt_epi64_mask(a, all(0));
    fn same(among: Mask, a: Register, b: Register) -> Mask = _mm512_mask_cmpeq_epi64_mask(among, a, b);
    fn blend(mask: Mask, a: Register, b: Register) -> Register = _mm512_mask_blend_epi64(mask, b, a);
    fn evens(a: Register, b: Register) -> Register = _mm512_unpacklo_epi64(a, b);
    fn odds(a: Register, b: Register) -> Register = _mm512_unpackhi_epi64(a, b);
}

/// Passes each limb's excess, which may be negative, to the next. The top limb keeps the sign.
#[inline(always)]
fn carried<const L: usize>(mut a: [Register; L]) -> [Register; L] {
    unrolled!(i in ..L - 1 => {
        a[i + 1] = plus(a[i + 1], carry(a[i]));
        a[i] = limb(a[i]);
    });
    a
}

/// The same integers in limbs of another width. Bits above the new width are left for the caller.
#[inline(always)]
fn regrouped<const FROM: usize, const TO: usize>(
    limbs: [Register; FROM],
    from_bits: usize,
    to_bits: usize,
) -> [Register; TO] {
    let mut out = [all(0); TO];
    unrolled!(i in ..TO => {
        let (first, skipped) = (i * to_bits / from_bits, i * to_bits % from_bits);
        out[i] = down(limbs[first], skipped);
        unrolled!(k in ..2 => {
            let filled = (k + 1) * from_bits - skipped;
            if filled < to_bits && first + k + 1 < FROM {
                out[i] = or(out[i], up(limbs[first + k + 1], filled));
            }
        });
    });
    out
}

impl<const N: usize, const L: usize> Ifma<N, L> {
    pub(super) fn new(instructions: Instructions, p: &[u64; N]) -> Self {
        const { assert!(N.is_multiple_of(2) && L <= 8) };
        assert_eq!(instructions.0, Set::Ifma);
        Self {
            p: std::array::from_fn(|i| bits_at(p, BITS * i) & LIMB),
            negated_inverse: negated_inverse(p[0]) & LIMB,
        }
    }

    /// A product whose limbs still hold their carries.
    ///
    /// Each column accumulates at most 4L halves of products, and so stays below 2^58; carries are
    /// propagated only at the end. Round i of the Montgomery reduction clears column i with a
    /// multiple of p. It comes after row i + 1 of a·b, so that the dependency chain from one
    /// multiple to the next never waits for a row.
    #[inline(always)]
    fn columns(&self, a: [Register; L], b: [Register; L]) -> [Register; L] {
        let mut columns = [all(0); 16];
        let t = &mut columns;
        macro_rules! add_row {
            ($i:expr) => {
                unrolled!(j in ..L => {
                    t[$i + j] = add_low(t[$i + j], a[j], b[$i]);
                    t[$i + j + 1] = add_high(t[$i + j + 1], a[j], b[$i]);
                })
            };
        }
        add_row!(0);
        unrolled!(i in ..L => {
            let multiple = add_low(all(0), t[i], all(self.negated_inverse));
            if i + 1 < L {
                add_row!(i + 1);
            }
            // The low half of the multiple times p[0] only rounds the column up to whole limbs.
            t[i + 1] = plus(t[i + 1], carry(plus(t[i], all(LIMB))));
            unrolled!(j in ..L => {
                if j > 0 {
                    t[i + j] = add_low(t[i + j], multiple, all(self.p[j]));
                }
                t[i + j + 1] = add_high(t[i + j + 1], multiple, all(self.p[j]));
            });
        });
        let mut out = a;
        unrolled!(i in ..L => { out[i] = t[L + i] });
        out
    }
}

#[inline(never)]
#[target_feature(enable = "avx512f,avx512ifma,avx512vbmi2,bmi2")]
fn with_features<T>(work: impl FnOnce() -> T) -> T {
    work()
}

impl<const N: usize, const L: usize> Arithmetic<N> for Ifma<N, L> {
    type Vector = [Register; L];
    type Factor = Self::Vector;
    const LANES: usize = 8;

    #[inline(always)]
    fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: `new` was shown that the processor has these features.
        unsafe { with_features(work) }
    }

    #[inline(always)]
    fn splat(&self, integer: &[u64; N]) -> Self::Vector {
        let mut out = [all(0); L];
        unrolled!(i in ..L => { out[i] = all(bits_at(integer, BITS * i) & LIMB) });
        out
    }

    /// Two words of the even lanes fill one register, and the same of the odd lanes another.
    /// Interleaving those gives a register for each word.
    #[inline(always)]
    fn load(&self, from: &[[u64; N]], stride: usize) -> Self::Vector {
        assert!(stride <= from.len() && 7 * stride < from.len());
        let mut words = [all(0); N];
        unrolled!(pair in ..N / 2 => {
            let mut sides = [all(0); 2];
            unrolled!(side in ..2 => {
                let at = |k: usize| from.as_ptr().wrapping_add((2 * k + side) * stride).cast::<__m128i>();
                // SAFETY: the processor has AVX-512, lane 7's element is in the slice, and each
                // element has N / 2 pairs of words.
                sides[side] = unsafe {
                    let x = _mm512_castsi128_si512(_mm_loadu_si128(at(0).add(pair)));
                    let x = _mm512_inserti32x4::<1>(x, _mm_loadu_si128(at(1).add(pair)));
                    let x = _mm512_inserti32x4::<2>(x, _mm_loadu_si128(at(2).add(pair)));
                    _mm512_inserti32x4::<3>(x, _mm_loadu_si128(at(3).add(pair)))
                };
            });
            words[2 * pair] = evens(sides[0], sides[1]);
            words[2 * pair + 1] = odds(sides[0], sides[1]);
        });
        let mut out: Self::Vector = regrouped(words, 64, BITS);
        unrolled!(i in ..L => { out[i] = limb(out[i]) });
        out
    }

    #[inline(always)]
    fn store(&self, a: Self::Vector, to: &mut [[u64; N]], stride: usize) {
        assert!(stride <= to.len() && 7 * stride < to.len());
        let (words, first): ([Register; N], _) = (regrouped(a, BITS, 64), to.as_mut_ptr());
        unrolled!(pair in ..N / 2 => {
            let (low, high) = (words[2 * pair], words[2 * pair + 1]);
            let sides = [evens(low, high), odds(low, high)];
            unrolled!(side in ..2 => {
                let at = |k: usize| first.wrapping_add((2 * k + side) * stride).cast::<__m128i>();
                // SAFETY: as in `load`, and the slice is borrowed exclusively.
                unsafe {
                    _mm_storeu_si128(at(0).add(pair), _mm512_castsi512_si128(sides[side]));
                    _mm_storeu_si128(at(1).add(pair), _mm512_extracti32x4_epi32::<1>(sides[side]));
                    _mm_storeu_si128(at(2).add(pair), _mm512_extracti32x4_epi32::<2>(sides[side]));
                    _mm_storeu_si128(at(3).add(pair), _mm512_extracti32x4_epi32::<3>(sides[side]));
                }
            });
        });
    }

    #[inline(always)]
    fn widen(&self, a: Self::Vector) -> Self::Vector {
        let (s, mut out) = (BITS * L - 64 * N, a);
        unrolled!(i in ..L => {
            out[i] = limb(up(a[i], s));
            if i > 0 {
                out[i] = or(out[i], down(a[i - 1], BITS - s));
            }
        });
        out
    }

    #[inline(always)]
    fn product(&self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        carried(self.columns(a, b))
    }

    #[inline(always)]
    fn mul(&self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        self.reduce(self.columns(a, b))
    }

    #[inline(always)]
    fn factor(&self, a: Self::Vector) -> Self::Factor {
        self.widen(a)
    }

    #[inline(always)]
    fn scale(&self, a: &Self::Factor, b: Self::Vector) -> Self::Vector {
        self.mul(*a, b)
    }

    #[inline(always)]
    fn sum(&self, mut a: Self::Vector, b: Self::Vector) -> Self::Vector {
        unrolled!(i in ..L => { a[i] = plus(a[i], b[i]) });
        carried(a)
    }

    #[inline(always)]
    fn difference(&self, mut a: Self::Vector, b: Self::Vector) -> Self::Vector {
        unrolled!(i in ..L => { a[i] = minus(plus(a[i], all(self.p[i])), b[i]) });
        carried(a)
    }

    /// Unlike the others, this accepts limbs whose carries have not been propagated.
    #[inline(always)]
    fn reduce(&self, a: Self::Vector) -> Self::Vector {
        let mut p = a;
        unrolled!(i in ..L => { p[i] = all(self.p[i]) });
        self.sub(a, p)
    }

    #[inline(always)]
    fn sub(&self, mut a: Self::Vector, b: Self::Vector) -> Self::Vector {
        unrolled!(i in ..L => { a[i] = minus(a[i], b[i]) });
        // The sign needs the carries, but the limbs can wait for theirs until p has been added.
        let below = negative(carried(a)[L - 1]);
        unrolled!(i in ..L => { a[i] = blend(below, plus(a[i], all(self.p[i])), a[i]) });
        carried(a)
    }

    #[inline(always)]
    fn add(&self, mut a: Self::Vector, b: Self::Vector) -> Self::Vector {
        unrolled!(i in ..L => { a[i] = plus(a[i], b[i]) });
        self.reduce(a)
    }

    #[inline(always)]
    fn equal(&self, a: Self::Vector, b: Self::Vector) -> Mask {
        let mut mask = Mask::MAX;
        unrolled!(i in ..L => { mask = same(mask, a[i], b[i]) });
        mask
    }

    #[inline(always)]
    fn select(&self, mask: Mask, a: Self::Vector, mut b: Self::Vector) -> Self::Vector {
        unrolled!(i in ..L => { b[i] = blend(mask, a[i], b[i]) });
        b
    }
}
