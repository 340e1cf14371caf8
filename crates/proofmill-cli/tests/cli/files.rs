//! Files, folders and streams as people have them.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt};

use crate::support::*;

const FULL_PROVE: &str = "groth16 fullprove input.json circuit.wasm circuit.zkey";

/// A circuit's files, without the proof that a test is to make.
fn unproved() -> Folder {
    let folder = Folder::of(TINY);
    folder.take("proof.json");
    folder
}

#[test]
fn paths_may_have_spaces_other_scripts_and_bytes_that_are_no_text() {
    for name in ["my files $(x) 'a\"".as_bytes(), "回路/ключи".as_bytes(), b"caf\xe9"] {
        let script = r#"
            mkdir -p "$NAME" && mv circuit.* input.json "$NAME"
            proofmill groth16 fullprove "$NAME"/{input.json,circuit.wasm,circuit.zkey,p\ r.json,s.json}
            proofmill groth16 verify verification_key.json "$NAME"/{s.json,p\ r.json}
            proofmill inspect "$NAME/circuit.r1cs" --json
            proofmill commp "$NAME/circuit.zkey" --json"#;
        let printed = unproved().script(script).env("NAME", OsStr::from_bytes(name)).succeeds();
        assert_says(&printed.stdout, &["OK", "constraint system", "baga6ea4sea"]);
    }
}

#[test]
fn keys_and_witnesses_may_come_from_pipes() {
    for script in [
        "cat witness.wtns | proofmill groth16 prove circuit.zkey /dev/stdin",
        "proofmill groth16 prove circuit.zkey /dev/stdin <witness.wtns",
        "gzip circuit.zkey; proofmill groth16 prove <(zcat circuit.zkey.gz) <(cat witness.wtns)",
        "mkfifo named; cat witness.wtns >named & proofmill groth16 prove circuit.zkey named",
        "cat input.json | proofmill groth16 fullprove /dev/stdin <(cat circuit.wasm) circuit.zkey",
    ] {
        let folder = unproved();
        folder.script(script).succeeds();
        folder.proofmill(VERIFY).succeeds();
    }
}

/// Permissions don't bind root, so as root it runs without the right to override them.
#[test]
fn keys_and_the_cache_may_be_read_only() {
    let folder = unproved();
    let script = r#"
        mkdir keys cache && mv circuit.* keys && chmod -R a-w keys cache
        trap 'chmod -R u+w .' EXIT
        ((EUID)) || bound=(setpriv --bounding-set=-dac_override,-dac_read_search --inh-caps=-all)
        export PROOFMILL_CACHE_DIR=$PWD/cache
        "${bound[@]}" "$0" groth16 fullprove input.json keys/circuit.{wasm,zkey}
        "${bound[@]}" "$0" precompile keys/circuit.wasm input.json || echo "exit $?"
        "${bound[@]}" "$0" groth16 prove keys/circuit.zkey witness.wtns keys/proof.json || echo "exit $?"
        ls -A cache"#;
    let printed = folder.script(script).succeeds();
    assert!(printed.stdout.ends_with("exit 3\nexit 3\n"), "{}", printed.stdout);
    assert_says(&printed.stderr, &["set PROOFMILL_CACHE_DIR", "error: keys/proof.json: "]);
    folder.proofmill(VERIFY).succeeds();
}

