//! The `fflonk` commands, against snarkjs.

use ark_bn254::Fr;
use ark_ff::{BigInteger, PrimeField};
use serde_json::{Value, json};

use crate::support::*;

const FFLONK: &str = "fflonk-bn128-tiny";
const PROVE: &str = "fflonk prove circuit.zkey witness.wtns proof.json public.json";
const VERIFY: &str = "fflonk verify verification_key.json public.json proof.json";
const VERDICT: &str = "PROOF VERIFIED SUCCESSFULLY";

fn snarkjs_verifies_our_proofs(device: &str) {
    for folder in [FFLONK, "fflonk-bn128-nopublic"].map(Folder::of) {
        let (public, theirs) = (folder.take("public.json"), folder.take("verification_key.json"));
        folder.take("proof.json");
        folder.proofmill(EXPORT).succeeds();
        assert!(folder.read("verification_key.json") == theirs);
        folder.on(device, &format!("{PROVE} --json")).succeeds().assert_ran_on(device);
        assert_says(&folder.snarkjs(VERIFY), &[VERDICT]);
        assert!(folder.read("public.json") == public);
    }
}
on_every_device!(snarkjs_verifies_our_proofs);

#[test]
fn snarkjs_s_proofs_verify_but_not_with_any_one_field_changed_or_unreduced() {
    assert_says(
        &Folder::of("fflonk-bn128-nopublic").proofmill(VERIFY).succeeds().stdout,
        &[VERDICT],
    );
    let folder = Folder::of(FFLONK);
    assert_says(&folder.proofmill(VERIFY).succeeds().stdout, &[VERDICT]);
    let refuses = |file, pointer: &str, value: Value, words: &str| {
        let (original, mut changed) = (folder.read(file), folder.json(file));
        *changed.pointer_mut(pointer).unwrap() = value;
        folder.write(file, changed.to_string());
        folder.proofmill(VERIFY).fails(if words == "invalid" { 1 } else { 2 }, &[words]);
        folder.write(file, original);
    };
    let (proof, point) =
        (folder.json("proof.json"), folder.json("verification_key.json")["C0"].take());
    for name in proof["polynomials"].as_object().unwrap().keys() {
        refuses("proof.json", &format!("/polynomials/{name}"), point.clone(), "invalid");
    }
    let values = proof["evaluations"].as_object().unwrap();
    assert_eq!(values.len(), 16);
    for name in values.keys() {
        refuses("proof.json", &format!("/evaluations/{name}"), json!("77"), "invalid");
    }
    refuses("public.json", "/1", json!("77"), "invalid");
    for name in ["a", "inv"] {
        let mut value = values[name].as_str().unwrap().parse::<Fr>().unwrap().into_bigint();
        value.add_with_carry(&Fr::MODULUS);
        refuses(
            "proof.json",
            &format!("/evaluations/{name}"),
            json!(value.to_string()),
            &format!("evaluations.{name} "),
        );
    }
}

#[test]
fn every_field_of_a_proof_is_blinded() {
    let folder = Folder::of(FFLONK);
    let [first, second] = [(); 2]
        .map(|()| folder.proofmill(&format!("{PROVE} --json")).succeeds().json()["proof"].take());
    for part in ["polynomials", "evaluations"] {
        assert!(
            first[part]
                .as_object()
                .unwrap()
                .iter()
                .all(|(name, value)| second[part][name] != *value)
        );
    }
}

fn an_unsatisfying_witness_names_its_row(device: &str) {
    let folder = Folder::of("fflonk-bn128-nopublic");
    folder.edit("witness.wtns", |bytes| *bytes.iter_mut().nth_back(31).unwrap() ^= 1);
    folder.on(device, PROVE).fails(1, &["witness.wtns", "row 0 is the first that fails"]);
}
on_every_device!(an_unsatisfying_witness_names_its_row);

#[test]
fn the_default_names_are_snarkjs_s() {
    let folder = Folder::of(TINY);
    folder.take("circuit.zkey");
    folder.write("witness.json", folder.take("input.json"));
    for line in [
        "fflonk dev-setup circuit.r1cs circuit.zkey",
        "zkev circuit.zkey circuit.vkey",
        "fff",
        "ffv",
        "ffp",
        "ffv",
    ] {
        folder.proofmill(line).succeeds();
    }
    assert_eq!(
        folder.proofmill("inspect circuit.zkey --json").succeeds().json()["protocol"],
        "fflonk"
    );
    assert_eq!(
        folder.proofmill("inspect proof.json --json").succeeds().json()["protocol"],
        "fflonk"
    );
}

#[test]
fn other_protocols_and_bls12_381_are_bad_input() {
    for (line, file, from, words) in [
        (PROVE, "circuit.zkey", "plonk-bn128-tiny", "a fflonk key is needed"),
        (PROVE, "witness.wtns", TINY_BLS, "for the curve BLS12-381"),
        (VERIFY, "verification_key.json", "plonk-bn128-tiny", "\"fflonk\" is needed"),
        (VERIFY, "proof.json", "plonk-bn128-tiny", "\"fflonk\" is needed"),
        (
            "fflonk dev-setup circuit.r1cs new",
            "circuit.r1cs",
            "plonk-bls12381-tiny",
            "only on BN254",
        ),
    ] {
        let folder = Folder::of(FFLONK);
        folder.write(file, fixture_file(from, file));
        folder.proofmill(line).fails(2, &[file, words]);
    }
    let folder = Folder::of(FFLONK);
    folder.proofmill("bench fflonk --curve bls12-381").fails(2, &["only on BN254"]);
    let key = String::from_utf8(folder.read("verification_key.json")).unwrap();
    folder.write("verification_key.json", key.replace("bn128", "bls12381"));
    folder.proofmill(VERIFY).fails(2, &["verification_key.json", "only on BN254"]);
}

fn snarkjs_proves_with_our_keys(device: &str) {
    let (folder, written) = (Folder::of(TINY), Folder::empty());
    folder.on(device, "fflonk dev-setup circuit.r1cs circuit.zkey --force").succeeds();
    folder.proofmill(EXPORT).succeeds();
    let printed = written.on(device, "bench fflonk --log-n 5 --runs 1 --write . --json").succeeds();
    assert_eq!(printed.json()["work"], "fflonk dense");
    for folder in [folder, written] {
        folder.snarkjs(PROVE);
        folder.proofmill(VERIFY).succeeds();
    }
}
on_every_device!(snarkjs_proves_with_our_keys);
