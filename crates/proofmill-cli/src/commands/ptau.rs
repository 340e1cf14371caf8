//! `powersoftau`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use proofmill::{
    CurveId, Result, Source,
    ceremony::{Contribution, ptau},
    export::Json,
};
use proofmill_formats::output::{Output, Role};

use super::{
    Context, Files,
    ceremony::{Beacon, Demands, Entropy, Name, Title, titled, verified, write},
    export::as_json,
};
use crate::report::Report;

#[derive(Args)]
pub struct Step {
    /// The powers of tau so far
    #[arg(value_name = "OLD.ptau")]
    old: PathBuf,
    /// Where to write the result
    #[arg(value_name = "NEW.ptau")]
    new: PathBuf,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a ceremony (ptn)
    New {
        /// bn128 or bls12381
        curve: CurveId,
        /// It will serve circuits of up to 2 to this many rows, from 1 to 28
        power: u32,
        /// Where to write it [default: powersOfTauPOWER_0000.ptau]
        #[arg(value_name = "NEW.ptau")]
        new: Option<PathBuf>,
    },
    /// Add a secret contribution (ptc)
    Contribute {
        #[command(flatten)]
        step: Step,
        #[command(flatten)]
        name: Name,
        #[command(flatten)]
        entropy: Entropy,
    },
    /// Add a contribution from a public random value (ptb)
    Beacon {
        #[command(flatten)]
        step: Step,
        #[command(flatten)]
        beacon: Beacon,
    },
    /// Prepare a file for setup
    #[command(subcommand)]
    Prepare(Prepare),
    /// Check every contribution and point; the exit code is 1 if any is wrong (ptv)
    Verify {
        /// The powers of tau
        #[arg(value_name = "FILE.ptau")]
        file: PathBuf,
        #[command(flatten)]
        demands: Demands,
    },
    /// From a prepared file, write one for each smaller power: FILE_01.ptau and so on (ptt)
    Truncate {
        /// The prepared powers of tau
        #[arg(value_name = "FILE.ptau")]
        file: PathBuf,
    },
    /// Complete a file that an early snarkjs prepared (ptcv)
    Convert(Step),
    /// Write a challenge, for a contributor with other software, or JSON
    #[command(subcommand)]
    Export(Export),
    /// Answer a challenge
    #[command(subcommand)]
    Challenge(Challenge),
    /// Add the response to a challenge
    #[command(subcommand)]
    Import(Import),
}

#[derive(Subcommand)]
pub enum Prepare {
    /// Add the Lagrange forms that setup needs (pt2)
    Phase2(Step),
}

