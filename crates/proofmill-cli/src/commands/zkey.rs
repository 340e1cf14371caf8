//! `zkey`: a Groth16 key's own ceremony, and the exports.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use proofmill::{
    CurveId, Proof, Result, Source, VerifyingKey, ceremony::zkey, export::Json, solidity,
};
use proofmill_formats::output::{Output, Role};
use serde_json::json;

use super::{
    Context, Files,
    ceremony::{Beacon, Demands, Entropy, Name, Title, titled, verified, write},
    export::as_json,
    proofs::{GROTH16, Setup},
};
use crate::report::Report;

#[derive(Args)]
pub struct Step {
    /// The key so far
    #[arg(value_name = "OLD.zkey")]
    old: PathBuf,
    /// Where to write the result
    #[arg(value_name = "NEW.zkey")]
    new: PathBuf,
}

#[derive(Subcommand)]
pub enum Command {
    /// The same as `groth16 setup` (zkn)
    New(Setup),
    /// Add a secret contribution to a Groth16 key (zkc)
    Contribute {
        #[command(flatten)]
        step: Step,
        #[command(flatten)]
        name: Name,
        #[command(flatten)]
        entropy: Entropy,
    },
    /// Add a contribution from a public random value (zkb)
    Beacon {
        #[command(flatten)]
        step: Step,
        #[command(flatten)]
        beacon: Beacon,
    },
    /// Check that a key is a circuit's, with sound contributions; the exit code is 1 if not (zkv)
    #[command(args_conflicts_with_subcommands = true)]
    Verify {
        #[command(subcommand)]
        origin: Option<Origin>,
        #[command(flatten)]
        files: Verify,
    },
    /// Write a verification key, a contract, JSON or bellman's parameters, or print a proof's calldata
    #[command(subcommand)]
    Export(Export),
    /// Contribute to bellman's parameters
    #[command(subcommand)]
    Bellman(Bellman),
    /// Add the contributions in bellman's parameters
    #[command(subcommand)]
    Import(Import),
}

#[derive(Subcommand)]
pub enum Origin {
    /// Start from the circuit (zkvr)
    R1cs(Verify),
    /// Start from the initial key, and trust it to be the circuit's (zkvi)
    Init(Verify),
}

#[derive(Args)]
#[group(skip)]
pub struct Verify {
    /// The circuit's .r1cs or its initial key [default: circuit.r1cs, or after `init` circuit_0000.zkey]
    #[arg(id = "start", value_name = "ORIGIN")]
    origin: Option<PathBuf>,
    /// The prepared powers of tau that the key was made from
    #[arg(value_name = "FILE.ptau", default_value = "powersoftau.ptau")]
    ptau: PathBuf,
    /// The key
    #[arg(value_name = "KEY.zkey", default_value = "circuit_final.zkey")]
    key: PathBuf,
    #[command(flatten)]
    demands: Demands,
}

impl Verify {
    /// The origin, the `.ptau` and the key, from whichever form of the command was given.
    fn chosen<'a>(&'a self, origin: &'a Option<Origin>) -> ([&'a Path; 3], &'a Demands) {
        let (Self { origin, ptau, key, demands }, default) = match origin {
            Some(Origin::Init(files)) => (files, "circuit_0000.zkey"),
            Some(Origin::R1cs(files)) => (files, "circuit.r1cs"),
            None => (self, "circuit.r1cs"),
        };
        ([origin.as_deref().unwrap_or(default.as_ref()), ptau, key], demands)
    }
}

#[derive(Subcommand)]
pub enum Bellman {
    /// Add a secret contribution (zkbc)
    Contribute {
        /// bn128 or bls12381
        curve: CurveId,
        /// The parameters, from `zkey export bellman`
        #[arg(value_name = "OLD.mpcparams")]
        old: PathBuf,
        /// Where to write the result
        #[arg(value_name = "NEW.mpcparams")]
        new: PathBuf,
        #[command(flatten)]
        entropy: Entropy,
    },
}

#[derive(Subcommand)]
pub enum Import {
    /// Add the new contributions to the key that the parameters came from; verify the result (zkib)
    Bellman {
        /// The key that was exported
        #[arg(value_name = "OLD.zkey")]
        old: PathBuf,
        /// The parameters
        #[arg(value_name = "FILE.mpcparams")]
        parameters: PathBuf,
        /// Where to write the result
        #[arg(value_name = "NEW.zkey")]
        new: PathBuf,
        #[command(flatten)]
        name: Name,
    },
}

