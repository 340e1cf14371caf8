//! Vectors of 256-bit integers, most of which are bits or fit one limb, as a real circuit's wires do.
//!
//! Each group of 64 integers has three words: `flags`, `stored` and `start`. An integer whose bit in
//! `stored` is clear is its bit in `flags`. The others follow each other in the limbs from `start` on, and
//! take four limbs if their flag is set and otherwise one. So two population counts find any of them.

use std::ops::Range;

use proofmill_host::Secrets;
use rayon::prelude::*;

/// The integers in a group.
pub const GROUP_LEN: usize = 64;

/// An owned packed vector. It is cleared when dropped.
#[derive(Default)]
pub struct PackedIntegers {
    len: usize,
    groups: Secrets<[u64; 3]>,
    limbs: Secrets<u64>,
}

impl PackedIntegers {
    /// An empty vector with room for `len` integers, which take this many limbs. One that outgrows its
    /// room may leave a copy behind.
    pub fn with_capacity(len: usize, limbs: usize) -> Result<Self, proofmill_host::Refused> {
        let groups = Secrets::with_capacity(len.div_ceil(GROUP_LEN))?;
        Ok(Self { len: 0, groups, limbs: Secrets::with_capacity(limbs)? })
    }

    /// Takes the parts that a [`PackedSlice`] shows, if they agree with each other.
    pub fn from_parts(len: usize, groups: Secrets<[u64; 3]>, limbs: Secrets<u64>) -> Option<Self> {
        let end = groups.iter().try_fold(0, |next, group| {
            (group[2] == next as u64).then(|| limb_index(group, u64::MAX))
        });
        (groups.len() == len.div_ceil(GROUP_LEN) && end == Some(limbs.len())).then_some(Self {
            len,
            groups,
            limbs,
        })
    }

    /// Appends an integer of one limb or four, or with no limbs the bit `flag`.
    #[inline(always)]
    fn push(&mut self, flag: bool, limbs: &[u64]) {
        let place = self.len % GROUP_LEN;
        if place == 0 {
            self.groups.push([0, 0, self.limbs.len() as u64]);
        }
        let group = &mut self.groups[self.len / GROUP_LEN];
        group[0] |= u64::from(flag) << place;
        group[1] |= u64::from(!limbs.is_empty()) << place;
        self.limbs.extend_from_slice(limbs);
        self.len += 1;
    }

    /// Appends 0 or 1.
    #[inline]
    pub fn push_bit(&mut self, bit: bool) {
        self.push(bit, &[]);
    }

    /// Appends a whole group of bits, the lowest first. The length must be a multiple of [`GROUP_LEN`].
    #[inline]
    pub fn push_group(&mut self, bits: u64) {
        assert!(self.len.is_multiple_of(GROUP_LEN));
        self.groups.push([bits, 0, self.limbs.len() as u64]);
        self.len += GROUP_LEN;
    }

    /// Appends `count` bits, from 1 to 64, the lowest first. The word's other bits must be clear.
    #[inline]
    pub fn push_bits(&mut self, bits: u64, count: usize) {
        self.push_marks(bits, 0, count);
    }

    /// Appends the `flags` and `stored` bits of up to a group of integers, but not their limbs.
    #[inline]
    fn push_marks(&mut self, flags: u64, stored: u64, count: usize) {
        let place = self.len % GROUP_LEN;
        // How many of them the last group has room for.
        let room = (GROUP_LEN - place) % GROUP_LEN;
        if let Some(last) = self.groups.last_mut().filter(|_| room > 0) {
            last[0] |= flags << place;
            last[1] |= stored << place;
        }
        if count > room {
            let start = self.groups.last().map_or(0, |last| limb_index(last, u64::MAX));
            self.groups.push([flags >> room, stored >> room, start as u64]);
        }
        self.len += count;
    }

    /// Appends all of another's integers.
    pub fn append(&mut self, other: &Self) {
        for (first, &[flags, stored, _]) in (0..).step_by(GROUP_LEN).zip(other.groups.iter()) {
            self.push_marks(flags, stored, GROUP_LEN.min(other.len - first));
        }
        // Page faults are most of the cost of a long copy, so all cores share it.
        self.limbs.par_extend(other.limbs.par_iter().copied().with_min_len(1 << 16));
    }

    /// Replaces an integer. It panics unless that one came from [`push_wide`](Self::push_wide).
    pub fn set_wide(&mut self, index: usize, limbs: [u64; 4]) {
        let (group, bit) = (&self.groups[index / GROUP_LEN], 1 << (index % GROUP_LEN));
        assert!(group[0] & group[1] & bit != 0);
        let first = limb_index(group, bit - 1);
        self.limbs[first..][..4].copy_from_slice(&limbs);
    }

    /// Appends an integer of one limb.
    #[inline]
    pub fn push_word(&mut self, word: u64) {
        self.push(false, &[word]);
    }

    /// Appends any integer.
    #[inline]
    pub fn push_wide(&mut self, limbs: [u64; 4]) {
        self.push(true, &limbs);
    }

