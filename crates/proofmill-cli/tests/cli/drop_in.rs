//! snarkjs's aliases and default names, and rapidsnark's command lines.

use std::{fs, os::unix::process::CommandExt};

use crate::support::*;

#[test]
fn aliases_default_names_and_any_case_work() {
    let folder = Folder::of(TINY);
    fs::rename(folder.path("circuit.zkey"), folder.path("circuit_final.zkey")).unwrap();
    let plonk = Folder::of("plonk-bls12381-tiny");
    for (folder, line, made) in [
        (&folder, "wc", "witness.wtns"),
        (&folder, "--device cpu G16P -v", "proof.json"),
        (&folder, "g16f", "public.json"),
        (&folder, "Groth16 --verbose FullProve", "proof.json"),
        (&plonk, "pkp", "proof.json"),
        (&plonk, "pkf", "proof.json"),
    ] {
        folder.take(made);
        folder.proofmill(line).succeeds();
        assert!(folder.path(made).exists(), "{line}");
    }
    folder.proofmill("zkev").succeeds();
    assert!(folder.read("circuit_vk.json") == folder.read("verification_key.json"));
    for (folder, line) in [(&folder, "g16v"), (&plonk, "pkv"), (&folder, "wchk")] {
        assert_says(&folder.proofmill(line).succeeds().stdout, &["OK"]);
    }
}

#[test]
fn options_have_one_dash_or_two_and_go_anywhere() {
    let folder = Folder::empty();
    folder.proofmill("ptn bn128 1 0.ptau").succeeds();
    for (index, options) in
        ["-name=first -entropy=x -verbose", "--n=first --e=x"].iter().enumerate()
    {
        folder.proofmill(&format!("ptc 0.ptau new{index}.ptau {options}")).succeeds();
        let facts = folder.proofmill(&format!("inspect new{index}.ptau --json")).succeeds().json();
        assert_eq!(facts["contributions"][0]["name"], "first");
    }
    folder.proofmill("zkey verify --device cpu -v init").fails(2, &["circuit_0000.zkey"]);
    assert_says(&folder.proofmill("help G16P").succeeds().stdout, &["proofmill groth16 prove"]);
}

/// Their results are tested elsewhere.
#[test]
fn every_command_and_alias_in_snarkjs_s_help_is_ours() {
    let folder = Folder::empty();
    let help = folder.snarkjs_help();
    let lines = Vec::from_iter(help.lines().filter(|line| !line.trim().is_empty()));
    let usages = lines
        .windows(2)
        .filter_map(|pair| Some((pair[0], pair[1].trim().strip_prefix("Usage:  snarkjs ")?)));
    let mut count = 0;
    for (described, usage) in usages {
        // A name fills 30 columns, and only one overruns them.
        let name =
            described[..if described.contains("contributeContribute") { 32 } else { 30 }].trim();
        let mut words = usage.split(' ');
        let (alias, arguments) = (words.next().unwrap(), words.count());
        let [by_name, by_alias] =
            [name, alias].map(|line| folder.proofmill(&format!("{line} -h")).succeeds().stdout);
        assert_eq!(by_name, by_alias, "{name}");
        let ours = by_name.lines().find_map(|line| line.strip_prefix("Usage: proofmill ")).unwrap();
        assert!(ours.starts_with(name), "{ours}");
        assert_eq!(ours.replace("[OPTIONS]", "").matches(['[', '<']).count(), arguments, "{ours}");
        count += 1;
    }
    assert_eq!(count, 42);
}

#[test]
fn completions_know_the_commands_and_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Folder::empty().proofmill(&format!("completions {shell}")).succeeds().stdout;
        assert_says(&script, &["fullprove", "witness-timeout"]);
    }
}

#[test]
fn under_rapidsnark_s_names_it_has_rapidsnark_s_lines_and_codes() {
    let folder = Folder::of(TINY);
    folder.write("other.json", "[1, 2]");
    folder.take("proof.json");
    for (name, line, code, stderr) in [
        ("prover", "circuit.zkey witness.wtns proof.json public.json", 0, ""),
        (
            "./bin/verifier",
            "verification_key.json public.json proof.json",
            0,
            "Result: Valid proof\n",
        ),
        ("verifier", "verification_key.json other.json proof.json", 1, "Result: Invalid proof\n"),
        ("verifier", "verification_key.json --json proof.json", 1, "Error: --json: "),
        ("prover", "witness.wtns witness.wtns a b", 1, "Error: witness.wtns: "),
        ("prover", "circuit.zkey", 1, "Invalid number of parameters\nUsage: prover "),
    ] {
        let mut run = folder.proofmill(line);
        run.command.arg0(name);
        let printed = run.exits(code);
        assert!(
            printed.stdout.is_empty() && printed.stderr.starts_with(stderr),
            "{}",
            printed.stderr
        );
    }
    folder.snarkjs_verifies();
}
