//! The same cases on three devices with small pages, which stream half of their data and leave some
//! work to the host. None of that depends on the curve.

use std::sync::LazyLock;

use ark_bn254::{Fr, G1Projective, g1::Config as G1};
use ark_ec::VariableBaseMSM;
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};
use proofmill_compute::{Backend, BaseList, Direction, Domain, Gpu};
use proofmill_driver::{Driver, Emulator, EmulatorOptions};

use crate::{
    arguments,
    backends::{Tested, open_several},
    batches,
    chains::chained,
    formulas, kzg, msm, ntt, polynomials,
    random::{points, seeded, uniform, written},
    scans, sparse, vectors,
};

fn scattered(driver: &dyn Driver, ordinals: [usize; 3], page: usize) -> Gpu {
    open_several(driver, &ordinals).with(|tuning| {
        (tuning.page_elements, tuning.resident_share, tuning.cpu_share) = (Some(page), 0.5, 0.1);
    })
}

static EMULATOR: LazyLock<Gpu> = LazyLock::new(|| {
    let options = EmulatorOptions { devices: vec![256 << 20; 3], ..EmulatorOptions::default() };
    scattered(&Emulator::new(options), [0, 1, 2], 32)
});
static GPU: LazyLock<Gpu> =
    LazyLock::new(|| scattered(&*proofmill_driver::gpu_driver().unwrap(), [0; 3], 128));

macro_rules! on_both_drivers {
    ($($name:ident: $case:expr),+) => {
        $(mod $name {
            use super::*;

            #[test]
            fn emulator() {
                let case: fn(&Gpu) = $case;
case(&EMULATOR);
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn gpu() {
                let case: fn(&Gpu) = $case;
case(&GPU);
            }
        })+
    };
}

on_both_drivers!(
    pointwise: vectors::pointwise_on_parts::<Fr>,
    integers: vectors::integers_are_reduced::<Fr>,
    packed: vectors::packed_integers::<Fr>,
    powers: vectors::powers::<Fr>,
    bit_reversal: vectors::bit_reversal::<Fr>,
    transforms: ntt::every_size::<Fr>,
    transforms_with_no_lazy_values: ntt::another_root_of_unity::<ark_bls12_381::Fr>,
    sparse_products: sparse::rows_of_every_length::<Fr>,
    msm_lengths: msm::awkward_lengths::<G1>,
    msm_in_slices: msm::random_jobs_in_slices::<G1>,
    msm_with_maps: msm::one_sort_serves_several_lists::<G1>,
    msm_in_chains: |gpu| msm::one_sort_serves_several_lists::<G1>(&chained(gpu, 8.0)),
    batched_vectors: batches::transforms_and_products::<Fr>,
    batched_sums: batches::sums::<G1>,
    multiples: msm::multiples_of_one_base::<G1>,
    prefixes: scans::prefixes::<Fr>,
    inverses: scans::inverses::<Fr>,
    division_by_a_linear_factor: scans::division_by_a_linear_factor::<Fr>,
    rotations_in_both_orders: formulas::rotations_in_both_orders::<Fr>,
    copies_and_powers: polynomials::copies_and_powers::<Fr>,
    changes_of_form: polynomials::changes_of_form::<Fr>,
    points_and_lagrange_polynomials: polynomials::points_and_lagrange_polynomials::<Fr>,
    vanishing_polynomials: polynomials::vanishing_polynomials::<Fr>,
    batches_of_limbs: polynomials::batches_of_limbs::<Fr>,
    columns_and_selectors: arguments::columns_and_selectors::<Fr>,
    permutations: arguments::permutations::<Fr>,
    sorted_columns: arguments::sorted_columns::<Fr>,
    lookup_products: arguments::lookup_products::<Fr>,
    parts_of_the_bases: kzg::parts_of_the_bases::<G1>,
    commitments: kzg::commitments_and_openings::<G1>,
    off_the_pages: a_part_that_starts_within_a_page,
    rising_map: a_rising_map_is_cut_with_its_points
);

fn a_part_that_starts_within_a_page(backend: &Gpu) {
    let (len, rng) = (512, &mut seeded(8));
    let mut expected = uniform::<Fr>(len + 20, rng);
    let vector = written(backend, &expected);
    let part = vector.part(7..7 + len).unwrap();
    let domain = Domain::new(len.ilog2(), Fr::from(5)).unwrap();
    backend.ntt(&backend.transform(domain, Direction::Forward).unwrap(), &part).unwrap();
    backend.bit_reverse(&part).unwrap();
    let values = Radix2EvaluationDomain::<Fr>::new(len).unwrap().fft(&expected[7..7 + len]);
    expected[7..7 + len].copy_from_slice(&values);
    assert_eq!(backend.read(&vector).unwrap(), expected);

    let bases = points::<G1>(70, rng);
    let resident = backend.bases("b", &BaseList::new(bases.clone())).unwrap();
    let sum = backend.msm(&resident, &part.part(0..70).unwrap()).unwrap();
    assert_eq!(sum.wait().unwrap(), G1Projective::msm(&bases, &values[..70]).unwrap());
}

/// As in bellperson's keys, which leave out the bases of unused wires.
fn a_rising_map_is_cut_with_its_points(backend: &Gpu) {
    let rng = &mut seeded(9);
    let (bases, scalars) = (points::<G1>(100, rng), uniform::<Fr>(300, rng));
    let map = (0..300).map(|wire| if wire % 3 == 1 { wire / 3 } else { BaseList::<G1>::UNUSED });
    let list = BaseList::mapped(bases.clone(), map.collect::<Vec<_>>()).unwrap();
    let used: Vec<_> = scalars.iter().copied().skip(1).step_by(3).collect();
    let sum = backend.msm(&backend.bases("b", &list).unwrap(), &written(backend, &scalars));
    assert_eq!(sum.unwrap().wait().unwrap(), G1Projective::msm(&bases, &used).unwrap());
}
