//! The windows of Pippenger's method.

use std::ops::RangeInclusive;

/// A window's buckets must fit the sort's two passes.
pub(crate) const WINDOW_BITS: RangeInclusive<u32> = 2..=22;
/// A sorted entry has seven bits for its row in a table of multiples.
pub(crate) const MAX_TABLE_ROWS: usize = 128;

/// How a scalar is cut into `count` signed digits of `bits` each. The CPU back end chooses windows
/// for each slice, so its plans have no bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Windows {
    pub(crate) bits: u32,
    pub(crate) count: usize,
    /// How many sets of buckets there are: without a table, one for each window. Row t of a table
    /// has 2^(t·sets·bits) times each base, so window w can use row w / sets and set w mod sets.
    pub(crate) sets: usize,
    /// How many vectors of scalars there are. Each has its own buckets in every set.
    pub(crate) batch: usize,
}

impl Windows {
    /// A scalar above r/2 is negated first, which frees its top bit for the last digit's carry.
    pub(crate) fn new(scalar_bits: u32, bits: u32, max_rows: usize) -> Self {
        let count = scalar_bits.div_ceil(bits) as usize;
        Self { bits, count, sets: count.div_ceil(max_rows.clamp(1, MAX_TABLE_ROWS)), batch: 1 }
    }

    /// The rows of the table that it needs, of which the first is the bases themselves.
    pub(crate) fn rows(self) -> usize {
        self.count.div_ceil(self.sets)
    }

    pub(crate) fn log_buckets(self) -> u32 {
        self.bits - 1
    }

    /// The buckets of all sets and vectors.
    pub(crate) fn buckets(self) -> usize {
        (self.sets * self.batch) << self.log_buckets()
    }
}
