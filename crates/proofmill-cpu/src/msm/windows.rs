//! Signed digits, by Booth's recoding.

use std::ops::Range;

use super::Term;
use crate::field::bits_at;

/// Some consecutive bits of the magnitudes, and the buckets of their digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Window {
    pub(super) first_bit: usize,
    /// The greatest digit, which is also the number of buckets.
    pub(super) max_digit: usize,
    /// The bucket of the digit 1. The others follow it.
    pub(super) first_bucket: usize,
}

impl Window {
    /// Splits magnitudes of this many bits into `count` nearly equal windows, and returns those in
    /// the range `which`. The top window includes one extra zero bit, so it never carries.
    pub(super) fn cover(bits: usize, count: usize, which: Range<usize>) -> Vec<Self> {
        let edge = |window: usize| window * (bits + 1) / count;
        Self::consecutive(which.map(|i| (edge(i), 1 << (edge(i + 1) - edge(i) - 1))))
    }

    /// Windows with these first bits and greatest digits, whose buckets follow each other.
    pub(super) fn consecutive(shapes: impl Iterator<Item = (usize, usize)>) -> Vec<Self> {
        let mut end = 0;
        let window = |(first_bit, max_digit)| {
            end += max_digit;
            Self { first_bit, max_digit, first_bucket: end - max_digit }
        };
        shapes.map(window).collect()
    }

    pub(super) fn buckets(windows: &[Self]) -> usize {
        windows.last().map_or(0, |last| last.first_bucket + last.max_digit)
    }

    /// The sign and bucket of a term's digit, unless that is zero.
    ///
    /// The digit is the window's bits as a two's-complement number, plus the bit below them. A
    /// window's top bit counts as negative, and the next window makes up for it, so no digit
    /// depends on another.
    #[inline(always)]
    pub(super) fn digit(&self, term: &Term<'_>) -> Option<(bool, usize)> {
        let bits = match self.first_bit {
            0 => term.magnitude[0] << 1,
            first => bits_at(term.magnitude, first - 1),
        } as usize;
        let negative = bits & (2 * self.max_digit) != 0;
        let rest = (bits ^ usize::from(negative).wrapping_neg()) & (2 * self.max_digit - 1);
        (rest != 0).then(|| (negative != term.negative, self.first_bucket + (rest - 1) / 2))
    }
}
