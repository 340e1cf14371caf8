//! `wtns calculate` on inputs as people write them, and `wtns check`.

use std::{fs, os::unix::fs::MetadataExt};

use crate::support::*;

const CALCULATE: &str = "wtns calculate circuit.wasm input.json witness.wtns";
const POINTS: &str = r#""p": [{"x": 1, "y": 2}, {"x": 3, "y": 4}]"#;
const PATH: &str = r#""pathElements": [[5, 6], [7, 8]]"#;
const MODULUS: &str =
    "21888242871839275222246405745257275088548364400416034343698204186575808495617";

fn with_input(fields: &[&str]) -> Folder {
    let folder = Folder::compiled("inputs");
    folder.write("input.json", format!("{{{}}}", fields.join(",")));
    folder
}

#[test]
fn the_fixtures_witnesses_are_snarkjs_s_with_a_tape_a_damaged_one_or_none() {
    for fixture in [TINY, BITS, "plonk-bls12381-tiny"] {
        let (folder, cache) = (Folder::of(fixture), Folder::empty());
        let theirs = folder.take("witness.wtns");
        let run = |line| folder.proofmill(line).env("PROOFMILL_CACHE_DIR", cache.path(""));
        let calculate = |uses_tape: bool| {
            let printed = run("wtns calculate --json").succeeds();
            assert_eq!((&*printed.stderr, &printed.json()["tape"]), ("", &uses_tape.into()));
            assert!(folder.take("witness.wtns") == theirs);
        };
        calculate(false);
        assert!(files_in(&cache.path("")).is_empty());
        let printed = run("precompile circuit.wasm input.json --json").succeeds();
        assert_says(&printed.stderr, &["input.json should not be secret"]);
        let tape = printed.json()["tape"].as_str().unwrap().to_owned();
        assert_eq!(fs::metadata(&tape).unwrap().mode() & 0o777, 0o600);
        calculate(true);
        cache.edit(&tape, |bytes| bytes[100] ^= 1);
        calculate(false);
        let phases =
            &run("bench witness circuit.wasm input.json --json").succeeds().json()["phases_ms"];
        assert!(
            ["wasmtime", "plain", "tape, one core"].iter().all(|tier| phases[tier].is_number()),
            "{phases}"
        );
    }
}

