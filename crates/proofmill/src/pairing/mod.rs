//! The host's arithmetic on single points: multiples, subgroup tests and pairings.
//!
//! It is a third of a small proof's time. So it runs on a *twin* of the curve: the same points in the same
//! Montgomery form, under types that may have faster arithmetic.

mod bn254;

use ark_ec::{
    AffineRepr,
    pairing::{MillerLoopOutput, Pairing, PairingOutput},
    scalar_mul::glv::GLVConfig,
    short_weierstrass::{Affine, Projective, SWCurveConfig},
};
use ark_ff::Zero;

use self::bn254::Bn254;

/// A group that has a twin.
pub(crate) trait Twinned: SWCurveConfig {
    type Twin: GLVConfig<ScalarField = Self::ScalarField>;

    fn to_twin(coordinate: Self::BaseField) -> TwinField<Self>;
    fn from_twin(coordinate: TwinField<Self>) -> Self::BaseField;
}

type TwinField<G> = <<G as Twinned>::Twin as ark_ec::CurveConfig>::BaseField;

macro_rules! is_its_own_twin {
    ($($group:ty),*) => {$(
        impl Twinned for $group {
            type Twin = Self;

            fn to_twin(coordinate: Self::BaseField) -> Self::BaseField {
                coordinate
            }

            fn from_twin(coordinate: Self::BaseField) -> Self::BaseField {
                coordinate
            }
        }
    )*};
}

is_its_own_twin!(ark_bls12_381::g1::Config, ark_bls12_381::g2::Config);

/// A curve both of whose groups have twins.
pub(crate) trait TwinnedCurve:
    proofmill_formats::Curve<G1Config: Twinned, G2Config: Twinned>
{
    /// The pairing of those twins.
    type Twin: Pairing<
            G1Affine = Affine<<Self::G1Config as Twinned>::Twin>,
            G2Affine = Affine<<Self::G2Config as Twinned>::Twin>,
        >;
}

impl TwinnedCurve for ark_bn254::Bn254 {
    type Twin = Bn254;
}

impl TwinnedCurve for ark_bls12_381::Bls12_381 {
    type Twin = Self;
}

/// A pairing's value before its final exponentiation. The product of two stands for that of their pairings.
pub(crate) type Miller<E> = <<E as TwinnedCurve>::Twin as Pairing>::TargetField;
/// A point of G2, with the lines of its Miller loop.
pub(crate) type Prepared<E> = <<E as TwinnedCurve>::Twin as Pairing>::G2Prepared;

fn twin<G: Twinned>(point: &Affine<G>) -> Affine<G::Twin> {
    point
        .xy()
        .map_or(Affine::identity(), |(x, y)| Affine::new_unchecked(G::to_twin(x), G::to_twin(y)))
}

/// A multiple of a point of the subgroup.
pub(crate) fn times<G: Twinned>(
    point: impl Into<Projective<G>>,
    scalar: &G::ScalarField,
) -> Projective<G> {
    let Projective { x, y, z } = point.into();
    let [x, y, z] = [x, y, z].map(G::to_twin);
    let Projective { x, y, z } =
        G::Twin::glv_mul_projective(Projective::new_unchecked(x, y, z), *scalar);
    let [x, y, z] = [x, y, z].map(G::from_twin);
    Projective::new_unchecked(x, y, z)
}

/// Whether a point is on the curve, and in its subgroup of prime order.
pub(crate) fn in_subgroup<G: Twinned>(point: &Affine<G>) -> bool {
    point.is_on_curve() && twin(point).is_in_correct_subgroup_assuming_on_curve()
}

pub(crate) fn prepare<E: TwinnedCurve>(point: &E::G2Affine) -> Prepared<E> {
    twin(point).into()
}

/// The product of several Miller loops, which share their squarings.
pub(crate) fn miller_loops<E: TwinnedCurve>(
    pairs: impl IntoIterator<Item = (E::G1Affine, Prepared<E>)>,
) -> Miller<E> {
    let (firsts, seconds): (Vec<_>, Vec<_>) =
        pairs.into_iter().map(|(first, second)| (twin(&first), second)).unzip();
    E::Twin::multi_miller_loop(firsts, seconds).0
}

pub(crate) fn miller_loop<E: TwinnedCurve>(
    first: impl Into<E::G1Affine>,
    second: &Prepared<E>,
) -> Miller<E> {
    miller_loops::<E>([(first.into(), second.clone())])
}

/// Whether the pairings in this product multiply to 1.
pub(crate) fn is_one<E: TwinnedCurve>(product: Miller<E>) -> bool {
    E::Twin::final_exponentiation(MillerLoopOutput(product))
        .as_ref()
        .is_some_and(PairingOutput::is_zero)
}

#[cfg(test)]
mod tests {
    use ark_bn254::{Fq2, Fr, G1Affine, G2Affine, g2};
    use ark_ec::{CurveConfig, CurveGroup};
    use ark_ff::{AdditiveGroup, Field, PrimeField, UniformRand};

    use super::*;

    type Plain = ark_bn254::Bn254;

    #[test]
    fn the_twin_has_arkworks_multiples_and_pairings() {
        let rng = &mut ark_std::test_rng();
        let random = Vec::from_iter((0..5).map(|_| Fr::rand(rng)));
        for scalar in [Fr::ZERO, Fr::ONE, -Fr::ONE].into_iter().chain(random) {
            let (p, q) = (G1Affine::rand(rng), G2Affine::rand(rng));
            assert_eq!((times(p, &scalar), times(q, &scalar)), (p * scalar, q * scalar));
            assert!(times(G2Affine::identity(), &scalar).is_zero());
            let p = (p * scalar).into_affine();
            let ours = miller_loop::<Plain>(p, &prepare::<Plain>(&q));
            assert_eq!(is_one::<Plain>(ours), scalar.is_zero());
            let ours = Bn254::final_exponentiation(MillerLoopOutput(ours)).unwrap().0;
            let theirs = Plain::pairing(p, q).0;
            let theirs = theirs.to_base_prime_field_elements().map(PrimeField::into_bigint);
            assert!(ours.to_base_prime_field_elements().map(PrimeField::into_bigint).eq(theirs));
        }
    }

    #[test]
    fn points_of_the_twist_outside_g2_are_refused() {
        /// The least factor of the cofactor.
        const SMALL_ORDER: u128 = 10_069;
        let (rng, mut quotient, mut rest) =
            (&mut ark_std::test_rng(), g2::Config::COFACTOR.to_vec(), 0);
        for limb in quotient.iter_mut().rev() {
            let dividend = rest << 64 | u128::from(*limb);
            (*limb, rest) = ((dividend / SMALL_ORDER) as u64, dividend % SMALL_ORDER);
        }
        assert_eq!(rest, 0);
        assert!(in_subgroup(&G2Affine::identity()));
        for x in 1..20 {
            let Some(any) = G2Affine::get_point_from_x_unchecked(Fq2::from(x), true) else {
                continue;
            };
            let (inside, outside) =
                (G2Affine::rand(rng), any.mul_bigint(Fr::MODULUS).into_affine());
            let small = outside.mul_bigint(&quotient).into_affine();
            assert!(in_subgroup(&inside) && !small.is_zero());
            let off_the_curve = G2Affine::new_unchecked(inside.x, inside.y + Fq2::ONE);
            for point in [any, outside, small, (inside + small).into_affine(), off_the_curve] {
                assert!(!in_subgroup(&point));
            }
        }
    }
}
