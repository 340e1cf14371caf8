//! A ceremony's steps on a GPU that is faulty or small, and in a job that is cancelled.

use std::{fs, path::PathBuf, sync::LazyLock};

use proofmill::{
    CurveId, DeviceChoice, Engine, Error, ErrorKind, Options, Result, Source,
    ceremony::{Checks, Contributor, Receipt, ptau, zkey},
    groth16, plonk,
};
use proofmill_driver::{
    Emulator, EmulatorOptions,
    emulator::{Call, Effect, Fault, LaunchCache},
};
use tempfile::TempDir;

use crate::support::{Fixture, any_gpu, emulated, is_whole_sweep, least_budget, swept_calls};

/// Each step's input, as the CPU made it.
struct Files(Vec<Vec<u8>>);

static FILES: LazyLock<Files> = LazyLock::new(|| {
    let (cpu, (_folder, out), mut files) =
        (&Engine::new(DeviceChoice::Cpu), output(), Files(Vec::new()));
    let someone = &Contributor::new("", "");
    for step in 0..6 {
        match step {
            0 => ptau::new(cpu, CurveId::Bn254, 3, &out),
            1 => ptau::contribute(cpu, files.open(0), someone, &out),
            2 => ptau::prepare(cpu, files.open(1), &out),
            3 => groth16::setup(cpu, circuit(), files.open(PREPARED), &out),
            4 => zkey::contribute(cpu, files.open(3), someone, &out),
            _ => zkey::export_bellman(cpu, files.open(KEY), &out),
        }
        .unwrap();
        files.0.push(fs::read(&out).unwrap());
        fs::remove_file(&out).unwrap();
    }
    files
});
const PREPARED: usize = 2;
const KEY: usize = 4;
const PARAMETERS: usize = 5;

impl Files {
    fn open(&self, step: usize) -> Source<'_> {
        Source::from_bytes("input", &self.0[step][..])
    }
}

fn circuit() -> Source<'static> {
    Fixture::new("bn128-tiny").source("circuit.r1cs")
}

fn output() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("made");
    (folder, path)
}

/// Runs a deterministic step, and returns its file. One that fails must leave none.
fn run(step: &str, engine: &Engine) -> Result<Vec<u8>> {
    let ((folder, out), beacon, checks) =
        (output(), &Contributor::beacon("", b"1", 10)?, &Checks::default());
    let (ptau, key, read) =
        (FILES.open(PREPARED), FILES.open(KEY), |_: Receipt| fs::read(&out).unwrap());
    let outcome = match step {
        "contribute" => ptau::contribute(engine, ptau, beacon, &out).map(read),
        "prepare" => ptau::prepare(engine, ptau, &out).map(read),
        "verify" => ptau::verify(engine, ptau, checks).map(|_| Vec::new()),
        "groth16_setup" => groth16::setup(engine, circuit(), ptau, &out).map(read),
        "plonk_setup" => plonk::setup(engine, circuit(), ptau, &out).map(read),
        "key_contribute" => zkey::contribute(engine, key, beacon, &out).map(read),
        "key_verify" => zkey::verify(engine, circuit(), ptau, key, checks).map(|_| Vec::new()),
        "export_bellman" => zkey::export_bellman(engine, key, &out).map(read),
        _ => zkey::import_bellman(engine, key, FILES.open(PARAMETERS), "", &out).map(read),
    };
    assert!(
        outcome.is_ok() || fs::read_dir(&folder).unwrap().next().is_none(),
        "{step} left a file"
    );
    outcome
}

