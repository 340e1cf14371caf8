//! A best-fit allocator for the arena, the block that an exclusive job's buffers share.

use std::{collections::BTreeMap, ops::Range};

/// The size of each free range, by its start. Adjacent ranges are always merged.
pub(super) struct FreeRanges(BTreeMap<usize, usize>);

impl FreeRanges {
    pub(super) fn new(size: usize) -> Self {
        Self(BTreeMap::from([(0, size)]))
    }

    /// Allocates from the smallest range that fits, which keeps large ranges whole.
    pub(super) fn take(&mut self, size: usize) -> Option<usize> {
        let fitting = self.0.iter().filter(|&(_, &free)| free >= size);
        let (&start, &free) = fitting.min_by_key(|&(_, &free)| free)?;
        self.0.remove(&start);
        if free > size {
            self.0.insert(start + size, free - size);
        }
        Some(start)
    }

    pub(super) fn give_back(&mut self, start: usize, size: usize) {
        let size = size + self.0.remove(&(start + size)).unwrap_or(0);
        match self.0.range_mut(..start).next_back() {
            Some((&before, free)) if before + *free == start => *free += size,
            _ => _ = self.0.insert(start, size),
        }
    }

    /// The allocated ranges, in a block of this size.
    pub(super) fn taken(&self, size: usize) -> Vec<Range<usize>> {
        let starts = [0].into_iter().chain(self.0.iter().map(|(start, free)| start + free));
        let ranges = starts.zip(self.0.keys().chain([&size])).map(|(start, &end)| start..end);
        ranges.filter(|range| !range.is_empty()).collect()
    }

    pub(super) fn total(&self) -> usize {
        self.0.values().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_range_is_taken_and_neighbours_merge() {
        let mut free = FreeRanges::new(100);
        let starts = [30, 10, 20, 40].map(|size| free.take(size));
        assert_eq!((starts, free.take(1)), ([0, 30, 40, 60].map(Some), None));
        free.give_back(0, 30);
        free.give_back(40, 20);
        assert_eq!(free.taken(100), [30..40, 60..100]);
        assert_eq!((free.take(31), free.take(15)), (None, Some(40)));
        free.give_back(40, 15);
        free.give_back(30, 10);
        assert_eq!((free.total(), free.take(60)), (60, Some(0)));
    }
}
