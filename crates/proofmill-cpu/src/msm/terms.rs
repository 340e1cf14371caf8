//! Scalars as signs and magnitudes, grouped by size.
//!
//! Witnesses are mostly bits and small numbers. Each size gets windows of its own, so a small scalar
//! costs nothing in the windows that it doesn't reach, and a zero costs nothing at all.

use std::ops::Range;

use rayon::prelude::*;

use crate::{OutOfMemory, Scratch, scratch::clear};

/// Scalars are sorted into classes in blocks of this many. A position and a sign then fit 16 bits.
pub(super) const BLOCK: usize = 1 << 10;

/// The most bits that a magnitude has in each class. The first class is the zeros.
const CLASS_BITS: [usize; 5] = [0, 1, 16, 64, usize::MAX];
pub(super) const CLASSES: usize = CLASS_BITS.len();

/// A scalar that isn't zero.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    /// Its place among the scalars.
    pub index: usize,
    /// Whether it is the negative of its magnitude.
    pub negative: bool,
    /// The lesser of the scalar and its negative. Its top limbs may be left out if they are zero.
    pub magnitude: &'a [u64],
}

/// The scalars of any number of MSMs. They are cleared when dropped.
pub struct Terms {
    limbs: usize,
    /// For each block, the magnitudes in the order of their tags. Zeros take no limbs and small ones
    /// take one, so the rest of a sparse block's memory is never touched.
    magnitudes: Scratch<u64>,
    /// For each block, a tag for each scalar: 2·position + sign. They are sorted by class, and then
    /// by position.
    tags: Scratch<u16>,
    runs: Scratch<Runs>,
}

/// For each class of a block, its number of scalars and its longest magnitude's bits.
type Runs = [[u16; 2]; CLASSES];

/// The limbs that are kept of each magnitude in a class.
fn width(class: usize, limbs: usize) -> usize {
    CLASS_BITS[class].div_ceil(64).min(limbs)
}

/// The tags and the limbs that come before a class in its block.
fn before(runs: &Runs, class: usize, limbs: usize) -> (usize, usize) {
    let counts = runs[..class].iter().map(|run| usize::from(run[0])).enumerate();
    counts.fold((0, 0), |(tags, all), (class, count)| {
        (tags + count, all + count * width(class, limbs))
    })
}

impl Terms {
    /// `integers` writes the scalars of a range, as plain integers below the modulus and with as many
    /// limbs as it has.
    pub fn new(
        modulus: &[u64],
        len: usize,
        integers: &(dyn Fn(Range<usize>, &mut [u64]) + Sync),
    ) -> Result<Self, OutOfMemory> {
        let limbs = modulus.len();
        let mut terms = Self {
            limbs,
            magnitudes: Scratch::new(len.saturating_mul(limbs))?,
            tags: Scratch::new(len)?,
            runs: Scratch::new(len.div_ceil(BLOCK))?,
        };
        let blocks = terms.magnitudes.par_chunks_mut(BLOCK * limbs);
        let blocks = blocks.zip(terms.tags.par_chunks_mut(BLOCK)).zip(&mut *terms.runs);
        blocks.enumerate().with_min_len(2).try_for_each_init(
            || Scratch::new(len.min(BLOCK) * limbs),
            |scalars, (block, ((magnitudes, tags), runs))| {
                let scalars = &mut scalars.as_mut().map_err(|error| *error)?[..magnitudes.len()];
                integers(block * BLOCK..block * BLOCK + tags.len(), scalars);
                // The usual width gets a copy of its own, whose loops are unrolled.
                *runs = match <&[u64; 4]>::try_from(modulus) {
                    Ok(modulus) => group(modulus, scalars, magnitudes, tags),
                    Err(_) => group(modulus, scalars, magnitudes, tags),
                };
                Ok(())
            },
        )?;
        Ok(terms)
    }

