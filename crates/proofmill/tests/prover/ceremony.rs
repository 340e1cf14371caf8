//! A ceremony's steps on a GPU that is faulty, and in a job that is cancelled.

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

use crate::support::{Fixture, any_gpu, emulated, swept_calls};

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
        (run(step, &Engine::new(DeviceChoice::Cpu)).unwrap(), LaunchCache::default());
    for nth in swept_calls(effect as u64) {
        let (faults, launch_cache) =
            (vec![Fault::new(effect, Call::Any, nth)], Some(launch_cache.clone()));
        let emulator =
            Emulator::new(EmulatorOptions { faults, launch_cache, ..EmulatorOptions::default() });
        let (outcome, counters) =
            (run(step, &Engine::emulated(any_gpu(), emulator.clone())), emulator.counters(0));
        match &outcome {
            Ok(file) => assert!(*file == right, "call {nth} made a wrong file"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Failure, "call {nth}: {error}"),
        }
        if counters.faults == 0 {
            assert!(outcome.is_ok() && nth > 4, "call {nth}");
            return;
        }
    }
}

fn cancel(step: &str) {
    let mut options = Options::from(any_gpu());
    let cancellation = options.job.cancellation.clone();
    options.job = options.job.on_progress(move |_| cancellation.cancel());
    assert_eq!(run(step, &emulated(options).0), Err(Error::Cancelled));
}

macro_rules! steps {
    ($($step:ident),+) => {$(
        mod $step {
            use super::{Effect, cancel, sweep};

            #[test]
            fn survives_any_corrupted_copy() {
                sweep(stringify!($step), Effect::Corrupt);
            }

            #[test]
            fn survives_any_failed_call() {
                sweep(stringify!($step), Effect::Fail);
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
