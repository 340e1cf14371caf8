//! Summing points into buckets, in batches of affine additions.
//!
//! A bucket holds at most one point. A point for an empty bucket is stored there. A point for a
//! full bucket is paired with the one in it, which empties the bucket, and the pair joins the
//! batch. Their sum is later sent to the bucket like any other point. So the additions of a batch
//! never depend on each other, however the points are spread: a crowded bucket is summed as a tree,
//! in full batches.

use super::{Kernel, Point, adder::Adder};
use crate::{OutOfMemory, Scratch, field::Arithmetic, scratch::prefetch};

/// The entries that are taken at once, and so the usual size of a batch. With IFMA, inverting is
/// then under a twentieth of the work, and the batch still leaves most of L2 to the buckets.
const BATCH: usize = 1024;

const EMPTY: u8 = 0;
/// A full bucket's state is this, plus 1 if it stands for the negative of its point.
const FULL: u8 = 2;

pub(super) struct Buckets<const N: usize, const D: usize> {
    pub(super) points: Scratch<Point<N, D>>,
    states: Scratch<u8>,
}

impl<const N: usize, const D: usize> Buckets<N, D> {
    pub(super) fn new(len: usize) -> Result<Self, OutOfMemory> {
        Ok(Self { points: Scratch::new(len)?, states: Scratch::new(len)? })
    }

    pub(super) fn empty(&mut self) {
        self.states.fill(EMPTY);
    }

    /// Whether a bucket's point is to be negated, or None if the bucket is empty.
    #[inline(always)]
    pub(super) fn sign(&self, bucket: usize) -> Option<bool> {
        let state = self.states[bucket];
        (state != EMPTY).then_some(state != FULL)
    }
}

/// One thread's working memory.
pub(super) struct Batch<A: Arithmetic<N>, const N: usize, const D: usize> {
    adder: Adder<A, N, D>,
    /// For each pair, twice its bucket plus 1 if its sum is to be negated.
    targets: Scratch<u32>,
    /// Points that are waiting: each one's index, and its target in the same encoding.
    entries: Scratch<[u32; 2]>,
}

impl<A: Arithmetic<N>, const N: usize, const D: usize> Batch<A, N, D> {
    /// For work of about this many additions.
    pub(super) fn new(additions: usize) -> Result<Self, OutOfMemory> {
        let entries = (additions / 4).clamp(32, BATCH);
        let pairs = entries + entries / 2;
        Ok(Self {
            adder: Adder::new(pairs)?,
            targets: Scratch::new(pairs)?,
            entries: Scratch::new(entries)?,
        })
    }
}

/// Points being added to buckets, which are right only after [`finish`](Self::finish).
pub(super) struct Filling<'a, A: Arithmetic<N>, const N: usize, const D: usize> {
    kernel: &'a Kernel<'a, A, N, D>,
    batch: &'a mut Batch<A, N, D>,
    buckets: &'a mut Buckets<N, D>,
    points: &'a [Point<N, D>],
    entries: usize,
    pairs: usize,
    upcoming: &'a [[u64; 32]],
}

impl<'a, A: Arithmetic<N>, const N: usize, const D: usize> Filling<'a, A, N, D> {
    pub(super) fn new(
        kernel: &'a Kernel<'a, A, N, D>,
        batch: &'a mut Batch<A, N, D>,
        buckets: &'a mut Buckets<N, D>,
        points: &'a [Point<N, D>],
    ) -> Self {
        assert!(u32::try_from(points.len().max(2 * buckets.points.len())).is_ok());
        Self { kernel, batch, buckets, points, entries: 0, pairs: 0, upcoming: &[] }
    }

    /// Registers memory that the caller will read soon, to be prefetched during the next batches.
    pub(super) fn expect(&mut self, upcoming: &'a [u64]) {
        self.upcoming = upcoming.as_chunks().0;
    }

    /// Adds one of the points, or its negative, to a bucket.
    #[inline(always)]
    pub(super) fn add(&mut self, point: usize, negative: bool, bucket: usize) {
        self.batch.entries[self.entries] = [point as u32, 2 * bucket as u32 + u32::from(negative)];
        self.entries += 1;
        if self.entries == self.batch.entries.len() {
            self.admit();
        }
    }