/// A fault gives the right file or a device's error. It never makes a sound file fail its verification.
fn sweep(step: &str, effect: Effect) {
    let (right, launch_cache) =
        (run(step, &Engine::new(DeviceChoice::Cpu)).unwrap(), Some(LaunchCache::default()));
    let emulator = Emulator::new(EmulatorOptions { launch_cache, ..EmulatorOptions::default() });
    let engine = &Engine::emulated(DeviceChoice::Gpu(vec![0]), emulator.clone());
    assert!(run(step, engine).unwrap() == right);
    // A step has ten times as many calls as a proof, and striking all of every step's would take hours.
    let gap = match (effect, is_whole_sweep()) {
        (Effect::Fail, true) => 29,
        (Effect::Fail, false) => 12,
        (_, true) => 3,
        (_, false) => 2,
    };
    for nth in swept_calls(effect as u64).step_by(gap) {
        let struck = emulator.counters(0).faults;
        emulator.inject(Fault::new(effect, Call::Any, nth));
        let outcome = run(step, engine);
        emulator.clear_faults();
        match &outcome {
            Ok(file) => assert!(*file == right, "call {nth} made a wrong file"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Failure, "call {nth}: {error}"),
        }
        if emulator.counters(0).faults == struck {
            return assert!(outcome.is_ok() && nth > 4, "call {nth}");
        }
    }
}

/// The budget is the least that the step asks for.
fn in_little_memory(step: &str) {
    let attempt = |budget| {
        let mut options = Options::from(any_gpu());
        options.gpu_memory = Some(budget);
        let (engine, emulator) = emulated(options);
        (run(step, &engine), emulator.counters(0).peak_bytes)
    };
    // Each of a step's jobs names its own least budget.
    let mut budget = 0;
    loop {
        match attempt(budget) {
            (Ok(file), peak) => {
                return assert!(
                    file == run(step, &Engine::new(DeviceChoice::Cpu)).unwrap() && peak <= budget
                );
            }
            (Err(error), _) => {
                assert!(least_budget(&error) > budget, "{error}");
                budget = least_budget(&error);
            }
        }
    }
}

fn cancel(step: &str) {
    let mut options = Options::from(any_gpu());
    let cancellation = options.job.cancellation.clone();
    options.job = options.job.on_progress(move |_| cancellation.cancel());
    assert_eq!(run(step, &emulated(options).0), Err(Error::Cancelled));
}

#[test]
fn a_file_without_points_takes_only_the_next_response() {
    let (cpu, folder) = (&Engine::new(DeviceChoice::Cpu), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name);
    let open = |name: &str| Source::open(path(name)).unwrap();
    let answer = |ptau, response| {
        let someone = &Contributor::new("", "");
        ptau::export_challenge(cpu, open(ptau), path("challenge")).unwrap();
        ptau::answer_challenge(cpu, CurveId::Bn254, open("challenge"), someone, path(response))
            .unwrap();
    };
    let import = |old, response, with_points, new| {
        ptau::import_response(cpu, open(old), open(response), "", with_points, path(new))
    };
    ptau::new(cpu, CurveId::Bn254, 1, path("0")).unwrap();
    answer("0", "first");
    import("0", "first", true, "1").unwrap();
    import("0", "first", false, "bare").unwrap();
    answer("1", "second");
    let error = import("bare", "first", true, "2").unwrap_err();
    assert!(error.to_string().contains("answers another challenge"), "{error}");
    import("bare", "second", true, "2").unwrap();
    assert_eq!(ptau::verify(cpu, open("2"), &Checks::default()).unwrap().contributions.len(), 2);
}

#[test]
fn a_verification_key_shows_that_its_second_phase_had_no_contribution() {
    let warning = |step| {
        let key = proofmill::VerifyingKey::from_zkey(FILES.open(step)).unwrap();
        proofmill::solidity::verifier_of(&key).unwrap().warning
    };
    assert!(warning(KEY - 1).is_some_and(|cause| cause.contains("second phase")));
    assert_eq!(warning(KEY), None);
}

macro_rules! steps {
    ($($step:ident),+) => {$(
        mod $step {
            use super::{Effect, cancel, in_little_memory, sweep};

            #[test]
            fn survives_any_corrupted_copy() {
                sweep(stringify!($step), Effect::Corrupt);
            }

            #[test]
            fn survives_any_failed_call() {
                sweep(stringify!($step), Effect::Fail);
            }

            #[test]
            fn obeys_a_budget() {
                in_little_memory(stringify!($step));
            }

            #[test]
            fn can_be_cancelled() {
                cancel(stringify!($step));
            }
        }
    )+};
}

steps!(
    contribute,
    prepare,
    verify,
    groth16_setup,
    plonk_setup,
    key_contribute,
    key_verify,
    export_bellman,
    import_bellman
);