    /// All of it.
    pub fn as_slice(&self) -> PackedSlice<'_> {
        PackedSlice { groups: &self.groups, limbs: &self.limbs, start: 0, len: self.len }
    }
}

/// The index of the first limb after those of a group's integers in `mask`.
#[inline(always)]
fn limb_index(&[flags, stored, start]: &[u64; 3], mask: u64) -> usize {
    let (all, wide) = ((stored & mask).count_ones(), (stored & flags & mask).count_ones());
    start as usize + (all + 3 * wide) as usize
}

/// The integer with this flag that these limbs begin with.
#[inline(always)]
fn stored_integer(flag: u64, limbs: &[u64]) -> [u64; 4] {
    if flag == 1 { [limbs[0], limbs[1], limbs[2], limbs[3]] } else { [limbs[0], 0, 0, 0] }
}

/// A range of a [`PackedIntegers`].
#[derive(Clone, Copy)]
pub struct PackedSlice<'a> {
    groups: &'a [[u64; 3]],
    limbs: &'a [u64],
    start: usize,
    len: usize,
}

impl<'a> PackedSlice<'a> {
    /// How many integers there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Those in this range. Like a slice, it panics if the range is out of bounds.
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self { start: self.start + range.start, len: range.len(), ..self }
    }

    /// One integer. Like a slice, it panics if the index is out of bounds.
    #[inline]
    pub fn get(&self, index: usize) -> [u64; 4] {
        assert!(index < self.len);
        let (group, place) = ((self.start + index) / GROUP_LEN, (self.start + index) % GROUP_LEN);
        let group = &self.groups[group];
        let (flag, is_stored) = (group[0] >> place & 1, group[1] >> place & 1 == 1);
        if !is_stored {
            return [flag, 0, 0, 0];
        }
        stored_integer(flag, &self.limbs[limb_index(group, (1 << place) - 1)..])
    }

    /// The integers in order, which takes no population counts after the first.
    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = [u64; 4]> + use<'a> {
        let before = (1 << (self.start % GROUP_LEN)) - 1;
        let mut next =
            self.groups.get(self.start / GROUP_LEN).map_or(0, |group| limb_index(group, before));
        (self.start..self.start + self.len).map(move |index| {
            let ([flags, stored, _], place) = (self.groups[index / GROUP_LEN], index % GROUP_LEN);
            let flag = flags >> place & 1;
            if stored >> place & 1 == 0 {
                return [flag, 0, 0, 0];
            }
            let limbs = &self.limbs[next..];
            next += 1 + 3 * flag as usize;
            stored_integer(flag, limbs)
        })
    }

    /// Whether every integer of four limbs passes a test, in the groups that the range touches.
    pub fn all_wide(self, test: impl Fn([u64; 4]) -> bool) -> bool {
        self.parts().0.iter().all(|group| {
            let (mut rest, mut limbs) = (group[1], &self.limbs[group[2] as usize..]);
            while rest & group[0] != 0 {
                let is_wide = group[0] >> rest.trailing_zeros() & 1 == 1;
                if is_wide && !test([limbs[0], limbs[1], limbs[2], limbs[3]]) {
                    return false;
                }
                (rest, limbs) = (rest & (rest - 1), &limbs[if is_wide { 4 } else { 1 }..]);
            }
            true
        })
    }

    /// The groups that the range touches, their limbs, and how many integers of the first group precede
    /// the range. The first group's `start` is the index that the first of these limbs has in the whole.
    pub fn parts(self) -> (&'a [[u64; 3]], &'a [u64], usize) {
        let groups =
            &self.groups[self.start / GROUP_LEN..(self.start + self.len).div_ceil(GROUP_LEN)];
        let ends = groups.first().zip(groups.last());
        let limbs =
            ends.map_or(0..0, |(first, last)| first[2] as usize..limb_index(last, u64::MAX));
        (groups, &self.limbs[limbs], self.start % GROUP_LEN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn appending_at_any_place_is_pushing_one_by_one() {
        let push = |to: &mut PackedIntegers, i: u64| match i % 7 {
            0 => to.push_wide([i, 1, 2, 3]),
            1 => to.push_word(i),
            _ => to.push_bit(i.is_multiple_of(3)),
        };
        let of = |range: Range<u64>| {
            let mut packed = PackedIntegers::default();
            range.for_each(|i| push(&mut packed, i));
            packed
        };
        for (cut, more) in (0..130).flat_map(|cut| [0, 1, 63, 64, 65, 200].map(|more| (cut, more)))
        {
            let (mut joined, mut expected) = (of(0..cut), of(0..cut + more));
            joined.append(&of(cut..cut + more));
            joined.push_bits(0b101, 3);
            [true, false, true].into_iter().for_each(|bit| expected.push_bit(bit));
            assert_eq!(
                (joined.len, joined.as_slice().parts()),
                (expected.len, expected.as_slice().parts())
            );
        }
        let mut packed = of(0..100);
        packed.set_wide(70, [9; 4]);
        assert_eq!(
            [63, 70, 71].map(|i| packed.as_slice().get(i)),
            [[63, 1, 2, 3], [9; 4], [71, 0, 0, 0]]
        );
    }
}
