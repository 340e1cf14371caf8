//! The options that every command takes.

use crate::support::*;

#[test]
fn options_go_anywhere_on_the_line() {
    let folder = Folder::of(TINY);
    let options = "--device emulator:1 --json --gpu-memory 1GiB --priority urgent --no-lease";
    let words: Vec<_> = PROVE.split(' ').collect();
    for position in [0, 1, 2, 4, words.len()] {
        let line = [&words[..position], &[options], &words[position..]].concat().join(" ");
        assert_eq!(folder.proofmill(&line).succeeds().json()["device"], "emulator:1");
    }
}

#[test]
fn variables_apply_unless_the_line_says_otherwise() {
    let folder = Folder::of(TINY);
    let prove = |options| {
        let run = folder.proofmill(&format!("{PROVE} --json {options}"));
        run.env("PROOFMILL_DEVICE", "emulator").env("PROOFMILL_GPU_MEMORY", "1KiB")
    };
    prove("").fails(3, &["too little GPU memory", "at least"]);
    prove("--gpu-memory 1GiB").succeeds().assert_ran_on("emulator");
    prove("--device cpu").succeeds().assert_ran_on("cpu");
}

#[test]
fn empty_variables_count_as_unset() {
    let folder = Folder::of(TINY);
    let run = ["DEVICE", "GPU_MEMORY", "PRIORITY", "NO_LEASE", "TUNE_FILE"]
        .iter()
        .fold(folder.proofmill(PROVE), |run, name| run.env(&format!("PROOFMILL_{name}"), ""));
    assert_eq!(run.succeeds().stderr, "");
}

#[test]
fn bad_values_are_bad_usage() {
    let folder = Folder::of(TINY);
    for (option, variable, value) in [
        ("--device", "PROOFMILL_DEVICE", "tpu"),
        ("--device", "PROOFMILL_DEVICE", "emulator:99"),
        ("--gpu-memory", "PROOFMILL_GPU_MEMORY", "plenty"),
        ("--priority", "PROOFMILL_PRIORITY", "soon"),
        ("--lease-timeout", "PROOFMILL_LEASE_TIMEOUT", "never"),
        ("--holder-deadline", "PROOFMILL_HOLDER_DEADLINE", "0"),
    ] {
        folder.proofmill(&format!("{PROVE} {option} {value}")).fails(2, &[value]);
        folder.proofmill(PROVE).env(variable, value).fails(2, &[value]);
    }
    for variable in ["PROOFMILL_NO_LEASE", "PROOFMILL_PREEMPT_BELLPERSON"] {
        folder.proofmill(PROVE).env(variable, "flase").fails(2, &[variable, "flase"]);
    }
    folder.proofmill(&format!("{PROVE} surplus")).fails(2, &["surplus"]);
}

#[test]
fn without_a_gpu_auto_is_silent_and_gpu_fails() {
    let folder = Folder::of(TINY);
    // A short proof never looks for a GPU, but a benchmark does.
    for line in [PROVE, "bench groth16 --log-n 2 --runs 1"] {
        let printed = folder.proofmill(&format!("{line} --json")).succeeds();
        printed.assert_ran_on("cpu");
        assert_eq!(printed.stderr, "");
        folder.proofmill(&format!("{line} --device gpu")).fails(3, &["no NVIDIA GPU"]);
    }
}

fn a_trace_has_the_gpu_s_commands(device: &str) {
    let folder = Folder::of(TINY);
    folder.on(device, &format!("{PROVE} --trace trace.json")).succeeds();
    let trace = folder.json("trace.json");
    let events = trace["traceEvents"].as_array().unwrap();
    assert_eq!(events.iter().any(|event| event["cat"] == "accumulate"), device != "cpu");
    let has = |name: &str| events.iter().any(|event| event["name"] == name);
    assert_eq!([has("thread_name"), has("memory in use")], [device != "cpu"; 2]);
    for event in events.iter().filter(|event| event["ph"] == "X") {
        assert!(event["name"].is_string(), "{event}");
        assert!(event["ts"].is_number() && event["dur"].is_number(), "{event}");
    }
}
on_every_device!(a_trace_has_the_gpu_s_commands);

#[test]
fn help_gives_the_options_and_the_exit_codes() {
    let help = Folder::empty().proofmill("--help").succeeds().stdout;
    assert_says(&help, &["groth16", "--device", "PROOFMILL_DEVICE", "Exit codes"]);
}
