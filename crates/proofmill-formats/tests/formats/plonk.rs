//! PLONK's keys and JSON.

use ark_bls12_381::Bls12_381;
use ark_bn254::{Bn254, Fr};
use ark_ff::{AdditiveGroup, Field};
use proofmill_formats::zkey::{Order, Zkey, write_plonk};
use proofmill_formats::{
    Curve,
    ErrorKind::{InvalidValue, Malformed, Mismatch},
    PlonkVerifyingKey, json,
};

use crate::support::*;

const PLONK: &str = "plonk-bn128-tiny";

fn is_written_as_by_snarkjs<E: Curve>(folder: &str) {
    let key = Zkey::open(open(folder, "circuit.zkey")).unwrap().plonk_key::<E, 8>().unwrap();
    let root =
        PlonkVerifyingKey { log_n: key.verifying_key.log_n + 2, ..key.verifying_key.clone() }
            .root();
    let extend = |coefficients: &[E::ScalarField]| {
        let value =
            |i| coefficients.iter().rfold(E::ScalarField::ZERO, |sum, k| sum * root.pow([i]) + k);
        Ok((0..4 * coefficients.len() as u64).map(value).collect())
    };
    let mut file = Vec::new();
    write_plonk(&key, Order::Numbered, extend, &mut file).unwrap();
    let mut theirs = Parts::of(folder, "circuit.zkey").sections;
    theirs.sort();
    assert!(Parts::split(&file).sections == theirs);

    let (shared, proof) = (text(folder, "verification_key.json"), text(folder, "proof.json"));
    assert_eq!(json::plonk_verifying_key(&key.verifying_key), shared);
    assert_eq!(document(shared).unwrap().plonk_verifying_key().unwrap(), key.verifying_key);
    assert_eq!(json::plonk_proof(&document(&proof).unwrap().plonk_proof::<E>().unwrap()), proof);
}

#[test]
fn what_is_read_is_written_as_by_snarkjs() {
    is_written_as_by_snarkjs::<Bn254>(PLONK);
    is_written_as_by_snarkjs::<Bn254>("plonk-bn128-nopublic");
    is_written_as_by_snarkjs::<Bls12_381>("plonk-bls12381-tiny");
}

#[test]
fn each_kind_of_damage_to_a_key_is_named() {
    let (parts, unreduced) = (Parts::of(PLONK, "circuit.zkey"), modulus::<Fr>());
    let count = |number: usize, value| parts.with_u32(2, 72 + 4 * number, value);
    for (damaged, kind, words) in [
        (count(0, 5), Malformed, "2 public signals and 3 additions among 5 wires"),
        (count(1, 1), Malformed, "section 13 (Lagrange) holds"),
        (count(2, 4), Malformed, "a domain of 4 points"),
        (count(2, 1 << 27), Malformed, "from 8 to 2^26"),
        (count(3, u32::MAX), Malformed, "4294967295 additions"),
        (count(4, 9), Malformed, "9 rows"),
        (parts.with(2, 92, &unreduced), InvalidValue, "k1 in section 2"),
        (
            parts.with_u32(2, 156 + 64, 1),
            InvalidValue,
            "Ql in section 2 (header) is not on the curve",
        ),
        (
            parts.with(2, 156 + 8 * 64, &[0; 128]),
            InvalidValue,
            "X_2 in section 2 (header) is the point at infinity",
        ),
        (parts.with_u32(3, 72, 8), Malformed, "addition 1: it must be below 8"),
        (parts.with(3, 40, &unreduced), InvalidValue, "a factor of addition 0"),
        (parts.with_u32(5, 12, 10), Malformed, "wire 10 in row 3"),
        (parts.with(12, 41 * 32, &unreduced), InvalidValue, "coefficient 1 in section 12"),
        (parts.with_u32(14, 13 * 64, 1), InvalidValue, "point 13 in section 14"),
        (
            Parts::of(TINY, "circuit.zkey"),
            Mismatch,
            "a PLONK key is needed, but this is a Groth16 key",
        ),
    ] {
        assert_refused(Zkey::open(damaged.source()).unwrap().plonk_key::<Bn254, 8>(), kind, words);
    }
}

#[test]
fn a_verification_key_s_sizes_and_root_are_checked() {
    let original = text(PLONK, "verification_key.json");
    for (from, to, kind, words) in [
        ("\"power\": 3", "\"power\": 29", Malformed, "power must be at most 28"),
        ("\"power\": 3", "\"power\": 4", InvalidValue, "w is not snarkjs's root"),
        ("\"nPublic\": 2", "\"nPublic\": 9", Malformed, "nPublic must be at most 8"),
        ("\"k2\"", "\"k3\"", Malformed, "k2 is missing"),
        ("plonk", "fflonk", Mismatch, "the protocol is \"fflonk\""),
    ] {
        assert_refused(
            document(original.replace(from, to)).unwrap().plonk_verifying_key::<Bn254, 8>(),
            kind,
            words,
        );
    }
}
