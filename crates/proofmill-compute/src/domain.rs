//! Evaluation domains, and the tables that transform to and from them.

use std::iter::successors;

use ark_ff::{BigInteger, PrimeField};
use zeroize::Zeroize;

use crate::{Error, Result, error::require};

/// Which way a transform goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From coefficients in natural order to values in bit-reversed order.
    Forward,
    /// From values in bit-reversed order to coefficients in natural order.
    Inverse,
}

/// Where element i of a result goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// To position i.
    Natural,
    /// To the position whose bits are those of i reversed. The length is a power of two.
    BitReversed,
}

/// The n = 2^k points shift·ω^i, where ω has order n.
///
/// Provers disagree on ω, so it belongs to the domain and not to the field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Domain<F> {
    log_n: u32,
    root: F,
    shift: F,
}

impl<F: PrimeField> Domain<F> {
    /// The subgroup of size 2^`log_n` with ω = `generator`^((r−1)/n). snarkjs takes 5 as the
    /// generator on every curve; arkworks and bellperson take 7 on BLS12-381.
    pub fn new(log_n: u32, generator: F) -> Result<Self> {
        // Positions are 32-bit, and a coset's twiddles are numbered with one bit more.
        let max_log_n = F::TWO_ADICITY.min(31);
        if log_n > max_log_n {
            return Err(Error::Unsupported(format!(
                "a domain of 2^{log_n} points is beyond this field's 2^{max_log_n}"
            )));
        }
        let mut exponent = F::MODULUS;
        exponent.sub_with_borrow(&1u64.into());
        let root = generator.pow(exponent >> log_n);
        require!(
            log_n == 0 || root.pow([1 << (log_n - 1)]) == -F::ONE,
            "{generator} is a square, so it gives no primitive root of unity"
        );
        Ok(Self { log_n, root, shift: F::ONE })
    }

    /// The coset of the same subgroup whose first point is `shift`, which must not be zero.
    pub fn coset(self, shift: F) -> Result<Self> {
        require!(!shift.is_zero(), "a coset's shift can't be zero");
        Ok(Self { shift, ..self })
    }

    /// The number of points, n.
    pub fn size(&self) -> usize {
        1 << self.log_n
    }

    /// The logarithm of n.
    pub fn log_size(&self) -> u32 {
        self.log_n
    }

    /// ω.
    pub fn root(&self) -> F {
        self.root
    }

    /// The first point, which is 1 for a subgroup.
    pub fn shift(&self) -> F {
        self.shift
    }

    /// shift^n, which is what X^n equals at each of its points.
    pub fn shift_power(&self) -> F {
        self.shift.pow([self.size() as u64])
    }

    /// The `tree` of `kernels/ntt.cu`, which is added to a position to find its twiddles. It is n
    /// for a coset, whose twiddles form a heap, and zero for a subgroup, whose levels share one
    /// table.
    pub(crate) fn tree(&self) -> usize {
        if self.shift.is_one() { 0 } else { self.size() }
    }

    /// n for a coset, and n/2 for a subgroup.
    pub(crate) fn twiddle_count(&self) -> usize {
        self.tree().max(self.size() / 2)
    }

    /// The twiddles of the remainder tree that `kernels/ntt.cu` describes.
    ///
    /// Node b of level s has the twiddle shift^(n/2^(s+1)) times w_b, where w_b is the product of
    /// the roots of order 2^(j+2) over the bits j of b. A subgroup's table is just the w_b; a
    /// coset's has that twiddle at 2^s + b.
    pub(crate) fn twiddles(&self, direction: Direction) -> BitProducts<F> {
        // Entry j is x^(n/2^(j+1)).
        let descending = |x: F| {
            let x = if direction == Direction::Forward {
                x
            } else {
                x.inverse().expect("roots and shifts aren't zero")
            };
            let mut powers = squares(x, self.log_n as usize);
            powers.reverse();
            powers
        };
        let factors: Vec<F> = descending(self.root).into_iter().skip(1).collect();
        let leads = if self.tree() == 0 { factors.clone() } else { descending(self.shift) };
        BitProducts { first: F::ONE, leads, factors, len: self.twiddle_count() }
    }
}

/// Reverses an index of `width` bits. A width of zero leaves any index as it is.
pub(crate) fn reverse_bits(index: usize, width: u32) -> usize {
    if width == 0 { index } else { index.reverse_bits() >> (usize::BITS - width) }
}

/// x, x², x⁴ and so on.
fn squares<F: PrimeField>(x: F, count: usize) -> Vec<F> {
    // A vector that grew would leave copies behind.
    let mut all = Vec::with_capacity(count);
    all.extend(successors(Some(x), |x| Some(x.square())).take(count));
    all
}

/// The table whose entry 0 is `first`, and whose entry i is `leads[t]` times the product of
/// `factors[j]` over the set bits j of i below its top bit t. It is cleared when dropped, since powers
/// may be secret.
pub(crate) struct BitProducts<F: Zeroize> {
    pub(crate) first: F,
    pub(crate) leads: Vec<F>,
    pub(crate) factors: Vec<F>,
    pub(crate) len: usize,
}

impl<F: Zeroize> Drop for BitProducts<F> {
    fn drop(&mut self) {
        self.leads
            .iter_mut()
            .chain(&mut self.factors)
            .chain([&mut self.first])
            .for_each(F::zeroize);
    }
}

impl<F: PrimeField> BitProducts<F> {
    pub(crate) fn entry(&self, index: usize) -> F {
        let Some(top) = index.checked_ilog2() else { return self.first };
        let set = (0..top as usize).filter(|bit| index >> bit & 1 == 1);
        set.fold(self.leads[top as usize], |product, bit| product * self.factors[bit])
    }

    /// The first `len` entries, a power of two of them.
    pub(crate) fn prefix(&self, len: usize) -> Self {
        let leads = self.leads[..len.ilog2() as usize].to_vec();
        Self { first: self.first, leads, factors: self.factors.clone(), len }
    }

    /// The twiddles of the subtree below a node, laid out as those of a coset of 2^`levels` points.
    /// Node b of its level s is node `node`·2^s + b of the whole tree.
    pub(crate) fn subtree(&self, node: usize, levels: u32) -> Self {
        let leads = (0..levels).map(|level| self.entry(node << level)).collect();
        Self { first: F::ONE, leads, factors: self.factors.clone(), len: 1 << levels }
    }

    /// first·ratio^i.
    pub(crate) fn powers(first: F, ratio: F, len: usize) -> Self {
        let factors = squares(ratio, len.next_power_of_two().ilog2() as usize);
        Self { first, leads: factors.iter().map(|&factor| first * factor).collect(), factors, len }
    }
}
