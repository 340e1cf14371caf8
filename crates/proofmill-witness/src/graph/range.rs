//! Intervals of integers, which tell what type a value needs.

use crate::field::Wide;

/// No bound is longer than this. Three such integers add up to less than either modulus, so that equal
/// elements with ranges are equal as integers, and compare as integers do.
pub(crate) const MAX_BITS: u32 = 252;

/// The signed integers from `low` to `high`. An element *has* a range if it is congruent to one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub(crate) low: Wide,
    pub(crate) high: Wide,
}

pub(super) fn min(a: Wide, b: Wide) -> Wide {
    std::cmp::min_by_key(a, b, Wide::signed_key)
}

pub(super) fn max(a: Wide, b: Wide) -> Wide {
    std::cmp::max_by_key(a, b, Wide::signed_key)
}

impl Range {
    pub(crate) const BIT: Self = Self { low: Wide::ZERO, high: Wide::ONE };

    /// `None` if it would be too wide.
    pub(crate) fn new(low: Wide, high: Wide) -> Option<Self> {
        Some(Self { low, high }).filter(|range| range.bits() <= MAX_BITS)
    }

    /// The natural numbers of up to so many bits.
    pub(crate) fn of_bits(bits: u32) -> Option<Self> {
        (bits <= MAX_BITS).then(|| Self { low: Wide::ZERO, high: Wide::mask(bits) })
    }

    /// The length of its largest magnitude.
    pub(crate) fn bits(self) -> u32 {
        self.low.magnitude_bits().max(self.high.magnitude_bits())
    }

    pub(crate) fn is_natural(self) -> bool {
        !self.low.is_negative()
    }

    pub(crate) fn is_word(self) -> bool {
        self.bits() < 64
    }

    pub(crate) fn is_within(self, other: Self) -> bool {
        self.union(other) == other
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self { low: min(self.low, other.low), high: max(self.high, other.high) }
    }

    /// The same, widened to a whole number of bits so that it stands for a class of ranges.
    pub(crate) fn class(self) -> Self {
        let high = Wide::mask(self.bits());
        Self { low: if self.is_natural() { Wide::ZERO } else { -high }, high }
    }

    pub(crate) fn plus(self, other: Self) -> Option<Self> {
        Self::new(self.low + other.low, self.high + other.high)
    }

    pub(crate) fn negated(self) -> Self {
        Self { low: -self.high, high: -self.low }
    }

    pub(crate) fn times(self, other: Self) -> Option<Self> {
        if self.bits() + other.bits() > 254 {
            return None;
        }
        let corners = [self.low, self.high].map(|a| [a * other.low, a * other.high]);
        let corners = corners.as_flattened().iter().copied();
        Self::new(corners.clone().reduce(min)?, corners.reduce(max)?)
    }
}
