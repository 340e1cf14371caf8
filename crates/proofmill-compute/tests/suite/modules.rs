//! Compiling the kernels, and trusting them.

use std::fs;

use ark_bn254::{Fr, g1::Config as G1};
use proofmill_compute::{Error, Formula, Group, Program, kernel_sources, tree};
use proofmill_driver::{
    Arch, Emulator, EmulatorOptions,
    emulator::{Call, Effect, Fault},
};

use crate::{backends::open, resources::assert_fits};

/// The modules of a Groth16 setup and proof.
fn groth16<G1: Group, G2: Group>() -> [Program; 5] {
    [
        Program::scalars::<G1::ScalarField>(),
        Program::msm::<G1>(),
        Program::msm::<G2>(),
        Program::multiples::<G1>(),
        Program::multiples::<G2>(),
    ]
}

/// Every kernel file. The formula has each kind of step.
pub fn bn254() -> Vec<Program> {
    let formula = Formula::new(|terms| {
        let ([a, b], [k]) = (terms.inputs(), terms.constants());
        a * b.rotated(1) + k - -a
    });
    let others = [
        Program::scans::<Fr>(),
        Program::lookups::<Fr>(),
        Program::formula::<Fr>(&formula),
        Program::tables::<G1>(),
        Program::chains::<G1>(),
        Program::points::<G1>(),
        tree::program(),
    ];
    [&groth16::<G1, ark_bn254::g2::Config>()[..], &others].concat()
}

pub fn bls12_381() -> Vec<Program> {
    use ark_bls12_381::{g1, g2};
    [&groth16::<g1::Config, g2::Config>()[..], &[Program::chains::<g2::Config>()]].concat()
}

#[test]
fn every_kernel_file_is_among_those_compiled() {
    let sources = kernel_sources(&bn254(), Arch::MINIMUM.into()).unwrap();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels")).unwrap() {
        let file = file.unwrap().file_name().into_string().unwrap();
        let Some(stem) = file.strip_suffix(".cu") else { continue };
        let is_compiled = sources.iter().any(|source| source.name.split('-').next() == Some(stem));
        assert!(is_compiled, "no test gives {file} to NVRTC");
    }
}

#[test]
fn bn254_fits_each_kind_of_multiprocessor() {
    for arch in ["sm_75", "sm_86", "sm_90", "sm_120"] {
        assert_fits(&bn254(), arch);
    }
}

#[test]
fn bls12_381_fits_large_and_small_multiprocessors() {
    for arch in ["sm_86", "sm_90"] {
        assert_fits(&bls12_381(), arch);
    }
}

#[test]
#[ignore = "it compiles for minutes"]
fn both_curves_fit_every_architecture() {
    for arch in ["sm_75", "sm_80", "sm_86", "sm_89", "sm_100", "sm_120"] {
        assert_fits(&[bn254(), bls12_381()].concat(), arch);
    }
}

#[test]
fn kernels_that_answer_wrongly_are_not_used() {
    for (program, call) in [
        (Program::scalars::<Fr>(), Call::Download),
        (Program::msm::<G1>(), Call::Upload),
        (Program::chains::<G1>(), Call::Upload),
        (Program::multiples::<G1>(), Call::Download),
    ] {
        let emulator = Emulator::new(EmulatorOptions::default());
        let gpu = open(&emulator);
        emulator.inject(Fault::new(Effect::Corrupt, call, 1).onwards());
        let programs = [program];
        assert!(matches!(gpu.load(&programs), Err(Error::SelfTest(_))));
        emulator.clear_faults();
        gpu.load(&programs).unwrap();
    }
}
