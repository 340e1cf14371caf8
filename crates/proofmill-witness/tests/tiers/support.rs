//! Compiling circuits, and comparing what the tiers make of an input.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use num_bigint::BigUint;
use parking_lot::Mutex;
use proofmill_formats::Source;
use proofmill_witness::{Controls, Error, Generator, Input, Pieces, Tier};
use sha2::{Digest, Sha256};

/// The folders under `.tools` that have circom 2.0.6, 2.1.4 and 2.2.3.
pub const COMPILERS: [&str; 3] = ["circom-2.0", "circom-2.1", "circom"];
pub const LATEST: &str = COMPILERS[2];

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

pub fn fixture(name: &str) -> String {
    fs::read_to_string(checkout().join("tests/fixtures/witness").join(name)).unwrap()
}

/// Whether `scripts/test.sh --all` is running.
pub fn is_thorough() -> bool {
    env::var_os("WHOLE_SWEEPS").is_some()
}

pub fn modulus(prime: &str) -> BigUint {
    use ark_ff::PrimeField;
    if prime == "bn128" { ark_bn254::Fr::MODULUS.into() } else { ark_bls12_381::Fr::MODULUS.into() }
}

/// The module that a command builds as `file` in a folder. It is kept between runs, by the `recipe`.
pub fn built(recipe: &str, file: &str, command: impl FnOnce(&Path) -> Command) -> Vec<u8> {
    let kept =
        PathBuf::from(format!("{}/{:x}.wasm", env!("CARGO_TARGET_TMPDIR"), Sha256::digest(recipe)));
    if !kept.exists() {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let output = command(folder.path()).output().expect("scripts/test.sh installs circom");
        assert!(output.status.success(), "{recipe}\n{}", String::from_utf8_lossy(&output.stderr));
        fs::rename(folder.path().join(file), &kept).unwrap();
    }
    fs::read(kept).unwrap()
}

pub fn compile(compiler: &str, prime: &str, source: &str) -> Vec<u8> {
    built(&format!("{compiler} {prime}\n{source}"), "c_js/c.wasm", |folder| {
        fs::write(folder.join("c.circom"), source).unwrap();
        let mut circom = Command::new(
            checkout().join(".tools").join(compiler).join("node_modules/.bin/circom2"),
        );
        circom.current_dir(folder).args(["c.circom", "--wasm", "--O1", "--prime", prime]);
        circom
    })
}

pub fn open(module: &[u8]) -> Generator {
    Generator::from_wasm(Source::from_bytes("c.wasm", module), None).unwrap()
}

pub fn input(json: &str) -> Input {
    Input::read(Source::from_bytes("input.json", json)).unwrap()
}

/// The `.wtns` or the error, and the lines that were logged.
pub type Outcome = (Result<Vec<u8>, Error>, Vec<String>);

/// What one tier makes of an input if it takes it, or with no tier what a user gets.
pub fn outcome(generator: &Generator, tier: Option<Tier>, json: &str) -> Option<Outcome> {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let sink = lines.clone();
    let controls = Controls {
        log: Arc::new(move |line| sink.lock().push(line.to_owned())),
        ..Controls::default()
    };
    let wires = match tier {
        Some(tier) => generator.calculate_on(tier, &input(json), &controls).transpose()?,
        None => generator.calculate(&input(json), &controls),
    };
    let file = wires.map(|wires| {
        let mut file = Vec::new();
        wires.write(&mut file).unwrap();
        file
    });
    Some((file, lines.lock().clone()))
}

/// How many of the inputs came to what.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub accepted: usize,
    pub refused: usize,
    /// Left by the plain tier to wasmtime.
    pub irregular: usize,
    pub tapes: usize,
    /// Tries of a tape on an accepted input, and those that gave a witness.
    pub tries: usize,
    pub hits: usize,
}

/// Runs every input on every tier, with a tape from each of the first `samples` that the module accepts.
pub fn compare(
    module: &[u8],
    inputs: &[String],
    samples: usize,
    pieces: &[Pieces],
    tally: &mut Tally,
) {
    let (generator, mut tapes) = (open(module), Vec::new());
    let expected = Vec::from_iter(
        inputs.iter().map(|json| outcome(&generator, Some(Tier::Wasmtime), json).unwrap()),
    );
    let accepted = inputs.iter().zip(&expected).filter(|(_, (file, _))| file.is_ok());
    for (sample, _) in accepted.take(samples) {
        for &pieces in pieces {
            if let Some(tape) =
                open(module).trace(&input(sample), pieces, &Controls::default()).unwrap()
            {
                let reader = open(module);
                assert!(reader.load_tape(&tape));
                tapes.push((reader, sample));
            }
        }
    }
    tally.tapes += tapes.len();
    for (json, expected) in inputs.iter().zip(&expected) {
        let check = |found: Outcome, tier: &str| {
            assert_eq!(
                (found.0.as_ref().err(), &found.1),
                (expected.0.as_ref().err(), &expected.1),
                "{tier}, on {json}"
            );
            let (found, expected) =
                (found.0.unwrap_or_default(), expected.0.clone().unwrap_or_default());
            let wire =
                found.iter().zip(&expected).position(|(a, b)| a != b).map(|byte| (byte - 76) / 32);
            assert!(found == expected, "{tier} is wrong at the wire {wire:?}, on {json}");
        };
        *if expected.0.is_ok() { &mut tally.accepted } else { &mut tally.refused } += 1;
        match outcome(&generator, Some(Tier::Plain), json) {
            Some(found) => check(found, "the plain tier"),
            None => tally.irregular += 1,
        }
        for (tape, sample) in &tapes {
            tally.tries += usize::from(expected.0.is_ok());
            if let Some(found) = outcome(tape, Some(Tier::Tape), json) {
                check(found, &format!("the tape from {sample}"));
                tally.hits += 1;
            }
        }
    }
}