    pub(super) fn finish(mut self) {
        self.admit();
        while self.pairs > 0 {
            self.sum_pairs();
        }
    }

    /// Takes the waiting entries to their buckets, once the batch has room for a pair from each.
    fn admit(&mut self) {
        while self.pairs + self.entries > self.batch.targets.len() {
            self.sum_pairs();
        }
        self.kernel.field.enter(
            #[inline(always)]
            || {
                let Batch { adder, targets, entries } = &mut *self.batch;
                let mut places =
                    Places::new(self.buckets, &mut adder.pairs, &mut adder.subtracts, targets);
                places.count = self.pairs;
                for &[point, target] in &entries[..self.entries] {
                    let point = &self.points[point as usize];
                    if !is_infinity(point) {
                        places.arrive(point, target);
                    }
                }
                (self.entries, self.pairs) = (0, places.count);
            },
        );
    }

    /// Sums the batch, and sends the sums to their buckets, which may start the next batch. While
    /// the multiplier is busy, memory fetches what the waiting entries will need.
    fn sum_pairs(&mut self) {
        self.kernel.field.enter(
            #[inline(always)]
            || {
                let Batch { adder, targets, entries } = &mut *self.batch;
                let (points, buckets) = (self.points.as_ptr(), self.buckets.points.as_ptr());
                let (waiting, last) = (&entries[..self.entries], (self.pairs - 1) / A::LANES);
                adder.add(
                    self.kernel,
                    self.pairs,
                    #[inline(always)]
                    |vector| {
                        for _ in 0..A::LANES.div_ceil(4) {
                            if let Some(lines) = self.upcoming.split_off_first() {
                                prefetch(lines);
                            }
                        }
                        let next = waiting.iter().skip((last - vector) * A::LANES).take(A::LANES);
                        for &[point, target] in next {
                            prefetch(points.wrapping_add(point as usize));
                            prefetch(buckets.wrapping_add(target as usize / 2));
                        }
                    },
                );
                let mut places =
                    Places::new(self.buckets, &mut adder.pairs, &mut adder.subtracts, targets);
                for (i, sum) in adder.sums[..self.pairs].iter().enumerate() {
                    // A sum makes at most one pair, so new targets overwrite only those already read.
                    if adder.cancelled[i / A::LANES] >> (i % A::LANES) & 1 == 0 {
                        places.arrive(sum, places.targets[i]);
                    }
                }
                self.pairs = places.count;
            },
        );
    }
}

#[inline(always)]
pub(super) fn is_infinity<const N: usize, const D: usize>(point: &Point<N, D>) -> bool {
    point[0][0][0] == 0 && *point == [[[0; N]; D]; 2]
}

/// The buckets and the batch, as plain slices that stay in registers.
struct Places<'a, const N: usize, const D: usize> {
    points: &'a mut [Point<N, D>],
    states: &'a mut [u8],
    pairs: &'a mut [[Point<N, D>; 2]],
    subtracts: &'a mut [u8],
    targets: &'a mut [u32],
    count: usize,
}

impl<'a, const N: usize, const D: usize> Places<'a, N, D> {
    #[inline(always)]
    fn new(
        buckets: &'a mut Buckets<N, D>,
        pairs: &'a mut [[Point<N, D>; 2]],
        subtracts: &'a mut [u8],
        targets: &'a mut [u32],
    ) -> Self {
        let (points, len) = (&mut buckets.points[..], targets.len());
        let states = &mut buckets.states[..points.len()];
        Self {
            points,
            states,
            pairs: &mut pairs[..len],
            subtracts: &mut subtracts[..len],
            targets,
            count: 0,
        }
    }

    /// No single point is ever negated: ±P ± Q is computed as Q + P or Q − P, and carries Q's sign.
    #[inline(always)]
    fn arrive(&mut self, point: &Point<N, D>, target: u32) {
        let (bucket, state) = (target as usize / 2, FULL + (target & 1) as u8);
        let occupant = self.states[bucket];
        if occupant == EMPTY {
            self.points[bucket] = *point;
            self.states[bucket] = state;
        } else {
            self.pairs[self.count][0] = *point;
            self.pairs[self.count][1] = self.points[bucket];
            self.subtracts[self.count] = occupant ^ state;
            self.targets[self.count] = target;
            self.states[bucket] = EMPTY;
            self.count += 1;
        }
    }
}