    /// The scalars of a range that aren't zero, in no particular order.
    pub fn nonzero(&self, scalars: Range<usize>) -> impl Iterator<Item = Term<'_>> {
        blocks(&scalars).flat_map(move |block| {
            let scalars = scalars.clone();
            (1..CLASSES).flat_map(move |class| self.run(class, block, &scalars))
        })
    }

    pub(super) fn len(&self) -> usize {
        self.tags.len()
    }

    /// The most bits that a magnitude of one class has, in one block.
    pub(super) fn bits(&self, class: usize, block: usize) -> usize {
        self.runs[block][class][1].into()
    }

    /// The terms of one class, other than the zeros, that are in both a block and a range.
    #[inline]
    pub(super) fn run<'a>(
        &'a self,
        class: usize,
        block: usize,
        scalars: &Range<usize>,
    ) -> impl ExactSizeIterator<Item = Term<'a>> + use<'a> {
        let (first, runs) = (block * BLOCK, &self.runs[block]);
        let tags = &self.tags[first + before(runs, class, self.limbs).0..][..runs[class][0].into()];
        let index = move |tag: u16| first + usize::from(tag / 2);
        let mut within = 0..tags.len();
        if first < scalars.start || scalars.end < first + BLOCK {
            let place = |scalar| tags.partition_point(|&tag| index(tag) < scalar);
            within = place(scalars.start)..place(scalars.end);
        }
        let width = width(class, self.limbs);
        let magnitudes = self.magnitudes(class, block)[within.start * width..].chunks_exact(width);
        let term =
            move |(&tag, magnitude)| Term { index: index(tag), negative: tag & 1 == 1, magnitude };
        tags[within].iter().zip(magnitudes).map(term)
    }

    /// The limbs of one class in one block, or none beyond the last block.
    pub(super) fn magnitudes(&self, class: usize, block: usize) -> &[u64] {
        let Some(runs) = self.runs.get(block) else { return &[] };
        let [start, end] = [class, class + 1].map(|class| before(runs, class, self.limbs).1);
        &self.magnitudes[block * BLOCK * self.limbs..][start..end]
    }
}

impl Drop for Terms {
    fn drop(&mut self) {
        let blocks = self.magnitudes.par_chunks_mut(BLOCK * self.limbs);
        let blocks = blocks.zip(self.tags.par_chunks_mut(BLOCK)).zip(&*self.runs);
        blocks.with_min_len(16).for_each(|((magnitudes, tags), runs)| {
            clear(&mut magnitudes[..before(runs, CLASSES, self.limbs).1]);
            clear(tags);
        });
        self.magnitudes.declare_clear();
        self.tags.declare_clear();
    }
}

/// The blocks that a range of scalars meets.
pub(super) fn blocks(scalars: &Range<usize>) -> Range<usize> {
    scalars.start / BLOCK..scalars.end.div_ceil(BLOCK)
}

/// Turns a block's scalars into magnitudes, and sorts those by class.
#[inline(always)]
fn group(modulus: &[u64], scalars: &mut [u64], magnitudes: &mut [u64], tags: &mut [u16]) -> Runs {
    let (limbs, mut kinds, mut runs) = (modulus.len(), [0u8; BLOCK], Runs::default());
    for (scalar, kind) in scalars.chunks_exact_mut(limbs).zip(&mut kinds) {
        let negative = take_magnitude(modulus, scalar);
        let mut bits = 0;
        for (i, &limb) in scalar.iter().enumerate() {
            bits = if limb == 0 { bits } else { 64 * i + 1 + limb.ilog2() as usize };
        }
        let class = CLASS_BITS.iter().filter(|&&max_bits| bits > max_bits).count();
        runs[class] = [runs[class][0] + 1, runs[class][1].max(bits as u16)];
        *kind = 2 * class as u8 + u8::from(negative);
    }
    let mut next: [_; CLASSES] = std::array::from_fn(|class| before(&runs, class, limbs));
    for (position, (scalar, kind)) in scalars.chunks_exact(limbs).zip(kinds).enumerate() {
        let class = usize::from(kind / 2);
        let (tag, limb) = next[class];
        tags[tag] = 2 * position as u16 + u16::from(kind & 1);
        match width(class, limbs) {
            0 => {}
            1 => magnitudes[limb] = scalar[0],
            _ => magnitudes[limb..][..limbs].copy_from_slice(scalar),
        }
        next[class] = (tag + 1, limb + width(class, limbs));
    }
    runs
}

/// Replaces s by r − s if that is less, and says whether it did. It doesn't branch, since for uniform
/// scalars the answer can't be predicted.
#[inline(always)]
fn take_magnitude(modulus: &[u64], scalar: &mut [u64]) -> bool {
    let (mut borrow, mut negative, mut negated);
    (borrow, negative) = (false, false);
    for (&r, &s) in modulus.iter().zip(&*scalar) {
        (negated, borrow) = r.borrowing_sub(s, borrow);
        negative = negated.borrowing_sub(s, negative).1;
    }
    for (&r, s) in modulus.iter().zip(scalar) {
        (negated, borrow) = r.borrowing_sub(*s, borrow);
        *s = std::hint::select_unpredictable(negative, negated, *s);
    }
    negative
}
