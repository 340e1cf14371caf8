//! `zkey export verificationkey`.

use std::path::PathBuf;

use clap::Subcommand;
use proofmill::{Result, Source, VerifyingKey};
use serde_json::json;

use super::Files;
use crate::report::Report;

#[derive(Subcommand)]
pub enum Command {
    /// Take something out of a key
    #[command(subcommand)]
    Export(Export),
}

#[derive(Subcommand)]
pub enum Export {
    /// Write the verification key as snarkjs does
    Verificationkey {
        /// The proving key, for Groth16 or PLONK
        #[arg(value_name = "KEY.zkey")]
        key: PathBuf,
        /// Where to write the verification key
        #[arg(value_name = "OUT.json")]
        out: PathBuf,
    },
}

impl Command {
    pub fn files(&self) -> Files<'_> {
        let Self::Export(Export::Verificationkey { key, out }) = self;
        (vec![key], vec![out])
    }

    pub fn run(&self) -> Result<Report> {
        let Self::Export(Export::Verificationkey { key, out }) = self;
        let key = VerifyingKey::from_zkey(Source::open(key)?)?;
        let json = json!({ "verification_key": out.display().to_string(), "curve": key.curve().snarkjs_name() });
        Ok(Report::new("", json).file_of(key.to_json()))
    }
}
