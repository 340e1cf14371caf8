//! The least milliseconds that the field products alone take on an H100 or H200.

use ark_ff::{Field, PrimeField};
use proofmill_compute::{Group, Packed};

/// 256-bit Montgomery products, in a kernel that does nothing else.
const PRODUCTS_A_MILLISECOND: f64 = 59e6;

/// With a whole table and the best window: a batch-affine addition a digit, and two XYZZ ones a bucket.
pub fn msm<G: Group>(log_n: u32) -> f64 {
    let degree = G::BaseField::extension_degree() as usize;
    // A product of L 32-bit limbs takes 2L² + L of theirs.
    let limbs = (G::BaseField::BYTES / degree / 4) as f64;
    let product = (2.0 * limbs * limbs + limbs) / 136.0;
    // The additions take 5M + 1S and 12M + 2S.
    let (affine, full) = if degree == 1 { (5.75, 13.5) } else { (15.75, 37.0) };
    let products = |bits: u32| {
        let digits =
            f64::from(G::ScalarField::MODULUS_BIT_SIZE.div_ceil(bits)) * f64::from(log_n).exp2();
        digits * affine + f64::from(bits).exp2() * full
    };
    (2..=26).map(products).fold(f64::INFINITY, f64::min) * product / PRODUCTS_A_MILLISECOND
}

/// A product for each butterfly whose twiddle isn't 1.
pub fn ntt(log_n: u32) -> f64 {
    f64::from(log_n).exp2() * (f64::from(log_n) / 2.0 - 1.0) / PRODUCTS_A_MILLISECOND
}
