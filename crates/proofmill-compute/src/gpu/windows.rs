//! How scalars are cut into digits, and how wide those should be.

use std::ops::RangeInclusive;

use super::cost::{FULL_ADDITION, MIXED_ADDITION};
use crate::Scalar;

/// A window's buckets must fit the sort's two passes.
pub(super) const WINDOW_BITS: RangeInclusive<u32> = 2..=21;

/// How a scalar is cut into signed digits.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub(super) bits: u32,
    pub(super) count: usize,
}

impl Windows {
    /// A scalar is below 2^(b−1) once negated if need be, which leaves the last carry its bit.
    fn new(scalar_bits: u32, bits: u32) -> Self {
        Self { bits, count: scalar_bits.div_ceil(bits) as usize }
    }

    pub(super) fn of<F: Scalar>(bits: u32) -> Self {
        Self::new(F::MODULUS_BIT_SIZE, bits)
    }

    /// Of at most `most_bits`, those `wanted`, or else those that need fewest products.
    pub(super) fn choose(
        scalar_bits: u32,
        scalars: usize,
        wanted: Option<u32>,
        most_bits: u32,
    ) -> Self {
        let least = *WINDOW_BITS.start();
        let all = (least..=most_bits).map(|bits| Self::new(scalar_bits, bits));
        let cheapest = || all.min_by(|a, b| a.products(scalars).total_cmp(&b.products(scalars)));
        let wanted = wanted.map(|bits| Self::new(scalar_bits, bits.clamp(least, most_bits)));
        wanted.or_else(cheapest).expect("there are windows")
    }

    pub(super) fn log_buckets(self) -> u32 {
        self.bits - 1
    }

    /// The buckets of all windows.
    pub(super) fn buckets(self) -> usize {
        self.count << self.log_buckets()
    }

    /// Every digit costs a mixed addition, and every bucket two full ones.
    fn products(self, scalars: usize) -> f64 {
        (self.count * scalars) as f64 * MIXED_ADDITION + self.buckets() as f64 * 2.0 * FULL_ADDITION
    }
}
