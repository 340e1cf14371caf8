//! Lists of words that share one allocation, so that a tape runs where it was read.

use std::{
    ops::{Deref, Range},
    sync::Arc,
};

/// A range of a shared vector.
#[derive(Clone, Default)]
pub(super) struct Words {
    all: Arc<Vec<u32>>,
    range: Range<usize>,
}

impl Words {
    /// Takes the first `len` words off the front, if there are that many.
    pub(super) fn split_off_front(&mut self, len: usize) -> Option<Self> {
        let start = self.range.start;
        self.range.start += (len <= self.range.len()).then_some(len)?;
        Some(Self { all: self.all.clone(), range: start..start + len })
    }
}

impl From<Vec<u32>> for Words {
    fn from(words: Vec<u32>) -> Self {
        Self { range: 0..words.len(), all: words.into() }
    }
}

impl Deref for Words {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.all[self.range.clone()]
    }
}
