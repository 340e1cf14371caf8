//! What the filter, the chains and the XYZZ additions each take.

use std::ops::Range;

use proofmill_runtime::Region;

use super::{
    bases::{Addends, Chunk},
    entries::Entries,
};
use crate::gpu::ops::launch::narrow;

/// Sorted entries, and the bases that they name.
pub(super) struct Input<'a> {
    pub(super) entries: Region<'a>,
    /// The number of entries, which stays on the device, and a bound on it.
    pub(super) count: Region<'a>,
    pub(super) max_entries: usize,
    pub(super) points: Addends<'a>,
    /// The kernels' `Bounds`.
    pub(super) bounds: [u32; 3],
}

impl<'a> Input<'a> {
    pub(super) fn new(
        entries: &'a Entries,
        slice: &Range<usize>,
        chunk: &Chunk,
        points: Addends<'a>,
    ) -> Self {
        // Both starts are below 2^31, so a position before the chunk wraps to beyond it.
        let shift = narrow(slice.start).wrapping_sub(narrow(chunk.scalars.start));
        let positions = narrow(chunk.scalars.end.min(slice.end) - chunk.scalars.start);
        let (count, max_entries) = (entries.count(), entries.capacity());
        Self {
            entries: entries.entries(),
            count,
            max_entries,
            points,
            bounds: [shift, positions, narrow(chunk.points)],
        }
    }
}
