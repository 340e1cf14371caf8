//! Multi-scalar multiplication by Pippenger's method, made entirely of batched affine additions.

mod adder;
mod buckets;
mod multiples;
mod plan;
mod sum;
mod terms;
mod windows;

use std::ops::Range;

use self::buckets::Buckets;
pub use self::terms::{Term, Terms};
use crate::{
    Instructions, OutOfMemory, Scratch,
    field::{Arithmetic, Inverter, Portable, Words, Work, dispatch, has_room},
};

/// x and y, each of D components.
type Point<const N: usize, const D: usize> = [[[u64; N]; D]; 2];

fn points<const N: usize, const D: usize>(limbs: &[u64]) -> &[Point<N, D>] {
    limbs.as_chunks().0.as_chunks().0.as_chunks().0
}

fn points_mut<const N: usize, const D: usize>(limbs: &mut [u64]) -> &mut [Point<N, D>] {
    limbs.as_chunks_mut().0.as_chunks_mut().0.as_chunks_mut().0
}

/// The points of an MSM, and which scalar multiplies each.
#[derive(Clone, Debug)]
pub struct Bases<'a> {
    /// Fewer than 2^32 points, whose order divides the scalars' modulus.
    pub points: &'a [u64],
    /// The scalars that take part. The first of them goes with the first point, and so on.
    pub scalars: Range<usize>,
    /// An optional index into the points for each of those scalars. An index beyond the points
    /// means that the scalar has none.
    pub map: Option<&'a [u32]>,
}

/// A curve y² = x³ + a·x + b. Adding points doesn't involve b.
#[derive(Clone, Debug)]
pub struct Curve {
    instructions: Instructions,
    modulus: Vec<u64>,
    a: Vec<u64>,
}

impl Curve {
    /// The coordinates are in the prime field or, if `a` has two components, in its extension by
    /// u² = −1. None unless the prime has four or six limbs, and its top two bits are clear.
    pub fn new(instructions: Instructions, modulus: &[u64], a: &[u64]) -> Option<Self> {
        let fits =
            matches!((modulus.len(), a.len()), (4, 4 | 8) | (6, 6 | 12)) && has_room(modulus, 2);
        fits.then(|| Self { instructions, modulus: modulus.to_vec(), a: a.to_vec() })
    }

    /// Points S_i such that the MSM is the sum of 2^i·S_i, which Horner's rule finishes.
    pub fn bit_sums(&self, terms: &Terms, bases: &Bases<'_>) -> Result<Scratch<u64>, OutOfMemory> {
        let covered = bases.map.map_or(bases.points.len() / (2 * self.a.len()), <[u32]>::len);
        assert!(bases.scalars.end <= terms.len() && bases.scalars.len() <= covered);
        self.run(terms, Operation::BitSums(bases))
    }

    /// A point times each scalar. `doublings` is 2^i times the point, for each bit i that the scalars'
    /// modulus has.
    pub fn multiples(&self, terms: &Terms, doublings: &[u64]) -> Result<Scratch<u64>, OutOfMemory> {
        self.run(terms, Operation::Multiples(doublings))
    }

    fn run(&self, terms: &Terms, operation: Operation<'_>) -> Result<Scratch<u64>, OutOfMemory> {
        match self.a.len() {
            4 => Job::<4, 1>::new(self, terms, operation).start::<5>(),
            8 => Job::<4, 2>::new(self, terms, operation).start::<5>(),
            6 => Job::<6, 1>::new(self, terms, operation).start::<8>(),
            _ => Job::<6, 2>::new(self, terms, operation).start::<8>(),
        }
    }
}

enum Operation<'a> {
    BitSums(&'a Bases<'a>),
    Multiples(&'a [u64]),
}

/// An operation on a curve whose coordinates have D components of N limbs.
struct Job<'a, const N: usize, const D: usize> {
    curve: &'a Curve,
    modulus: [u64; N],
    terms: &'a Terms,
    operation: Operation<'a>,
}

impl<'a, const N: usize, const D: usize> Job<'a, N, D> {
    fn new(curve: &'a Curve, terms: &'a Terms, operation: Operation<'a>) -> Self {
        Self { curve, modulus: curve.modulus.as_chunks().0[0], terms, operation }
    }

    fn start<const L: usize>(self) -> Result<Scratch<u64>, OutOfMemory> {
        dispatch::<N, L, _>(self.curve.instructions, &{ self.modulus }, self)
    }
}

impl<const N: usize, const D: usize> Work<N> for Job<'_, N, D> {
    type Output = Result<Scratch<u64>, OutOfMemory>;

    fn run(self, field: &impl Arithmetic<N>) -> Self::Output {
        let kernel = Kernel::<_, N, D> {
            field,
            words: Words::new(Portable, &self.modulus),
            inverter: Inverter::new(&self.modulus),
            a: self.curve.a.as_chunks().0.as_chunks().0[0],
        };
        match self.operation {
            Operation::BitSums(bases) => kernel.bit_sums(self.terms, bases),
            Operation::Multiples(doublings) => kernel.multiples(points(doublings), self.terms),
        }
    }
}

/// A curve, with the arithmetic that was chosen for it.
struct Kernel<'a, A, const N: usize, const D: usize> {
    field: &'a A,
    words: Words<Portable, N>,
    inverter: Inverter<N>,
    a: [[u64; N]; D],
}

impl<A, const N: usize, const D: usize> Kernel<'_, A, N, D> {
    /// Writes the full buckets over zeros, with their signs applied.
    fn write(&self, buckets: &Buckets<N, D>, out: &mut [Point<N, D>]) {
        for (i, (out, &[x, y])) in out.iter_mut().zip(&*buckets.points).enumerate() {
            match buckets.sign(i) {
                Some(true) => *out = [x, y.map(|y| self.words.sub([0; N], y))],
                Some(false) => *out = [x, y],
                None => {}
            }
        }
    }
}
