//! Transforms.

use ark_ff::PrimeField;
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};
use proofmill_cpu::{Instructions, Ntt};

use crate::{elements, limbs, on_threads, seeded};

fn reversed(index: usize, len: usize) -> usize {
    index.reverse_bits().checked_shr(usize::BITS - len.ilog2()).unwrap_or(0)
}

/// A node's twiddle is X^m at the first point below it, where 2m is its number of points.
fn twiddles<F: PrimeField>(domain: &Radix2EvaluationDomain<F>, root: usize) -> Vec<F> {
    let (n, points) = (domain.size(), domain.elements().collect::<Vec<_>>());
    let mut table = vec![F::ONE; n];
    for level in 0..n.ilog2() {
        for node in 0..1 << level {
            let first = points[reversed(node * (n >> level), n)];
            table[(root << level) + node] = first.pow([(n >> (level + 1)) as u64]);
        }
    }
    table
}

fn check<F: PrimeField>(coefficients: &[F], shift: F) {
    let (n, root) = (coefficients.len(), usize::from(shift != F::ONE));
    let domain = Radix2EvaluationDomain::new_coset(n, shift).unwrap();
    let (natural, mut table) = (domain.fft(coefficients), twiddles(&domain, root));
    let (expected, forward) =
        (limbs((0..n).map(|i| natural[reversed(i, n)])), limbs(table.clone()));
    ark_ff::batch_inversion(&mut table);
    let (input, backward, scale) =
        (limbs(coefficients.to_vec()), limbs(table), limbs([domain.size_inv]));
    for instructions in Instructions::available() {
        let (ntt, mut values) =
            (Ntt::new(instructions, F::characteristic()).unwrap(), input.clone());
        ntt.forward(&mut values, &forward, root);
        assert!(values == expected, "forward, {n} points, root {root}, {instructions}");
        ntt.inverse(&mut values, &backward, root, &scale);
        assert!(values == input, "inverse, {n} points, root {root}, {instructions}");
    }
}

fn every_size<F: PrimeField>() {
    let rng = &mut seeded(1);
    let mut greatest = F::characteristic().to_vec();
    greatest[0] -= 1;
    let greatest = elements::<F>(&greatest)[0];
    for n in (0..=14).chain([17]).map(|log_n| 1 << log_n) {
        let random: Vec<F> = (0..n).map(|_| F::rand(rng)).collect();
        on_threads(5, || {
            check(&random, F::ONE);
            check(&random, F::GENERATOR);
        });
        if n <= 1 << 9 {
            check(&vec![greatest; n], F::ONE);
            check(&vec![F::ZERO; n], F::GENERATOR);
        }
    }
}

#[test]
fn bn254() {
    every_size::<ark_bn254::Fr>();
}

#[test]
fn bls12_381() {
    every_size::<ark_bls12_381::Fr>();
}

#[test]
fn other_widths_and_full_limbs_are_declined() {
    let [full, nearly] = [1 << 63, (1 << 63) - 2].map(|top| [1, 0, 0, top]);
    for modulus in [&[0xffff_ffff_0000_0001][..], &full, &nearly, &[1; 6]] {
        assert!(Ntt::new(Instructions::default(), modulus).is_none());
    }
}
