//! The commands that show a file or write it as JSON, against snarkjs.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

/// What snarkjs logs, without each line's prefix.
fn logged(printed: &str) -> String {
    printed.lines().map(|line| format!("{}\n", line.split_once("[0m: ").unwrap().1)).collect()
}

#[track_caller]
fn assert_same_file(folder: &Folder, line: &str, made: &str) {
    folder.snarkjs(line);
    let theirs = folder.take(made);
    folder.proofmill(line).succeeds();
    assert!(folder.read(made) == theirs, "{line}");
}

#[test]
fn json_has_snarkjs_s_bytes() {
    let folder = Folder::of(BITS);
    folder.write("circuit_final.zkey", folder.take("circuit.zkey"));
    for (line, made) in
        [("rej", "circuit.json"), ("wej", "witness.json"), ("zkej", "circuit_final.zkey.json")]
    {
        assert_same_file(&folder, line, made);
    }
    assert_eq!(
        fs::metadata(folder.path("witness.json")).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_same_file(&Folder::of(TINY_BLS), "zkey export json circuit.zkey out", "out");
    assert_same_file(
        &Folder::of("plonk-bls12381-tiny"),
        "r1cs export json circuit.r1cs out",
        "out",
    );
}

#[test]
fn a_circuit_is_shown_as_by_snarkjs_even_with_custom_gates() {
    for folder in ["tiny", "custom"].map(Folder::compiled) {
        for line in ["r1cs info", "r1cs print"] {
            assert_eq!(folder.proofmill(line).succeeds().stdout, logged(&folder.snarkjs(line)));
        }
        assert_same_file(&folder, "rej", "circuit.json");
        assert_eq!(
            folder.proofmill("info -r circuit.r1cs --json").succeeds().json()["wires"],
            folder.json("circuit.json")["nVars"]
        );
    }
}

#[test]
fn debugging_gives_snarkjs_s_witness() {
    let folder = Folder::compiled("tiny");
    folder.write("input.json", fixture_file(TINY, "input.json"));
    assert_same_file(
        &folder,
        "wtns debug circuit.wasm input.json out circuit.sym -g -s --trigger",
        "out",
    );
    folder
        .proofmill("wd circuit.wasm input.json out circuit.r1cs")
        .fails(2, &["circuit.r1cs", ".sym"]);
}

#[test]
fn sections_are_listed_as_by_snarkjs() {
    let folder = Folder::of(TINY);
    let without_versions = |text: &str| {
        Vec::from_iter(text.lines().filter(|line| !line.contains("ersion:")).map(String::from))
    };
    for line in ["file info circuit.zkey", "fi circuit.r1cs", "fi witness.wtns"] {
        assert_eq!(
            without_versions(&folder.proofmill(line).succeeds().stdout),
            without_versions(&folder.snarkjs(line))
        );
    }
    folder.edit("witness.wtns", |bytes| bytes.truncate(100));
    let Printed { stdout, stderr } = folder.proofmill("fi witness.wtns").exits(2);
    assert_says(&stdout, &["Version:         2", "#1", "#2"]);
    assert_says(&stderr, &["witness.wtns", "short of the end of section 2"]);
    folder.proofmill("fi proof.json").fails(2, &["proof.json", "`inspect`"]);
}

/// A key made from the file has the same α and β, and the same τ if it is PLONK's.
#[test]
fn the_powers_of_tau_have_snarkjs_s_names_and_real_points() {
    let folder = Folder::copy_of(&checkout().join("tests/fixtures/ceremony"));
    folder.snarkjs("ptej bn128.ptau theirs");
    folder.proofmill("powersoftau export json bn128.ptau ours").succeeds();
    let (theirs, ours) = (folder.json("theirs"), folder.json("ours"));
    for pointer in ["", "/contributions/0", "/contributions/0/key/tau"] {
        let [theirs, ours] = [&theirs, &ours]
            .map(|all| Vec::from_iter(all.pointer(pointer).unwrap().as_object().unwrap().keys()));
        assert_eq!(theirs, ours);
    }
    for pointer in ["/tauG1", "/betaG2", "/lTauG1", "/lTauG1/1", "/lTauG2/0"] {
        let [theirs, ours] =
            [&theirs, &ours].map(|all| all.pointer(pointer).unwrap().as_array().unwrap().len());
        assert_eq!(theirs, ours, "{pointer}");
    }

    folder.proofmill("ptej hermez.ptau ours").succeeds();
    folder.snarkjs("zkev p0tion.zkey key");
    let (ours, key) = (folder.json("ours"), folder.json("key"));
    assert_eq!(
        (&ours["alphaTauG1"][0], &ours["betaG2"][0]),
        (&key["vk_alpha_1"], &key["vk_beta_2"])
    );
    assert_eq!(ours["tauG1"][0], serde_json::json!(["1", "2", "1"]));
}

#[test]
fn damage_that_is_met_on_the_way_blames_its_file_and_leaves_no_output() {
    let folder = Folder::of(TINY);
    folder.edit("witness.wtns", |bytes| *bytes.last_mut().unwrap() = 0xff);
    folder.proofmill("wej").fails(2, &["error: witness.wtns: ", "value 6"]);
    folder.proofmill("rej circuit.r1cs circuit.zkey").fails(2, &["would replace"]);
    Folder::of("plonk-bn128-tiny")
        .proofmill("zkej circuit.zkey")
        .fails(2, &["circuit.zkey", "only Groth16"]);
}
