//! Arithmetic on one element at a time, in 64-bit limbs. Its radix is R itself.

use std::hint::black_box;

use super::{Arithmetic, Mask, negated_inverse};

/// The steps that depend on the processor: one row of a schoolbook product, and the conditional
/// corrections by p.
pub(crate) trait LimbOps: Sync {
    /// Adds x·a to the integer whose limbs are `low`, then `top`. The sum must fit.
    fn add_row<const N: usize>(&self, low: &mut [u64; N], top: &mut u64, x: u64, a: &[u64; N]);

    /// a − b, plus p if that is negative.
    #[inline(always)]
    fn subtract<const N: usize>(&self, a: [u64; N], b: [u64; N], p: &[u64; N]) -> [u64; N] {
        let (difference, borrow) = subtracted(&a, &b);
        added(&difference, &select(borrow.into(), *p, [0; N])).0
    }

    /// a − p, or a if that is negative.
    #[inline(always)]
    fn reduce<const N: usize>(&self, a: [u64; N], p: &[u64; N]) -> [u64; N] {
        self.subtract(a, *p, p)
    }
}

/// What any processor can do.
pub(crate) struct Portable;

impl LimbOps for Portable {
    #[inline(always)]
    fn add_row<const N: usize>(&self, low: &mut [u64; N], top: &mut u64, x: u64, a: &[u64; N]) {
        // Two plain carry chains compile better than one that runs through the products.
        let (mut lows, mut highs) = ([0; N], [0; N]);
        unrolled!(i in ..N => { (lows[i], highs[i]) = x.carrying_mul(a[i], 0) });
        let (sum, carry) = added(low, &lows);
        let upper = added(&shifted(&sum, top.wrapping_add(carry.into())), &highs).0;
        unrolled!(i in ..N => { low[i] = if i == 0 { sum[0] } else { upper[i - 1] } });
        *top = upper[N - 1];
    }
}

/// The limbs above the lowest, and then one more.
#[inline(always)]
fn shifted<const N: usize>(low: &[u64; N], top: u64) -> [u64; N] {
    let mut out = [top; N];
    unrolled!(i in ..N - 1 => { out[i] = low[i + 1] });
    out
}

#[inline(always)]
fn add_with_carry(a: u64, b: u64, carry: bool) -> (u64, bool) {
    #[cfg(target_arch = "x86_64")]
    {
        let mut sum = 0;
        let carry = std::arch::x86_64::_addcarry_u64(carry.into(), a, b, &mut sum);
        (sum, carry != 0)
    }
    #[cfg(not(target_arch = "x86_64"))]
    a.carrying_add(b, carry)
}

#[inline(always)]
fn sub_with_borrow(a: u64, b: u64, borrow: bool) -> (u64, bool) {
    #[cfg(target_arch = "x86_64")]
    {
        let mut difference = 0;
        let borrow = std::arch::x86_64::_subborrow_u64(borrow.into(), a, b, &mut difference);
        (difference, borrow != 0)
    }
    #[cfg(not(target_arch = "x86_64"))]
    a.borrowing_sub(b, borrow)
}

#[inline(always)]
pub(super) fn added<const N: usize>(a: &[u64; N], b: &[u64; N]) -> ([u64; N], bool) {
    let (mut sum, mut carry) = ([0; N], false);
    unrolled!(i in ..N => { (sum[i], carry) = add_with_carry(a[i], b[i], carry) });
    (sum, carry)
}

#[inline(always)]
pub(super) fn subtracted<const N: usize>(a: &[u64; N], b: &[u64; N]) -> ([u64; N], bool) {
    let (mut difference, mut borrow) = ([0; N], false);
    unrolled!(i in ..N => { (difference[i], borrow) = sub_with_borrow(a[i], b[i], borrow) });
    (difference, borrow)
}

#[inline(always)]
fn select<const N: usize>(mask: Mask, a: [u64; N], mut b: [u64; N]) -> [u64; N] {
    // Hide the mask from the optimiser, which would turn it into a branch that is mispredicted half
    // the time.
    let ones = black_box(u64::from(mask).wrapping_neg());
    unrolled!(i in ..N => { b[i] ^= (a[i] ^ b[i]) & ones });
    b
}

pub(crate) struct Words<R, const N: usize> {
    ops: R,
    p: [u64; N],
    negated_inverse: u64,
}

impl<R: LimbOps, const N: usize> Words<R, N> {
    #[inline(always)]
    pub(crate) fn new(ops: R, p: &[u64; N]) -> Self {
        Self { ops, p: *p, negated_inverse: negated_inverse(p[0]) }
    }

    /// One round of Montgomery reduction, which divides by 2^64 mod p: it adds the multiple of p
    /// that clears the lowest limb, and drops that limb.
    #[inline(always)]
    fn drop_limb(&self, mut low: [u64; N], mut top: u64) -> [u64; N] {
        let multiple = low[0].wrapping_mul(self.negated_inverse);
        self.ops.add_row(&mut low, &mut top, multiple, &self.p);
        shifted(&low, top)
    }

