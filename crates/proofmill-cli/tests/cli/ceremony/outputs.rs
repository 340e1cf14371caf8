//! Commands that are run again over their old outputs, and what `inspect` says of those.

use super::*;

#[test]
fn a_contribution_that_would_be_lost_is_set_aside() {
    let folder = finished();
    for (line, name, aside) in [
        ("ptc 0.ptau 1.ptau", "1.ptau", "1.old1.ptau"),
        ("ptn bn128 4 1.ptau", "1.ptau", "1.old2.ptau"),
        ("zkc 0.zkey 1.zkey", "1.zkey", "1.old1.zkey"),
        ("g16s circuit.r1cs final.ptau 1.zkey", "1.zkey", "1.old2.zkey"),
    ] {
        let old = folder.read(name);
        assert_says(&folder.proofmill(line).succeeds().stderr, &["warning: ", aside]);
        assert!(folder.read(aside) == old && folder.read(name) != old, "{line}");
    }
    for line in [
        "ptec 2.ptau",
        "ptcc bn128 challenge response",
        "zkeb 2.zkey",
        "zkbc bn128 circuit.mpcparams next",
    ] {
        folder.proofmill(line).succeeds();
    }
    for (line, name) in [
        ("ptcc bn128 challenge response", "response"),
        ("zkbc bn128 circuit.mpcparams next", "next"),
    ] {
        let (old, report) =
            (folder.read(name), folder.proofmill(&format!("{line} --json")).succeeds().json());
        assert!(folder.read(report["set_aside"][0].as_str().unwrap()) == old, "{line}");
    }
}

#[test]
fn nothing_is_set_aside_if_nothing_is_lost_or_with_force() {
    let folder = finished();
    let names = || Vec::from_iter(files_in(&folder.path("")).into_keys());
    let before = names();
    for line in [
        "ptn bn128 4 0.ptau",
        "ptb 1.ptau 2.ptau 0102 10",
        "pt2 2.ptau final.ptau",
        "g16s circuit.r1cs final.ptau 0.zkey",
        "zkc 2.zkey 1.zkey",
        "ptc 0.ptau 1.ptau --force",
        "zkc 0.zkey 2.zkey --force",
    ] {
        folder.proofmill(line).succeeds();
        assert_eq!(names(), before, "{line}");
    }
}

#[test]
fn the_same_entropy_gives_another_secret_and_is_never_printed() {
    let folder = finished();
    let printed = ["a", "b"]
        .map(|new| folder.proofmill(&format!("zkc 0.zkey {new} -e=hush --json")).succeeds());
    assert_ne!(printed[0].json()["contribution_hash"], printed[1].json()["contribution_hash"]);
    assert!(
        printed
            .iter()
            .all(|Printed { stdout, stderr }| !format!("{stdout}{stderr}").contains("hush"))
    );
}

#[test]
fn inspect_lists_the_contributions() {
    let folder = finished();
    for (line, file, index) in
        [("ptc 2.ptau 3.ptau", "3.ptau", 0), ("zkc 2.zkey 3.zkey", "3.zkey", 1)]
    {
        let shown = hashes(&folder.proofmill(&format!("{line} -n=\x1b[2Jthird")).succeeds().stdout)
            .remove(index)
            .1;
        let listed = folder.proofmill(&format!("inspect {file}")).succeeds().stdout;
        assert_says(
            &listed,
            &["#2 \"\", a beacon", r#"#3 "\u{1b}[2Jthird""#, &shown.replace(' ', "")],
        );
    }
}
