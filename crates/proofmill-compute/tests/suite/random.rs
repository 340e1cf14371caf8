//! Seeded inputs.

use std::iter::successors;

use ark_ec::{
    CurveGroup,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::BigInteger;
use ark_std::{
    UniformRand,
    rand::{Rng, SeedableRng, rngs::StdRng},
};
use proofmill_compute::{Backend, Group, Scalar, Scalars, Secrecy, Vector};
use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

pub fn seeded(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

/// Checks a property on the same cases in every run, and shrinks a failure.
pub fn for_all<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
    let config =
        Config { cases, max_shrink_iters: 32, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&strategy, |value| {
        property(value);
        Ok(())
    });
    outcome.unwrap();
}

pub fn uniform<F: Scalar>(len: usize, rng: &mut StdRng) -> Vec<F> {
    (0..len).map(|_| F::rand(rng)).collect()
}

/// Elements at the edges of signed digits, and ones whose Montgomery limbs make long carries.
pub fn edges<F: Scalar>() -> Vec<F> {
    let half = F::from_bigint(F::MODULUS_MINUS_ONE_DIV_TWO).unwrap();
    let mut values = vec![F::ZERO, F::ONE, half];
    for bits in [1, 7, 16, 31, 32, 64, 127, 128, 224, 252] {
        let power = F::from(2u64).pow([bits]);
        values.extend([power, power - F::ONE]);
    }
    let over_radix =
        F::from(2u64).pow([8 * F::ONE.into_bigint().to_bytes_le().len() as u64]).inverse().unwrap();
    values.extend(values.clone().iter().map(|&value| value * over_radix));
    values.extend(values.clone().iter().map(|&value| -value));
    values
}

/// Uniform elements, edges, bits and repeats, in random proportions.
pub fn mixed<F: Scalar>(len: usize, rng: &mut StdRng) -> Vec<F> {
    let (edges, repeated, kinds) = (edges::<F>(), F::rand(rng), rng.gen_range(1..8));
    let element = |_| match rng.gen_range(0..kinds) {
        0 => F::rand(rng),
        1 => edges[rng.gen_range(0..edges.len())],
        2 => repeated,
        _ => F::from(rng.r#gen::<bool>()),
    };
    (0..len).map(element).collect()
}

/// Distinct points of the subgroup.
pub fn points<G: Group>(len: usize, rng: &mut StdRng) -> Vec<Affine<G>> {
    let [start, step] = [(); 2].map(|()| G::GENERATOR * G::ScalarField::rand(rng));
    Projective::normalize_batch(
        &successors(Some(start), |point| Some(step + point)).take(len).collect::<Vec<_>>(),
    )
}

pub fn written<F: Scalar>(backend: &impl Backend, values: &[F]) -> Vector<F> {
    let vector = backend.vector("test", values.len(), Secrecy::Secret).unwrap();
    backend.write(&vector, Scalars::Elements(values)).unwrap();
    vector
}

pub fn bit_reversed<T: Copy>(values: &[T]) -> Vec<T> {
    let width = values.len().ilog2();
    let reverse =
        |i: usize| (0..width).map(|bit| (i >> bit & 1) << (width - 1 - bit)).sum::<usize>();
    (0..values.len()).map(|i| values[reverse(i)]).collect()
}

/// Lengths around the edges of runs, pages and blocks.
pub const AWKWARD: [usize; 9] = [0, 1, 2, 15, 16, 17, 257, 1025, 2100];

/// Like [`written`], but as a part that starts within a page.
pub fn inset<F: Scalar>(backend: &impl Backend, values: &[F]) -> Vector<F> {
    written(backend, &[&[F::ONE; 5], values, &[F::ONE]].concat()).part(5..5 + values.len()).unwrap()
}

pub fn value_at<F: Scalar>(coefficients: &[F], point: F) -> F {
    coefficients.iter().rfold(F::ZERO, |sum, &coefficient| sum * point + coefficient)
}
