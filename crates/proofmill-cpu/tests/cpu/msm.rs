//! MSMs, and multiples of one point.

use std::{iter::successors, ops::Range};

use ark_ec::{
    AffineRepr, CurveConfig, CurveGroup, ScalarMul, VariableBaseMSM,
    short_weierstrass::{Affine, Projective, SWCurveConfig},
};
use ark_ff::{AdditiveGroup, Field, MontFp, PrimeField, UniformRand, Zero};
use ark_std::rand::{Rng, rngs::StdRng};
use proofmill_cpu::{Bases, Curve, Instructions, Terms};

use crate::{elements, limbs, on_threads, seeded};

macro_rules! on_every_group {
    ($($module:ident: $group:ty),+) => {$(
        mod $module {
            on_every_group!(@ $group: lengths, skewed_scalars, exceptional_points, ranges_and_maps, multiples);
        }
    )+};
    (@ $group:ty: $($test:ident),+) => {$(
        #[test]
        fn $test() {
            super::$test::<$group>();
        }
    )+};
}

on_every_group!(
    bn254_g1: ark_bn254::g1::Config,
    bn254_g2: ark_bn254::g2::Config,
    bls12_381_g1: ark_bls12_381::g1::Config,
    bls12_381_g2: ark_bls12_381::g2::Config
);

fn curve<G: SWCurveConfig>(instructions: Instructions) -> Curve {
    Curve::new(instructions, G::BaseField::characteristic(), &limbs([G::COEFF_A])).unwrap()
}

fn terms<F: PrimeField>(scalars: &[F]) -> Terms {
    let integers: Vec<u64> =
        scalars.iter().flat_map(|s| s.into_bigint().as_ref().to_vec()).collect();
    let write = |range: Range<usize>, out: &mut [u64]| {
        out.copy_from_slice(&integers[4 * range.start..4 * range.end]);
    };
    Terms::new(F::characteristic(), scalars.len(), &write).unwrap()
}

fn packed<G: SWCurveConfig>(points: &[Affine<G>]) -> Vec<u64> {
    limbs(points.iter().flat_map(|point| <[_; 2]>::from(point.xy().unwrap_or_default())))
}

fn unpacked<G: SWCurveConfig>(limbs: &[u64]) -> Vec<Affine<G>> {
    elements(limbs).chunks(2).map(|xy| Affine::new_unchecked(xy[0], xy[1])).collect()
}

fn random_points<G: SWCurveConfig>(len: usize, rng: &mut StdRng) -> Vec<Affine<G>> {
    let [first, step] = [(); 2].map(|()| G::GENERATOR * G::ScalarField::rand(rng));
    let points: Vec<_> = successors(Some(first), |point| Some(*point + step)).take(len).collect();
    Projective::normalize_batch(&points)
}

fn uniform<F: PrimeField>(len: usize, rng: &mut StdRng) -> Vec<F> {
    (0..len).map(|_| F::rand(rng)).collect()
}

/// The middle of the field, and each power of two with the run of ones below it, in both signs.
fn edges<F: PrimeField>() -> Vec<F> {
    let powers = successors(Some(F::ONE), |power| Some(power.double()));
    let ends = powers.take(F::MODULUS_BIT_SIZE as usize).flat_map(|power| [power, power - F::ONE]);
    ends.chain([F::from(F::MODULUS_MINUS_ONE_DIV_TWO)]).flat_map(|s| [s, -s]).collect()
}

