//! Fixtures and engines.

use std::{env, fs, iter::successors, path::PathBuf, time::Duration};

use proofmill::{DeviceChoice, Engine, Options, PreparedKey, Source, VerifyingKey, Witness};
use proofmill_driver::{Emulator, EmulatorOptions};

pub const FIXTURES: [&str; 6] = [
    "bn128-tiny",
    "bn128-nopublic",
    "bn128-bits",
    "bn128-chain",
    "bls12381-tiny",
    "bls12381-chain",
];

/// A folder of snarkjs's files for one circuit.
pub struct Fixture(PathBuf);

impl Fixture {
    /// A Groth16 one.
    pub fn new(name: &str) -> Self {
        Self::of("groth16", name)
    }

    /// The package's folder is read at run time, so that a built test runs on another machine.
    pub fn of(protocol: &str, name: &str) -> Self {
        let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
        Self(package.join(format!("../../tests/fixtures/circom/{protocol}-{name}")))
    }

    pub fn source(&self, file: &str) -> Source<'static> {
        Source::open(self.0.join(file)).unwrap()
    }

    pub fn bytes(&self, file: &str) -> Vec<u8> {
        fs::read(self.0.join(file)).unwrap()
    }

    pub fn key(&self, engine: &Engine) -> PreparedKey {
        PreparedKey::load(engine, self.source("circuit.zkey")).unwrap()
    }

    pub fn witness(&self) -> Witness {
        Witness::read(self.source("witness.wtns")).unwrap()
    }

    /// The witness with the lowest bit of its last wire changed.
    pub fn unsatisfying_witness(&self) -> Witness {
        let mut bytes = self.bytes("witness.wtns");
        let last_wire = bytes.len() - 32;
        bytes[last_wire] ^= 1;
        Witness::read(Source::from_bytes("changed.wtns", bytes)).unwrap()
    }

    /// The one that snarkjs exported.
    pub fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey::from_json(self.source("verification_key.json")).unwrap()
    }
}

/// An engine whose GPU is a new emulator.
pub fn emulated(options: impl Into<Options>) -> (Engine, Emulator) {
    let emulator = Emulator::new(EmulatorOptions::default());

    (Engine::emulated(options, emulator.clone()), emulator)
}

/// Options for a test that hangs the device. One long emulated kernel can outlast this deadline.
pub fn impatient(device: DeviceChoice) -> Options {
    let mut options = Options::from(device);
    options.hang_deadline = Duration::from_secs(3);
    options
}

pub fn any_gpu() -> DeviceChoice {
    DeviceChoice::Gpu(Vec::new())
}

/// The calls, counted from 1, that a sweep strikes. With `WHOLE_SWEEPS` set they are all. Otherwise they
/// are a seeded sample, which has the first few and then thins out.
pub fn swept_calls(seed: u64) -> impl Iterator<Item = u64> {
    let is_whole = is_whole_sweep();
    successors(Some(1), move |&nth| {
        let random = (nth ^ seed << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        Some(nth + 1 + if is_whole { 0 } else { random % nth.div_ceil(2).min(32) })
    })
}

pub fn is_whole_sweep() -> bool {
    env::var_os("WHOLE_SWEEPS").is_some()
}
