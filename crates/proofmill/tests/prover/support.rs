//! Fixtures and engines.

use std::{env, fs, iter::successors, path::PathBuf, time::Duration};

use ark_bn254::G1Affine;
use proofmill::{
    DeviceChoice, Engine, Error, Options, PreparedKey, Proof, Source, VerifyingKey, Witness,
    instrument,
};
use proofmill_compute::Tuning;
use proofmill_driver::{Emulator, EmulatorOptions};
use serde_json::Value;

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

/// The budget that an error asks for.
pub fn least_budget(error: &Error) -> usize {
    let message = error.to_string();
    let size = message.split_once("at least ").expect(&message).1.split_once("iB").unwrap().0;
    let (number, unit) = size.split_at(size.len() - 1);
    number.parse::<usize>().unwrap() << if unit == "K" { 10 } else { 20 }
}

pub fn any_gpu() -> DeviceChoice {
    DeviceChoice::Gpu(Vec::new())
}

/// The first size for a real GPU, and the second for an OpenCL runtime on the CPU that stands in for one.
pub fn gpu_size(real: u32, stand_in: u32) -> u32 {
    if Engine::new(any_gpu()).gpus().unwrap()[0].1.is_gpu { real } else { stand_in }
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

/// Makes three tests of each function that takes an engine and the ID of its device.
macro_rules! on_every_backend {
    ($($case:ident),+) => {
        $(mod $case {
            use proofmill::{DeviceChoice, Engine};

            use crate::support::{any_gpu, emulated};

            #[test]
            fn cpu() {
                super::$case(&Engine::new(DeviceChoice::Cpu), "cpu");
            }

            #[test]
            fn emulator() {
                super::$case(&emulated(any_gpu()).0, "emulator:0");
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn gpu() {
                super::$case(&Engine::new(any_gpu()), "gpu:0");
            }
        })+
    };
}
pub(crate) use on_every_backend;

/// The same GPUs, on which even the shortest MSM is filtered and goes through batch-affine accumulation.
pub fn with_chains(engine: &Engine, adjust: impl FnOnce(&mut Tuning)) -> Engine {
    let mut tuning = Tuning::default();
    (tuning.batch_affine, tuning.min_chained_entries, tuning.min_filtered_entries) =
        (Some(true), Some(1), 1);
    adjust(&mut tuning);
    instrument::with_tuning(engine, tuning)
}

/// The same GPUs, on which a key gets no tables of multiples.
pub fn without_tables(engine: &Engine) -> Engine {
    let mut tuning = Tuning::default();
    tuning.table_rows = 1;
    instrument::with_tuning(engine, tuning)
}

/// πA, πB and πC of a Groth16 proof.
pub fn points(proof: &Proof) -> [Value; 3] {
    let json: Value = serde_json::from_str(&proof.to_json()).unwrap();
    ["pi_a", "pi_b", "pi_c"].map(|name| json[name].clone())
}

/// A finite point of BN254, from snarkjs's JSON.
pub fn g1(json: &Value) -> G1Affine {
    let [x, y] = [0, 1].map(|index| json[index].as_str().unwrap().parse().unwrap());
    G1Affine::new(x, y)
}
