//! Inversion by Bernstein and Yang's divsteps ("Fast constant-time gcd computation and modular
//! inversion"), taken 62 at a time and in variable time. Fermat's little theorem would take over
//! 300 products, as much as the additions of a small batch.

use super::{Arithmetic, MAX_LANES, Portable, Words, bits_at, negated_inverse};

const BITS: u32 = 62;
const LIMB: i64 = (1 << BITS) - 1;

/// An integer in limbs of 62 bits. Those below the top, which is limb N, are not negative.
#[derive(Clone, Copy)]
struct Signed<const N: usize>([i64; 7]);

impl<const N: usize> Signed<N> {
    fn new(words: &[u64; N]) -> Self {
        Self(std::array::from_fn(|i| bits_at(words, BITS as usize * i) as i64 & LIMB))
    }

    /// The integer, which must be from 0 to R − 1.
    fn words(&self) -> [u64; N] {
        std::array::from_fn(|i| (self.0[i] >> (2 * i) | self.0[i + 1] << (62 - 2 * i)) as u64)
    }

    /// The sum of some multiples, without its lowest `dropped` limbs.
    #[inline(always)]
    fn combination<const K: usize>(terms: [(i64, &Self); K], dropped: usize) -> Self {
        let (mut out, mut column) = ([0; 7], 0i128);
        for i in 0..=N + dropped {
            for (factor, integer) in terms.iter().filter(|_| i <= N) {
                column += i128::from(*factor) * i128::from(integer.0[i]);
            }
            if let Some(i) = i.checked_sub(dropped) {
                out[i] = if i < N { column as i64 & LIMB } else { column as i64 };
            }
            column >>= BITS;
        }
        Self(out)
    }
}

/// The transition matrix of 62 divsteps, scaled by 2^62. It depends only on the low bits of f and
/// g, and the magnitudes in each row sum to at most 2^62.
fn steps(delta: &mut i64, mut f: i64, mut g: i64) -> [[i64; 2]; 2] {
    let (mut of_f, mut of_g, mut left) = ([1i64, 0], [0i64, 1], BITS);
    loop {
        let halvings = g.trailing_zeros().min(left);
        (g, of_f) = (g >> halvings, of_f.map(|x| x << halvings));
        *delta += i64::from(halvings);
        left -= halvings;
        if left == 0 {
            return [of_f, of_g];
        }
        if *delta > 0 {
            (*delta, f, g, of_f, of_g) = (-*delta, g, f.wrapping_neg(), of_g, of_f.map(|x| -x));
        }
        // The next 1 − δ steps swap nothing, so one multiple of f stands for several of them.
        // f·(f² − 2) is −1/f mod 64.
        let together = (1 - *delta).min(left.min(6).into());
        let factor = f.wrapping_mul(f).wrapping_sub(2).wrapping_mul(f);
        let multiple = g.wrapping_mul(factor) & ((1 << together) - 1);
        g = g.wrapping_add(multiple.wrapping_mul(f));
        of_g = [of_g[0] + multiple * of_f[0], of_g[1] + multiple * of_f[1]];
    }
}

/// Inverts elements of one field.
pub(crate) struct Inverter<const N: usize> {
    words: Words<Portable, N>,
    p: Signed<N>,
    negated_inverse: i64,
    r_squared: Signed<N>,
}

impl<const N: usize> Inverter<N> {
    pub(crate) fn new(p: &[u64; N]) -> Self {
        let words = Words::new(Portable, p);
        let one = std::array::from_fn(|i| u64::from(i == 0));
        // 2^(65N) is the element 2^N, and six squarings make that the element R.
        let power = (0..65 * N).fold(one, |x, _| words.add(x, x));
        let r_squared = Signed::new(&(0..6).fold(power, |x, _| words.mul(x, x)));
        Self { words, p: Signed::new(p), negated_inverse: negated_inverse(p[0]) as i64, r_squared }
    }

    /// The inverse of an element, which is R²/x, or zero for zero.
    ///
    /// Throughout, d·x ≡ f·R² and e·x ≡ g·R². The steps end with g = 0 and f = ±1, after fewer than
    /// 20 rounds, each of which adds at most p/2 to the size of d and e.
    pub(super) fn invert(&self, x: &[u64; N]) -> [u64; N] {
        let (mut f, mut g) = (self.p, Signed::new(x));
        let (mut d, mut e, mut delta) = (Signed([0; 7]), self.r_squared, 1);
        while g.0 != [0; 7] {
            let matrix = steps(&mut delta, f.0[0], g.0[0]);
            [f, g] = matrix.map(|[u, v]| Signed::combination([(u, &f), (v, &g)], 1));
            [d, e] = matrix.map(|[u, v]| {
                let low = u.wrapping_mul(d.0[0]).wrapping_add(v.wrapping_mul(e.0[0]));
                let multiple = low.wrapping_mul(self.negated_inverse) << 2 >> 2;
                Signed::combination([(u, &d), (v, &e), (multiple, &self.p)], 1)
            });
        }
        d = Signed::combination([(if f.0[N] < 0 { -1 } else { 1 }, &d)], 0);
        while d.0[N] >= 0 {
            d = Signed::combination([(1, &d), (-1, &self.p)], 0);
        }
        while d.0[N] < 0 {
            d = Signed::combination([(1, &d), (1, &self.p)], 0);
        }
        d.words()
    }

    /// Inverts a vector's worth of reduced elements, none of them zero, by way of their product.
    pub(crate) fn invert_lanes(&self, lanes: &mut [[u64; N]]) {
        let mut products = [lanes[0]; MAX_LANES];
        for i in 1..lanes.len() {
            products[i] = self.words.mul(products[i - 1], lanes[i]);
        }
        let mut inverse = self.invert(&products[lanes.len() - 1]);
        for i in (1..lanes.len()).rev() {
            (lanes[i], inverse) =
                (self.words.mul(inverse, products[i - 1]), self.words.mul(inverse, lanes[i]));
        }
        lanes[0] = inverse;
    }
}
