//! Whether many points are on a curve y² = x³ + b.

use crate::{
    Instructions,
    field::{Arithmetic, MAX_LANES, Work, dispatch, extension::Coordinates, has_room},
};

/// Whether every point is on the curve or all zeros. It is also false for a field that
/// [`Curve`](crate::Curve) doesn't support. The points are little-endian bytes, with reduced
/// coordinates.
pub fn all_on_curve(instructions: Instructions, modulus: &[u64], b: &[u64], points: &[u8]) -> bool {
    let check = match (modulus.len(), b.len()) {
        (4, 4) => Check::<4, 1>::start::<5>,
        (4, 8) => Check::<4, 2>::start::<5>,
        (6, 6) => Check::<6, 1>::start::<8>,
        (6, 12) => Check::<6, 2>::start::<8>,
        _ => return false,
    };
    has_room(modulus, 2) && check(instructions, modulus, b, points)
}

struct Check<'a, const N: usize, const D: usize> {
    b: [[u64; N]; D],
    points: &'a [u8],
}

impl<const N: usize, const D: usize> Check<'_, N, D> {
    fn start<const L: usize>(
        instructions: Instructions,
        modulus: &[u64],
        b: &[u64],
        points: &[u8],
    ) -> bool {
        let check = Check::<N, D> { b: b.as_chunks().0.as_chunks().0[0], points };
        dispatch::<N, L, _>(instructions, &modulus.as_chunks().0[0], check)
    }
}

impl<const N: usize, const D: usize> Work<N> for Check<'_, N, D> {
    type Output = bool;

    fn run(self, field: &impl Arithmetic<N>) -> bool {
        field.enter(
            #[inline(always)]
            || self.holds(&Coordinates(field)),
        )
    }
}

impl<const N: usize, const D: usize> Check<'_, N, D> {
    #[inline(always)]
    fn holds<A: Arithmetic<N>>(&self, f: &Coordinates<'_, A, N, D>) -> bool {
        let (b, zero, lanes) =
            (f.splat(&self.b), f.splat(&[[0; N]; D]), u8::MAX >> (MAX_LANES - A::LANES));
        // A short last batch keeps some points of the one before, or zeros.
        let mut batch = [[[0; N]; D]; 2 * MAX_LANES];
        for points in self.points.chunks(A::LANES * 2 * D * N * 8) {
            let limbs = batch.as_flattened_mut().as_flattened_mut();
            for (limb, bytes) in limbs.iter_mut().zip(points.as_chunks().0) {
                *limb = u64::from_le_bytes(*bytes);
            }
            let (x, y) = (f.load(&batch, 2), f.load(&batch[1..], 2));
            let wide = f.widen(x);
            let on_curve =
                f.equal(f.square(f.widen(y), y), f.add(f.mul(wide, f.square(wide, x)), b));
            if (on_curve | f.equal(x, zero) & f.equal(y, zero)) & lanes != lanes {
                return false;
            }
        }
        true
    }
}
