//! Failures of devices, resources and I/O.

use std::{fs::File, io};

use crate::support::*;

#[test]
fn an_unwritable_output_leaves_the_others_alone() {
    let folder = Folder::of(TINY);
    // Permissions wouldn't stop root, but a missing folder or a file in its place does.
    for output in ["absent/out", "input.json/out"] {
        for line in [
            "groth16 prove circuit.zkey witness.wtns proof.json",
            "groth16 prove circuit.zkey witness.wtns proof.json new.json --trace",
            "groth16 dev-setup circuit.r1cs",
            "zkey export verificationkey circuit.zkey",
        ] {
            folder.proofmill(&format!("{line} {output}")).fails(3, &[output, "can't be written"]);
        }
    }
    folder
        .proofmill("bench groth16 --log-n 2 --write input.json/out")
        .fails(3, &["input.json/out"]);
}

#[test]
fn too_small_a_budget_is_a_failure() {
    for line in [PROVE, SETUP] {
        let line = format!("{line} --gpu-memory 4KiB");
        Folder::of(BITS).on("emulator", &line).fails(3, &["too little GPU memory"]);
    }
}

#[test]
fn a_faulty_device_is_blamed_and_not_the_witness() {
    for (fault, cause) in [
        ("fail:open:1+", "open"),
        ("fail:launch:1+", "launch"),
        ("fail:allocate:1+", "out of GPU memory"),
        ("corrupt:download:1+", "proofmill doctor"),
    ] {
        let folder = Folder::of(TINY);
        folder.on("emulator", PROVE).env("PROOFMILL_EMULATOR_FAULT", fault).fails(3, &[cause]);
    }
}

#[test]
fn a_spoilt_process_starts_again_once() {
    let folder = Folder::of(TINY);
    let poisoned = || {
        folder
            .on("emulator", &format!("{PROVE} --json"))
            .env("PROOFMILL_EMULATOR_FAULT", "poison:launch:5")
    };
    let printed = poisoned().succeeds();
    printed.assert_ran_on("emulator");
    assert_says(&printed.stderr, &["warning: starting again", "an injected fault"]);
    folder.proofmill(VERIFY).succeeds();
    poisoned()
        .env("PROOFMILL_EMULATOR_FAULT_AGAIN", "poison:launch:5")
        .fails(3, &["start the program again"]);
}

#[test]
fn a_faulty_gpu_is_named_and_then_avoided() {
    let folder = Folder::of(TINY);
    let prove = || folder.on("emulator", &format!("{PROVE} --json"));
    let printed = prove().env("PROOFMILL_EMULATOR_FAULT", "fail:launch:1+@0").succeeds();
    assert_says(&printed.stderr, &["warning: leaving emulator:0", "an injected fault"]);
    assert_eq!(
        [&printed.json()["device"], &prove().succeeds().json()["device"]],
        ["emulator:1"; 2]
    );
    assert_says(&folder.on("emulator", "devices").succeeds().stdout, &["set aside, because"]);
}

#[test]
fn a_reader_that_has_gone_is_no_failure_but_a_full_disk_is() {
    let folder = Folder::of(TINY);
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let gone = folder.proofmill(VERIFY).command.stdout(writer).output().unwrap();
    assert_eq!((gone.status.code(), gone.stderr), (Some(0), vec![]));

    let full = File::options().write(true).open("/dev/full").unwrap();
    let failed = folder.proofmill(VERIFY).command.stdout(full).output().unwrap();
    assert_eq!(failed.status.code(), Some(3));
    assert_says(&String::from_utf8_lossy(&failed.stderr), &["standard output"]);
}

#[test]
fn a_result_that_cannot_be_printed_replaces_no_file() {
    let folder = Folder::of(TINY);
    let full = File::options().write(true).open("/dev/full").unwrap();
    let failed =
        folder.proofmill(&format!("{PROVE} --json")).command.stdout(full).output().unwrap();
    assert_eq!(failed.status.code(), Some(3));
    assert_eq!(folder.read("proof.json"), fixture_file(TINY, "proof.json"));
}