#[test]
fn an_empty_signal_draws_no_warning_and_a_graph_is_named() {
    let folder = with_input(&[POINTS, PATH, r#""k": 4, "none": []"#]);
    assert_eq!(folder.proofmill(CALCULATE).succeeds().stderr, "k is 4\n");
    folder.write("graph.bin", b"wtns.graph.001\x07\0\0\0\0\0\0\0");
    for line in
        ["wtns calculate graph.bin", "wtns check circuit.r1cs graph.bin", "inspect graph.bin"]
    {
        assert_says(&folder.proofmill(line).exits(2).stderr, &["graph.bin", "circom-witnesscalc"]);
    }
}

#[test]
fn every_spelling_of_a_value_gives_snarkjs_s_witness_for_its_plain_form() {
    let (beyond, long) = (format!("{}9", &MODULUS[..76]), format!("{MODULUS}{}7", "0".repeat(600)));
    for (plain, spellings, warns) in [
        ("9007199254740993123", &["9007199254740993123"][..], false),
        ("255", &[r#"" 0xFF ""#, r#""0o377""#, r#""0b11111111""#, r#""+0255""#, "[[255]]"], false),
        ("-31", &["-31", r#""-0x1f""#], false),
        ("1", &["true"], false),
        ("0", &["false", r#""""#, "-0"], false),
        ("2", &[&*beyond], true),
        ("7", &[&*long], true),
    ] {
        let reference = with_input(&[r#""p": [1, 2, 3, 4]"#, PATH, &format!(r#""k": "{plain}""#)]);
        reference.snarkjs(CALCULATE);
        for spelling in spellings {
            let folder = with_input(&[POINTS, PATH, &format!("\r\n\"k\": {spelling}")]);
            // As PowerShell saves it.
            let text = String::from_utf8(folder.read("input.json")).unwrap();
            folder.write(
                "input.json",
                Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes)),
            );
            let stderr = folder.proofmill(CALCULATE).succeeds().stderr;
            assert!(folder.read("witness.wtns") == reference.read("witness.wtns"), "{spelling}");
            assert_eq!(
                stderr.contains("warning: input.json: the signal k has a value beyond"),
                warns,
                "{stderr}"
            );
        }
    }
}

#[test]
fn each_wrong_signal_is_named() {
    let k = r#""k": 1"#;
    for (fields, words) in [
        (
            &[POINTS, PATH][..],
            "8 of the circuit's 9 input values are given, the signal k is missing;",
        ),
        (&[POINTS, k], "the signal pathElements is missing;"),
        (&[PATH, k], "are given, the signal p is missing;"),
        (&[r#""p": [{"x": 1, "y": 2}, {"x": 3}]"#, PATH, k], "the signal p[1].y is missing;"),
        (&[POINTS, PATH, k, r#""kk": 1"#], "has no input signal kk"),
        (&[POINTS, PATH, k, k], "\"k\" appears twice"),
        (&[POINTS, PATH, k, r#""p[0].x": 1"#], "the signal p[0].x is given twice"),
        (&[r#""p": [1, 2, 3, 4], "p[1].x": 3"#, PATH, k], "the signal p[1].x is given twice"),
        (&[POINTS, r#""pathElements": [1, 2, 3]"#, k], "pathElements needs 4 values, but has 3"),
        (&[POINTS, r#""pathElements": [[1, 2], [3, null]]"#, k], "pathElements[1][1] is null"),
        (&[POINTS, PATH, r#""k": 1.5"#], "k has a decimal point"),
        (&[&*format!(r#""{}": 1"#, "k".repeat(513))], "a name of over 512 bytes"),
        (&[POINTS, PATH, r#""k": 1e21"#], "k has an exponent"),
    ] {
        with_input(fields).proofmill(CALCULATE).fails(2, &["input.json", words]);
    }
    let folder = with_input(&[POINTS]);
    folder.take("circuit.sym");
    folder.proofmill(CALCULATE).fails(
        2,
        &["a signal of size 4 is missing (`circom --sym`", "a signal of size 1 is missing"],
    );
}

#[test]
fn logs_assertions_and_limits() {
    let with = |k| with_input(&[POINTS, PATH, &format!(r#""k": {k}"#)]);
    assert_eq!(with(4).proofmill(CALCULATE).succeeds().stderr, "k is 4\n");
    with(5)
        .proofmill(CALCULATE)
        .fails(1, &["k is 5\n", "input.json: an assertion", "Error in template Inputs_0 line: 16"]);
    with(6)
        .proofmill(&format!("{CALCULATE} --witness-timeout 1"))
        .fails(3, &["circuit.wasm", "didn't finish in 1s"]);
    with(4)
        .proofmill(&format!("{CALCULATE} --witness-memory 64K"))
        .fails(3, &["circuit.wasm", "of memory"]);
}

#[test]
fn only_circom_s_modules_run() {
    let folder = Folder::of(TINY);
    let wasm = folder.read("circuit.wasm");
    let at = wasm.windows(7).position(|bytes| bytes == b"runtime").unwrap();
    for (bytes, words) in [
        ([&wasm[..at], b"wasi_p1", &wasm[at + 7..]].concat(), "unknown import"),
        (wasm[..wasm.len() / 2].into(), "no witness calculator"),
        (wasm[..8].into(), "no memory"),
        (b"#!/bin/sh\n".into(), "seems to be a program"),
    ] {
        folder.write("circuit.wasm", bytes);
        folder.proofmill(CALCULATE).fails(2, &["circuit.wasm", words]);
    }
}

#[test]
fn a_check_shows_the_failing_constraint_with_its_signals() {
    let folder = with_input(&[POINTS, PATH, r#""k": -2"#]);
    folder.proofmill(CALCULATE).succeeds();
    // The output follows the header's 76 bytes and the constant.
    folder.edit("witness.wtns", |bytes| bytes[76 + 32] ^= 1);
    let printed = folder.proofmill("wtns check --sym circuit.sym").exits(1);
    assert_says(
        &printed.stdout,
        &["constraint 1 fails", "main.out = 629\n", "main.k = -2\n", "main.product = 4\n"],
    );
    assert_says(&printed.stderr, &["witness.wtns: 1 of the 2 constraints fail"]);
    assert_eq!(
        folder.proofmill("wchk --json").exits(1).json()["first"][0]["wires"]["wire 1"],
        "629"
    );
    folder
        .proofmill("wchk --sym input.json")
        .fails(2, &["input.json: ", "seems to be a JSON file"]);
    folder.write("witness.wtns", fixture_file(TINY, "witness.wtns"));
    folder.proofmill("wchk").fails(2, &["has 7 wires, but the circuit of circuit.r1cs"]);
}
