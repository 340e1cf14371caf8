//! `devices`, `doctor` and `precompile`.

use serde_json::{Value, json};

use crate::support::*;

/// Nobody can make a folder beneath a file, not even root.
const UNUSABLE_CACHE: &str = "/dev/null/cache";

/// Whether `doctor --json` found a subject in order, and what it said.
fn finding(report: &Value, subject: &str) -> (bool, String) {
    let checks = report["checks"].as_array().unwrap();
    let check = checks.iter().find(|check| check["subject"] == subject);
    let check = check.unwrap_or_else(|| panic!("nothing about {subject} in {report:#}"));
    (check["ok"].as_bool().unwrap(), check["detail"].as_str().unwrap().into())
}

fn devices_lists_and_doctor_proves_on(device: &str) {
    let folder = Folder::empty();
    let id = if device == "cpu" { device.into() } else { format!("{device}:0") };
    let listed = folder.on(&id, "devices").succeeds().stdout;
    assert!(listed.lines().any(|line| line.starts_with(&id)), "{listed}");
    if device != "cpu" {
        let gpu = &folder.on(&id, "devices --json").succeeds().json()["gpus"][0];
        assert_eq!(gpu["id"], id);
        assert_says(&listed, &["name", "arch", "uuid"].map(|key| gpu[key].as_str().unwrap()));
    }

    let report = folder.on(&id, "doctor --json").succeeds().json();
    assert_eq!((&report["ok"], &report["device"]), (&json!(true), &json!(id)));
    let (ok, detail) = finding(&report, &id);
    assert!(ok && detail.contains("verified"), "{detail}");
}
on_every_device!(devices_lists_and_doctor_proves_on);

#[test]
fn a_machine_without_a_gpu_is_healthy_unless_one_is_asked_for() {
    let folder = Folder::empty();
    let listed = folder.proofmill("devices --json").succeeds();
    assert_eq!(listed.json()["gpus"], json!([]));
    assert_says(&listed.stderr, &["no NVIDIA GPU"]);

    let text = folder.proofmill("doctor").succeeds().stdout;
    let subjects: Vec<_> = text.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(subjects, ["driver", "NVRTC", "cache", "cpu"], "{text}");
    assert_says(&text, &["libnvrtc.so"]);
    assert_eq!(folder.proofmill("doctor --json --device gpu").exits(3).json()["ok"], false);
}

#[test]
fn doctor_fails_on_a_faulty_device() {
    let folder = Folder::empty();
    let run = folder.on("emulator:0", "doctor --json");
    let report = run.env("PROOFMILL_EMULATOR_FAULT", "fail:launch:1+").exits(3).json();
    assert!(!finding(&report, "emulator:0").0 && finding(&report, "cpu").0, "{report:#}");
}

/// A folder with one of the driver's mock libraries.
fn mock(source: &str, library: &str) -> Folder {
    let (folder, source) =
        (Folder::empty(), checkout().join("crates/proofmill-driver/tests").join(source));
    folder.script(&format!("cc -shared -fPIC '{}' -o {library}", source.display())).succeeds();
    folder
}

/// The ID of each device in one of the lists of `devices --json`.
fn ids(listed: &Value, list: &str) -> Vec<String> {
    listed[list]
        .as_array()
        .unwrap()
        .iter()
        .map(|device| device["id"].as_str().unwrap().into())
        .collect()
}

