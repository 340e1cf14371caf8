//! Circuits whose proof is known, and machines of any size to prove them on.

use ark_ff::{BigInteger, PrimeField};
use proofmill::{
    CurveId, DeviceChoice, Engine, Error, Options, PreparedKey, Protocol, Source, Witness,
};
use proofmill_bench::{Circuit, Shape};
use proofmill_driver::{Emulator, EmulatorOptions};

use crate::support::{Fixture, least_budget};

/// A random circuit's files, and its proof on the CPU.
pub struct Case {
    pub key: Vec<u8>,
    pub witness: Vec<u8>,
    pub proof: String,
}

impl Case {
    pub fn new(engine: &Engine, curve: CurveId, log_n: u32) -> Self {
        Self::of(Protocol::Groth16, engine, curve, log_n)
    }

    pub fn of(protocol: Protocol, engine: &Engine, curve: CurveId, log_n: u32) -> Self {
        let circuit = Circuit::new(engine, protocol, curve, log_n, Shape::Bits).unwrap();
        let (mut key, mut witness) = (Vec::new(), Vec::new());
        circuit.key.write(&mut key).unwrap();
        circuit.witness.write(&mut witness).unwrap();
        Self::of_files(key, witness)
    }

    pub fn of_fixture(name: &str) -> Self {
        let fixture = Fixture::new(name);
        Self::of_files(fixture.bytes("circuit.zkey"), fixture.bytes("witness.wtns"))
    }

    pub fn of_files(key: Vec<u8>, witness: Vec<u8>) -> Self {
        let case = Self { key, witness, proof: String::new() };
        let key = case.load(&Engine::new(DeviceChoice::Cpu)).unwrap();
        Self { proof: case.proof_with(&key).unwrap(), ..case }
    }

    pub fn load(&self, engine: &Engine) -> Result<PreparedKey, Error> {
        PreparedKey::load(engine, Source::from_bytes("case.zkey", self.key.clone()))
    }

    pub fn proof_with(&self, key: &PreparedKey) -> Result<String, Error> {
        let witness = Witness::read(Source::from_bytes("case.wtns", self.witness.clone()))?;
        let proved = key.prove_with_blinding(&witness, 3, 4)?;
        assert_eq!((proved.retried, proved.device), (false, key.device()));
        Ok(proved.proof.to_json())
    }

    #[track_caller]
    pub fn check(&self, key: &PreparedKey) {
        assert_eq!(self.proof_with(key).unwrap(), self.proof);
    }

    /// The budget that the error asks for, when given none.
    pub fn minimum(&self, engine: impl Fn(usize) -> Engine) -> usize {
        least_budget(&self.load(&engine(0)).err().unwrap())
    }

    /// A full-width wire from each quarter of the witness, plain and in Montgomery form.
    pub fn wires(&self) -> Vec<Vec<u8>> {
        let forms = |quarter: &[u8]| {
            let plain = quarter.chunks(32).find(|wire| wire[30] != 0).unwrap();
            [plain.to_vec(), ark_bn254::Fr::from_le_bytes_mod_order(plain).0.to_bytes_le()]
        };
        self.witness.rchunks_exact(self.witness.len() / 128 * 32).flat_map(forms).collect()
    }
}

pub const LARGE: usize = 256 << 20;

pub fn on_gpus(ordinals: Vec<usize>, budget: Option<usize>) -> Options {
    let mut options = Options::from(DeviceChoice::Gpu(ordinals));
    options.gpu_memory = budget;
    options
}

/// An engine on all of a new emulator's devices.
pub fn machine(options: EmulatorOptions, budget: Option<usize>) -> (Engine, Emulator) {
    let all = on_gpus((0..options.devices.len()).collect(), budget);
    let emulator = Emulator::new(options);
    (Engine::emulated(all, emulator.clone()), emulator)
}

pub fn sized(devices: &[usize]) -> EmulatorOptions {
    EmulatorOptions { devices: devices.into(), ..EmulatorOptions::default() }
}
