//! Pippenger's method: fill buckets by digit, then fold them into one sum for each bit.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::{
    Bases, Kernel, Point, Terms,
    buckets::{Batch, Buckets, Filling},
    plan::{self, Task},
    terms::blocks,
    windows::Window,
};
use crate::{OutOfMemory, Scratch, field::Arithmetic};

/// What a thread keeps from task to task.
struct Worker<'a, A: Arithmetic<N>, const N: usize, const D: usize> {
    kernel: &'a Kernel<'a, A, N, D>,
    batch: Batch<A, N, D>,
    /// Bucket i has the weight 2^i.
    totals: Buckets<N, D>,
}

impl<A: Arithmetic<N>, const N: usize, const D: usize> Kernel<'_, A, N, D> {
    pub(super) fn bit_sums(
        &self,
        terms: &Terms,
        bases: &Bases<'_>,
    ) -> Result<Scratch<u64>, OutOfMemory> {
        let tasks = plan::tasks(terms, &bases.scalars, size_of::<Point<N, D>>());
        let largest = |measure: fn(&Task) -> usize| tasks.iter().map(measure).max().unwrap_or(0);
        let (additions, buckets) =
            (largest(|task| task.additions), largest(|task| Window::buckets(&task.windows)));
        let bits = largest(|task| {
            task.windows.last().map_or(0, |top| top.first_bit + top.max_digit.ilog2() as usize + 1)
        });

        let next = AtomicUsize::new(0);
        let take = || tasks.get(next.fetch_add(1, Ordering::Relaxed));
        let work = |first| {
            let (batch, totals) = (Batch::new(additions)?, Buckets::new(bits)?);
            let (mut worker, mut buckets) =
                (Worker { kernel: self, batch, totals }, Buckets::new(buckets)?);
            for task in std::iter::once(first).chain(std::iter::from_fn(take)) {
                buckets.empty();
                worker.fill(&mut buckets, task, terms, bases);
                worker.fold(&buckets, &task.windows)?;
            }
            Ok(worker)
        };
        // Waking threads takes longer than a few hundred additions.
        let total: usize = tasks.iter().map(|task| task.additions).sum();
        let threads = rayon::current_num_threads().min(tasks.len()).min(total.div_ceil(256));
        let workers = (0..threads).into_par_iter().with_max_len(1).filter_map(|_| take().map(work));
        let mut workers = workers.collect::<Result<Vec<_>, _>>()?;

        let mut out = Scratch::new(bits * 2 * D * N)?;
        if let Some(mut last) = workers.pop() {
            let each_bit = Window::consecutive((0..bits).map(|bit| (bit, 1)));
            for other in &workers {
                last.fold(&other.totals, &each_bit)?;
            }
            self.write(&last.totals, super::points_mut(&mut out));
        }
        workers.into_par_iter().for_each(drop);
        Ok(out)
    }
}

impl<A: Arithmetic<N>, const N: usize, const D: usize> Worker<'_, A, N, D> {
    fn fill(&mut self, buckets: &mut Buckets<N, D>, task: &Task, terms: &Terms, bases: &Bases<'_>) {
        let points = super::points(bases.points);
        let mut filling = Filling::new(self.kernel, &mut self.batch, buckets, points);
        let (first, map) = (bases.scalars.start, bases.map);
        for block in blocks(&task.scalars) {
            filling.expect(terms.magnitudes(task.class, block + 1));
            for &window in &task.windows {
                for term in terms.run(task.class, block, &task.scalars) {
                    let position = term.index - first;
                    let point = map.map_or(position, |map| map[position] as usize);
                    if let Some((negative, bucket)) = window.digit(&term)
                        && point < points.len()
                    {
                        filling.add(point, negative, bucket);
                    }
                }
            }
        }
        filling.finish();
    }

    /// Adds each bucket, times its digit and its window's weight, to the totals.
    ///
    /// The bucket of digit h·2^k + l is added to bucket l of one new window, and to bucket h of
    /// another that is k bits higher. That is two additions, and leaves about twice the square root
    /// of the number of buckets. It is repeated until every digit is 1. Unlike those of the usual
    /// running sums, these additions can be batched.
    fn fold(&mut self, buckets: &Buckets<N, D>, windows: &[Window]) -> Result<(), OutOfMemory> {
        let full = |window: Window| {
            let bucket = move |digit| window.first_bucket + digit - 1;
            (1..=window.max_digit)
                .filter_map(move |digit| Some((digit, bucket(digit), buckets.sign(bucket(digit))?)))
        };
        if windows.iter().all(|window| window.max_digit == 1) {
            let mut filling =
                Filling::new(self.kernel, &mut self.batch, &mut self.totals, &buckets.points);
            for &window in windows {
                full(window).for_each(|(_, point, negative)| {
                    filling.add(point, negative, window.first_bit)
                });
            }
            filling.finish();
            return Ok(());
        }

        let low_bits = |window: &Window| window.max_digit.ilog2().div_ceil(2) as usize;
        let halves = windows.iter().flat_map(|window| {
            let k = low_bits(window);
            [(window.first_bit, (1 << k) - 1), (window.first_bit + k, window.max_digit >> k)]
        });
        let mut halves = Window::consecutive(halves);
        let mut fewer = Buckets::new(Window::buckets(&halves))?;
        let mut filling = Filling::new(self.kernel, &mut self.batch, &mut fewer, &buckets.points);
        for (window, [low, high]) in windows.iter().zip(halves.as_chunks().0) {
            let k = low_bits(window);
            for (digit, point, negative) in full(*window) {
                for (half, digit) in [(low, digit & low.max_digit), (high, digit >> k)] {
                    if digit > 0 {
                        filling.add(point, negative, half.first_bucket + digit - 1);
                    }
                }
            }
        }
        filling.finish();
        halves.retain(|half| half.max_digit > 0);
        self.fold(&fewer, &halves)
    }
}