/// Every size of scalar, in both signs.
fn mixed<F: PrimeField>(len: usize, rng: &mut StdRng) -> Vec<F> {
    let scalar = |_| match rng.gen_range(0..5) {
        0 => F::rand(rng),
        size => F::from(rng.r#gen::<i64>() >> [63, 62, 48, 0][size - 1]),
    };
    (0..len).map(scalar).collect()
}

fn check_bases<G: SWCurveConfig>(
    terms: &Terms,
    bases: &Bases<'_>,
    expected: Projective<G>,
    case: &str,
) {
    for instructions in Instructions::available() {
        let sums = unpacked::<G>(&curve::<G>(instructions).bit_sums(terms, bases).unwrap());
        let sum = sums.iter().rev().fold(Projective::zero(), |high, bit| high.double() + bit);
        assert_eq!(sum, expected, "{case}, scalars {:?}, {instructions}", bases.scalars);
    }
}

fn check<G: SWCurveConfig>(points: &[Affine<G>], scalars: &[G::ScalarField], case: &str) {
    let bases = Bases { points: &packed(points), scalars: 0..scalars.len(), map: None };
    check_bases::<G>(&terms(scalars), &bases, Projective::msm(points, scalars).unwrap(), case);
}

fn lengths<G: SWCurveConfig>() {
    let rng = &mut seeded(1);
    for len in [0, 1, 2, 7, 8, 9, 33, 200, 1025] {
        check::<G>(&random_points(len, rng), &uniform(len, rng), "uniform");
    }
}

fn skewed_scalars<G: SWCurveConfig>() {
    let (rng, edges, one) = (&mut seeded(2), edges(), G::ScalarField::ONE);
    let points = random_points::<G>(edges.len(), rng);
    check(&points, &edges, "edges");
    for scalar in [Zero::zero(), one, -one, one + one, UniformRand::rand(rng)] {
        check(&points, &vec![scalar; points.len()], "all equal");
    }
    // Alone, a scalar decides how many bits the windows cover.
    for scalar in edges.iter().step_by(61).chain(edges.iter().rev().take(2)) {
        check(&points[..1], &[*scalar], "one edge");
    }
}

fn exceptional_points<G: SWCurveConfig>() {
    let rng = &mut seeded(3);
    let (p, nothing) = (random_points::<G>(1, rng)[0], Affine::identity());
    let twice = (p + p).into_affine();
    for pattern in [&[nothing][..], &[p], &[p, -p], &[p, p, twice, nothing, -twice, -twice, p]] {
        let points: Vec<_> = pattern.iter().copied().cycle().take(100).collect();
        check(&points, &[UniformRand::rand(rng); 100], "equal scalars");
        check(&points, &uniform(100, rng), "uniform scalars");
        check(&points, &mixed(100, rng), "mixed scalars");
    }
}

fn ranges_and_maps<G: SWCurveConfig>() {
    let rng = &mut seeded(4);
    let (points, scalars) = (random_points::<G>(1100, rng), mixed(2500, rng));
    let (limbs, terms) = (packed(&points), terms(&scalars));
    for range in [0..0, 5..6, 1000..2100, 1024..2048, 2400..2500] {
        let expected = Projective::msm_unchecked(&points, &scalars[range.clone()]);
        check_bases::<G>(
            &terms,
            &Bases { points: &limbs, scalars: range, map: None },
            expected,
            "range",
        );
    }
    let map: Vec<u32> =
        (3..2500).map(|_| [rng.gen_range(0..1100), u32::MAX][rng.gen_range(0..2)]).collect();
    let mapped: Vec<_> =
        map.iter().map(|&i| points.get(i as usize).copied().unwrap_or_default()).collect();
    let bases = Bases { points: &limbs, scalars: 3..2500, map: Some(&map) };
    check_bases::<G>(&terms, &bases, Projective::msm(&mapped, &scalars[3..]).unwrap(), "map");
}

fn multiples<G: SWCurveConfig>() {
    let (rng, edges) = (&mut seeded(5), edges());
    let point = random_points::<G>(1, rng)[0].into_group();
    let many = [edges, mixed(100, rng)].concat();
    for (base, scalars) in
        [(point, &many[..]), (point, &many[1100..]), (point, &[]), (Projective::zero(), &many[..9])]
    {
        let doublings = successors(Some(base), |point| Some(point.double()));
        let doublings: Vec<_> = doublings.take(G::ScalarField::MODULUS_BIT_SIZE as usize).collect();
        let (doublings, expected) =
            (packed(&Projective::normalize_batch(&doublings)), base.batch_mul(scalars));
        for instructions in Instructions::available() {
            let limbs = curve::<G>(instructions).multiples(&terms(scalars), &doublings).unwrap();
            assert!(unpacked(&limbs) == expected, "{} scalars, {instructions}", scalars.len());
        }
    }
}

/// The plan depends on the threads: it groups windows for few, and splits the terms for many.
#[test]
fn any_number_of_threads() {
    let rng = &mut seeded(6);
    let points = random_points::<ark_bn254::g1::Config>(20_000, rng);
    let scalars = [uniform(10_000, rng), mixed(10_000, rng)].concat();
    let (expected, terms) = (Projective::msm(&points, &scalars).unwrap(), terms(&scalars));
    let bases = Bases { points: &packed(&points), scalars: 0..points.len(), map: None };
    for threads in [1, 3, 64] {
        on_threads(threads, || {
            check_bases(&terms, &bases, expected, &format!("{threads} threads"))
        });
    }
}

/// y² = x³ + 3x − 4, which has the point (1, 0) of order two. Its order is not that of the scalars.
#[derive(Clone, PartialEq, Eq)]
struct Sloped;

impl CurveConfig for Sloped {
    type BaseField = ark_bn254::Fq;
    type ScalarField = ark_bn254::Fr;
    const COFACTOR: &[u64] = &[1];
    const COFACTOR_INV: Self::ScalarField = MontFp!("1");
}

impl SWCurveConfig for Sloped {
    type ZeroFlag = ();
    const COEFF_A: Self::BaseField = MontFp!("3");
    const COEFF_B: Self::BaseField = MontFp!("-4");
    const GENERATOR: Affine<Self> = Affine::new_unchecked(MontFp!("1"), MontFp!("0"));
}

#[test]
fn tangents_use_the_curve_s_a_and_may_be_vertical() {
    let rng = &mut seeded(7);
    let point = (2u8..).find_map(|x| Affine::<Sloped>::get_point_from_x_unchecked(x.into(), true));
    let points = [point.unwrap(), Sloped::GENERATOR].repeat(50);
    let scalars: Vec<_> = (0..100).map(|_| rng.r#gen::<u16>().into()).collect();
    check(&points, &scalars, "a = 3");
}

#[test]
fn other_widths_and_moduli_without_room_are_declined() {
    for (modulus, components) in [(&[1; 5][..], 1), (&[1, 0, 0, 1 << 62], 1), (&[1; 4], 3)] {
        let a = vec![0; modulus.len() * components];
        assert!(Curve::new(Instructions::default(), modulus, &a).is_none());
    }
}

#[test]
fn too_many_scalars_for_memory_are_an_error() {
    let error = Terms::new(&[1; 4], 1 << 55, &|_, _| {}).err().unwrap();
    assert!(error.bytes >= 1 << 60);
}
