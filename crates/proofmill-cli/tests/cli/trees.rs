//! `commp` and `treed`, against published and independently computed vectors.

use std::{
    fs::{self, File},
    io::Write,
    process::Stdio,
};

use sha2::{Digest, Sha256};
use sha3::{Shake256, digest::ExtendableOutput};

use crate::support::*;

const TREED: &str = "treed data tree";

fn generated(label: &str, len: usize) -> Vec<u8> {
    let mut bytes = vec![if label == "ff" { 0xff } else { 0 }; len];
    if !["00", "ff"].contains(&label) {
        Shake256::digest_xof(label, &mut bytes);
    }
    bytes
}

fn with_data(label: &str, len: usize) -> Folder {
    let folder = Folder::empty();
    folder.write("data", generated(label, len));
    folder
}

/// Runs a command with these bytes in a pipe on its standard input.
fn piped(mut run: Run<'_>, bytes: Vec<u8>) -> (Option<i32>, Printed) {
    let mut child = run
        .command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // It may stop reading at an error.
    let _ = child.stdin.take().unwrap().write_all(&bytes);
    let (output, text) =
        (child.wait_with_output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    (output.status.code(), Printed { stdout: text(output.stdout), stderr: text(output.stderr) })
}

fn every_vector(device: &str, options: &str, most_bytes: usize) {
    let table = fs::read_to_string(checkout().join("tests/fixtures/filecoin.tsv")).unwrap();
    let rows = Vec::from_iter(table.lines().filter(|line| !line.starts_with('#')));
    assert_eq!(rows.len(), 18);
    for row in rows {
        let [kind, input, padded, root, v1, v2, tree] =
            Vec::from_iter(row.split('\t')).try_into().unwrap();
        let (label, len) =
            input.split_once(':').map(|(label, len)| (label, len.parse().unwrap())).unwrap();
        let is_whole = len <= most_bytes;
        let (folder, line) = match kind {
            "piece" if is_whole => (with_data(label, len), "commp data".into()),
            "piece" if label == "00" => {
                (with_data(label, 1000), format!("commp data --padded-size {padded}"))
            }
            "sector" if is_whole => (with_data(label, len), TREED.to_owned()),
            _ => continue,
        };
        let printed = folder.on(device, &format!("{line} {options} --json")).succeeds();
        printed.assert_ran_on(device.split(':').next().unwrap());
        let found = printed.json();
        assert_eq!((&found["root"], &found["cid_v1"]), (&root.into(), &v1.into()), "{row}");
        if kind == "sector" {
            assert_eq!(format!("{:x}", Sha256::digest(folder.read("tree"))), tree, "{row}");
        } else {
            assert_eq!(found["padded_size"].to_string(), padded);
            assert!(!is_whole || found["cid_v2"] == v2, "{row}");
        }
    }
}

fn every_vector_of_a_practical_size(device: &str) {
    every_vector(device, "", 32 << 20);
}
on_every_device!(every_vector_of_a_practical_size);

#[test]
fn small_budgets_and_several_devices_give_the_same() {
    every_vector("emulator", "--gpu-memory 16KiB", 1 << 20);
    every_vector("emulator:0,1", "--gpu-memory 300KiB", 8 << 20);
}

#[test]
fn streams_payloads_and_several_files_agree() {
    let (payload, folder) = (generated("payload", 5_000_000), with_data("payload", 5_000_000));
    let piece = folder.proofmill("commp data --json").succeeds().json();
    assert_eq!(piece["pieces"][0]["cid_v2"].as_str().unwrap(), piece["cid_v2"]);
    let v1 = piece["cid_v1"].as_str().unwrap();
    let (code, printed) = piped(folder.proofmill("commp - data"), payload.clone());
    let lines = format!("CommP CID:  {v1}\nPiece size:  8388608\nCar file size:  5000000\n");
    assert_eq!((code, printed.stdout.matches(&lines).count()), (Some(0), 2), "{}", printed.stdout);

    let root =
        |line: &str| folder.proofmill(&format!("{line} --json")).succeeds().json()["root"].take();
    assert_eq!(root("treed data tree --sector-size 16MiB --unpadded"), root("commp data -p 16MiB"));
    let tree = folder.take("tree");
    for (flag, bytes) in [("--unpadded", payload), ("", tree[..16 << 20].into())] {
        assert_eq!(
            piped(folder.proofmill(&format!("treed - tree --sector-size 16MiB {flag}")), bytes).0,
            Some(0)
        );
        assert!(folder.take("tree") == tree);
    }
    assert_eq!(piped(folder.proofmill("commp - --json"), Vec::new()).1.json()["padded_size"], 128);
}

#[test]
fn a_short_sector_is_padded_or_not_only_as_it_is_told() {
    let folder = with_data("payload", 4064);
    let root = |line: &str| {
        let printed = folder.proofmill(&format!("{line} --json")).succeeds();
        assert_eq!(printed.stderr, "");
        printed.json()["root"].take()
    };
    assert_eq!(root("treed data tree --sector-size 4KiB --unpadded"), root("commp data"));
    let leaves = folder.take("tree");
    for len in [4064, 2048, 100] {
        folder.write("staged", &leaves[..len]);
        folder.write("whole", [&leaves[..len], &vec![0; 4096 - len]].concat());
        folder
            .proofmill("treed staged tree --sector-size 4KiB")
            .fails(2, &["--padded", "--unpadded"]);
        assert_eq!(
            root("treed staged tree --sector-size 4KiB --padded"),
            root("treed whole expected")
        );
        assert!(folder.read("tree") == folder.read("expected"));
        folder.proofmill("treed --check staged tree").fails(2, &["--padded", "--unpadded"]);
        root("treed --check staged tree --padded");
    }
    folder.proofmill("treed staged tree").fails(2, &["--sector-size", "--padded", "--unpadded"]);
    folder.proofmill("treed staged tree --padded").fails(2, &["--sector-size"]);
    let printed = folder.proofmill("treed data tree --sector-size 4KiB --padded").succeeds();
    assert_says(&printed.stderr, &["warning: data: ", "no Fr32 data", "--unpadded"]);
}

#[test]
fn the_smallest_sector_replaces_a_longer_file() {
    let folder = with_data("small", 64);
    folder.write("tree", [7; 500]);
    folder.proofmill(TREED).succeeds();
    let mut root = Sha256::digest(folder.read("data"));
    root[31] &= 0x3f;
    assert_eq!(folder.read("tree"), [&folder.read("data")[..], &root].concat());
}

fn a_check_names_the_first_bad_node(device: &str) {
    let folder = with_data("check", 1 << 15);
    folder.on(device, TREED).succeeds();
    for line in ["treed --check tree", "treed --check data tree"] {
        assert_says(&folder.on(device, line).succeeds().stdout, &["OK"]);
    }
    folder.edit("tree", |tree| *tree.last_mut().unwrap() ^= 1);
    folder.on(device, "treed --check tree").fails(1, &["tree: node 0 of row 10, at byte 65472"]);
    folder.edit("tree", |tree| tree[(3 << 14) + 5 * 32] ^= 1);
    folder.on(device, "treed --check tree").fails(1, &["node 5 of row 2"]);
    folder.edit("tree", |tree| tree[9 * 32 + 31] ^= 1);
    folder.on(device, "treed --check tree").fails(1, &["node 4 of row 1"]);
    folder.on(device, "treed --check data tree").fails(1, &["node 9 of row 0"]);
    folder.edit("tree", |tree| tree.truncate(1000));
    folder.on(device, "treed --check tree").fails(2, &["no tree has 1000 bytes"]);
    folder.write("tree", "<html>");
    folder.on(device, "treed --check tree").fails(2, &["HTML"]);
}
on_every_device!(a_check_names_the_first_bad_node);

#[test]
fn misfits_leave_no_file() {
    let folder = with_data("misfit", 4096);
    folder.write("odd", [1; 100]);
    fs::hard_link(folder.path("data"), folder.path("link")).unwrap();
    for (line, code, words) in [
        ("treed odd tree", 2, "a sector of 100 bytes is impossible"),
        ("treed data link", 2, "the same file as the output link"),
        ("treed data tree --sector-size 8KiB", 2, "4096 of the sector's 8192"),
        ("treed data tree --sector-size 4KiB --unpadded", 2, "more than the 4064 bytes"),
        ("treed absent tree", 2, "absent: "),
        ("treed data tree --trace tree", 2, "the same file as the output tree"),
        ("treed data tree --sector-size 32GB --unpadded", 2, "such as 32GiB"),
        ("treed data -", 2, "/dev/stdout"),
        ("treed --check /dev/null", 2, "a tree needs a regular file"),
        ("treed data /dev/null", 2, "a tree needs a regular file"),
        ("commp data -p 1000", 2, "power of two"),
        ("commp .", 2, "a folder"),
    ] {
        folder.proofmill(line).fails(code, &[words]);
    }
    for (len, words) in [(4000, "4000 of the sector's"), (4097, "more than the 4096")] {
        let (code, printed) =
            piped(folder.proofmill("treed - tree --sector-size 4KiB"), vec![1; len]);
        assert!(code == Some(2) && printed.stderr.contains(words), "{}", printed.stderr);
    }
    assert_eq!(files_in(&folder.path("")).len(), 3);
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn a_full_tmpfs_is_an_error_that_leaves_the_old_file() {
    let folder = with_data("full", 1 << 20);
    fs::create_dir(folder.path("disk")).unwrap();
    let script = r#"mount -t tmpfs -o size=1536k tmpfs disk && echo mounted && echo old >disk/tree &&
        { "$0" treed data disk/tree --device cpu; echo "exit $?"; ls -A disk; cat disk/tree; }"#;
    let output = std::process::Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-c", script])
        .arg(binary())
        .current_dir(folder.path(""))
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "mounted\nexit 3\ntree\nold\n");
    assert_says(&String::from_utf8_lossy(&output.stderr), &["disk/tree: ", "space"]);
}

#[test]
fn a_job_that_is_stopped_leaves_nothing_under_the_final_name() {
    for signal in ["-TERM", "-KILL"] {
        let folder = Folder::empty();
        let mut child = folder
            .proofmill("treed - tree --sector-size 16MiB")
            .command
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(&vec![1; 5 << 20]).unwrap();
        assert!(
            std::process::Command::new("kill")
                .args([signal, &child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(child.wait().unwrap().code(), None);
        assert!(
            File::open(folder.path("tree")).is_err()
                && (signal == "-KILL" || files_in(&folder.path("")).is_empty())
        );
    }
}
