//! A program in place of the `.wasm`.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

/// The name would be several words to a shell, or be looked for in `PATH`.
const CALCULATE: &str = "wtns calculate true;$(x) input.json ours.wtns";

fn with_script(fixture: &str, script: &str) -> Folder {
    let folder = Folder::of(fixture);
    folder.write("script", format!("#!/bin/sh\n{script}\n"));
    // Another process copies it, so that no fork of this one has it open for writing when it runs.
    assert!(
        std::process::Command::new("cp")
            .args(["script", "true;$(x)"].map(|name| folder.path(name)))
            .status()
            .unwrap()
            .success()
    );
    fs::set_permissions(folder.path("true;$(x)"), fs::Permissions::from_mode(0o755)).unwrap();
    folder
}

#[test]
fn it_gets_a_plain_input_for_its_curve_and_its_witness_is_proved() {
    let script = format!(
        "'{}' wtns calculate circuit.wasm \"$1\" made.wtns && cat made.wtns >\"$2\"",
        binary().display()
    );
    for (fixture, protocol) in [(TINY, "groth16"), ("plonk-bls12381-tiny", "plonk")] {
        let folder = with_script(fixture, &script);
        folder.proofmill(CALCULATE).succeeds();
        assert!(folder.read("ours.wtns") == folder.read("witness.wtns"));
        let public = folder.take("public.json");
        folder
            .proofmill(&format!("{protocol} fullprove input.json true;$(x) circuit.zkey"))
            .succeeds();
        assert_eq!(folder.read("public.json"), public);
    }
}

#[test]
fn it_has_a_large_stack_and_writes_to_memory() {
    let folder =
        with_script(TINY, "ulimit -s; readlink \"$2\"; cat \"$1\"; cat witness.wtns >\"$2\"");
    let stderr = folder.proofmill(CALCULATE).succeeds().stderr;
    assert_says(
        &stderr,
        &["1048576\n", "memfd:witness.wtns", r#"{"k":"305441741","x":"3","y":"218"#],
    );
}

#[test]
fn each_way_of_failing_has_its_code() {
    for (script, code, words) in [
        (
            "echo 'Failed assert in template/function T line 9'; kill -ABRT $$",
            1,
            "fails: Failed assert in template/function T line 9",
        ),
        ("echo 'Not all inputs have been set' >&2; exit 1", 2, "input.json: Not all inputs"),
        (
            "echo '  what():  open: No such file or directory'; kill -ABRT $$",
            2,
            "its .dat file is missing",
        ),
        ("kill -SEGV $$", 3, "SIGSEGV"),
        ("echo nonsense >\"$2\"", 3, "wrote no valid witness"),
        ("(sleep 3; touch late) & sleep 100", 3, "didn't finish in 1s"),
    ] {
        let folder = with_script(TINY, script);
        folder.proofmill(&format!("{CALCULATE} --witness-timeout 1")).fails(code, &[words]);
        if script.contains("late") {
            std::thread::sleep(std::time::Duration::from_secs(3));
            assert!(!folder.path("late").exists());
        }
    }
    let folder = with_script(TINY, "");
    folder.proofmill("wtns calculate script").fails(2, &["script", "check its mode"]);
}

#[test]
fn a_bad_key_stops_the_generator() {
    let folder = with_script(TINY, "sleep 100; touch late");
    folder.edit("circuit.zkey", |bytes| bytes[3000..3100].fill(0xff));
    folder
        .proofmill("g16f input.json true;$(x) circuit.zkey")
        .fails(2, &["circuit.zkey", "damaged"]);
}