#[derive(Subcommand)]
pub enum Export {
    /// Write the next contributor's challenge (ptec)
    Challenge {
        /// The powers of tau so far
        #[arg(value_name = "FILE.ptau")]
        file: PathBuf,
        /// Where to write the challenge
        #[arg(default_value = "challenge")]
        challenge: PathBuf,
    },
    /// Write every record and point as JSON (ptej)
    Json {
        /// The powers of tau
        #[arg(value_name = "FILE.ptau")]
        file: PathBuf,
        /// Where to write them
        #[arg(value_name = "OUT.json")]
        out: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum Challenge {
    /// Write a secret contribution as a response (ptcc)
    Contribute {
        /// bn128 or bls12381
        curve: CurveId,
        /// The challenge
        challenge: PathBuf,
        /// Where to write the response [default: CHALLENGE, ending in .response]
        response: Option<PathBuf>,
        #[command(flatten)]
        entropy: Entropy,
    },
}

#[derive(Subcommand)]
pub enum Import {
    /// Add a response to the file whose challenge it answers; verify the result (ptir)
    Response {
        /// The powers of tau so far
        #[arg(value_name = "OLD.ptau")]
        old: PathBuf,
        /// The response
        response: PathBuf,
        /// Where to write the result
        #[arg(value_name = "NEW.ptau")]
        new: PathBuf,
        #[command(flatten)]
        name: Name,
        /// Write only the records, which are enough for the next import
        #[arg(long)]
        nopoints: bool,
        /// Accepted for snarkjs's sake
        #[arg(long, hide = true)]
        nocheck: bool,
    },
}

const ADDED: &[Title] = &[
    ("Contribution Response Hash imported", |receipt| receipt.contribution),
    ("Next Challenge Hash", |receipt| receipt.next_challenge),
];
const EXPORTED: &[Title] = &[
    ("Last Response Hash", |receipt| receipt.previous),
    ("New Challenge Hash", |receipt| receipt.challenge),
];
const ANSWERED: &[Title] = &[
    ("Claimed Previous Response Hash", |receipt| receipt.previous),
    ("Current Challenge Hash", |receipt| receipt.challenge),
    ("Contribution Response Hash", |receipt| receipt.contribution),
];

/// snarkjs titles the challenge a response too, and scripts that read its report count on that.
fn describe(label: &str, one: &Contribution) -> String {
    let [challenge, next] = one.challenges.expect("the first phase has challenges");
    let hashes =
        [("Next Challenge", next), ("Response Hash", one.hash), ("Response Hash", challenge)];
    format!("Contribution {label}:\n{}", hashes.map(|(title, hash)| titled(title, hash)).concat())
}

impl Command {
    /// The library writes a ceremony's outputs as it goes.
    pub fn files(&self) -> Files<'_> {
        let inputs = match self {
            Self::Export(Export::Json { file, out }) => {
                return (vec![file], vec![Output::plain(out)]);
            }
            Self::New { .. } => vec![],
            Self::Contribute { step, .. }
            | Self::Beacon { step, .. }
            | Self::Prepare(Prepare::Phase2(step))
            | Self::Convert(step) => vec![&*step.old],
            Self::Verify { file, .. }
            | Self::Truncate { file }
            | Self::Export(Export::Challenge { file, .. })
            | Self::Challenge(Challenge::Contribute { challenge: file, .. }) => vec![&**file],
            Self::Import(Import::Response { old, response, .. }) => vec![&**old, response],
        };
        (inputs, vec![])
    }

    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        let engine = &context.engine;
        match self {
            Self::New { curve, power, new } => {
                let new =
                    &new.clone().unwrap_or_else(|| format!("powersOfTau{power}_0000.ptau").into());
                let titles: &[Title] = &[("First Contribution Hash", |receipt| receipt.challenge)];
                write(context, (new, Role::Ptau), titles, || ptau::new(engine, *curve, *power, new))
            }
            Self::Contribute { step: Step { old, new }, name, entropy } => {
                let (old, contributor) =
                    (Source::open(old)?, entropy.contributor(context, &name.name)?);
                write(context, (new, Role::Ptau), ADDED, || {
                    ptau::contribute(engine, old, &contributor, new)
                })
            }
            Self::Beacon { step: Step { old, new }, beacon } => {
                write(context, (new, Role::Ptau), ADDED, || {
                    ptau::contribute(engine, Source::open(old)?, &beacon.contributor()?, new)
                })
            }
            Self::Prepare(Prepare::Phase2(Step { old, new })) => {
                write(context, (new, Role::Ptau), &[], || {
                    ptau::prepare(engine, Source::open(old)?, new)
                })
            }
            Self::Convert(Step { old, new }) => write(context, (new, Role::Ptau), &[], || {
                ptau::convert(engine, Source::open(old)?, new)
            }),
            Self::Truncate { file } => write(context, (file, Role::Ptau), &[], || {
                let mut prefix = file.with_extension("").into_os_string();
                prefix.push("_");
                ptau::truncate(engine, Source::open(file)?, prefix)
            }),
            Self::Verify { file, demands } => {
                let result = ptau::verify(engine, Source::open(file)?, &demands.checks())?;
                let verdict = if result.has_points {
                    "Powers of Tau Ok!"
                } else {
                    "The records are sound, but the file has no points to check."
                };
                Ok(verified(&result, describe, verdict))
            }
            Self::Export(Export::Json { file, out }) => as_json(Json::of_ptau, file, out),
            Self::Export(Export::Challenge { file, challenge }) => {
                write(context, (challenge, Role::Exchange), EXPORTED, || {
                    ptau::export_challenge(engine, Source::open(file)?, challenge)
                })
            }
            Self::Challenge(Challenge::Contribute { curve, challenge, response, entropy }) => {
                let response =
                    &response.clone().unwrap_or_else(|| challenge.with_extension("response"));
                let (challenge, contributor) =
                    (Source::open(challenge)?, entropy.contributor(context, "")?);
                write(context, (response, Role::Exchange), ANSWERED, || {
                    ptau::answer_challenge(engine, *curve, challenge, &contributor, response)
                })
            }
            Self::Import(Import::Response { old, response, new, name, nopoints, .. }) => {
                let (old, response) = (Source::open(old)?, Source::open(response)?);
                write(context, (new, Role::Ptau), ADDED, || {
                    ptau::import_response(engine, old, response, &name.name, !nopoints, new)
                })
            }
        }
    }
}