#[test]
fn without_cuda_auto_takes_a_usable_gpu_of_any_vendor_but_no_other_device() {
    let (folder, loader) = (Folder::empty(), mock("mock_opencl.c", "loader.so"));
    let run = |devices, line| {
        folder
            .proofmill(line)
            .env("OPENCL_DYLIB_PATH", loader.path("loader.so"))
            .env("MOCK_DEVICES", devices)
    };
    let listed = run("crsaa", "devices --json").succeeds().json();
    assert_eq!(
        (ids(&listed, "gpus"), ids(&listed, "others")),
        (vec!["opencl:0".into()], vec!["opencl:4".into()])
    );
    assert_eq!(
        [&listed["gpus"][0]["arch"], &listed["gpus"][0]["uuid"]],
        ["spirv", "PCI-0000-03-00-0"]
    );
    let reasons = listed["unsupported"]
        .as_array()
        .unwrap()
        .iter()
        .map(|device| device["reason"].as_str().unwrap());
    let expected =
        ["the card of opencl:0", "no SPIR-V 1.2; use Mesa's rusticl", "no shared virtual memory"];
    assert_eq!(reasons.len(), expected.len());
    reasons.zip(expected).for_each(|(reason, words)| assert_says(reason, &[words]));

    let listed = run("cr", "devices --json").succeeds().json();
    assert_eq!(
        (ids(&listed, "gpus"), ids(&listed, "unsupported")),
        (vec![], vec!["opencl:0".into()])
    );
    assert_eq!(
        ids(&run("cr", "devices --json --device opencl").succeeds().json(), "gpus"),
        ["opencl:1"]
    );
    run("cr", "lease run --device opencl:0 -- true").fails(3, &["ROCm", "SPIR-V"]);
    run("cr", "lease run --device opencl:2 -- true").fails(2, &["there is no opencl:2"]);
    run("", "lease run --device opencl -- true").fails(3, &["no OpenCL device", "RUSTICL_ENABLE"]);
    run("a", "lease run --device gpu -- true").fails(3, &["no NVIDIA GPU"]);
}

#[test]
fn a_leased_program_gets_the_number_of_its_card_and_the_whole_list_of_runtimes() {
    let (folder, loader) = (Folder::empty(), mock("mock_opencl.c", "loader.so"));
    let run = folder
        .proofmill("lease run --device opencl:1 -- printenv PROOFMILL_DEVICE OCL_ICD_FILENAMES");
    let run = run.env("OPENCL_DYLIB_PATH", loader.path("loader.so")).env("MOCK_DEVICES", "na");
    assert_eq!(
        run.env("OCL_ICD_FILENAMES", "a.so:b.so").succeeds().stdout,
        "opencl:1\na.so:b.so\n"
    );
}

#[test]
fn auto_prefers_cuda_and_a_card_has_one_lock_through_both_drivers() {
    let (folder, driver, loader) = (
        Folder::empty(),
        mock("mock_driver.c", "libcuda.so.1"),
        mock("mock_opencl.c", "loader.so"),
    );
    let run = |line: &str| {
        let run = folder
            .proofmill(line)
            .env("LD_LIBRARY_PATH", driver.path("."))
            .env("MOCK_LOG", "/dev/null");
        run.env("OPENCL_DYLIB_PATH", loader.path("loader.so")).env("MOCK_DEVICES", "n")
    };
    let listed = run("devices --json").succeeds().json();
    assert_eq!([ids(&listed, "gpus"), ids(&listed, "others")], [["gpu:0"], ["opencl:0"]]);
    let inner = format!("{} devices --json --device opencl", binary().display());
    let card = &run(&format!("lease run --device gpu -- {inner}")).succeeds().json()["gpus"][0];
    assert_eq!((&card["arch"], card["holders"].as_array().unwrap().len()), (&json!("ptx"), 1));
}

#[test]
fn opencl_needs_no_clang_once_the_cache_is_filled() {
    let folder = Folder::empty();
    let report = folder.proofmill("precompile --arch spirv --curve bn254 --json").succeeds().json();
    assert_eq!(report["arch"], json!(["spirv"]));
    let doctor = || folder.on("opencl", "doctor --json").env("PROOFMILL_CLANG", "absent");
    let report = doctor().succeeds().json();
    assert!(finding(&report, "opencl:0").0 && !finding(&report, "clang").0, "{report:#}");
    let report = doctor().env("PROOFMILL_CACHE_DIR", folder.path("empty")).exits(3).json();
    assert_says(&finding(&report, "opencl:0").1, &["absent", "clang-22", "PROOFMILL_CLANG"]);
}