    /// An integer that is congruent to Σ a_i·b_i/R and below Σ a_i·b_i/R + p, for Σ a_i ≤ R − p.
    ///
    /// This is Montgomery multiplication by CIOS (Koç, Acar and Kaliski). Each round adds a limb of each
    /// b times its a, and drops a limb. The total stays below Σ a_i + p ≤ R, so one more limb holds
    /// each round's sum.
    #[inline(always)]
    pub(super) fn dot<const T: usize>(&self, a: &[[u64; N]; T], b: &[[u64; N]; T]) -> [u64; N] {
        const { assert!(T <= 3) };
        let mut total = [0; N];
        unrolled!(round in ..N => {
            let mut top = 0;
            unrolled!(term in ..T => {
                // The first row is added to zeros, which the compiler can exploit in portable code.
                if round == 0 && term == 0 {
                    Portable.add_row(&mut total, &mut top, b[term][round], &a[term]);
                } else {
                    self.ops.add_row(&mut total, &mut top, b[term][round], &a[term]);
                }
            });
            total = self.drop_limb(total, top);
        });
        total
    }

    /// a/R mod p, for a reduced a. It needs no correction, since (a + (R − 1)·p)/R < p.
    #[inline(always)]
    pub(super) fn divide_by_radix(&self, mut a: [u64; N]) -> [u64; N] {
        unrolled!(_round in ..N => { a = self.drop_limb(a, 0) });
        a
    }
}

impl<R: LimbOps, const N: usize> Arithmetic<N> for Words<R, N> {
    type Vector = [u64; N];
    /// Entry i will multiply limb i of the other factor. It is a/2^(64(N − 2 − i)) mod p, except
    /// that the last is a itself.
    type Factor = [[u64; N]; N];
    const LANES: usize = 1;

    #[inline(never)]
    fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn splat(&self, integer: &[u64; N]) -> [u64; N] {
        *integer
    }

    #[inline(always)]
    fn load(&self, from: &[[u64; N]], _: usize) -> [u64; N] {
        from[0]
    }

    #[inline(always)]
    fn store(&self, a: [u64; N], to: &mut [[u64; N]], _: usize) {
        to[0] = a;
    }

    #[inline(always)]
    fn widen(&self, a: [u64; N]) -> [u64; N] {
        a
    }

    #[inline(always)]
    fn product(&self, a: [u64; N], b: [u64; N]) -> [u64; N] {
        self.dot(&[a], &[b])
    }

    #[inline(always)]
    fn factor(&self, a: [u64; N]) -> Self::Factor {
        let mut rows = [a; N];
        unrolled!(i in ..N - 2 => { rows[N - 3 - i] = self.drop_limb(rows[N - 2 - i], 0) });
        rows
    }

    /// The factor's entries are already divided by the weights of b's limbs, so this needs two
    /// rounds of reduction where `product` needs N. The first leaves less than N·p, and the second
    /// less than 2p.
    #[inline(always)]
    fn scale(&self, a: &Self::Factor, b: [u64; N]) -> [u64; N] {
        let (mut total, mut top, mut set_aside) = ([0; N], 0, 0);
        Portable.add_row(&mut total, &mut top, b[0], &a[0]);
        unrolled!(i in ..N - 2 => {
            self.ops.add_row(&mut total, &mut top, b[i + 1], &a[i + 1]);
            // The top limb can absorb only two rows, and the reduction adds a row too.
            if i.is_multiple_of(2) {
                set_aside += u128::from(std::mem::take(&mut top));
            }
        });
        total = self.drop_limb(total, top);
        let upper = set_aside + u128::from(total[N - 1]);
        (total[N - 1], top) = (upper as u64, (upper >> 64) as u64);
        self.ops.add_row(&mut total, &mut top, b[N - 1], &a[N - 1]);
        self.reduce(self.drop_limb(total, top))
    }

    #[inline(always)]
    fn sum(&self, a: [u64; N], b: [u64; N]) -> [u64; N] {
        added(&a, &b).0
    }

    #[inline(always)]
    fn difference(&self, a: [u64; N], b: [u64; N]) -> [u64; N] {
        subtracted(&added(&a, &self.p).0, &b).0
    }

    #[inline(always)]
    fn reduce(&self, a: [u64; N]) -> [u64; N] {
        self.ops.reduce(a, &self.p)
    }

    #[inline(always)]
    fn equal(&self, a: [u64; N], b: [u64; N]) -> Mask {
        let mut different = 0;
        unrolled!(i in ..N => { different |= a[i] ^ b[i] });
        (different == 0).into()
    }

    #[inline(always)]
    fn select(&self, mask: Mask, a: [u64; N], b: [u64; N]) -> [u64; N] {
        select(mask, a, b)
    }

    #[inline(always)]
    fn sub(&self, a: [u64; N], b: [u64; N]) -> [u64; N] {
        self.ops.subtract(a, b, &self.p)
    }
}
