//! A few cases on OpenCL's first device. `PROOFMILL_TEST_OPENCL` sends all that need a GPU there.

use std::sync::LazyLock;

use ark_bn254::g1::Config as G1;
use proofmill_compute::{Formula, Gpu, Program, kernel_sources};
use proofmill_driver::{Compiler, OpenCl, Target};

use crate::{
    backends::open,
    modules::{bls12_381, bn254},
    msm, ntt,
};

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

/// Mesa refuses these, where PoCL takes them. The numbers are from the SPIR-V specification.
#[test]
fn no_module_has_a_generic_pointer_a_global_variable_or_a_constant_expression() {
    let (compiler, programs) = (Compiler::from_env(), [bn254(), bls12_381()].concat());
    for source in kernel_sources(&programs, Target::Spirv).unwrap() {
        let bytes = compiler.binary(&source, Target::Spirv).unwrap().bytes;
        let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes));
        assert_eq!(words[0], 0x0723_0203);
        let mut rest = &words[5..];
        while let [first, operands @ ..] = rest {
            const CAPABILITY: u32 = 17;
            const SPEC_CONSTANT_OP: u32 = 52;
            const VARIABLE: u32 = 59;
            let is_optional = matches!(
                (first & 0xffff, operands),
                (CAPABILITY, [38, ..]) | (SPEC_CONSTANT_OP, _) | (VARIABLE, [_, _, 5, ..])
            );
            assert!(!is_optional, "{} has the instruction {first:#x}", source.name);
            rest = &rest[(first >> 16) as usize..];
        }
    }
}

#[test]
fn a_formula_too_wide_for_spirv_is_refused() {
    let formula = Formula::new(|terms| {
        let [a] = terms.inputs();
        (1..126).fold(a, |sum, rows| sum + a.rotated(rows))
    });
    let error = DEVICE.load(&[Program::formula::<ark_bn254::Fr>(&formula)]).unwrap_err();
    assert!(error.to_string().contains("at most 125 inputs and rotations"), "{error}");
}
