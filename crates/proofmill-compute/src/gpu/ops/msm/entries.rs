//! A slice's sorted digits on the device, and the sizes of their parts.

use proofmill_runtime::Region;

use crate::gpu::job::workspace::Arrays;

pub(super) const DIGIT_BYTES: usize = 4;
pub(super) const ENTRY_BYTES: usize = 8;
pub(super) const COUNTER_BYTES: usize = 4;

/// What a [`Sorted`](crate::Sorted) holds: the entries, and counters of which the last is their number.
pub(super) struct Entries(pub(super) Arrays<2>);

impl Entries {
    pub(super) fn entries(&self) -> Region<'_> {
        self.0.each()[0]
    }

    pub(super) fn count(&self) -> Region<'_> {
        let all = self.0.each()[1];
        all.part(all.bytes() - COUNTER_BYTES..all.bytes())
    }

    /// How many there can be.
    pub(super) fn capacity(&self) -> usize {
        self.entries().bytes() / ENTRY_BYTES
    }
}
