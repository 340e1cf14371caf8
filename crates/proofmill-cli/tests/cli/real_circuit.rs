//! A circuit with circomlib's Poseidon, EdDSA and SHA-256, from its source to a proof.

use crate::support::*;

fn snarkjs_has_the_same_witness_and_verifies_the_proof(device: &str) {
    let folder = Folder::compiled("signed");
    folder.write("input.json", fixture_file("circuits", "signed.json"));
    folder.snarkjs("wtns calculate circuit.wasm input.json theirs.wtns");
    folder.proofmill("wtns calculate").succeeds();
    assert!(folder.read("witness.wtns") == folder.read("theirs.wtns"));
    assert_says(&folder.proofmill("wtns check").succeeds().stdout, &["OK"]);

    folder.on(device, SETUP).succeeds();
    folder.proofmill(EXPORT).succeeds();
    folder
        .on(device, "groth16 fullprove input.json circuit.wasm circuit.zkey --json")
        .succeeds()
        .assert_ran_on(device);
    folder.snarkjs_verifies();

    let mut forged = folder.json("input.json");
    forged["words"][0] = 1.into();
    folder.write("input.json", forged.to_string());
    folder
        .on(device, "g16f input.json circuit.wasm circuit.zkey")
        .fails(1, &["input.json", "Error in template EdDSAPoseidonVerifier"]);
}

#[test]
fn on_the_cpu() {
    snarkjs_has_the_same_witness_and_verifies_the_proof("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu() {
    snarkjs_has_the_same_witness_and_verifies_the_proof("gpu");
}
