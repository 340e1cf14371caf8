//! The `plonk` commands, against snarkjs.

use serde_json::{Value, json};

use crate::support::{BITS, EXPORT, Folder, TINY, assert_says, fixture_file, fixtures_for};

const PROVE: &str = "plonk prove circuit.zkey witness.wtns proof.json public.json";
const VERIFY: &str = "plonk verify verification_key.json public.json proof.json";
const PLONK: &str = "plonk-bn128-tiny";

fn snarkjs_verifies_our_proof_of_every_fixture(device: &str) {
    for folder in fixtures_for("plonk") {
        let (public, theirs) = (folder.json("public.json"), folder.take("verification_key.json"));
        folder.take("public.json");
        folder.take("proof.json");
        folder.proofmill(EXPORT).succeeds();
        assert!(folder.read("verification_key.json") == theirs);
        folder.on(device, &format!("{PROVE} --json")).succeeds().assert_ran_on(device);
        assert_says(&folder.snarkjs(VERIFY), &["OK!"]);
        assert_eq!(folder.json("public.json"), public);
    }
}
on_every_device!(snarkjs_verifies_our_proof_of_every_fixture);

#[test]
fn snarkjs_s_proofs_verify_but_not_with_any_one_field_changed() {
    for folder in fixtures_for("plonk") {
        assert_says(&folder.proofmill(VERIFY).succeeds().stdout, &["OK"]);
        let (proof, public, point) = (
            folder.json("proof.json"),
            folder.json("public.json"),
            folder.json("verification_key.json")["S1"].take(),
        );
        let refuses = |file, changed: Value, original: &Value| {
            folder.write(file, changed.to_string());
            folder.proofmill(VERIFY).fails(1, &["invalid"]);
            folder.write(file, original.to_string());
        };
        let fields = proof
            .as_object()
            .unwrap()
            .iter()
            .filter(|(name, _)| !["protocol", "curve"].contains(&name.as_str()));
        assert_eq!(fields.clone().count(), 15);
        for (name, value) in fields {
            let mut changed = proof.clone();
            changed[name] = if value.is_array() { point.clone() } else { json!("77") };
            refuses("proof.json", changed, &proof);
        }
        for index in 0..public.as_array().unwrap().len() {
            let mut changed = public.clone();
            changed[index] = json!("77");
            refuses("public.json", changed, &public);
        }
    }
}

#[test]
fn every_field_of_a_proof_is_blinded() {
    let folder = Folder::of(PLONK);
    let [first, second] = [(); 2]
        .map(|()| folder.proofmill(&format!("{PROVE} --json")).succeeds().json()["proof"].take());
    let same = first.as_object().unwrap().iter().filter(|&(name, value)| second[name] == *value);
    assert_eq!(Vec::from_iter(same.map(|(name, _)| name)), ["protocol", "curve"]);
}

fn an_unsatisfying_witness_names_its_row(device: &str) {
    let folder = Folder::of("plonk-bn128-nopublic");
    // Row 0 says that the last wire is the square of the one before.
    folder.edit("witness.wtns", |bytes| *bytes.iter_mut().nth_back(31).unwrap() ^= 1);
    folder.on(device, PROVE).fails(1, &["witness.wtns", "row 0 is the first that fails"]);
}
on_every_device!(an_unsatisfying_witness_names_its_row);

#[test]
fn other_protocols_circuits_and_curves_are_bad_input() {
    for (line, file, from, words) in [
        (PROVE, "circuit.zkey", TINY, "a PLONK key is needed"),
        (PROVE, "witness.wtns", BITS, "wires, but the circuit"),
        (PROVE, "witness.wtns", "plonk-bls12381-tiny", "for the curve BLS12-381"),
        (VERIFY, "verification_key.json", TINY, "\"plonk\" is needed"),
        (VERIFY, "proof.json", TINY, "\"plonk\" is needed"),
        (VERIFY, "public.json", BITS, "has 1 public signals"),
    ] {
        let folder = Folder::of(PLONK);
        folder.write(file, fixture_file(from, file));
        folder.proofmill(line).fails(2, &[file, words]);
    }
}

fn snarkjs_proves_with_our_keys(device: &str) {
    let (folder, written) = (Folder::of(BITS), Folder::empty());
    let printed = folder.on(device, "plonk dev-setup circuit.r1cs circuit.zkey --force").succeeds();
    assert_says(&printed.stderr, &["development only"]);
    folder.proofmill(EXPORT).succeeds();
    let printed = written
        .on(device, "bench plonk --log-n 5 --runs 1 --curve bls12-381 --write . --json")
        .succeeds();
    assert_eq!(printed.json()["work"], "plonk dense");
    for folder in [folder, written] {
        folder.snarkjs(PROVE);
        assert_says(&folder.snarkjs(VERIFY), &["OK!"]);
        folder.proofmill(VERIFY).succeeds();
        folder.proofmill(PROVE).succeeds();
    }
}
on_every_device!(snarkjs_proves_with_our_keys);
