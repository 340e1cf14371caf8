//! `zkey export verificationkey` and `soliditycalldata`.

use std::path::PathBuf;

use clap::Subcommand;
use proofmill::{Proof, Result, Source, VerifyingKey};
use proofmill_formats::output::Output;
use serde_json::json;

use super::Files;
use crate::report::Report;

#[derive(Subcommand)]
pub enum Command {
    /// Write a verification key, or print a proof's calldata
    #[command(subcommand)]
    Export(Export),
}

#[derive(Subcommand)]
pub enum Export {
    /// Write the verification key as snarkjs does (zkev)
    Verificationkey {
        /// The proving key, for Groth16 or PLONK
        #[arg(value_name = "KEY.zkey", default_value = "circuit_final.zkey")]
        key: PathBuf,
        /// Where to write the verification key
        #[arg(value_name = "OUT.json", default_value = "circuit_vk.json")]
        out: PathBuf,
    },
    /// Print the arguments for snarkjs's Solidity verifier (zkesc)
    Soliditycalldata {
        /// The public signals
        #[arg(value_name = "PUBLIC.json", default_value = "public.json")]
        public: PathBuf,
        /// The proof
        #[arg(value_name = "PROOF.json", default_value = "proof.json")]
        proof: PathBuf,
    },
}

impl Command {
    pub fn files(&self) -> Files<'_> {
        match self {
            Self::Export(Export::Verificationkey { key, out }) => {
                (vec![key], vec![Output::plain(out)])
            }
            Self::Export(Export::Soliditycalldata { public, proof }) => {
                (vec![public, proof], vec![])
            }
        }
    }

    pub fn run(&self) -> Result<Report> {
        match self {
            Self::Export(Export::Verificationkey { key, out }) => {
                let key = VerifyingKey::from_zkey(Source::open(key)?)?;
                let json = json!({ "verification_key": out.display().to_string(), "curve": key.curve().snarkjs_name() });
                Ok(Report::new("", json).file_of(key.to_json()))
            }
            Self::Export(Export::Soliditycalldata { public, proof }) => {
                let calldata =
                    Proof::from_json(Source::open(public)?, Source::open(proof)?)?.to_calldata();
                Ok(Report::new(format!("{calldata}\n"), json!({ "calldata": calldata })))
            }
        }
    }
}
