//! `prove`, `fullprove`, `verify`, `setup` and `dev-setup`, under `groth16` and `plonk`.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use clap::{Args, Subcommand};
use proofmill::{
    DevKey, Engine, Job, Protocol, Proved, Result, Source, VerifyingKey, Witness,
    ceremony::Receipt, groth16, plonk, witness::Input,
};
use proofmill_formats::output::{Output, Role};
use serde_json::json;

use super::{
    Context, Files,
    ceremony::{self, Title},
    remote::Remote,
    wtns::Limits,
};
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

#[derive(Args)]
pub struct Setup {
    /// The constraints, from `circom --r1cs`
    #[arg(value_name = "CIRCUIT.r1cs", default_value = "circuit.r1cs")]
    circuit: PathBuf,
    /// The prepared powers of tau
    #[arg(value_name = "FILE.ptau", default_value = "powersoftau.ptau")]
    ptau: PathBuf,
    /// Where to write the key [default: circuit_0000.zkey, or for PLONK circuit.zkey]
    #[arg(value_name = "KEY.zkey")]
    key: Option<PathBuf>,
}

impl Setup {
    /// The library writes the key as it goes.
    pub fn files(&self) -> Files<'_> {
        (vec![&self.circuit, &self.ptau], vec![])
    }

    pub fn run(&self, context: &Context<'_>, system: &System) -> Result<Report> {
        let key = self.key.as_deref().unwrap_or(system.initial_key.as_ref());
        let titles: &[Title] = &[("Circuit hash", |receipt| receipt.circuit)];
        let setup = || {
            (system.setup)(
                &context.engine,
                Source::open(&self.circuit)?,
                Source::open(&self.ptau)?,
                key,
            )
        };
        ceremony::write(context, (key, Role::Zkey), titles, setup)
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
    /// Make a circuit's key from the powers of tau; a Groth16 key then needs `zkey contribute` (g16s, pks)
    Setup(Setup),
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

/// Computes a witness for a job.
type Calculation<'a> = Box<dyn FnOnce(&Job) -> Result<Witness> + Send + 'a>;

/// What differs between the protocols' commands.
pub struct System {
    protocol: Protocol,
    default_key: &'static str,
    initial_key: &'static str,
    setup: fn(&Engine, Source<'_>, Source<'_>, &Path) -> Result<Receipt>,
    prove: fn(&Engine, Source<'_>, &Witness) -> Result<Proved>,
    full_prove: fn(&Engine, Source<'_>, Calculation<'_>) -> Result<Proved>,
    verifying_key: fn(Source<'_>) -> Result<VerifyingKey>,
    dev_setup: fn(&Engine, Source<'_>) -> Result<DevKey>,
}

pub const GROTH16: System = System {
    protocol: Protocol::Groth16,
    default_key: "circuit_final.zkey",
    initial_key: "circuit_0000.zkey",
    setup: |engine, circuit, ptau, key| groth16::setup(engine, circuit, ptau, key),
    prove: groth16::prove,
    full_prove: |engine, key, witness| groth16::full_prove(engine, key, witness),
    verifying_key: groth16::verifying_key,
    dev_setup: groth16::dev_setup,
};

pub const PLONK: System = System {
    protocol: Protocol::Plonk,
    default_key: "circuit.zkey",
    initial_key: "circuit.zkey",
    setup: |engine, circuit, ptau, key| plonk::setup(engine, circuit, ptau, key),
    prove: plonk::prove,
    full_prove: |engine, key, witness| plonk::full_prove(engine, key, witness),
    verifying_key: plonk::verifying_key,
    dev_setup: plonk::dev_setup,
};

fn or_default<'a>(key: &'a Option<PathBuf>, system: &System) -> &'a Path {
    key.as_deref().unwrap_or(system.default_key.as_ref())
}

fn report(context: &Context<'_>, Proved { proof, device, retried, .. }: Proved) -> Report {
    let mut report = Report::of_proof(&proof).on(&device);
    (report.json["retried"], report.json["phases_ms"]) =
        (retried.into(), context.stages.times().into());
    report
}

impl Command {
    pub fn files(&self, system: &System) -> Files<'_> {
        match self {
            Self::Prove { key, witness, to, .. } => {
                (vec![or_default(key, system), witness], to.outputs())
            }
            Self::Fullprove { input, circuit, key, to, .. } => {
                (vec![input, circuit, or_default(key, system)], to.outputs())
            }
            Self::Verify { key, public, proof } => (vec![key, public, proof], vec![]),
            Self::Setup(setup) => setup.files(),
            Self::DevSetup { circuit, key } => {
                (vec![circuit], vec![Output { path: key, role: Role::DevZkey }])
            }
        }
    }

    pub fn run(&self, context: &Context<'_>, system: &System) -> Result<Report> {
        let engine = &context.engine;
        match self {
            Self::Prove {
                key, witness, remote: remote @ Remote { server: Some(url), .. }, ..
            } => remote.prove(context, url, system.protocol, or_default(key, system), witness),
            Self::Prove { key, witness, .. } => {
                let (key, witness) = (
                    Source::open(or_default(key, system))?,
                    Witness::read(Source::open(witness)?)?,
                );
                Ok(report(context, (system.prove)(engine, key, &witness)?))
            }
            Self::Fullprove { input, circuit, key, limits, .. } => {
                let (input, key) =
                    (Input::read(Source::open(input)?)?, Source::open(or_default(key, system))?);
                let (started, mut time) = (Instant::now(), 0.0);
                let witness = |job: &Job| {
                    limits
                        .calculate(circuit, &input, job)
                        .inspect(|_| time = milliseconds(started.elapsed()))
                };
                let mut report =
                    report(context, (system.full_prove)(engine, key, Box::new(witness))?);
                report.json["witness_ms"] = time.into();
                Ok(report)
            }
            Self::Verify { key, public, proof } => {
                let key = (system.verifying_key)(Source::open(key)?)?;
                let failure =
                    key.verify(&key.read_proof(Source::open(public)?, Source::open(proof)?)?).err();
                let text = if failure.is_none() { "OK: the proof is valid\n" } else { "" };
                Ok(Report::new(text, json!({ "valid": failure.is_none() })).failing(failure))
            }
            Self::Setup(setup) => setup.run(context, system),
            Self::DevSetup { circuit, key: path } => {
                let key = (system.dev_setup)(engine, Source::open(circuit)?)?;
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
