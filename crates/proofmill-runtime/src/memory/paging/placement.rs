//! How slots are split into pages, and which GPU each page belongs on.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

/// The assignment of pages to GPUs repeats after this many pages, so shares are exact to 1/256.
const PERIOD: usize = 256;

/// When a placement was last used, by the page table's LRU clock.
#[derive(Clone, Debug, Default)]
pub(super) struct LastUse(Arc<AtomicU64>);

impl LastUse {
    pub(super) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn set(&self, time: u64) {
        self.0.store(time, Ordering::Relaxed);
    }
}

/// The page size of slots, and the GPU of each page. A page is contiguous, and spills as a whole.
///
/// A page's GPU depends only on its number, so the slots of one placement line up. Everything made
/// with a placement or its clones shares one LRU time: using any of it counts as using all of it.
#[derive(Clone, Debug)]
pub struct Placement {
    pub(in crate::memory) page_bytes: usize,
    owners: Arc<[usize]>,
    pub(super) last_use: LastUse,
}

impl Placement {
    /// Each slot is one page, on this GPU.
    pub fn on(gpu: usize) -> Self {
        Self { page_bytes: usize::MAX, owners: [gpu].into(), last_use: LastUse::default() }
    }

    /// Pages of this size are dealt to the GPUs, in proportion to their shares. They are
    /// interleaved, so that working through a slot in order keeps every GPU busy.
    pub fn sharded(page_bytes: usize, shares: &[f64]) -> Self {
        let mut dealt = vec![0.5; shares.len()];
        // Sainte-Laguë's rule keeps every prefix close to the proportions.
        let deal = |_| {
            let turn = |gpu: usize| dealt[gpu] / shares[gpu].max(0.0);
            let gpu = (0..shares.len()).min_by(|&a, &b| turn(a).total_cmp(&turn(b)));
            gpu.inspect(|&gpu| dealt[gpu] += 1.0).unwrap_or(0)
        };
        Self { owners: (0..PERIOD).map(deal).collect(), ..Self::on(0) }.with_page_bytes(page_bytes)
    }

    /// The same GPUs, with pages of another size, which is at least one byte.
    pub fn with_page_bytes(&self, page_bytes: usize) -> Self {
        Self { page_bytes: page_bytes.max(1), ..self.clone() }
    }

    /// Each slot is one page on this GPU, and shares this placement's LRU time.
    pub(in crate::memory) fn only_on(&self, gpu: usize) -> Self {
        Self { last_use: self.last_use.clone(), ..Self::on(gpu) }
    }

    /// The GPU that the page with this number belongs on.
    pub fn owner(&self, page: usize) -> usize {
        self.owners[page % self.owners.len()]
    }
}
