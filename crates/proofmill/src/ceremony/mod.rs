//! Production keys: snarkjs's two-phase ceremony, with its files, hashes and bytes.
//!
//! The [powers of tau](ptau) serve any circuit. [`groth16::setup`](crate::groth16::setup),
//! [`plonk::setup`](crate::plonk::setup) or [`fflonk::setup`](crate::fflonk::setup) makes a circuit's key from them,
//! and a Groth16 key then needs [contributions of its own](zkey). The scheme is that of Bowe, Gabizon and Miers (IACR ePrint 2017/1050).
//!
//! ```
//! use proofmill::{CurveId, Engine, Options, Source, groth16};
//! use proofmill::ceremony::{Checks, Contributor, ptau, zkey};
//!
//! # let (folder, circuit) = (tempfile::tempdir().unwrap(), std::fs::read("../../examples/cubic/circuit.r1cs").unwrap());
//! # std::env::set_current_dir(&folder).unwrap();
//! # std::fs::write("circuit.r1cs", circuit).unwrap();
//! let (engine, open) = (&Engine::new(Options::default()), Source::open);
//! let contributor = &Contributor::new("first", "some entropy");
//! ptau::new(engine, CurveId::Bn254, 4, "0.ptau")?;
//! ptau::contribute(engine, open("0.ptau")?, contributor, "1.ptau")?;
//! ptau::prepare(engine, open("1.ptau")?, "final.ptau")?;
//! groth16::setup(engine, open("circuit.r1cs")?, open("final.ptau")?, "0.zkey")?;
//! let receipt = zkey::contribute(engine, open("0.zkey")?, contributor, "1.zkey")?;
//!
//! let mut checks = Checks::default();
//! checks.expected.extend(receipt.contribution);
//! zkey::verify(engine, open("circuit.r1cs")?, open("final.ptau")?, open("1.zkey")?, &checks)?;
//! # Ok::<(), proofmill::Error>(())
//! ```
//!
//! An output appears whole or not at all. If it replaces a file that has a contribution which it lacks, the
//! old file is [kept under another name](Receipt::set_aside), unless [`Options::force`](crate::Options::force)
//! is set.

mod arithmetic;
mod checks;
mod circuit_hash;
mod contributor;
mod files;
mod hashes;
mod knowledge;
mod lagrange;
pub mod ptau;
mod response_hash;
pub(crate) mod setup;
pub mod zkey;

use std::path::PathBuf;

pub use proofmill_formats::ceremony::{Beacon, Hash, NotAHash};
use serde_json::{Value, json};

pub(crate) use self::{arithmetic::programs, response_hash::response_hash};
pub use self::{checks::Checks, contributor::Contributor};
use crate::{Device, Engine};

/// What came of writing a file. Each call says which hashes it gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Receipt {
    /// The hash of the circuit's initial key.
    pub circuit: Option<Hash>,
    /// The hash of the contribution before a challenge.
    pub previous: Option<Hash>,
    /// The hash of the challenge that was written or answered.
    pub challenge: Option<Hash>,
    /// The hash that the contributor should publish, and that [`Checks::expected`] takes.
    pub contribution: Option<Hash>,
    /// The hash of the challenge that follows.
    pub next_challenge: Option<Hash>,
    /// The files that were written.
    pub files: Vec<PathBuf>,
    /// The new names of old files that would otherwise have been lost.
    pub set_aside: Vec<PathBuf>,
    /// What did the arithmetic.
    pub device: Device,
}

impl Receipt {
    fn on(device: Device) -> Self {
        let (circuit, previous, challenge, contribution, next_challenge, files, set_aside) =
            Default::default();
        Self {
            circuit,
            previous,
            challenge,
            contribution,
            next_challenge,
            files,
            set_aside,
            device,
        }
    }

    fn on_cpu() -> Self {
        Self::on(Engine::cpu())
    }
}

/// One contribution, as a file records it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contribution {
    /// What its contributor called it. No hash covers this, so anyone who had the file could change it.
    pub name: String,
    /// Where its secrets came from, if they are public.
    pub beacon: Option<Beacon>,
    /// The hash that its contributor was shown, computed from the record.
    pub hash: Hash,
    /// For the powers of tau, the hashes of the challenge that it answered and of the next.
    pub challenges: Option<[Hash; 2]>,
}

impl Contribution {
    /// It as a JSON object, with its hashes and any beacon in hexadecimal.
    pub fn to_json(&self) -> Value {
        let beacon = self.beacon.as_ref().map(|Beacon { bytes, exponent }| json!({ "bytes": hex::encode(bytes), "exponent": exponent }));
        let mut json =
            json!({ "name": self.name, "hash": self.hash.to_string(), "beacon": beacon });
        for (name, hash) in
            ["challenge", "next_challenge"].into_iter().zip(self.challenges.iter().flatten())
        {
            json[name] = hash.to_string().into();
        }
        json
    }
}

/// A file that has passed its verification.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verified {
    /// For a key, the hash of its initial key.
    pub circuit: Option<Hash>,
    /// Oldest first.
    pub contributions: Vec<Contribution>,
    /// It is false for a `.ptau` that has only its records, so that nothing else could be checked.
    pub has_points: bool,
    /// What did the arithmetic.
    pub device: Device,
}
