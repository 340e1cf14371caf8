//! Points on and off their curves.

use ark_ec::{
    AffineRepr, CurveGroup,
    short_weierstrass::{Affine, SWCurveConfig},
};
use ark_ff::{BigInteger, Field, PrimeField};
use proofmill_cpu::{Instructions, all_on_curve};

/// The integers that are a coordinate's Montgomery form.
fn integers<F: Field>(coordinate: F) -> Vec<<F::BasePrimeField as PrimeField>::BigInt> {
    let radix = F::BasePrimeField::from(2u64).pow([64 * F::characteristic().len() as u64]);
    coordinate.to_base_prime_field_elements().map(|part| (part * radix).into_bigint()).collect()
}

fn one_bad_limb_is_found<G: SWCurveConfig>() {
    let b = Vec::from_iter(integers(G::COEFF_B).iter().flat_map(|part| part.as_ref().to_vec()));
    let point = |k: u64| (Affine::<G>::generator() * G::ScalarField::from(k % 7)).into_affine();
    let coordinates = (0..11).map(|k| point(k).xy().unwrap_or_default()).flat_map(|(x, y)| [x, y]);
    let bytes = Vec::from_iter(coordinates.flat_map(integers).flat_map(|part| part.to_bytes_le()));
    for instructions in Instructions::available() {
        let holds =
            |bytes: &[u8]| all_on_curve(instructions, G::BaseField::characteristic(), &b, bytes);
        assert!(holds(&bytes) && holds(&[]), "{instructions}");
        for at in (0..bytes.len()).step_by(8) {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1;
            assert!(!holds(&damaged), "{instructions}, byte {at}");
        }
    }
}

#[test]
fn one_bad_limb_is_found_in_every_group() {
    one_bad_limb_is_found::<ark_bn254::g1::Config>();
    one_bad_limb_is_found::<ark_bn254::g2::Config>();
    one_bad_limb_is_found::<ark_bls12_381::g1::Config>();
    one_bad_limb_is_found::<ark_bls12_381::g2::Config>();
}
