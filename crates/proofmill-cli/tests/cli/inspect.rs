//! `inspect`.

use serde_json::json;

use crate::support::*;

#[test]
fn every_kind_of_file_is_described() {
    let (groth16, plonk, compiled) =
        (Folder::of(TINY), Folder::of("plonk-bls12381-tiny"), Folder::compiled("inputs"));
    for (folder, file, facts) in [
        (
            &groth16,
            "circuit.zkey",
            json!({ "kind": "proving key", "protocol": "groth16", "wires": 7, "domain_size": 8 }),
        ),
        (
            &plonk,
            "circuit.zkey",
            json!({ "protocol": "plonk", "curve": "bls12381", "public_signals": 2 }),
        ),
        (&groth16, "witness.wtns", json!({ "kind": "witness", "curve": "bn128", "wires": 7 })),
        (&groth16, "circuit.r1cs", json!({ "kind": "constraint system", "constraints": 3 })),
        (&plonk, "circuit.wasm", json!({ "curve": "bls12381", "wires": 7, "input_values": 3 })),
        (&plonk, "proof.json", json!({ "kind": "proof", "protocol": "plonk" })),
        (
            &groth16,
            "verification_key.json",
            json!({ "kind": "verification key", "public_signals": 2 }),
        ),
        (&groth16, "public.json", json!({ "kind": "public signals", "public_signals": 2 })),
        (&groth16, "input.json", json!({ "kind": "circuit input", "signals": 3 })),
        (&compiled, "circuit.sym", json!({ "kind": "signal names", "signals": 11 })),
    ] {
        let found = folder.proofmill(&format!("inspect {file} --json")).succeeds().json();
        let is_right = facts.as_object().unwrap().iter().all(|(name, value)| found[name] == *value);
        assert!(is_right && found["damage"].is_null(), "{found}");
    }
    compiled.proofmill("inspect circuit.circom").exits(2);
}

#[test]
fn a_key_proves_in_the_memory_that_it_is_said_to_need() {
    let folder = Folder::of("groth16-bn128-chain");
    let least =
        folder.proofmill("inspect circuit.zkey --json").succeeds().json()["least_gpu_bytes"]
            .as_u64()
            .unwrap();
    folder.on("emulator", &format!("{PROVE} --gpu-memory {}", least + 1024)).succeeds();
    folder.on("emulator", &format!("{PROVE} --gpu-memory {}", least / 2)).exits(3);
}

#[test]
fn damage_is_named_after_what_is_known() {
    let folder = Folder::of("plonk-bn128-tiny");
    folder.edit("circuit.zkey", |bytes| bytes[24 + 8..][..32].fill(0xff));
    let printed = folder.proofmill("inspect circuit.zkey").exits(2);
    assert_says(&printed.stdout, &["proving key", "plonk", "domain size"]);
    assert_says(&printed.stderr, &["damaged", "addition 0"]);
}

#[test]
fn a_key_that_proves_is_described_with_its_unreadable_transcript() {
    let folder = Folder::of(TINY);
    let inspect = || folder.proofmill("inspect circuit.zkey --json").succeeds().json();
    assert!(inspect()["unreadable_transcript"].is_null());
    // Section 10 is the last. It has its size, the circuit's hash, and then the number of contributions.
    folder.edit("circuit.zkey", |bytes| {
        let is_head = |at: &usize| {
            let size = (bytes.len() - at - 12) as u64;
            bytes[*at..][..12] == [&10u32.to_le_bytes()[..], &size.to_le_bytes()].concat()
        };
        let head = (0..bytes.len() - 12).find(is_head).unwrap();
        bytes[head + 12 + 64] += 1;
    });
    assert_says(inspect()["unreadable_transcript"].as_str().unwrap(), &["circuit.zkey"]);
}
