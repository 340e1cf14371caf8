//! Copies and element-wise arithmetic.

use ark_ff::BigInteger;
use proofmill_compute::{Pointwise, Scalar, Scalars, Secrecy};
use proofmill_cpu::PackedIntegers;
use proptest::prelude::any;

use crate::{
    backends::{Tested, on_both_fields},
    random::{bit_reversed, edges, for_all, mixed, seeded, uniform, written},
};

on_both_fields!(
    every_pair_of_edges,
    pointwise_on_parts,
    integers_are_reduced,
    packed_integers,
    powers,
    spreading,
    bit_reversal,
    copies_larger_than_a_staging_block
);

/// With few wide ones they are expanded on a GPU, and with many on the host.
pub fn packed_integers<F: Scalar>(backend: &impl Tested) {
    for (len, one_in) in [(1, 1), (64, 1000), (333, 1), (333, 9), (1000, 31)] {
        let (mut packed, mut expected) = (PackedIntegers::default(), Vec::new());
        for i in 0..len as u64 {
            let noise = (i + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let limbs = match ((i + 1) % one_in == 0, noise >> 62) {
                (false, high) => (packed.push_bit(high > 1), [high >> 1, 0, 0, 0]).1,
                (true, 0) => (packed.push_word(!i), [!i, 0, 0, 0]).1,
                (true, _) => (packed.push_wide([noise, i, !i, !noise]), [noise, i, !i, !noise]).1,
            };
            expected.push(F::from_le_bytes_mod_order(limbs.map(u64::to_le_bytes).as_flattened()));
        }
        for range in [0..len, len / 3..len, len / 5..len - len / 7, len..len] {
            let vector = backend.vector("packed", range.len(), Secrecy::Secret).unwrap();
            let part = packed.as_slice().part(range.clone());
            assert!(part.iter().eq((0..part.len()).map(|index| part.get(index))));
            backend.write(&vector, Scalars::<F>::Packed(part)).unwrap();
            assert!(
                backend.read(&vector).unwrap() == expected[range.clone()],
                "{len}, {one_in}, {range:?}"
            );
        }
    }
}

fn spreading<F: Scalar>(backend: &impl Tested) {
    let rng = &mut seeded(9);
    for (stride, len, page_len) in
        [(1, 40, None), (3, 33, Some(16)), (8, 12, Some(4)), (1000, 1, None), (5, 0, None)]
    {
        let backend = &backend.with(|tuning| tuning.page_elements = page_len);
        let (mut expected, terms, factor) =
            (uniform::<F>(100, rng), mixed::<F>(len + 1, rng), F::rand(rng));
        let (sum, from) = (written(backend, &expected), written(backend, &terms));
        backend
            .add_spread(&sum.part(3..100).unwrap(), stride, factor, &from.part(1..len + 1).unwrap())
            .unwrap();
        expected[3..]
            .iter_mut()
            .step_by(stride)
            .zip(&terms[1..])
            .for_each(|(sum, term)| *sum += factor * term);
        assert!(backend.read(&sum).unwrap() == expected, "{stride}");
        for (stride, from) in
            [(0, &from), (100, &sum.part(0..2).unwrap()), (1, &sum.part(0..2).unwrap())]
        {
            assert!(backend.add_spread(&sum, stride, factor, from).is_err());
        }
    }
}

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
