//! Copies, changes of form and division by a vanishing polynomial, against evaluation point by point.

use proofmill_compute::{
    Direction::{Forward, Inverse},
    Domain, Scalar, Scalars, Secrecy, Toolkit, limbs,
};

use crate::{
    backends::{Tested, on_both_fields},
    random::{AWKWARD, bit_reversed, inset, mixed, seeded, uniform, value_at, written},
};

on_both_fields!(
    copies_and_powers,
    changes_of_form,
    points_and_lagrange_polynomials,
    vanishing_polynomials,
    batches_of_limbs
);

fn coset<F: Scalar>(log_n: u32, shift: u64) -> Domain<F> {
    Domain::new(log_n, F::GENERATOR).unwrap().coset(shift.into()).unwrap()
}

fn points_of<F: Scalar>(domain: Domain<F>) -> Vec<F> {
    bit_reversed(&Vec::from_iter(
        (0..domain.size() as u64).map(|i| domain.shift() * domain.root().pow([i])),
    ))
}

fn values_of<F: Scalar>(coefficients: &[F], domain: Domain<F>) -> Vec<F> {
    points_of(domain).into_iter().map(|point| value_at(coefficients, point)).collect()
}

pub fn copies_and_powers<F: Scalar>(backend: &impl Tested) {
    for len in AWKWARD {
        let rng = &mut seeded(len as u64);
        let (values, [first, ratio]) = (mixed::<F>(len, rng), [(); 2].map(|()| F::rand(rng)));
        let vector = inset(backend, &values);
        let out = backend.resized("longer", &vector, len + 2).unwrap();
        assert_eq!(backend.read(&out).unwrap(), [&values[..], &[F::ZERO; 2]].concat());
        assert_eq!(out.secrecy(), Secrecy::Secret);

        let out = out.part(0..len).unwrap();
        for by in [0, 1, -40, 4100] {
            backend.rotate(&out, &vector, by).unwrap();
            let expected =
                (0..len as isize).map(|i| values[(i + by).rem_euclid(len as isize) as usize]);
            assert!(backend.read(&out).unwrap().into_iter().eq(expected), "{len} by {by}");
        }

        let half = backend.resized("shorter", &vector, len / 2).unwrap();
        backend.multiply_by_powers(&vector, first, ratio).unwrap();
        backend.add_multiples(&vector, &[(first, &half), (ratio, &half)]).unwrap();
        let factor =
            |i| first * ratio.pow([i as u64]) + if i < len / 2 { first + ratio } else { F::ZERO };
        assert!(
            backend.read(&vector).unwrap().into_iter().eq((0..len).map(|i| values[i] * factor(i))),
            "{len}"
        );
    }
}

pub fn changes_of_form<F: Scalar>(backend: &impl Tested) {
    for log_n in [0, 1, 6] {
        let (rows, wide) = (coset::<F>(log_n, 1), coset::<F>(log_n + 2, 11));
        let [to_rows, from_rows, to_wide, from_wide] =
            [(rows, Forward), (rows, Inverse), (wide, Forward), (wide, Inverse)]
                .map(|(domain, direction)| backend.transform(domain, direction).unwrap());
        for len in [0, wide.size() - 1, wide.size() + 3, 2 * wide.size() + 1] {
            let coefficients = uniform::<F>(len, &mut seeded(len as u64));
            let values =
                backend.values_on("values", &to_wide, &inset(backend, &coefficients)).unwrap();
            assert_eq!(backend.read(&values).unwrap(), values_of(&coefficients, wide), "{len}");
        }
        let coefficients = uniform::<F>(rows.size(), &mut seeded(1));
        let values = written(backend, &values_of(&coefficients, rows));
        let padded = backend.interpolate("p", &from_rows, &values, 2).unwrap();
        assert_eq!(backend.read(&padded).unwrap(), [&coefficients[..], &[F::ZERO; 2]].concat());
        let extended = backend.resample("wide", &from_rows, &to_wide, &values).unwrap();
        assert_eq!(backend.read(&extended).unwrap(), values_of(&coefficients, wide));
        let back = backend.resample("rows", &from_wide, &to_rows, &extended).unwrap();
        assert_eq!(backend.read(&back).unwrap(), values_of(&coefficients, rows));
        assert!(backend.resample("backwards", &to_rows, &from_wide, &values).is_err());
    }
}

pub fn points_and_lagrange_polynomials<F: Scalar>(backend: &impl Tested) {
    for (domain, row) in [(coset::<F>(0, 1), 0), (coset(3, 1), 7), (coset(7, 9), 45)] {
        assert_eq!(backend.read(&backend.points("X", domain).unwrap()).unwrap(), points_of(domain));
        let polynomial = backend.read(&backend.lagrange("L", domain, row).unwrap()).unwrap();
        let expected = Vec::from_iter((0..domain.size()).map(|i| F::from(i == row)));
        assert_eq!(values_of(&polynomial, domain), bit_reversed(&expected));
        assert!(backend.lagrange("L", domain, domain.size()).is_err());
    }
}

pub fn vanishing_polynomials<F: Scalar>(backend: &impl Tested) {
    let x = F::rand(&mut seeded(0));
    for (domain, len) in
        [(coset::<F>(0, 3), 100), (coset(4, 1), 9), (coset(4, 1), 17), (coset(6, 7), 262)]
    {
        let vanishing = points_of(domain).into_iter().map(|point| x - point).product::<F>();
        let (values, factor) =
            (mixed::<F>(len, &mut seeded(len as u64)), uniform::<F>(3, &mut seeded(5)));
        let at_x = |vector| value_at(&backend.read(&vector).unwrap(), x);
        let (quotient, remainder) =
            backend.divide_by_vanishing(&inset(backend, &values), domain).unwrap();
        assert_eq!(remainder.len(), domain.size().min(len));
        assert_eq!(at_x(quotient) * vanishing + at_x(remainder), value_at(&values, x));

        let vector = inset(backend, &values);
        let added = backend.add_vanishing(&vector, domain, &factor).map(|()| at_x(vector));
        let expected = value_at(&values, x) + value_at(&factor, x) * vanishing;
        assert_eq!(added.ok(), (len >= domain.size() + 3).then_some(expected));
    }
}

pub fn batches_of_limbs<F: Scalar>(backend: &impl Tested) {
    let (domain, rng) = (coset::<F>(6, 3), &mut seeded(4));
    let batch = [(); 3].map(|()| mixed::<F>(64, rng));
    let of_limbs =
        |limbs: &[u64]| backend.vector_of::<F>("limbs", Scalars::Limbs(limbs), Secrecy::Public);
    let vectors = batch.each_ref().map(|values| of_limbs(&limbs::of_elements(values)).unwrap());
    backend.ntt_batch(&backend.transform(domain, Forward).unwrap(), &vectors.each_ref()).unwrap();
    assert_eq!(
        vectors.map(|vector| backend.read(&vector).unwrap()),
        batch.map(|values| values_of(&values, domain))
    );
    assert_eq!(
        backend.read(&of_limbs(&[7, 1, 0, 0]).unwrap()).unwrap(),
        [F::from(7 + (1u128 << 64))]
    );
    assert!(of_limbs(&[0; 5]).unwrap_err().to_string().contains("5 limbs aren't a whole number"));
}
