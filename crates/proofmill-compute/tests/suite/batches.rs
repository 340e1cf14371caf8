//! Operations on a batch of vectors, against the same on each vector alone.

use std::sync::Arc;

use ark_ec::{VariableBaseMSM, short_weierstrass::Projective};
use ark_std::rand::Rng;
use proofmill_compute::{BaseList, Direction, Domain, Error, Group, Order, Scalar, SparseMatrix};

use crate::{
    backends::{Tested, on_every_backend},
    random::{mixed, points, seeded, uniform, written},
};

on_every_backend!(scalars: ark_bn254::Fr => [transforms_and_products]);
on_every_backend!(bn254_g1: ark_bn254::g1::Config, bn254_g2: ark_bn254::g2::Config => [sums]);

pub fn transforms_and_products<F: Scalar>(backend: &impl Tested) {
    let rng = &mut seeded(1);
    for (count, log_n) in [(2, 0), (3, 1), (5, 7), (2, backend.log_reach().min(10) + 1)] {
        let (rows, width) = (1 << log_n, 50);
        let lens = (0..rows).map(|row| if row % 50 == 1 { 40 } else { row % 3 });
        let row_starts = Vec::from_iter([0].into_iter().chain(lens).scan(0, |end, len| {
            *end += len as u32;
            Some(*end)
        }));
        let terms = row_starts[rows] as usize;
        let columns = Vec::from_iter((0..terms).map(|_| rng.gen_range(0..width as u32)));
        let matrix =
            SparseMatrix::new(row_starts, columns, uniform::<F>(terms, rng), width).unwrap();
        let matrix = backend.matrix("test", &Arc::new(matrix)).unwrap();
        let domain = Domain::new(log_n, F::GENERATOR).unwrap();
        let inverse = backend.transform(domain, Direction::Inverse).unwrap();
        let forward =
            backend.transform(domain.coset(F::GENERATOR).unwrap(), Direction::Forward).unwrap();
        let run = |inputs: &[F], count| {
            let out = written(backend, &vec![F::ONE; count * rows]);
            backend.matrix_product_each(
                &out,
                Order::BitReversed,
                &matrix,
                &written(backend, inputs),
                count,
            )?;
            backend.ntt_each(&inverse, &out, count)?;
            backend.ntt_each(&forward, &out, count)?;
            backend.bit_reverse_each(&out, count)?;
            backend.read(&out)
        };
        let inputs = uniform::<F>(count * width, rng);
        let alone = Vec::from_iter(inputs.chunks(width).flat_map(|input| run(input, 1).unwrap()));
        assert_eq!(run(&inputs, count).unwrap(), alone, "{count} of 2^{log_n}");
        for wrong in [0, count + 1] {
            assert!(matches!(run(&inputs, wrong), Err(Error::Mismatch(_))));
        }
    }
}

pub fn sums<G: Group>(backend: &impl Tested) {
    let rng = &mut seeded(2);
    for (count, len) in [(1, 9), (2, 0), (3, 41), (4, 1 << (backend.log_reach() - 4))] {
        let (bases, scalars) = (points::<G>(len - len.min(2), rng), mixed(count * len, rng));
        let resident = backend.bases("test", &BaseList::new(bases.clone()).from_scalar(2)).unwrap();
        let vector = written(backend, &scalars);
        let plan = backend.msm_plan_each(&vector, count).unwrap();
        let mut buckets = backend.buckets("test", &plan).unwrap();
        for slice in plan.slices() {
            let sorted = backend.sort(backend.digits(&plan, &vector, slice).unwrap()).unwrap();
            backend.accumulate(&mut buckets, &sorted, &resident).unwrap();
        }
        let expected = (0..count)
            .map(|i| Projective::msm(&bases, &scalars[i * len..][len.min(2)..len]).unwrap());
        assert_eq!(backend.reduce_each(buckets).unwrap().wait().unwrap(), Vec::from_iter(expected));
        let as_one = backend.reduce(backend.buckets::<G>("test", &plan).unwrap());
        assert_eq!(as_one.is_ok(), count == 1);
    }
}