#[derive(Subcommand)]
pub enum Export {
    /// Write the verification key as snarkjs does (zkev)
    Verificationkey {
        /// The proving key, of any protocol
        #[arg(value_name = "KEY.zkey", default_value = "circuit_final.zkey")]
        key: PathBuf,
        /// Where to write the verification key
        #[arg(value_name = "OUT.json", default_value = "circuit_vk.json")]
        out: PathBuf,
    },
    /// Write a Solidity contract that verifies the key's proofs, on BN254 (zkesv)
    Solidityverifier {
        /// The proving key, of any protocol
        #[arg(value_name = "KEY.zkey", default_value = "circuit_final.zkey")]
        key: PathBuf,
        /// Where to write the contract
        #[arg(value_name = "OUT.sol", default_value = "verifier.sol")]
        out: PathBuf,
    },
    /// Write a whole Groth16 key as snarkjs does (zkej)
    Json {
        /// The proving key
        #[arg(value_name = "KEY.zkey", default_value = "circuit_final.zkey")]
        key: PathBuf,
        /// Where to write it
        #[arg(value_name = "OUT.json", default_value = "circuit_final.zkey.json")]
        out: PathBuf,
    },
    /// Print the arguments for the Solidity verifier (zkesc)
    Soliditycalldata {
        /// The public signals
        #[arg(value_name = "PUBLIC.json", default_value = "public.json")]
        public: PathBuf,
        /// The proof
        #[arg(value_name = "PROOF.json", default_value = "proof.json")]
        proof: PathBuf,
    },
    /// Write a Groth16 key as bellman's parameters, for a contributor with other software (zkeb)
    Bellman {
        /// The key so far
        #[arg(value_name = "KEY.zkey")]
        key: PathBuf,
        /// Where to write the parameters
        #[arg(value_name = "OUT.mpcparams", default_value = "circuit.mpcparams")]
        out: PathBuf,
    },
}

const ADDED: &[Title] = &[
    ("Circuit Hash", |receipt| receipt.circuit),
    ("Contribution Hash", |receipt| receipt.contribution),
];

impl Command {
    pub fn files(&self) -> Files<'_> {
        match self {
            Self::Export(
                Export::Verificationkey { key, out }
                | Export::Solidityverifier { key, out }
                | Export::Json { key, out },
            ) => (vec![key], vec![Output::plain(out)]),
            Self::Export(Export::Soliditycalldata { public, proof }) => {
                (vec![public, proof], vec![])
            }
            Self::New(setup) => setup.files(),
            Self::Contribute { step: Step { old, .. }, .. }
            | Self::Beacon { step: Step { old, .. }, .. }
            | Self::Export(Export::Bellman { key: old, .. })
            | Self::Bellman(Bellman::Contribute { old, .. }) => (vec![old], vec![]),
            Self::Verify { origin, files } => (files.chosen(origin).0.into(), vec![]),
            Self::Import(Import::Bellman { old, parameters, .. }) => {
                (vec![old, parameters], vec![])
            }
        }
    }

    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        let engine = &context.engine;
        match self {
            Self::New(setup) => setup.run(context, &GROTH16),
            Self::Contribute { step: Step { old, new }, name, entropy } => {
                let (old, contributor) =
                    (Source::open(old)?, entropy.contributor(context, &name.name)?);
                write(context, (new, Role::Zkey), ADDED, || {
                    zkey::contribute(engine, old, &contributor, new)
                })
            }
            Self::Beacon { step: Step { old, new }, beacon } => {
                write(context, (new, Role::Zkey), &ADDED[1..], || {
                    zkey::contribute(engine, Source::open(old)?, &beacon.contributor()?, new)
                })
            }
            Self::Verify { origin, files } => {
                let ([origin, ptau, key], demands) = files.chosen(origin);
                let result = zkey::verify(
                    engine,
                    Source::open(origin)?,
                    Source::open(ptau)?,
                    Source::open(key)?,
                    &demands.checks(),
                )?;
                Ok(verified(
                    &result,
                    |label, one| titled(&format!("contribution {label}"), one.hash),
                    "ZKey Ok!",
                ))
            }
            Self::Export(Export::Bellman { key, out }) => {
                write(context, (out, Role::Exchange), &[], || {
                    zkey::export_bellman(engine, Source::open(key)?, out)
                })
            }
            Self::Bellman(Bellman::Contribute { curve, old, new, entropy }) => {
                let (old, contributor) = (Source::open(old)?, entropy.contributor(context, "")?);
                write(context, (new, Role::Exchange), &ADDED[1..], || {
                    zkey::contribute_to_bellman(engine, *curve, old, &contributor, new)
                })
            }
            Self::Import(Import::Bellman { old, parameters, new, name }) => {
                let (old, parameters) = (Source::open(old)?, Source::open(parameters)?);
                write(context, (new, Role::Zkey), &[], || {
                    zkey::import_bellman(engine, old, parameters, &name.name, new)
                })
            }
            Self::Export(Export::Verificationkey { key: path, out }) => {
                let key = VerifyingKey::from_zkey(Source::open(path)?)?;
                // A pipe can't be read twice.
                if path.is_file() {
                    zkey::warn_if_public(Source::open(path)?);
                }
                let json = json!({ "verification_key": out.display().to_string(), "curve": key.curve().snarkjs_name() });
                Ok(Report::new("", json).file_of(key.to_json()))
            }
            Self::Export(Export::Solidityverifier { key, out }) => {
                let solidity::Verifier { source, warning, .. } =
                    solidity::verifier(Source::open(key)?)?;
                let json = json!({ "contract": out.display().to_string(), "development_only": warning.is_some() });
                Ok(Report::new("", json).file_of(source))
            }
            Self::Export(Export::Json { key, out }) => as_json(Json::of_key, key, out),
            Self::Export(Export::Soliditycalldata { public, proof }) => {
                let calldata =
                    Proof::from_json(Source::open(public)?, Source::open(proof)?)?.to_calldata();
                Ok(Report::new(format!("{calldata}\n"), json!({ "calldata": calldata })))
            }
        }
    }
}
