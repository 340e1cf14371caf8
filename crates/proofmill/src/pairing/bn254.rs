//! BN254 with arkworks' constants and algorithms, over a base field with faster arithmetic.

use std::{marker::PhantomData, sync::LazyLock};

use ark_bn254::{self as plain, Fr};
use ark_ec::{
    AffineRepr, CurveConfig,
    bn::{Bn, BnConfig, TwistType},
    scalar_mul::glv::GLVConfig,
    short_weierstrass::{Affine, Projective, SWCurveConfig},
};
use ark_ff::{
    AdditiveGroup, BigInt, FftField, Field, Fp, Fp2, Fp2Config, Fp6, Fp6Config, Fp12Config,
    FpConfig, PrimeField, SqrtPrecomputation,
};
use proofmill_cpu::{FixedField, ScalarField};

use super::Twinned;

pub(crate) struct FqConfig;
type Fq = Fp<FqConfig, 4>;
type Fq2 = Fp2<Fq2Config>;

const fn of_limbs(limbs: [u64; 4]) -> Fq {
    Fp(BigInt(limbs), PhantomData)
}

/// Both fields have the same Montgomery form.
const fn fq(x: plain::Fq) -> Fq {
    of_limbs(x.0.0)
}

const fn fq2(x: plain::Fq2) -> Fq2 {
    Fq2::new(fq(x.c0), fq(x.c1))
}

fn plain_fq(x: Fq) -> plain::Fq {
    plain::Fq::new_unchecked(x.0)
}

fn plain_fq2(x: Fq2) -> plain::Fq2 {
    plain::Fq2::new(plain_fq(x.c0), plain_fq(x.c1))
}

const fn each_fq2<const N: usize>(all: &[plain::Fq2]) -> [Fq2; N] {
    let (mut out, mut i) = ([Fq2::ZERO; N], 0);
    while i < N {
        out[i] = fq2(all[i]);
        i += 1;
    }
    out
}

impl FixedField for FqConfig {
    const P: [u64; 4] = plain::Fq::MODULUS.0;
}

impl FpConfig<4> for FqConfig {
    const MODULUS: BigInt<4> = plain::Fq::MODULUS;
    const GENERATOR: Fq = fq(plain::Fq::GENERATOR);
    const ZERO: Fq = fq(plain::Fq::ZERO);
    const ONE: Fq = fq(plain::Fq::ONE);
    const NEG_ONE: Fq = fq(plain::Fq::NEG_ONE);
    const TWO_ADICITY: u32 = plain::Fq::TWO_ADICITY;
    const TWO_ADIC_ROOT_OF_UNITY: Fq = fq(plain::Fq::TWO_ADIC_ROOT_OF_UNITY);
    /// No pairing takes a square root.
    const SQRT_PRECOMP: Option<SqrtPrecomputation<Fq>> = None;

    #[inline(always)]
    fn add_assign(a: &mut Fq, b: &Fq) {
        a.0.0 = Self::add(&a.0.0, &b.0.0);
    }

    #[inline(always)]
    fn sub_assign(a: &mut Fq, b: &Fq) {
        a.0.0 = Self::sub(&a.0.0, &b.0.0);
    }

    #[inline(always)]
    fn double_in_place(a: &mut Fq) {
        a.0.0 = Self::add(&a.0.0, &a.0.0);
    }

    #[inline(always)]
    fn neg_in_place(a: &mut Fq) {
        a.0.0 = Self::sub(&[0; 4], &a.0.0);
    }

    #[inline(always)]
    fn mul_assign(a: &mut Fq, b: &Fq) {
        a.0.0 = Self::dot(&[a.0.0], &[b.0.0]);
    }

    #[inline(always)]
    fn sum_of_products<const T: usize>(a: &[Fq; T], b: &[Fq; T]) -> Fq {
        match (&a[..], &b[..]) {
            ([a, b], [c, d]) => of_limbs(Self::dot(&[a.0.0, b.0.0], &[c.0.0, d.0.0])),
            _ => a.iter().zip(b).map(|(a, b)| *a * b).sum(),
        }
    }

    #[inline(always)]
    fn square_in_place(a: &mut Fq) {
        a.0.0 = Self::dot(&[a.0.0], &[a.0.0]);
    }

    fn inverse(a: &Fq) -> Option<Fq> {
        static FIELD: LazyLock<ScalarField> = LazyLock::new(|| ScalarField::new(&FqConfig::P));
        (*a != Fq::ZERO).then(|| of_limbs(FIELD.invert(a.0.0)))
    }

    fn from_bigint(integer: BigInt<4>) -> Option<Fq> {
        plain::Fq::from_bigint(integer).map(fq)
    }

    fn into_bigint(a: Fq) -> BigInt<4> {
        plain_fq(a).into_bigint()
    }
}

pub(crate) struct Fq2Config;

impl Fp2Config for Fq2Config {
    type Fp = Fq;
    const NONRESIDUE: Fq = Fq::NEG_ONE;
    const FROBENIUS_COEFF_FP2_C1: &[Fq] = &[Fq::ONE, Fq::NEG_ONE];

    #[inline(always)]
    fn mul_fp_by_nonresidue_in_place(y: &mut Fq) -> &mut Fq {
        y.neg_in_place()
    }

