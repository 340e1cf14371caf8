//! Damaged, mismatched and misplaced keys, witnesses and circuits.

use ark_bn254::{Fq, Fr};
use ark_ff::{BigInteger, PrimeField};

use crate::support::*;

const KEY: &str = "circuit.zkey";
const WITNESS: &str = "witness.wtns";
const CIRCUIT: &str = "circuit.r1cs";

/// One of its outputs exists and the other doesn't, so a failure must neither replace nor create.
const PROVE_ANEW: &str = "groth16 prove circuit.zkey witness.wtns proof.json new.json";

/// Overwrites bytes in a section of one of circom's binary files.
fn patch(file: &mut [u8], section: u32, offset: usize, bytes: &[u8]) {
    // The file and each section start with 12 bytes; a section's are its number and its length.
    let mut start = 12;
    while file[start..start + 4] != section.to_le_bytes() {
        start += 12 + u64::from_le_bytes(file[start + 4..start + 12].try_into().unwrap()) as usize;
    }
    file[start + 12 + offset..][..bytes.len()].copy_from_slice(bytes);
}

/// Asserts that the command that reads `file` refuses it, naming it and the cause.
#[track_caller]
fn assert_refused(file: &str, damage: impl FnOnce(&mut Vec<u8>), cause: &str) {
    let folder = Folder::of(TINY);
    folder.edit(file, damage);
    let line = if file == CIRCUIT { SETUP } else { PROVE_ANEW };
    folder.proofmill(line).fails(2, &[&format!("error: {file}: "), cause]);
}

#[track_caller]
fn assert_patch_refused(file: &str, section: u32, offset: usize, bytes: &[u8], cause: &str) {
    assert_refused(file, |contents| patch(contents, section, offset, bytes), cause);
}

#[test]
fn truncated_files() {
    for file in [KEY, WITNESS, CIRCUIT] {
        let length = fixture_file(TINY, file).len();
        for (kept, cause) in [
            (0, "is empty"),
            (20, "truncated"),
            (length / 2, "truncated"),
            (length - 1, "truncated"),
        ] {
            assert_refused(file, |bytes| bytes.truncate(kept), cause);
        }
    }
}

#[test]
fn files_of_another_circuit_curve_or_protocol() {
    for (file, other, cause) in [
        (WITNESS, BITS, "wires, but the circuit of circuit.zkey has 7"),
        (WITNESS, "groth16-bn128-nopublic", "has 3 wires, but the circuit of circuit.zkey has 7"),
        (WITNESS, TINY_BLS, "for the curve BLS12-381, but circuit.zkey is for BN254"),
        (KEY, "plonk-bn128-tiny", "this is a PLONK key"),
    ] {
        assert_refused(file, |bytes| *bytes = fixture_file(other, file), cause);
    }
}

#[test]
fn indices_out_of_range() {
    let huge = 1000u32.to_le_bytes();
    for (offset, index) in [(4, "matrix"), (8, "row"), (12, "wire")] {
        assert_patch_refused(
            KEY,
            4,
            offset,
            &huge,
            &format!("{index} 1000 in entry 0, out of range"),
        );
    }
    assert_patch_refused(CIRCUIT, 2, 4, &huge, "wire 1000");
}

#[test]
fn values_not_below_the_modulus() {
    let (r, q) = (Fr::MODULUS.to_bytes_le(), Fq::MODULUS.to_bytes_le());
    assert_patch_refused(WITNESS, 2, 3 * 32, &r, "modulus");
    assert_patch_refused(KEY, 4, 16, &r, "modulus");
    assert_patch_refused(KEY, 9, 0, &q, "modulus");
    assert_patch_refused(CIRCUIT, 2, 8, &r, "modulus");
}

#[test]
fn points_off_the_curve() {
    for section in [3, 5, 7, 8, 9] {
        assert_patch_refused(KEY, section, 0, &[1; 8], "not on the curve");
    }
    // No proof reads B's bases in G1.
    let (folder, mut key) = (Folder::of(TINY), fixture_file(TINY, KEY));
    patch(&mut key, 6, 0, &[1; 8]);
    folder.write(KEY, key);
    let output = folder.proofmill("inspect circuit.zkey").command.output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_says(&String::from_utf8_lossy(&output.stderr), &["section 6", "not on the curve"]);
}

