//! Vectors of points, against arkworks.

use ark_ec::{
    AffineRepr, CurveGroup,
    scalar_mul::double_and_add_affine,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::{AdditiveGroup, FftField, Field, PrimeField, UniformRand, Zero};
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};
use ark_std::rand::Rng;
use proofmill_compute::{Domain, Error, Glv, SparseMatrix, SubgroupTest, Toolkit};

use crate::{
    backends::{Tested, on_every_group},
    random::{mixed, seeded, uniform, written},
};

on_every_group!(scaling, products, interpolation, subgroups);

/// The generator's multiples.
fn multiples<G: Glv>(logarithms: &[G::ScalarField]) -> Vec<Affine<G>> {
    ark_ec::ScalarMul::batch_mul(G::GENERATOR.into_group(), logarithms)
}

pub fn scaling<G: Glv>(backend: &impl Tested) {
    let (rng, one) = (&mut seeded(1), G::ScalarField::ONE);
    // Those near λ and the halves' limits, and those whose digits add a point to itself or its opposite.
    let edges = [
        G::LAMBDA,
        G::LAMBDA.square(),
        one.double().pow([127]),
        one.double().pow([128]),
        one / one.double(),
        8.into(),
        16.into(),
        one,
    ];
    let mut scalars = Vec::from_iter(
        edges.into_iter().flat_map(|k| [k - one, k, k + one, -k, k * G::LAMBDA + k]),
    );
    scalars.extend(mixed::<G::ScalarField>(1 << (backend.log_reach() - 5), rng));
    let logarithms = mixed::<G::ScalarField>(scalars.len(), rng);
    let expected =
        multiples::<G>(&Vec::from_iter(scalars.iter().zip(&logarithms).map(|(a, b)| *a * b)));
    for backend in [backend, &backend.with(|tuning| tuning.page_elements = Some(scalars.len() / 2))]
    {
        assert_eq!(
            backend.scale_points(&multiples(&logarithms), &written(backend, &scalars)).unwrap(),
            expected
        );
    }
    assert_eq!(backend.scale_points::<G>(&[], &written(backend, &[])), Ok(Vec::new()));
    assert!(matches!(
        backend.scale_points(&[G::GENERATOR], &written(backend, &[])),
        Err(Error::Mismatch(_))
    ));
}

pub fn products<G: Glv>(backend: &impl Tested) {
    let rng = &mut seeded(2);
    // With so few points, equal and opposite ones meet.
    let logarithms = [0, 1, -1, 2, 5].map(G::ScalarField::from);
    let row_starts =
        Vec::from_iter([0, 0, 1, 2, 32, 0, 33, 3, 1100, 64, 0].into_iter().scan(0, |end, len| {
            *end += len;
            Some(*end)
        }));
    let terms = row_starts[10] as usize;
    let columns = Vec::from_iter((0..terms).map(|_| rng.gen_range(0..5)));
    let values = Vec::from_iter((0..terms).map(|term| match term % 40 {
        0 => G::ScalarField::rand(rng),
        small @ 1..5 => (7 * (small as i64 - 2)).into(),
        _ => [1, -1][rng.gen_range(0..2)].into(),
    }));
    let matrix = SparseMatrix::new(row_starts, columns, values, 5).unwrap();
    let expected =
        multiples::<G>(&Vec::from_iter((0..10).map(|row| matrix.row_product(row, &logarithms))));
    for backend in [backend, &backend.with(|tuning| tuning.page_elements = Some(256))] {
        assert_eq!(backend.point_product(&matrix, &multiples(&logarithms)).unwrap(), expected);
    }
    for starts in [&[][..], &[0, 33], &[1, 33], &[0, 20, 10, 33]] {
        assert!(matches!(backend.sum_runs(&[G::GENERATOR; 33], starts), Err(Error::Mismatch(_))));
    }
}

pub fn interpolation<G: Glv>(backend: &impl Tested) {
    let (rng, reach) = (&mut seeded(3), backend.log_reach() - 5);
    // A new ceremony's points are all the same.
    for (log_n, page_len, is_new) in [
        (0, None, false),
        (1, None, false),
        (3, None, true),
        (4, Some(2), false),
        (reach, None, false),
        (reach, Some(1 << (reach - 2)), false),
    ] {
        let (size, backend) = (1 << log_n, backend.with(|tuning| tuning.page_elements = page_len));
        let logarithms = if is_new { vec![G::ScalarField::ONE; size] } else { uniform(size, rng) };
        let (points, mut vector) =
            (multiples::<G>(&logarithms), backend.point_vector("test", size).unwrap());
        backend.write_points(&mut vector, size / 3, &points[size / 3..]).unwrap();
        backend.write_points(&mut vector, 0, &points[..size / 3]).unwrap();
        assert!(backend.write_points(&mut vector, 1, &points).is_err());
        let result = backend
            .interpolate_points(Domain::new(log_n, G::ScalarField::GENERATOR).unwrap(), vector)
            .unwrap();
        let expected = multiples::<G>(
            &Radix2EvaluationDomain::<G::ScalarField>::new(size).unwrap().ifft(&logarithms),
        );
        for range in [0..size, size / 3..size - size / 5] {
            assert_eq!(
                result.read(range.clone()).unwrap(),
                expected[range],
                "2^{log_n} in pages of {page_len:?}"
            );
        }
        assert!(result.read(0..size + 1).is_err());
    }
}

pub fn subgroups<G: Glv>(backend: &impl Tested) {
    let (bn, bls) = (4_965_661_367_192_848_881u128, 0xd201_0000_0001_0000u128);
    // The eigenvalue, and the cofactor's least factor.
    let (eigenvalue, least) =
        match (G::ScalarField::MODULUS_BIT_SIZE, G::BaseField::extension_degree()) {
            (254, 1) => return assert!(G::cofactor_is_one()),
            (254, _) => (6 * bn * bn, 10_069),
            (_, 1) => (bls * bls, 3),
            _ => (bls, 13 * 13),
        };
    let (rng, test) = (&mut seeded(4), SubgroupTest::<G>::new(eigenvalue));
    let inside = multiples::<G>(&mixed(40, rng));
    assert_eq!(backend.outside_subgroup(&inside, &test), Ok(None));
    let quotient = num_bigint::BigUint::from_bytes_le(&Vec::from_iter(
        G::COFACTOR.iter().flat_map(|limb| limb.to_le_bytes()),
    )) / least as u32;
    let times = |point: Affine<G>, k: &[u64]| double_and_add_affine(&point, k).into_affine();
    let mut on_curve = std::iter::repeat_with(|| {
        Affine::<G>::get_point_from_x_unchecked(G::BaseField::rand(rng), true)
    })
    .flatten();
    let (any, small) = on_curve
        .find_map(|any| {
            let small =
                times(times(any, G::ScalarField::MODULUS.as_ref()), &quotient.to_u64_digits());
            (!Projective::from(small).is_zero()).then_some((any, small))
        })
        .unwrap();
    for (index, outside) in [(0, any), (17, small), (38, (small + G::GENERATOR).into_affine())] {
        let mut points = inside.clone();
        (points[index], points[39]) = (outside, any);
        assert_eq!(
            backend.with(|tuning| tuning.page_elements = Some(16)).outside_subgroup(&points, &test),
            Ok(Some(index))
        );
    }
}
