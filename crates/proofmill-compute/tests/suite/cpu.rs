//! What only the CPU has: a choice of instructions, and fields and curves of any shape.

use ark_bn254::{Fq, Fr};
use ark_ec::{
    CurveConfig,
    short_weierstrass::{Affine, SWCurveConfig},
};
use ark_ff::{AdditiveGroup, Field, Fp2, Fp2Config, Fp64, MontBackend, MontConfig, MontFp};
use proofmill_compute::{Cpu, Group, Instructions, cpu_with_instructions};

use crate::{backends::CPU, msm, ntt};

macro_rules! curve {
    ($(#[$doc:meta])* $name:ident: $field:ty, $flag:ty, $b:expr, $x:expr, $y:expr) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq)]
        struct $name;

        impl CurveConfig for $name {
            type BaseField = $field;
            type ScalarField = Fr;
            // Only sums are taken, which need no cofactor.
            const COFACTOR: &[u64] = &[1];
            const COFACTOR_INV: Fr = Fr::ONE;
        }

        impl SWCurveConfig for $name {
            type ZeroFlag = $flag;
            const COEFF_A: $field = <$field>::ZERO;
            const COEFF_B: $field = $b;
            const GENERATOR: Affine<Self> = Affine::new_unchecked($x, $y);
        }
    };
}

curve! {
    /// BN254's G1 with a flag for infinity, so that its points aren't packed in memory.
    Flagged: Fq, bool, MontFp!("3"), MontFp!("1"), MontFp!("2")
}

struct MinusFour;

impl Fp2Config for MinusFour {
    type Fp = Fq;
    const NONRESIDUE: Fq = MontFp!("-4");
    const FROBENIUS_COEFF_FP2_C1: &[Fq] = &[Fq::ONE, MontFp!("-1")];
}

curve! {
    /// BN254's G2 with u² = −4, which halves every c1.
    Stretched: Fp2<MinusFour>, (),
    Fp2::new(
        MontFp!("19485874751759354771024239261021720505790618469301721065564631296452457478373"),
        MontFp!("133464895559995580623453693568641921272538482666450144284689255455153818345")
    ),
    Fp2::new(
        MontFp!("10857046999023057135944570762232829481370756359578518086990519993285655852781"),
        MontFp!("5779866016493193553995502010696142891962906430910596265458701575726195902817")
    ),
    Fp2::new(
        MontFp!("8495653923123431417604973247489272438418190587263600148770280649306958101930"),
        MontFp!("12985305373851354451789304574201355328506581242445612435397389485429673151057")
    )
}

#[derive(MontConfig)]
#[modulus = "18446744069414584321"]
#[generator = "7"]
struct Goldilocks;

fn sums_and_multiples<G: Group>(cpu: &Cpu) {
    assert!(G::GENERATOR.is_on_curve());
    msm::random_jobs_in_slices::<G>(cpu);
    msm::one_sort_serves_several_lists::<G>(cpu);
    msm::multiples_of_one_base::<G>(cpu);
}

#[test]
fn every_set_of_instructions() {
    for instructions in Instructions::available() {
        let cpu = &cpu_with_instructions(instructions);
        sums_and_multiples::<ark_bn254::g1::Config>(cpu);
        ntt::random_cosets_in_slices::<Fr>(cpu);
    }
}

#[test]
fn points_with_a_flag_for_infinity() {
    sums_and_multiples::<Flagged>(&CPU);
}

#[test]
fn another_quadratic_extension() {
    sums_and_multiples::<Stretched>(&CPU);
}

#[test]
fn a_field_of_one_limb() {
    ntt::random_cosets_in_slices::<Fp64<MontBackend<Goldilocks, 1>>>(&*CPU);
}
