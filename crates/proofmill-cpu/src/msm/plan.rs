//! Choosing the windows, and dividing an MSM into tasks for the threads.

use std::ops::Range;

use super::{
    Terms,
    terms::{BLOCK, CLASSES, blocks},
    windows::Window,
};

const WIDEST_WINDOW: usize = 20;

// Costs, in additions. They are estimates, checked on one core of a Xeon (Emerald Rapids) with IFMA
// against fixed windows at 2^14, 2^18 and 2^20.
/// A bucket: its first point is free, and folding it takes two additions.
const BUCKET: f64 = 1.25;
/// A task, whose last batches are nearly empty and still take an inversion each.
const TASK: f64 = 1000.0;
/// Buckets up to this many bytes stay in a core's own cache.
const CACHE: f64 = (1 << 20) as f64;
/// The extra cost of an addition, from cache misses, for each doubling of the buckets beyond that.
const MISSES: f64 = 0.04;

/// The terms of one class in a range, for some windows, with buckets of their own.
pub(super) struct Task {
    pub(super) class: usize,
    pub(super) scalars: Range<usize>,
    pub(super) windows: Vec<Window>,
    pub(super) additions: usize,
}

/// The windows are split into groups and the terms into chunks. A task is one group on one chunk.
#[derive(Clone, Copy, Debug)]
struct Grid {
    windows: usize,
    groups: usize,
    chunks: usize,
}

impl Grid {
    /// The grid that is expected to finish first. Windows are grouped when they are too small to be
    /// tasks, and terms are split only when there are too few windows to keep the threads even.
    fn best(terms: usize, bits: usize, threads: usize, point_bytes: usize) -> Self {
        let time = |grid: &Self| {
            let (narrow, wider) = ((bits + 1) / grid.windows, (bits + 1) % grid.windows);
            let buckets = ((grid.windows + wider) << (narrow - 1)) as f64 / grid.windows as f64;
            let windows = grid.windows.div_ceil(grid.groups) as f64;
            let doublings = (windows * buckets * point_bytes as f64 / CACHE).max(1.0).log2();
            let additions = terms.div_ceil(grid.chunks) as f64 * (1.0 + MISSES * doublings);
            let rounds = (grid.groups * grid.chunks).div_ceil(threads) as f64;
            rounds * (windows * (additions + BUCKET * buckets) + TASK)
        };
        // Only widths near the logarithm of a chunk's terms can win.
        let widest = (terms.ilog2() as usize + 2).min(WIDEST_WINDOW);
        let narrowest = ((terms / threads).max(1).ilog2() as usize).saturating_sub(6).clamp(2, 12);
        let counts = (bits + 1).div_ceil(widest)..=(bits + 1).div_ceil(narrowest);
        let grids = counts.flat_map(|windows| {
            let max_chunks = (8 * threads / windows).min(threads).min(terms / BLOCK).max(1);
            let grouped = [1, threads.min(windows)].map(|groups| (groups, 1));
            let shapes = grouped.into_iter().chain((1..=max_chunks).map(move |n| (windows, n)));
            shapes.map(move |(groups, chunks)| Self { windows, groups, chunks })
        });
        let timed = grids.map(|grid| (time(&grid), grid));
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the range of widths isn't empty").1
    }
}

/// Tasks that together cover every digit of a range of scalars once, starting with the widest
/// class.
pub(super) fn tasks(terms: &Terms, scalars: &Range<usize>, point_bytes: usize) -> Vec<Task> {
    let (mut tasks, blocks) = (Vec::new(), blocks(scalars));
    for class in (1..CLASSES).rev() {
        let (mut count, mut bits) = (0, 0);
        let before = blocks.clone().map(|block| {
            let own = terms.run(class, block, scalars).len();
            (count, bits) = (count + own, bits.max(terms.bits(class, block)));
            count - own
        });
        let before: Vec<usize> = before.collect();
        if count == 0 {
            continue;
        }
        let Grid { windows, groups, chunks } =
            Grid::best(count, bits, rayon::current_num_threads(), point_bytes);
        let edge = |chunk: usize| {
            let block = before.partition_point(|&terms| terms < chunk * count / chunks);
            ((blocks.start + block) * BLOCK).clamp(scalars.start, scalars.end)
        };
        // Tasks that run together read the same points, and so share them in the L3 cache.
        for (chunk, group) in (0..chunks).flat_map(|i| (0..groups).map(move |j| (i, j))) {
            let which = group * windows / groups..(group + 1) * windows / groups;
            tasks.push(Task {
                class,
                scalars: edge(chunk)..edge(chunk + 1),
                additions: count.div_ceil(chunks) * which.len(),
                windows: Window::cover(bits, windows, which),
            });
        }
    }
    tasks
}
