//! `prove`, `fullprove`, `verify`, `setup` and `dev-setup`, under `groth16`, `plonk` and `fflonk`.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use clap::{Args, Subcommand};
use proofmill::{
    DevKey, Engine, Job, Protocol, Proved, Result, Source, VerifyingKey, Witness,
    ceremony::Receipt, fflonk, groth16, plonk, witness::Input,
};
use proofmill_formats::{
    Kind,
    output::{Output, Role},
};
use serde_json::json;

#[cfg(service)]
use super::remote::Remote;
use super::{
    Context, Files,
    ceremony::{self, Title},
    wtns::Limits,
};
use crate::{guards::open_unless, report::Report, stages::milliseconds};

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
    /// Where to write the key [default: circuit_0000.zkey, or for PLONK and fflonk circuit.zkey]
    #[arg(value_name = "KEY.zkey")]
    key: Option<PathBuf>,
}

impl Setup {
    /// The library writes the key as it goes.
    pub fn files(&self) -> Files<'_> {
        (vec![&self.circuit, &self.ptau], vec![])
    }

    pub fn run(&self, context: &Context<'_>, system: &System) -> Result<Report> {
        let key = or(&self.key, system.initial_key);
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
    /// Make a proof, verify it, and write it with its public signals (g16p, pkp, ffp)
    Prove {
        /// The proving key [default: circuit_final.zkey, or for PLONK and fflonk circuit.zkey]
        #[arg(value_name = "KEY.zkey")]
        key: Option<PathBuf>,
        /// The witness, as `wtns calculate` writes it
        #[arg(value_name = "WITNESS.wtns", default_value = "witness.wtns")]
        witness: PathBuf,
        #[command(flatten)]
        to: Destinations,
        #[cfg(service)]
        #[command(flatten)]
        remote: Remote,
    },
    /// Compute the witness from an input, and prove it (g16f, pkf, fff)
    Fullprove {
        /// The input signals [default: input.json, or for fflonk witness.json]
        #[arg(value_name = "INPUT.json")]
        input: Option<PathBuf>,
        /// The NAME_js/NAME.wasm from `circom --wasm`, or circom's compiled C++ generator
        #[arg(value_name = "CIRCUIT.wasm", default_value = "circuit.wasm")]
        circuit: PathBuf,
        /// The proving key [default: circuit_final.zkey, or for PLONK and fflonk circuit.zkey]
        #[arg(value_name = "KEY.zkey")]
        key: Option<PathBuf>,
        #[command(flatten)]
        to: Destinations,
        #[command(flatten)]
        limits: Limits,
    },
    /// Check a proof; the exit code is 1 if it is invalid (g16v, pkv, ffv)
    Verify {
        /// The key, from `zkey export verificationkey` [default: verification_key.json, or for fflonk circuit.vkey]
        #[arg(value_name = "VERIFICATION_KEY.json")]
        key: Option<PathBuf>,
        /// The public signals
        #[arg(value_name = "PUBLIC.json", default_value = "public.json")]
        public: PathBuf,
        /// The proof
        #[arg(value_name = "PROOF.json", default_value = "proof.json")]
        proof: PathBuf,
    },
    /// Make a circuit's key from the powers of tau; a Groth16 key then needs `zkey contribute` (g16s, pks, ffs)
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
    #[cfg_attr(not(service), expect(dead_code, reason = "only `prove --server` names it"))]
    protocol: Protocol,
    default_key: &'static str,
    initial_key: &'static str,
    default_input: &'static str,
    default_verifying_key: &'static str,
    /// What scripts look for in snarkjs's report of a valid proof.
    verdict: &'static str,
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
    default_input: "input.json",
    default_verifying_key: "verification_key.json",
    verdict: "OK: the proof is valid\n",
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
    ..GROTH16
};

pub const FFLONK: System = System {
    protocol: Protocol::Fflonk,
    default_input: "witness.json",
    default_verifying_key: "circuit.vkey",
    verdict: "OK: PROOF VERIFIED SUCCESSFULLY\n",
    setup: |engine, circuit, ptau, key| fflonk::setup(engine, circuit, ptau, key),
    prove: fflonk::prove,
    full_prove: |engine, key, witness| fflonk::full_prove(engine, key, witness),
    verifying_key: fflonk::verifying_key,
    dev_setup: fflonk::dev_setup,
    ..PLONK
};

const INPUT_FOR_WITNESS: &str = "a witness (.wtns) is needed, but this file seems to be a JSON file; \
    for a circuit's input, use `fullprove`, or `wtns calculate` first";
const ZKEY_FOR_JSON: &str = "a verification key is needed, but this file seems to be a proving key (.zkey); \
    make one from it with `zkey export verificationkey`";

fn or<'a>(path: &'a Option<PathBuf>, default: &'static str) -> &'a Path {
    path.as_deref().unwrap_or(default.as_ref())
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
                (vec![or(key, system.default_key), witness], to.outputs())
            }
            Self::Fullprove { input, circuit, key, to, .. } => (
                vec![or(input, system.default_input), circuit, or(key, system.default_key)],
                to.outputs(),
            ),
            Self::Verify { key, public, proof } => {
                (vec![or(key, system.default_verifying_key), public, proof], vec![])
            }
            Self::Setup(setup) => setup.files(),
            Self::DevSetup { circuit, key } => {
                (vec![circuit], vec![Output { path: key, role: Role::DevZkey }])
            }
        }
    }

    pub fn run(&self, context: &Context<'_>, system: &System) -> Result<Report> {
        let engine = &context.engine;
        match self {
            #[cfg(service)]
            Self::Prove {
                key, witness, remote: remote @ Remote { server: Some(url), .. }, ..
            } => remote.prove(context, url, system.protocol, or(key, system.default_key), witness),
            Self::Prove { key, witness, .. } => {
                let (key, witness) = (
                    Source::open(or(key, system.default_key))?,
                    Witness::read(open_unless(witness, Kind::Json, INPUT_FOR_WITNESS)?)?,
                );
                Ok(report(context, (system.prove)(engine, key, &witness)?))
            }
            Self::Fullprove { input, circuit, key, limits, .. } => {
                let (input, key) = (
                    Input::read(Source::open(or(input, system.default_input))?)?,
                    Source::open(or(key, system.default_key))?,
                );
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
                let path = or(key, system.default_verifying_key);
                let key = (system.verifying_key)(open_unless(path, Kind::Zkey, ZKEY_FOR_JSON)?)?;
                let failure =
                    key.verify(&key.read_proof(Source::open(public)?, Source::open(proof)?)?).err();
                let text = if failure.is_none() { system.verdict } else { "" };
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
