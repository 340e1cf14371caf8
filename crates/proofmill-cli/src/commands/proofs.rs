//! `prove`, `fullprove`, `verify` and `dev-setup`, under `groth16` and `plonk`.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use clap::{Args, Subcommand};
use proofmill::{Job, Protocol, Proved, Result, Source, Witness, groth16, plonk, witness::Input};
use proofmill_formats::output::{Output, Role};
use serde_json::json;

use super::{Context, Files, remote::Remote, wtns::Limits};
use crate::{report::Report, stages::milliseconds};

#[derive(Args)]
pub struct Destinations {
    /// Where to write the proof
    #[arg(value_name = "PROOF.json", default_value = "proof.json")]
    proof: PathBuf,
    /// Where to write the public signals
    #[arg(value_name = "PUBLIC.json", default_value = "public.json")]
    public: PathBuf,
}

impl Destinations {
    fn outputs(&self) -> Vec<Output<'_>> {
        vec![Output::plain(&self.proof), Output::plain(&self.public)]
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a proof, verify it, and write it with its public signals (g16p, pkp)
    Prove {
        /// The proving key [default: circuit_final.zkey, or for PLONK circuit.zkey]
        #[arg(value_name = "KEY.zkey")]
        key: Option<PathBuf>,
        /// The witness, as `wtns calculate` writes it
        #[arg(value_name = "WITNESS.wtns", default_value = "witness.wtns")]
        witness: PathBuf,
        #[command(flatten)]
        to: Destinations,
        #[command(flatten)]
        remote: Remote,
    },
    /// Compute the witness while the key loads, and prove it (g16f, pkf)
    Fullprove {
        /// The input signals
        #[arg(value_name = "INPUT.json", default_value = "input.json")]
        input: PathBuf,
        /// circom's .wasm, or its compiled C++ generator
        #[arg(value_name = "CIRCUIT.wasm", default_value = "circuit.wasm")]
        circuit: PathBuf,
        /// The proving key [default: circuit_final.zkey, or for PLONK circuit.zkey]
        #[arg(value_name = "KEY.zkey")]
        key: Option<PathBuf>,
        #[command(flatten)]
        to: Destinations,
        #[command(flatten)]
        limits: Limits,
    },
    /// Check a proof; the exit code is 1 if it is invalid (g16v, pkv)
    Verify {
        /// The key, from `zkey export verificationkey`
        #[arg(value_name = "VERIFICATION_KEY.json", default_value = "verification_key.json")]
        key: PathBuf,
        /// The public signals
        #[arg(value_name = "PUBLIC.json", default_value = "public.json")]
        public: PathBuf,
        /// The proof
        #[arg(value_name = "PROOF.json", default_value = "proof.json")]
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

fn or_default(key: &Option<PathBuf>, protocol: Protocol) -> &Path {
    let name = if protocol == Protocol::Plonk { "circuit.zkey" } else { "circuit_final.zkey" };
    key.as_deref().unwrap_or(name.as_ref())
}

fn report(context: &Context<'_>, Proved { proof, device, retried, .. }: Proved) -> Report {
    let mut report = Report::of_proof(&proof).on(&device);
    (report.json["retried"], report.json["phases_ms"]) =
        (retried.into(), context.stages.times().into());
    report
}

impl Command {
    pub fn files(&self, protocol: Protocol) -> Files<'_> {
        match self {
            Self::Prove { key, witness, to, .. } => {
                (vec![or_default(key, protocol), witness], to.outputs())
            }
            Self::Fullprove { input, circuit, key, to, .. } => {
                (vec![input, circuit, or_default(key, protocol)], to.outputs())
            }
            Self::Verify { key, public, proof } => (vec![key, public, proof], vec![]),
            Self::DevSetup { circuit, key } => {
                (vec![circuit], vec![Output { path: key, role: Role::DevZkey }])
            }
        }
    }

    pub fn run(&self, context: &Context<'_>, protocol: Protocol) -> Result<Report> {
        let (engine, is_plonk) = (&context.engine, protocol == Protocol::Plonk);
        match self {
            Self::Prove {
                key, witness, remote: remote @ Remote { server: Some(url), .. }, ..
            } => remote.prove(context, url, protocol, or_default(key, protocol), witness),
            Self::Prove { key, witness, .. } => {
                let (key, witness) = (
                    Source::open(or_default(key, protocol))?,
                    Witness::read(Source::open(witness)?)?,
                );
                let prove = if is_plonk { plonk::prove } else { groth16::prove };
                Ok(report(context, prove(engine, key, &witness)?))
            }
            Self::Fullprove { input, circuit, key, limits, .. } => {
                let (input, key) =
                    (Input::read(Source::open(input)?)?, Source::open(or_default(key, protocol))?);
                let (started, mut time) = (Instant::now(), 0.0);
                let witness = |job: &Job| {
                    limits
                        .calculate(circuit, &input, job)
                        .inspect(|_| time = milliseconds(started.elapsed()))
                };
                let prove = if is_plonk { plonk::full_prove } else { groth16::full_prove };
                let mut report = report(context, prove(engine, key, witness)?);
                report.json["witness_ms"] = time.into();
                Ok(report)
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
