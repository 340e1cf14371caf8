//! Compiling the kernels, and trusting them.

use std::fs;

use ark_bn254::{Fr, g1::Config as G1};
use proofmill_compute::{Error, Formula, Group, Program, kernel_sources, tree};
use proofmill_driver::{
    Arch, Compiler, Emulator, EmulatorOptions,
    emulator::{Call, Effect, Fault},
};

use crate::backends::open;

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
fn bn254() -> Vec<Program> {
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

fn compile(programs: &[Program], arch: &str) {
    let (compiler, arch) = (Compiler::from_env(), arch.parse().unwrap());
    for source in kernel_sources(programs, arch).unwrap() {
        let cubin = compiler.cubin(&source, arch, None).unwrap();
        for kernel in &source.kernels {
            let section = format!(".text.{kernel}\0");
            assert!(
                cubin.bytes.windows(section.len()).any(|bytes| bytes == section.as_bytes()),
                "{} lacks {kernel}",
                source.name
            );
        }
    }
}

#[test]
fn every_kernel_file_is_among_those_compiled() {
    let sources = kernel_sources(&bn254(), Arch::MINIMUM).unwrap();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels")).unwrap() {
        let file = file.unwrap().file_name().into_string().unwrap();
        let Some(stem) = file.strip_suffix(".cu") else { continue };
        let is_compiled = sources.iter().any(|source| source.name.split('-').next() == Some(stem));
        assert!(is_compiled, "no test gives {file} to NVRTC");
    }
}

#[test]
fn nvrtc_compiles_bn254_for_sm_75() {
    compile(&bn254(), "sm_75");
}

#[test]
fn nvrtc_compiles_bn254_for_sm_90() {
    compile(&bn254(), "sm_90");
}

#[test]
fn nvrtc_compiles_bn254_for_sm_120() {
    compile(&bn254(), "sm_120");
}

#[test]
fn nvrtc_compiles_bls12_381_for_sm_90() {
    compile(&groth16::<ark_bls12_381::g1::Config, ark_bls12_381::g2::Config>(), "sm_90");
    compile(&[Program::chains::<ark_bls12_381::g2::Config>()], "sm_90");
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