    #[inline(always)]
    fn mul_fp_by_nonresidue_and_add(y: &mut Fq, x: &Fq) {
        *y = *x - *y;
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Fq6Config;

impl Fp6Config for Fq6Config {
    type Fp2Config = Fq2Config;
    const NONRESIDUE: Fq2 = fq2(plain::Fq6Config::NONRESIDUE);
    const FROBENIUS_COEFF_FP6_C1: &[Fq2] = &each_fq2::<6>(plain::Fq6Config::FROBENIUS_COEFF_FP6_C1);
    const FROBENIUS_COEFF_FP6_C2: &[Fq2] = &each_fq2::<6>(plain::Fq6Config::FROBENIUS_COEFF_FP6_C2);

    /// The non-residue is 9 + u.
    #[inline(always)]
    fn mul_fp2_by_nonresidue_in_place(x: &mut Fq2) -> &mut Fq2 {
        let nine = |a: Fq| a.double().double().double() + a;
        *x = Fq2::new(nine(x.c0) - x.c1, nine(x.c1) + x.c0);
        x
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Fq12Config;

impl Fp12Config for Fq12Config {
    type Fp6Config = Fq6Config;
    const NONRESIDUE: Fp6<Fq6Config> = Fp6::new(Fq2::ZERO, Fq2::ONE, Fq2::ZERO);
    const FROBENIUS_COEFF_FP12_C1: &[Fq2] =
        &each_fq2::<12>(plain::Fq12Config::FROBENIUS_COEFF_FP12_C1);
}

/// Declares the twin of one of arkworks' groups.
macro_rules! group {
    ($name:ident over $field:ty, $convert:ident and $back:ident from $plain:ty; $is_in_subgroup:expr) => {
        #[derive(Clone, Default, PartialEq, Eq)]
        pub(crate) struct $name;

        impl Twinned for $plain {
            type Twin = $name;

            fn to_twin(coordinate: Self::BaseField) -> $field {
                $convert(coordinate)
            }

            fn from_twin(coordinate: $field) -> Self::BaseField {
                $back(coordinate)
            }
        }

        impl CurveConfig for $name {
            type BaseField = $field;
            type ScalarField = Fr;
            const COFACTOR: &[u64] = <$plain>::COFACTOR;
            const COFACTOR_INV: Fr = <$plain>::COFACTOR_INV;
        }

        impl SWCurveConfig for $name {
            const COEFF_A: $field = <$field>::ZERO;
            const COEFF_B: $field = $convert(<$plain>::COEFF_B);
            const GENERATOR: Affine<Self> = Affine::new_unchecked(
                $convert(<$plain>::GENERATOR.x),
                $convert(<$plain>::GENERATOR.y),
            );
            type ZeroFlag = ();

            #[inline(always)]
            fn mul_by_a(_: $field) -> $field {
                <$field>::ZERO
            }

            fn is_in_correct_subgroup_assuming_on_curve(point: &Affine<Self>) -> bool {
                $is_in_subgroup(point)
            }
        }

        impl GLVConfig for $name {
            const ENDO_COEFFS: &[$field] = &[$convert(<$plain>::ENDO_COEFFS[0])];
            const LAMBDA: Fr = <$plain>::LAMBDA;
            const SCALAR_DECOMP_COEFFS: [(bool, BigInt<4>); 4] = <$plain>::SCALAR_DECOMP_COEFFS;

            fn endomorphism(point: &Projective<Self>) -> Projective<Self> {
                Projective::new_unchecked(point.x * Self::ENDO_COEFFS[0], point.y, point.z)
            }

            fn endomorphism_affine(point: &Affine<Self>) -> Affine<Self> {
                Affine::new_unchecked(point.x * Self::ENDO_COEFFS[0], point.y)
            }
        }
    };
}

// G1 is the whole curve.
group!(G1 over Fq, fq and plain_fq from plain::g1::Config; |_| true);
group!(G2 over Fq2, fq2 and plain_fq2 from plain::g2::Config; is_in_g2);

/// The test of Dai, Lin, Zhao and Zhou (IACR ePrint 2022/348): [x + 1]P + ψ([x]P) + ψ²([x]P) = ψ³([2x]P), where
/// x is the curve's parameter, and ψ the Frobenius map carried to the twist.
fn is_in_g2(point: &Affine<G2>) -> bool {
    let psi = |Projective { x, y, z }: Projective<G2>| {
        let [x, y, z] = [x, y, z].map(|coordinate| coordinate.frobenius_map(1));
        Projective::new_unchecked(x * Config::TWIST_MUL_BY_Q_X, y * Config::TWIST_MUL_BY_Q_Y, z)
    };
    let times_x = point.mul_bigint(Config::X);
    let (once, twice) = (psi(times_x), psi(psi(times_x)));
    times_x + point + once + twice == psi(twice).double()
}

pub(crate) struct Config;

impl BnConfig for Config {
    const X: &[u64] = plain::Config::X;
    const X_IS_NEGATIVE: bool = plain::Config::X_IS_NEGATIVE;
    const ATE_LOOP_COUNT: &[i8] = plain::Config::ATE_LOOP_COUNT;
    const TWIST_TYPE: TwistType = plain::Config::TWIST_TYPE;
    const TWIST_MUL_BY_Q_X: Fq2 = fq2(plain::Config::TWIST_MUL_BY_Q_X);
    const TWIST_MUL_BY_Q_Y: Fq2 = fq2(plain::Config::TWIST_MUL_BY_Q_Y);
    type Fp = Fq;
    type Fp2Config = Fq2Config;
    type Fp6Config = Fq6Config;
    type Fp12Config = Fq12Config;
    type G1Config = G1;
    type G2Config = G2;
}

pub(crate) type Bn254 = Bn<Config>;