#[test]
fn no_home_folder_is_needed() {
    for home in ["", "HOME=/nonexistent/at/all PROOFMILL_CACHE_DIR=/dev/null/cache"] {
        let folder = unproved();
        let script = format!(r#"env -i CUDA_VISIBLE_DEVICES= {home} "$0" {FULL_PROVE}"#);
        folder.script(&script).succeeds();
        folder.proofmill(VERIFY).succeeds();
    }
}

#[test]
fn closed_streams_spoil_no_file() {
    for closed in [">&-", "2>&-", "<&- >&- 2>&-"] {
        let folder = unproved();
        folder.script(&format!("proofmill {FULL_PROVE} --json {closed}")).succeeds();
        folder.proofmill(VERIFY).succeeds();
    }
}

#[test]
fn a_full_disk_is_named_and_replaces_nothing() {
    let folder = Folder::of(TINY);
    let run = folder.proofmill("groth16 prove circuit.zkey witness.wtns proof.json /dev/full");
    run.fails(3, &["/dev/full: ", "disk"]);
}

#[test]
fn a_limit_on_the_size_of_files_is_named_and_leaves_nothing() {
    let folder = Folder::of(TINY);
    folder.write("sector", [1; 4096]);
    for line in [SETUP, "treed sector tree"] {
        folder.script(&format!("ulimit -f 1; proofmill {line}")).fails(3, &["ulimit -f"]);
    }
}

#[test]
fn a_limit_on_addresses_is_not_blamed_on_the_circuit() {
    let script =
        "ulimit -v 4000000; RAYON_NUM_THREADS=2 proofmill wtns calculate circuit.wasm input.json";
    let folder = Folder::of(TINY);
    folder.script(script).succeeds();
    // With another constant in its library, it is left to wasmtime.
    folder.edit("circuit.wasm", |module| {
        let limit = module.array_windows().position(|bytes| bytes == b"\x08\xfe\0\0\0\0\0\0\0");
        module[limit.unwrap() + 1] = 100;
    });
    folder.script(script).fails(3, &["circuit.wasm: ", "ulimit -v"]);
}

/// Each limit strikes another allocation, and some of those are infallible.
#[test]
fn running_out_of_memory_in_a_setup_is_exit_3() {
    for limit in [500_000, 750_000, 1_000_000] {
        let script =
            format!("ulimit -v {limit}; RAYON_NUM_THREADS=2 proofmill bench groth16 --log-n 22");
        Folder::empty().script(&script).fails(3, &["memory"]);
    }
}

#[test]
fn a_dash_is_neither_read_nor_made() {
    for line in ["groth16 prove circuit.zkey -", "zkey export verificationkey circuit.zkey -"] {
        Folder::of(TINY).proofmill(line).fails(2, &["/dev/stdin"]);
    }
}

#[test]
fn what_a_failed_download_leaves_is_named_in_any_place() {
    let lfs = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    let page = "<!DOCTYPE html>\n<title>404 Not Found</title>";
    let cases =
        [(lfs.as_bytes(), "git lfs pull"), (page.as_bytes(), "HTML"), (b"\x1f\x8b\x08", "gunzip")];
    for (contents, words) in cases {
        for (file, line) in [
            ("circuit.zkey", PROVE),
            ("circuit.zkey", "inspect circuit.zkey"),
            ("witness.wtns", PROVE),
            ("circuit.wasm", FULL_PROVE),
            ("input.json", FULL_PROVE),
            ("circuit.r1cs", SETUP),
            ("verification_key.json", VERIFY),
            ("circuit.sym", "wtns check --sym circuit.sym"),
        ] {
            let folder = Folder::of(TINY);
            folder.write(file, contents);
            assert_says(&folder.proofmill(line).exits(2).stderr, &[&format!("{file}: "), words]);
        }
    }
}

#[test]
fn a_huge_file_is_refused_under_a_cap_on_memory() {
    let folder = Folder::of(TINY);
    for head in ["", "{", "1,1,0,main.a", "zkey\x01\0\0\0\x01\0\0\0", "\0asm"] {
        folder.write("huge", head);
        fs::File::options()
            .write(true)
            .open(folder.path("huge"))
            .unwrap()
            .set_len(1 << 40)
            .unwrap();
        let script = "ulimit -d 200000; RAYON_NUM_THREADS=2 proofmill inspect huge";
        assert_says(&folder.script(script).exits(2).stderr, &["error: huge: "]);
    }
}
