//! Many additions of affine points, which share one inversion.
//!
//! With λ = (y1 − y2)/(x1 − x2), the sum is x3 = λ² − x1 − x2 and y3 = λ·(x1 − x3) − y1. Montgomery's
//! trick gives each denominator's inverse for three products, so an addition costs six.

use super::{Kernel, Point};
use crate::{
    OutOfMemory, Scratch,
    field::{Arithmetic, MAX_LANES, Mask, extension::Coordinates},
};

/// The pairs of one batch, and what is kept of them between its two sweeps.
pub(super) struct Adder<A: Arithmetic<N>, const N: usize, const D: usize> {
    /// Neither point is infinity.
    pub(super) pairs: Scratch<[Point<N, D>; 2]>,
    /// 1 where the second point is to be subtracted, and otherwise 0.
    pub(super) subtracts: Scratch<u8>,
    pub(super) sums: Scratch<Point<N, D>>,
    /// For each vector of pairs, the lanes whose sum is infinity, and so is not in `sums`.
    pub(super) cancelled: Scratch<Mask>,
    /// x1, y1, x2 and the numerator of λ.
    coordinates: Scratch<[[A::Vector; D]; 4]>,
    /// The denominator of λ, and the product of those before it in its lane.
    denominators: Scratch<[A::Vector; 2]>,
}

impl<A: Arithmetic<N>, const N: usize, const D: usize> Adder<A, N, D> {
    pub(super) fn new(capacity: usize) -> Result<Self, OutOfMemory> {
        let vectors = capacity.div_ceil(A::LANES);
        Ok(Self {
            pairs: Scratch::new(vectors * A::LANES)?,
            subtracts: Scratch::new(vectors * A::LANES)?,
            sums: Scratch::new(vectors * A::LANES)?,
            cancelled: Scratch::new(vectors)?,
            coordinates: Scratch::new(vectors)?,
            denominators: Scratch::new(vectors)?,
        })
    }

    /// Sums the first `count` pairs. Lanes beyond them hold earlier pairs or zeros, which are harmless.
    /// `meanwhile` is called with the number of each vector as it is finished, from the last down.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        kernel: &Kernel<'_, A, N, D>,
        count: usize,
        mut meanwhile: impl FnMut(usize),
    ) {
        let (f, c) = (kernel.field, Coordinates::<A, N, D>(kernel.field));
        let vectors = count.div_ceil(A::LANES);
        let (zero, unit) =
            (c.splat(&[[0; N]; D]), c.splat(&[std::array::from_fn(|i| u64::from(i == 0)); D]));

        let mut product = unit[0];
        for vector in 0..vectors {
            let lanes = vector * A::LANES..(vector + 1) * A::LANES;
            let pairs = self.pairs[lanes.clone()].as_flattened().as_flattened();
            let (x1, y1) = (c.load(pairs, 4), c.load(&pairs[1..], 4));
            let (x2, y2) = (c.load(&pairs[2..], 4), c.load(&pairs[3..], 4));
            let y2 = c.select(mask(&self.subtracts[lanes]), c.difference(zero, y2), y2);
            let (mut rise, mut run) = (c.gap(y1, y2), c.gap(x1, x2));

            let (same_x, mut cancelled) = (c.equal(x1, x2), 0);
            if same_x != 0 {
                // The points are opposite, or else equal, with the tangent's λ = (3x² + a)/2y.
                // Either way the denominator must not be zero, which would spoil its whole lane.
                let (square, twice_y) = (c.square(c.widen(x1), x1), c.add(y1, y2));
                let tangent = c.add(c.add(square, square), c.add(square, c.splat(&kernel.a)));
                cancelled = same_x & c.equal(twice_y, zero);
                rise = c.select(same_x, tangent, rise);
                run = c.select(cancelled, unit, c.select(same_x, twice_y, run));
            }
            self.cancelled[vector] = cancelled;

            let (numerator, denominator) = c.rationalise(rise, run);
            self.coordinates[vector] = [x1, y1, x2, numerator];
            self.denominators[vector] = [denominator, product];
            product = f.product(product, denominator);
        }

        // As an integer, `inverse` is always R·R′ divided by the product of the remaining
        // denominators. The powers of R′ in those products cancel, so λ comes out in ordinary
        // Montgomery form.
        let mut lanes = [[0; N]; MAX_LANES];
        f.store(f.reduce(product), &mut lanes, 1);
        kernel.inverter.invert_lanes(&mut lanes[..A::LANES]);
        let mut inverse = f.widen(f.load(&lanes, 1));

        for vector in (0..vectors).rev() {
            meanwhile(vector);
            let ([x1, y1, x2, numerator], [denominator, before]) =
                (&self.coordinates[vector], &self.denominators[vector]);
            let reciprocal = f.product(inverse, *before);
            inverse = f.product(inverse, *denominator);
            let slope = c.scale(*numerator, reciprocal);
            let wide = c.widen(slope);
            let x3 = c.sub(c.square(wide, slope), c.add(*x1, *x2));
            let y3 = c.sub(c.mul(wide, c.gap(*x1, x3)), *y1);
            let sums = self.sums[vector * A::LANES..][..A::LANES].as_flattened_mut();
            c.store(x3, sums, 2);
            c.store(y3, &mut sums[1..], 2);
        }
    }
}

/// Bit i is byte i, which is 0 or 1. The product puts each in its place in the top byte.
#[inline(always)]
fn mask(flags: &[u8]) -> Mask {
    let mut bytes = [0; MAX_LANES];
    bytes[..flags.len()].copy_from_slice(flags);
    (u64::from_le_bytes(bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56) as Mask
}