#[test]
fn sizes_in_headers_that_the_file_cannot_hold() {
    let most = u32::MAX.to_le_bytes();
    for (file, section, offset) in [(KEY, 2, 72), (KEY, 4, 0), (WITNESS, 1, 36)] {
        assert_patch_refused(file, section, offset, &most, "4294967295");
    }
    assert_patch_refused(CIRCUIT, 1, 60, &most, "too short for what it declares");
    assert_patch_refused(KEY, 2, 80, &(1u32 << 27).to_le_bytes(), "section 9 (H) holds 512 bytes");
}

#[test]
fn swapped_arguments() {
    for (line, named) in [
        ("groth16 prove witness.wtns circuit.zkey proof.json new.json", KEY),
        ("groth16 verify verification_key.json proof.json public.json", "proof.json"),
        ("groth16 verify public.json verification_key.json proof.json", "public.json"),
        ("groth16 dev-setup circuit.zkey circuit.r1cs", CIRCUIT),
        ("zkey export verificationkey verification_key.json circuit.zkey", KEY),
    ] {
        Folder::of(TINY).proofmill(line).fails(2, &[named, "the order of the arguments"]);
    }
}

#[test]
fn a_newcomers_mistakes_get_the_next_step() {
    let folder = Folder::of(TINY);
    std::fs::create_dir(folder.path("tiny_js")).unwrap();
    folder.write("tiny_js/tiny.wasm", folder.read("circuit.wasm"));
    for (line, advice) in [
        ("prove circuit.zkey witness.wtns", "'groth16 prove'"),
        ("groth16 prove circuit.zkey input.json", "use `fullprove`"),
        ("groth16 verify circuit.zkey", "`zkey export verificationkey`"),
        ("wtns calculate tiny.wasm", "give tiny_js/tiny.wasm"),
        ("bench witness circuit.wasm input.json --trace input.json", "the same file"),
    ] {
        folder.proofmill(line).fails(2, &[advice]);
    }
}

#[test]
fn paths_that_cannot_be_meant() {
    for (paths, error) in [
        ("absent.zkey witness.wtns proof.json new.json", "absent.zkey: there is no such file"),
        (". witness.wtns proof.json new.json", "not a file"),
        ("circuit.zkey witness.wtns new.json ./new.json", "the same file"),
        ("circuit.zkey witness.wtns new.json witness.wtns", "the same file"),
    ] {
        Folder::of(TINY).proofmill(&format!("groth16 prove {paths}")).fails(2, &[error]);
    }
}

fn an_unsatisfying_witness(device: &str) {
    for fixture in [TINY, TINY_BLS] {
        // A public signal, then a private wire.
        for wire in [1, 5] {
            let folder = Folder::of(fixture);
            folder.edit(WITNESS, |bytes| patch(bytes, 2, 32 * wire, &[7; 32]));
            let line = format!("{PROVE_ANEW} --json --trace trace.json");
            folder.on(device, &line).fails(1, &[WITNESS, "doesn't satisfy", KEY]);
        }
    }
}
on_every_device!(an_unsatisfying_witness);

/// Each file has 12 MB. The limit leaves the program itself 80 MB.
#[test]
fn json_takes_at_most_ten_times_its_size() {
    let folder = Folder::of(TINY);
    let zeros = format!("[{}0]", "0,".repeat(6_000_000));
    folder.write("signals.json", &zeros);
    folder.write("array.json", format!("{{\"x\":{zeros}}}"));
    folder.write("buses.json", format!("{{\"p\":[{}{{}}]}}", r#"{"x":[[0]]},"#.repeat(1_000_000)));
    let limited = |line: &str| {
        folder.script(&format!("ulimit -d 200000; proofmill {line}")).env("RAYON_NUM_THREADS", "1")
    };
    for file in ["signals.json", "array.json", "buses.json"] {
        limited(&format!("inspect {file}")).succeeds();
    }
    limited("groth16 verify verification_key.json signals.json")
        .fails(2, &["6000001 public signals"]);
    limited("zkey export soliditycalldata signals.json")
        .fails(3, &["signals.json", "enough memory"]);
}
