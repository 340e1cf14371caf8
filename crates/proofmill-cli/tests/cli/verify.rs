//! `groth16 verify`.

use ark_bls12_381 as bls;
use ark_bn254 as bn;
use ark_ec::short_weierstrass::{Affine, SWCurveConfig};
use ark_ff::{BigInteger, Field, PrimeField};
use serde_json::{Value, json};

use crate::support::*;

const PROOF: &str = "proof.json";
const PUBLIC: &str = "public.json";
const KEY: &str = "verification_key.json";

/// A fixture with one JSON file changed.
fn changed(fixture: &str, file: &str, change: impl FnOnce(&mut Value)) -> Folder {
    let folder = Folder::of(fixture);
    let mut value = folder.json(file);
    change(&mut value);
    folder.write(file, value.to_string());
    folder
}

/// A point on the curve but not in its subgroup, as snarkjs would write it.
fn outside_subgroup<C: SWCurveConfig>() -> Value {
    let point = (1u64..)
        .filter_map(|x| Affine::<C>::get_point_from_x_unchecked(x.into(), true))
        .find(|point| !point.is_in_correct_subgroup_assuming_on_curve())
        .unwrap();
    let coordinate = |value: C::BaseField| {
        let parts = value.to_base_prime_field_elements().map(|part| part.into_bigint().to_string());
        match parts.collect::<Vec<_>>().as_slice() {
            [only] => json!(only),
            parts => json!(parts),
        }
    };
    json!([point.x, point.y, C::BaseField::ONE].map(coordinate))
}

/// The same element of the field, written as an integer that isn't reduced.
fn add_modulus<F: PrimeField>(value: &mut Value) {
    let mut integer = value.as_str().unwrap().parse::<F>().ok().unwrap().into_bigint();
    assert!(!integer.add_with_carry(&F::MODULUS));
    *value = integer.to_string().into();
}

#[test]
fn snarkjs_s_proof_of_every_fixture_is_valid() {
    for folder in fixtures_for("groth16") {
        assert_eq!(folder.proofmill(VERIFY).succeeds().stdout, "OK: the proof is valid\n");
    }
}

#[test]
fn a_changed_point_or_signal_is_invalid() {
    for fixture in [TINY, TINY_BLS] {
        let key = Folder::of(fixture).json(KEY);
        for (point, other) in
            [("pi_a", "vk_alpha_1"), ("pi_b", "vk_beta_2"), ("pi_c", "vk_alpha_1")]
        {
            let folder = changed(fixture, PROOF, |proof| proof[point] = key[other].clone());
            folder.proofmill(VERIFY).fails(1, &["the proof is invalid"]);
        }
        for signal in 0..2 {
            let folder = changed(fixture, PUBLIC, |public| public[signal] = "77".into());
            folder.proofmill(VERIFY).fails(1, &["the proof is invalid"]);
        }
    }
}

#[test]
fn json_gives_either_verdict() {
    let line = format!("{VERIFY} --json");
    assert_eq!(Folder::of(TINY).proofmill(&line).succeeds().json()["valid"], true);
    let folder = changed(TINY, PUBLIC, |public| public[0] = "77".into());
    assert_eq!(folder.proofmill(&line).exits(1).json()["valid"], false);
}

#[test]
fn a_point_off_the_curve_is_bad_input() {
    for fixture in [TINY, TINY_BLS] {
        for (file, point, y) in [
            (PROOF, "pi_a", json!("7")),
            (PROOF, "pi_b", json!(["7", "7"])),
            (PROOF, "pi_c", json!("7")),
            (KEY, "vk_alpha_1", json!("7")),
        ] {
            let folder = changed(fixture, file, |value| value[point][1] = y);
            folder.proofmill(VERIFY).fails(2, &[file, point, "not on the curve"]);
        }
    }
}

#[test]
fn a_point_outside_the_subgroup_is_bad_input() {
    for (fixture, file, name, point) in [
        (TINY, PROOF, "pi_b", outside_subgroup::<bn::g2::Config>()),
        (TINY, KEY, "vk_delta_2", outside_subgroup::<bn::g2::Config>()),
        (TINY_BLS, PROOF, "pi_a", outside_subgroup::<bls::g1::Config>()),
        (TINY_BLS, PROOF, "pi_b", outside_subgroup::<bls::g2::Config>()),
        (TINY_BLS, PROOF, "pi_c", outside_subgroup::<bls::g1::Config>()),
    ] {
        let folder = changed(fixture, file, |value| value[name] = point);
        folder.proofmill(VERIFY).fails(2, &[file, name, "subgroup"]);
    }
}

#[test]
fn a_value_is_refused_even_if_reducing_it_would_make_the_proof_valid() {
    for (file, folder) in [
        (PUBLIC, changed(TINY, PUBLIC, |public| add_modulus::<bn::Fr>(&mut public[1]))),
        (PUBLIC, changed(TINY_BLS, PUBLIC, |public| add_modulus::<bls::Fr>(&mut public[1]))),
        (PROOF, changed(TINY, PROOF, |proof| add_modulus::<bn::Fq>(&mut proof["pi_a"][0]))),
        (PROOF, changed(TINY_BLS, PROOF, |proof| add_modulus::<bls::Fq>(&mut proof["pi_c"][1]))),
    ] {
        folder.proofmill(VERIFY).fails(2, &[file, "modulus"]);
    }
}

#[test]
fn a_wrong_number_of_signals_is_bad_input() {
    for count in [0, 1, 3] {
        let resize = |public: &mut Value| public.as_array_mut().unwrap().resize(count, "0".into());
        let cause = format!("it has {count} public signals");
        changed(TINY, PUBLIC, resize).proofmill(VERIFY).fails(2, &[PUBLIC, &cause, "has 2"]);
    }
}

#[test]
fn a_proof_of_another_curve_or_protocol_is_bad_input() {
    for (other, cause) in [(TINY_BLS, "curve"), ("plonk-bn128-tiny", "protocol")] {
        let folder = Folder::of(TINY);
        folder.write(PROOF, fixture_file(other, PROOF));
        folder.proofmill(VERIFY).fails(2, &[PROOF, cause]);
    }
}

#[test]
fn truncated_json_is_bad_input() {
    for file in [KEY, PUBLIC, PROOF] {
        let folder = Folder::of(TINY);
        folder.edit(file, |bytes| bytes.truncate(bytes.len() / 2));
        folder.proofmill(VERIFY).fails(2, &[file, "invalid JSON"]);
    }
}

#[test]
fn what_old_provers_wrote_verifies() {
    let folder = Folder::copy_of(&checkout().join("tests/fixtures/nul-padded-json"));
    assert!(["proof.json", "public.json"].iter().all(|name| folder.read(name).contains(&0)));
    assert_says(&folder.proofmill(VERIFY).succeeds().stdout, &["OK"]);
    folder.edit("public.json", |text| text.extend(b"[]"));
    folder.proofmill(VERIFY).fails(2, &["public.json: invalid JSON"]);

    let folder = Folder::of(TINY);
    for name in ["proof.json", "verification_key.json"] {
        folder.write(
            name,
            String::from_utf8(folder.read(name)).unwrap().replace("\"groth16\"", "\"groth\""),
        );
        assert_eq!(folder.json(name)["protocol"], "groth");
        assert_says(&folder.proofmill(VERIFY).succeeds().stdout, &["OK"]);
    }
}
