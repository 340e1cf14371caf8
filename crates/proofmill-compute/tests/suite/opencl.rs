//! A few cases on OpenCL's first device. `PROOFMILL_TEST_OPENCL` sends all that need a GPU there.

use std::sync::LazyLock;

use ark_bn254::g1::Config as G1;
use proofmill_compute::Gpu;
use proofmill_driver::{Compiler, OpenCl};

use crate::{backends::open, msm, ntt};

static DEVICE: LazyLock<Gpu> =
    LazyLock::new(|| open(&OpenCl::new(Compiler::from_env().into()).unwrap()));

#[test]
fn transforms_in_both_fields() {
    ntt::every_size::<ark_bn254::Fr>(&*DEVICE);
    ntt::every_size::<ark_bls12_381::Fr>(&*DEVICE);
}

#[test]
fn msms_with_their_sort_and_filter() {
    msm::awkward_lengths::<G1>(&*DEVICE);
    msm::exceptional_points::<G1>(&*DEVICE);
    msm::more_digits_than_a_tile::<G1>(&*DEVICE);
    msm::absent_bases_are_dropped::<G1>(&*DEVICE);
}
