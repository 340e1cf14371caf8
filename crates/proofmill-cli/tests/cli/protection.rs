//! What an output may replace, and who may read it.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

const BENCH: &str = "bench groth16 --log-n 3 --runs 1 --write .";
const UNFORCED: &str = "groth16 dev-setup circuit.r1cs circuit.zkey";
const MARK_BYTES: usize = 64;

#[test]
fn no_command_replaces_a_ceremony_s_files() {
    let folder = Folder::of(TINY);
    folder.write("sector", [1; 64]);
    folder.write("pot.ptau", b"ptau\x01\0\0\0");
    folder.write("real.zkey", folder.read("circuit.zkey"));
    let mut victims = vec![("real.zkey", "a proving key"), ("pot.ptau", "a powers-of-tau file")];
    if cfg!(feature = "bellperson") {
        let line = "bench bellperson --log-n 3 --runs 1 --write .";
        folder.proofmill(line).succeeds();
        folder.proofmill(line).succeeds();
        folder.edit("circuit.params", |key| key.truncate(key.len() - MARK_BYTES));
        folder.proofmill(line).fails(2, &["circuit.params: ", "isn't marked", "--force"]);
        victims.push(("circuit.params", "bellperson's parameters"));
    }
    for (victim, kind) in victims {
        for line in [
            "groth16 dev-setup circuit.r1cs @",
            "plonk dev-setup circuit.r1cs @",
            "groth16 prove circuit.zkey witness.wtns @",
            "groth16 prove circuit.zkey witness.wtns proof.json @",
            "groth16 prove circuit.zkey --trace @",
            "wtns calculate circuit.wasm input.json @",
            "zkey export verificationkey circuit.zkey @",
            "treed sector @",
        ] {
            folder.proofmill(&line.replace('@', victim)).fails(2, &[victim, kind, "--force"]);
        }
    }
    folder.proofmill(BENCH).fails(2, &["circuit.zkey: ", "isn't marked"]);
    folder.proofmill("treed sector pot.ptau --force").succeeds();
    assert_eq!(folder.read("pot.ptau").len(), 96);
}

#[test]
fn dev_setup_replaces_only_a_development_key() {
    let folder = Folder::of(TINY);
    let ceremony = folder.read("circuit.zkey");
    folder
        .proofmill("groth16 dev-setup circuit.r1cs circuit.wasm")
        .fails(2, &["no development key"]);
    folder.proofmill(SETUP).succeeds();
    for line in [&*UNFORCED.replace("groth16", "plonk"), UNFORCED] {
        let old = folder.read("circuit.zkey");
        folder.proofmill(line).succeeds();
        assert!(folder.read("circuit.zkey") != old);
    }
    folder
        .proofmill("treed witness.wtns circuit.zkey --sector-size 4KiB --unpadded")
        .fails(2, &["a proving key"]);

    folder.snarkjs("zkey contribute circuit.zkey contributed.zkey -e=entropy");
    folder.proofmill("groth16 dev-setup circuit.r1cs contributed.zkey").fails(2, &["isn't marked"]);
    // A key that is copied over it without truncation leaves the mark behind.
    folder.edit("circuit.zkey", |key| {
        *key = [&ceremony[..], &key[key.len() - MARK_BYTES..]].concat()
    });
    folder.proofmill(UNFORCED).fails(2, &["isn't marked"]);
    folder.write("circuit.zkey", "");
    folder.proofmill(UNFORCED).succeeds();
}

#[test]
fn bench_replaces_only_what_it_wrote() {
    let folder = Folder::empty();
    for line in [BENCH, &BENCH.replace("groth16", "plonk"), BENCH] {
        folder.proofmill(line).succeeds();
    }
    folder.snarkjs_proves_and_verifies();
    for name in ["witness.wtns", "verification_key.json"] {
        folder.write(name, fixture_file(TINY, name));
        folder.proofmill(BENCH).fails(2, &[name, "wasn't written with", "--force"]);
        folder.proofmill(&format!("{BENCH} --force")).succeeds();
    }
    folder.take("circuit.zkey");
    folder.proofmill(BENCH).fails(2, &["witness.wtns"]);
}

#[test]
fn only_its_owner_can_read_a_witness() {
    let folder = Folder::of(TINY);
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    fs::set_permissions(folder.path("witness.wtns"), fs::Permissions::from_mode(0o644)).unwrap();
    let script = "umask 0; proofmill wc; proofmill wc circuit.wasm input.json new.wtns; proofmill g16p circuit.zkey new.wtns new.json";
    folder.script(script).succeeds();
    assert_eq!(["witness.wtns", "new.wtns", "new.json"].map(mode), [0o600, 0o600, 0o666]);
}

#[test]
fn a_mix_of_two_keys_is_blamed_and_not_the_witness() {
    let folder = Folder::of(TINY);
    folder.snarkjs("zkey contribute circuit.zkey one.zkey -e=one");
    folder.snarkjs("zkey contribute circuit.zkey two.zkey -e=two");
    for (protocol, name) in [("groth16", "dev"), ("plonk", "plonk")] {
        for number in [1, 2] {
            folder
                .proofmill(&format!("{protocol} dev-setup circuit.r1cs {name}{number}.zkey"))
                .succeeds();
        }
    }
    folder.write("wrong.wtns", folder.read("witness.wtns"));
    folder.edit("wrong.wtns", |witness| witness[76 + 32] ^= 1);
    for (protocol, new, old) in
        [("groth16", "one", "two"), ("groth16", "dev1", "dev2"), ("plonk", "plonk1", "plonk2")]
    {
        let [new, old] = [new, old].map(|name| format!("{name}.zkey"));
        folder
            .proofmill(&format!("{protocol} prove {new} wrong.wtns"))
            .fails(1, &["doesn't satisfy"]);
        // The header, which is the second section, starts at byte 40.
        let head = folder.read(&new);
        let end = 40 + u32::from_le_bytes(head[32..36].try_into().unwrap()) as usize;
        folder.edit(&old, |key| key[..end].copy_from_slice(&head[..end]));
        folder.proofmill(&format!("{protocol} prove {old}")).fails(2, &[&old, "ends with another"]);
    }
}

#[test]
fn a_relative_cache_folder_is_not_used() {
    let folder = Folder::of(TINY);
    let mut run = folder
        .proofmill("precompile circuit.wasm input.json")
        .env("XDG_CACHE_HOME", "relative")
        .env("HOME", folder.path("home"));
    run.command.env_remove("PROOFMILL_CACHE_DIR");
    run.succeeds();
    assert!(folder.path("home/.cache/proofmill").exists() && !folder.path("relative").exists());
}
