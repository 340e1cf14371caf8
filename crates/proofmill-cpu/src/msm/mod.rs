//! Multi-scalar multiplication by Pippenger's method, made entirely of batched affine additions.

mod adder;
mod buckets;
mod elementwise;
mod multiples;
mod plan;
mod sum;
mod terms;
mod windows;

use std::ops::Range;

use self::{buckets::Buckets, elementwise::WithAdd};
pub use self::{
    elementwise::{Add, NO_TERM},
    terms::{Term, Terms},
};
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
        self.run(BitSums(terms, bases))
    }

    /// A point times each scalar. `doublings` is 2^i times the point, for each bit i that the scalars'
    /// modulus has.
    pub fn multiples(&self, terms: &Terms, doublings: &[u64]) -> Result<Scratch<u64>, OutOfMemory> {
        self.run(Multiples(terms, doublings))
    }

    /// Lends `work` an [`Add`] for up to this many sums at a time, whose additions share one inversion.
    pub fn with_add(
        &self,
        capacity: usize,
        work: &mut dyn FnMut(&mut Add<'_>),
    ) -> Result<(), OutOfMemory> {
        self.run(WithAdd { capacity, work })
    }

    fn run<O: Operation>(&self, operation: O) -> Result<O::Output, OutOfMemory> {
        match self.a.len() {
            4 => Job::<O, 4, 1>::start::<5>(self, operation),
            8 => Job::<O, 4, 2>::start::<5>(self, operation),
            6 => Job::<O, 6, 1>::start::<8>(self, operation),
            _ => Job::<O, 6, 2>::start::<8>(self, operation),
        }
    }
}

/// Work for any curve and arithmetic.
trait Operation {
    type Output;

    fn run<A: Arithmetic<N>, const N: usize, const D: usize>(
        self,
        kernel: &Kernel<'_, A, N, D>,
    ) -> Result<Self::Output, OutOfMemory>;
}

struct BitSums<'a>(&'a Terms, &'a Bases<'a>);
struct Multiples<'a>(&'a Terms, &'a [u64]);

impl Operation for BitSums<'_> {
    type Output = Scratch<u64>;

    fn run<A: Arithmetic<N>, const N: usize, const D: usize>(
        self,
        kernel: &Kernel<'_, A, N, D>,
    ) -> Result<Scratch<u64>, OutOfMemory> {
        kernel.bit_sums(self.0, self.1)
    }
}

impl Operation for Multiples<'_> {
    type Output = Scratch<u64>;

    fn run<A: Arithmetic<N>, const N: usize, const D: usize>(
        self,
        kernel: &Kernel<'_, A, N, D>,
    ) -> Result<Scratch<u64>, OutOfMemory> {
        kernel.multiples(points(self.1), self.0)
    }
}

/// An operation on a curve whose coordinates have D components of N limbs.
struct Job<'a, O, const N: usize, const D: usize> {
    curve: &'a Curve,
    modulus: [u64; N],
    operation: O,
}

impl<'a, O: Operation, const N: usize, const D: usize> Job<'a, O, N, D> {
    fn start<const L: usize>(curve: &'a Curve, operation: O) -> Result<O::Output, OutOfMemory> {
        let modulus = curve.modulus.as_chunks().0[0];
        dispatch::<N, L, _>(curve.instructions, &modulus, Self { curve, modulus, operation })
    }
}

impl<O: Operation, const N: usize, const D: usize> Work<N> for Job<'_, O, N, D> {
    type Output = Result<O::Output, OutOfMemory>;

    fn run(self, field: &impl Arithmetic<N>) -> Self::Output {
        self.operation.run(&Kernel::<_, N, D> {
            field,
            words: Words::new(Portable, &self.modulus),
            inverter: Inverter::new(&self.modulus),
            a: self.curve.a.as_chunks().0.as_chunks().0[0],
        })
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