#[test]
fn an_old_card_beside_a_good_one_is_listed_and_left_out() {
    let (folder, driver) = (Folder::empty(), mock("mock_driver.c", "libcuda.so.1"));
    let run = |line: &str| {
        let run = folder.proofmill(line).env("LD_LIBRARY_PATH", driver.path("."));
        run.env("MOCK_COUNT", "2").env("MOCK_ARCH", "61").env("MOCK_LOG", "/dev/null")
    };
    let listed = run("devices --json").succeeds().json();
    assert_eq!(listed["gpus"].as_array().unwrap().len(), 1);
    assert_eq!([&listed["gpus"][0]["id"], &listed["unsupported"][0]["id"]], ["gpu:1", "gpu:0"]);
    assert_says(&run("devices").succeeds().stdout, &["gpu:0", "left out", "sm_61"]);
    let leased = run("lease run --gpus all -- printenv CUDA_VISIBLE_DEVICES").succeeds().stdout;
    assert_eq!(leased.trim(), listed["gpus"][0]["uuid"]);
    assert_eq!(run("precompile --curve bn254 --json").succeeds().json()["arch"], json!(["sm_90"]));
    run("lease run --device gpu:0 -- true").fails(3, &["sm_61", "Turing"]);

    // With the driver installed, hidden devices are no reason to install it.
    let report = run("doctor --json").env("MOCK_INIT", "100").succeeds().json();
    assert!(!finding(&report, "driver").1.contains("install"), "{report:#}");
}

#[test]
fn doctor_says_how_to_mend_nvrtc() {
    let folder = Folder::empty();
    let mut run = folder.proofmill("doctor --json");
    run.command.env_clear();
    let printed = run.env("CUDA_VISIBLE_DEVICES", "").env("PROOFMILL_NVRTC", "absent").succeeds();
    match finding(&printed.json(), "NVRTC") {
        (false, detail) => assert_says(&detail, &["absent", "pip install", "nvidia-cuda-nvrtc"]),
        // A copy that is installed for the whole system can't be hidden.
        (true, _) => assert_says(&printed.stderr, &["PROOFMILL_NVRTC has no suitable NVRTC"]),
    }
}

#[test]
fn doctor_says_how_to_mend_the_cache() {
    let folder = Folder::empty();
    let run = folder.proofmill("doctor --json").env("PROOFMILL_CACHE_DIR", UNUSABLE_CACHE);
    let (ok, detail) = finding(&run.succeeds().json(), "cache");
    assert!(!ok);
    assert_says(&detail, &[UNUSABLE_CACHE, "export PROOFMILL_CACHE_DIR="]);
}

#[test]
fn precompile_fills_the_cache_without_a_gpu() {
    let folder = Folder::empty();
    let line = "precompile --arch sm_90 --curve bn254";
    let first = folder.proofmill(&format!("{line} --json")).succeeds().json();
    assert_eq!(first["arch"], json!(["sm_90"]));
    let modules = first["compiled"].as_u64().unwrap() + first["cached"].as_u64().unwrap();
    assert!(modules > 0);

    let again = folder.proofmill(line).env("PROOFMILL_NVRTC", "absent").succeeds().stdout;
    let expected = format!("0 modules compiled and {modules} already cached, for sm_90");
    assert!(again.starts_with(&expected), "{again}");
}

#[test]
fn precompile_needs_an_architecture_and_a_cache() {
    let folder = Folder::empty();
    folder.proofmill("precompile").fails(2, &["--arch sm_90"]);
    folder.proofmill("precompile --arch sm_60").fails(2, &["sm_75 or later"]);
    let run =
        folder.proofmill("precompile --arch sm_90").env("PROOFMILL_CACHE_DIR", UNUSABLE_CACHE);
    run.fails(3, &[UNUSABLE_CACHE, "PROOFMILL_CACHE_DIR"]);
}
