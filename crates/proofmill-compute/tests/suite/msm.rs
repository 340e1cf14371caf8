//! Multi-scalar multiplication, and multiples of one base.

use ark_ec::{
    AffineRepr, CurveGroup, VariableBaseMSM,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::{AdditiveGroup, Field};
use ark_std::{UniformRand, rand::Rng};
use proofmill_compute::{Arrival, BaseList, Group, Scalars, Secrecy};
use proptest::prelude::any;

use crate::{
    backends::{Tested, on_every_backend, on_every_group},
    random::{edges, for_all, mixed, points, seeded, uniform, written},
};

on_every_group!(
    awkward_lengths,
    skewed_scalars,
    exceptional_points,
    random_jobs_in_slices,
    one_sort_serves_several_lists,
    multiples_of_one_base
);
on_every_backend!(sort: ark_bn254::g1::Config => [every_window, more_digits_than_a_tile, absent_bases_are_dropped]);

pub fn check<G: Group>(
    backend: &impl Tested,
    bases: &[Affine<G>],
    scalars: &[G::ScalarField],
    case: &str,
) {
    let resident = backend.bases("test", &BaseList::new(bases.to_vec())).unwrap();
    let sum = backend
        .msm_from_host(&resident, Scalars::Elements(scalars), Secrecy::Secret)
        .unwrap()
        .wait()
        .unwrap();
    assert_eq!(sum, Projective::msm(bases, scalars).unwrap(), "{case}, {} terms", bases.len());
}

pub fn awkward_lengths<G: Group>(backend: &impl Tested) {
    let rng = &mut seeded(1);
    for len in [0, 1, 2, 9, 33, (1 << (backend.log_reach() - 1)) + 1] {
        check::<G>(backend, &points(len, rng), &uniform(len, rng), "uniform");
    }
}

pub fn skewed_scalars<G: Group>(backend: &impl Tested) {
    let rng = &mut seeded(2);
    let len = (1 << (backend.log_reach() - 2)) + 3;
    let bases = points::<G>(len, rng);
    let one = G::ScalarField::ONE;
    for (case, scalar) in [
        ("zeros", G::ScalarField::ZERO),
        ("ones", one),
        ("minus ones", -one),
        ("all equal", UniformRand::rand(rng)),
    ] {
        check(backend, &bases, &vec![scalar; len], case);
    }
    for (case, bound) in [("bits", 2), ("small", 1000)] {
        check(
            backend,
            &bases,
            &(0..len).map(|_| rng.gen_range(0..bound).into()).collect::<Vec<_>>(),
            case,
        );
    }
    let edges = edges();
    check(backend, &bases[..edges.len()], &edges, "edges");
}

pub fn exceptional_points<G: Group>(backend: &impl Tested) {
    let rng = &mut seeded(3);
    let (p, infinity) = (points::<G>(1, rng)[0], Affine::identity());
    let twice = (p + p).into_affine();
    let patterns: [(&str, &[Affine<G>]); 4] = [
        ("infinity", &[infinity]),
        ("repeated", &[p]),
        ("opposite", &[p, -p]),
        ("sums that meet", &[p, p, twice, infinity, -twice, -twice, p]),
    ];
    for (case, pattern) in patterns {
        let bases: Vec<_> = pattern.iter().copied().cycle().take(128).collect();
        check(backend, &bases, &[UniformRand::rand(rng); 128], case);
        check(backend, &bases, &uniform(128, rng), case);
    }
}

pub fn random_jobs_in_slices<G: Group>(backend: &impl Tested) {
    let backend = &backend.finely_sliced();
    for_all(6, (0..300usize, 1..200usize, any::<u64>()), |(len, distinct, seed)| {
        let rng = &mut seeded(seed);
        let mut pool = points::<G>(distinct, rng);
        pool.extend(
            pool.clone().iter().map(|&point| -point).chain(vec![Affine::identity(); distinct]),
        );
        let bases: Vec<_> = (0..len).map(|_| pool[rng.gen_range(0..pool.len())]).collect();
        check(backend, &bases, &mixed(len, rng), "random");
    });
}

pub fn one_sort_serves_several_lists<G: Group>(backend: &impl Tested) {
    let backend = &backend.finely_sliced();
    let rng = &mut seeded(4);
    let (bases, scalars) = (points::<G>(60, rng), uniform::<G::ScalarField>(150, rng));
    let map: Vec<u32> = (0..140)
        .map(|_| if rng.r#gen() { rng.gen_range(0..60) } else { BaseList::<G>::UNUSED })
        .collect();
    let mapped: Vec<_> =
        map.iter().map(|&index| bases.get(index as usize).copied().unwrap_or_default()).collect();
    let lists = [
        (BaseList::new(bases.clone()), Projective::msm(&bases, &scalars[..60])),
        (BaseList::new(bases.clone()).from_scalar(90), Projective::msm(&bases, &scalars[90..])),
        (
            BaseList::mapped(bases.clone(), map).unwrap().from_scalar(3),
            Projective::msm(&mapped, &scalars[3..143]),
        ),
    ];

    let vector = written(backend, &scalars);
    let plan = backend.msm_plan(&vector, Arrival::SliceBySlice);
    let mut jobs = lists.map(|(list, sum)| {
        (
            backend.bases("test", &list).unwrap(),
            backend.buckets("test", &plan).unwrap(),
            sum.unwrap(),
        )
    });
    for slice in plan.slices() {
        let sorted = backend.sort(backend.digits(&plan, &vector, slice).unwrap()).unwrap();
        jobs.iter_mut()
            .for_each(|(bases, buckets, _)| backend.accumulate(buckets, &sorted, bases).unwrap());
    }
    for (_, buckets, expected) in jobs {
        assert_eq!(backend.reduce(buckets).unwrap().wait().unwrap(), expected);
    }
}

pub fn multiples_of_one_base<G: Group>(backend: &impl Tested) {
    let backend = &backend.finely_sliced();
    let rng = &mut seeded(5);
    let scalars = [edges(), uniform::<G::ScalarField>(50, rng)].concat();
    for base in [points::<G>(1, rng)[0], Affine::identity()] {
        let expected: Vec<_> =
            scalars.iter().map(|&scalar| (base * scalar).into_affine()).collect();
        assert_eq!(backend.multiples(base, &written(backend, &scalars)).unwrap(), expected);
    }
    assert!(
        backend.multiples(Affine::<G>::generator(), &written(backend, &[])).unwrap().is_empty()
    );
}

fn every_window<G: Group>(backend: &impl Tested) {
    let rng = &mut seeded(6);
    let scalars = [edges(), uniform(40, rng)].concat();
    let bases = points::<G>(scalars.len(), rng);
    for bits in 2..=backend.log_reach() + 3 {
        check(
            &backend.with(|tuning| tuning.window_bits = Some(bits)),
            &bases,
            &scalars,
            &format!("window {bits}"),
        );
    }
}

/// Each window's row takes several tiles, and a crowded bucket's partial sums several merges.
pub fn more_digits_than_a_tile<G: Group>(backend: &impl Tested) {
    let rng = &mut seeded(7);
    let len = (16 << backend.log_reach()).min(1 << 20) + 1001;
    let mut scalars = uniform(len, rng);
    scalars[..len / 2].fill(G::ScalarField::ONE);
    check::<G>(backend, &points(len, rng), &scalars, "half ones");
}

/// The entries take several of the filter's tiles, of which some keep all and some none.
pub fn absent_bases_are_dropped<G: Group>(backend: &impl Tested) {
    let backend = &backend.with(|tuning| tuning.min_filtered_entries = 0);
    let rng = &mut seeded(8);
    let len = 1 << backend.log_reach();
    for share in [0.3, 0.97, 1.0] {
        let mut bases = points::<G>(len, rng);
        bases
            .iter_mut()
            .filter(|_| rng.gen_bool(share))
            .for_each(|base| *base = Affine::identity());
        check(backend, &bases, &uniform(len, rng), &format!("{share} absent"));
    }
}
