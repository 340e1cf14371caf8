//! `prove`, `verify` and `dev-setup`, under `groth16` and `plonk`.

use std::path::PathBuf;

use clap::Subcommand;
use proofmill::{Engine, Protocol, Proved, Result, Source, Witness, groth16, plonk};
use serde_json::{Value, json};

use super::Files;
use crate::report::Report;

#[derive(Subcommand)]
pub enum Command {
    /// Make a proof, verify it, and write it with its public signals
    Prove {
        /// The proving key, from snarkjs or dev-setup
        #[arg(value_name = "KEY.zkey")]
        key: PathBuf,
        /// The witness, as `snarkjs wtns calculate` writes it
        #[arg(value_name = "WITNESS.wtns")]
        witness: PathBuf,
        /// Where to write the proof
        #[arg(value_name = "PROOF.json")]
        proof: PathBuf,
        /// Where to write the public signals
        #[arg(value_name = "PUBLIC.json")]
        public: PathBuf,
    },
    /// Check a proof; the exit code is 1 if it is invalid
    Verify {
        /// The key, from `zkey export verificationkey`
        #[arg(value_name = "VERIFICATION_KEY.json")]
        key: PathBuf,
        /// The public signals
        #[arg(value_name = "PUBLIC.json")]
        public: PathBuf,
        /// The proof
        #[arg(value_name = "PROOF.json")]
        proof: PathBuf,
    },
    /// Make a proving key without a ceremony, for development only
    DevSetup {
        /// The constraints, from `circom --r1cs`
        #[arg(value_name = "CIRCUIT.r1cs")]
        circuit: PathBuf,
        /// Where to write the proving key
        #[arg(value_name = "KEY.zkey")]
        key: PathBuf,
    },
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).expect("the library writes JSON")
}

impl Command {
    pub fn files(&self) -> Files<'_> {
        match self {
            Self::Prove { key, witness, proof, public } => {
                (vec![key, witness], vec![proof, public])
            }
            Self::Verify { key, public, proof } => (vec![key, public, proof], vec![]),
            Self::DevSetup { circuit, key } => (vec![circuit], vec![key]),
        }
    }

    pub fn run(&self, engine: &Engine, protocol: Protocol) -> Result<Report> {
        let is_plonk = protocol == Protocol::Plonk;
        match self {
            Self::Prove { key, witness, .. } => {
                let (key, witness) = (Source::open(key)?, Witness::read(Source::open(witness)?)?);
                let prove = if is_plonk { plonk::prove } else { groth16::prove };
                let Proved { proof, device, retried, .. } = prove(engine, key, &witness)?;
                let (points, public) = (proof.to_json(), proof.public_signals_json());
                let json = json!({ "proof": parsed(&points), "public": parsed(&public), "retried": retried });
                Ok(Report::new("", json).on(&device).file_of(points).file_of(public))
            }
            Self::Verify { key, public, proof } => {
                let read = if is_plonk { plonk::verifying_key } else { groth16::verifying_key };
                let key = read(Source::open(key)?)?;
                let failure =
                    key.verify(&key.read_proof(Source::open(public)?, Source::open(proof)?)?).err();
                let text = if failure.is_none() { "OK: the proof is valid\n" } else { "" };
                Ok(Report::new(text, json!({ "valid": failure.is_none() })).failing(failure))
            }
            Self::DevSetup { circuit, key: path } => {
                let set_up = if is_plonk { plonk::dev_setup } else { groth16::dev_setup };
                let key = set_up(engine, Source::open(circuit)?)?;
                tracing::warn!(
                    "{} is for development only: no ceremony made it, so nobody else can trust proofs under it",
                    path.display()
                );
                let json = json!({ "key": path.display().to_string(), "development_only": true });
                Ok(Report::new("", json).on(key.device()).file(move |out| key.write(out)))
            }
        }
    }
}
