//! Arguments that don't fit are errors, and never reach a kernel.

use std::sync::Arc;

use ark_bn254::{Fr, G1Affine, g1::Config as G1};
use ark_ec::AffineRepr;
use proofmill_compute::{
    Arrival, Backend, BaseList, Direction, Domain, Error, Needs, Order, Pointwise, Result, Scalar,
    Scalars, Secrecy, SparseMatrix,
};
use proofmill_driver::{Emulator, EmulatorOptions};

use crate::backends::{CPU, EMULATOR, Tested, on_every_backend, open};

on_every_backend!(bn254: ark_bn254::Fr => [shapes_must_agree]);

#[track_caller]
fn assert_mismatch<T>(result: Result<T>, cause: &str) {
    match result.err() {
        Some(Error::Mismatch(message)) => assert!(message.contains(cause), "{message}"),
        other => panic!("expected a mismatch, got {other:?}"),
    }
}

fn shapes_must_agree<F: Scalar>(backend: &impl Tested) {
    let [six, eight] = [6, 8].map(|len| backend.vector::<F>("v", len, Secrecy::Public).unwrap());
    assert_mismatch(six.part(4..7), "outside");
    assert_mismatch(backend.write(&six, Scalars::Elements(&[F::ONE])), "6 elements where 1");
    assert_mismatch(
        backend.pointwise(&eight, Pointwise::Product(&eight, &six)),
        "6 elements where 8",
    );
    let (left, right) = (eight.part(0..6).unwrap(), eight.part(1..7).unwrap());
    assert_mismatch(backend.pointwise(&left, Pointwise::Scaled(&right, F::ONE)), "overlaps");
    assert_mismatch(backend.bit_reverse(&six), "no power of two");
    let transform =
        backend.transform(Domain::new(3, F::GENERATOR).unwrap(), Direction::Forward).unwrap();
    assert_mismatch(backend.ntt(&transform, &six), "6 elements where 8");

    let matrix = backend
        .matrix("m", &Arc::new(SparseMatrix::<F>::new(vec![0; 7], vec![], vec![], 6).unwrap()))
        .unwrap();
    assert_mismatch(
        backend.matrix_product(&eight, Order::Natural, &matrix, &six),
        "8 elements where 6",
    );
    assert_mismatch(backend.matrix_product(&six, Order::Natural, &matrix, &six), "overwrite");
    assert_mismatch(
        backend.matrix_product(&left, Order::BitReversed, &matrix, &six),
        "no power of two",
    );

    let plan = backend.msm_plan(&eight, Arrival::SliceBySlice);
    assert_mismatch(backend.digits(&plan, &six, 0..8), "not a slice");
    assert_mismatch(
        backend.digits(&plan, &backend.vector("s", 8, Secrecy::Secret).unwrap(), 0..8),
        "secret",
    );
    let bases = backend.bases("b", &BaseList::new(vec![G1Affine::generator(); 5])).unwrap();
    assert_mismatch(
        backend.msm(&bases, &backend.vector("v", 6, Secrecy::Public).unwrap()),
        "6 elements where 5",
    );
}

#[test]
fn indices_are_checked_on_the_host() {
    let one = || vec![Fr::from(1)];
    assert_mismatch(SparseMatrix::new(vec![0, 1], vec![3], one(), 3), "beyond its width");
    assert_mismatch(SparseMatrix::new(vec![0, 2, 1], vec![0], one(), 3), "must rise");
    assert_mismatch(SparseMatrix::new(vec![0, 2], vec![0, 0], one(), 3), "2 columns for 1");
    assert_mismatch(
        BaseList::mapped(vec![G1Affine::generator()], vec![0, 1]),
        "beyond its 1 bases",
    );
}

#[test]
fn domains_need_a_primitive_root() {
    assert_mismatch(Domain::new(3, Fr::from(4)), "is a square");
    assert_mismatch(Domain::new(3, Fr::from(5)).unwrap().coset(Fr::from(0)), "zero");
    assert!(matches!(Domain::new(29, Fr::from(5)), Err(Error::Unsupported(_))));
}

#[test]
fn handles_stay_with_their_back_end() {
    let on_emulator = EMULATOR.vector::<Fr>("v", 4, Secrecy::Public).unwrap();
    let on_cpu = CPU.vector::<Fr>("v", 4, Secrecy::Public).unwrap();
    assert_mismatch(CPU.read(&on_emulator), "another back end");
    assert_mismatch(EMULATOR.read(&on_cpu), "another back end");
    assert_mismatch(
        open(&Emulator::new(EmulatorOptions::default())).read(&on_emulator),
        "another back end",
    );
    assert_mismatch(
        EMULATOR.buckets::<G1>("b", &CPU.msm_plan(&on_cpu, Arrival::SliceBySlice)),
        "another back end",
    );
}

#[test]
fn buckets_take_only_their_own_plan() {
    let scalars = EMULATOR.vector::<Fr>("v", 4, Secrecy::Public).unwrap();
    let [narrow, wide] = [3, 9].map(|bits| {
        EMULATOR
            .with(|tuning| tuning.window_bits = Some(bits))
            .msm_plan(&scalars, Arrival::SliceBySlice)
    });
    let sorted = EMULATOR.sort(EMULATOR.digits(&wide, &scalars, 0..4).unwrap()).unwrap();
    let bases = EMULATOR.bases("b", &BaseList::new(vec![G1Affine::generator(); 4])).unwrap();
    assert_mismatch(
        EMULATOR.accumulate(&mut EMULATOR.buckets("b", &narrow).unwrap(), &sorted, &bases),
        "different plans",
    );
}

#[test]
fn a_job_beyond_the_kernels_reach_has_no_plan() {
    let needs = || Needs::new::<Fr>();
    for needs in [
        needs().vectors(1, usize::MAX),
        needs().matrix(1, 1, usize::MAX),
        needs().any_msm::<G1>(usize::MAX),
        needs().points::<G1>(usize::MAX),
    ] {
        assert!(matches!(EMULATOR.planned(&needs), Err(Error::Unsupported(_))));
    }
    assert!(matches!(EMULATOR.point_vector::<G1>("p", usize::MAX), Err(Error::Unsupported(_))));
}
