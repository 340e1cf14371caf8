//! Copies and element-wise arithmetic.

use ark_ff::BigInteger;
use proofmill_compute::{Pointwise, Scalar, Scalars, Secrecy};
use proptest::prelude::any;

use crate::{
    backends::{Tested, on_both_fields},
    random::{bit_reversed, edges, for_all, mixed, seeded, uniform, written},
};

on_both_fields!(
    every_pair_of_edges,
    pointwise_on_parts,
    integers_are_reduced,
    powers,
    bit_reversal,
    copies_larger_than_a_staging_block
);

fn every_pair_of_edges<F: Scalar>(backend: &impl Tested) {
    let edges = edges::<F>();
    let (a, b): (Vec<F>, Vec<F>) =
        edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b))).unzip();
    let (va, vb, out) = (written(backend, &a), written(backend, &b), written(backend, &a));
    let check = |operation, expected: fn(F, F) -> F| {
        backend.pointwise(&out, operation).unwrap();
        assert_eq!(
            backend.read(&out).unwrap(),
            a.iter().zip(&b).map(|(&a, &b)| expected(a, b)).collect::<Vec<_>>()
        );
    };
    check(Pointwise::Constant(-F::ONE), |_, _| -F::ONE);
    check(Pointwise::Copy(&vb), |_, b| b);
    check(Pointwise::Sum(&va, &vb), |a, b| a + b);
    check(Pointwise::Difference(&va, &vb), |a, b| a - b);
    check(Pointwise::Plus(&va, -F::ONE), |a, _| a - F::ONE);
    check(Pointwise::Product(&va, &vb), |a, b| a * b);
    check(Pointwise::ProductMinus(&va, &va, &vb), |a, b| a * a - b);
    check(Pointwise::Scaled(&va, -F::ONE), |a, _| -a);
    check(Pointwise::ScaledPlus(&va, F::ONE, &vb), |a, b| a + b);
}

pub fn pointwise_on_parts<F: Scalar>(backend: &impl Tested) {
    let backend = &backend.finely_sliced();
    for_all(12, (0..3000usize, 0..40usize, any::<u64>()), |(len, margin, seed)| {
        let mut values = mixed::<F>(2 * len + 2 * margin, &mut seeded(seed));
        let vector = written(backend, &values);
        let (low, high) = (
            vector.part(margin..margin + len).unwrap(),
            vector.part(margin + len..margin + 2 * len).unwrap(),
        );
        backend.pointwise(&low, Pointwise::ProductMinus(&low, &high, &low)).unwrap();
        for i in margin..margin + len {
            values[i] = values[i] * values[i + len] - values[i];
        }
        assert_eq!(backend.read(&vector).unwrap(), values);
    });
}

pub fn integers_are_reduced<F: Scalar>(backend: &impl Tested) {
    let mut integers: Vec<_> = edges::<F>().iter().map(|edge| edge.into_bigint()).collect();
    let mut all_ones = F::BigInt::default();
    all_ones.sub_with_borrow(&1u64.into());
    integers.extend([F::MODULUS, all_ones]);
    let vector = backend.vector::<F>("test", integers.len(), Secrecy::Public).unwrap();
    assert_eq!(backend.read(&vector).unwrap(), vec![F::ZERO; integers.len()]);
    backend.write(&vector, Scalars::Integers(&integers)).unwrap();
    let expected: Vec<_> =
        integers.iter().map(|integer| F::from_le_bytes_mod_order(&integer.to_bytes_le())).collect();
    assert_eq!(backend.read(&vector).unwrap(), expected);
}

pub fn powers<F: Scalar>(backend: &impl Tested) {
    let backend = &backend.finely_sliced();
    let [first, ratio] = [1, 2].map(|seed| F::rand(&mut seeded(seed)));
    for len in [0, 1, 2, 3, 9, 256, 1001, 1025] {
        let vector = backend.vector("test", len, Secrecy::Secret).unwrap();
        backend.powers(&vector, first, ratio).unwrap();
        let expected: Vec<_> = (0..len as u64).map(|i| first * ratio.pow([i])).collect();
        assert_eq!(backend.read(&vector).unwrap(), expected, "length {len}");
    }
}

pub fn bit_reversal<F: Scalar>(backend: &impl Tested) {
    let backend = &backend.finely_sliced();
    for log_n in [0, 1, 2, 5, 12] {
        let values = uniform::<F>(1 << log_n, &mut seeded(log_n));
        let vector = written(backend, &values);
        backend.bit_reverse(&vector).unwrap();
        assert_eq!(backend.read(&vector).unwrap(), bit_reversed(&values), "2^{log_n}");
    }
}

fn copies_larger_than_a_staging_block<F: Scalar>(backend: &impl Tested) {
    let values = uniform::<F>((1 << 19) + 77, &mut seeded(3));
    assert!(backend.read(&written(backend, &values)).unwrap() == values);
}
