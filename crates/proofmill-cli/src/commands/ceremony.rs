//! What the commands of a ceremony's two phases share: their options, and their reports.

use std::path::{Path, PathBuf};

use clap::Args;
use proofmill::{
    Error, Result,
    ceremony::{Checks, Contribution, Contributor, Hash, Receipt, Verified},
};
use proofmill_formats::output::{Output, Role};
use serde_json::{Value, json};

use super::Context;
use crate::report::Report;

#[derive(Args)]
pub struct Name {
    /// What the file calls the contribution
    #[arg(long, short, alias = "n", default_value = "", hide_default_value = true)]
    pub name: String,
}

#[derive(Args)]
pub struct Entropy {
    /// Text to mix with the system's randomness [default: asked for on a terminal, and otherwise none]
    #[arg(long, short, alias = "e", value_name = "TEXT", allow_hyphen_values = true)]
    entropy: Option<String>,
}

impl Entropy {
    pub fn contributor(&self, context: &Context<'_>, name: &str) -> Result<Contributor> {
        Ok(match &self.entropy {
            Some(text) => Contributor::new(name, text),
            None => {
                Contributor::new(name, &context.console.ask("Enter a random text (entropy): ")?)
            }
        })
    }
}

#[derive(Args)]
#[group(skip)]
pub struct Beacon {
    /// A public random value, of 1 to 255 bytes in hexadecimal
    #[arg(value_name = "HEX")]
    bytes: String,
    /// The value is hashed 2 to this many times, from 10 to 63
    exponent: u32,
    #[command(flatten)]
    name: Name,
    /// Allow an exponent above 32, which takes hours or more
    #[arg(long)]
    long_beacons: bool,
}

impl Beacon {
    pub fn contributor(&self) -> Result<Contributor> {
        let bytes = hex::decode(&self.bytes).map_err(|_| {
            Error::Usage(
                "the beacon isn't hexadecimal; give two digits for each byte, without 0x".into(),
            )
        })?;
        let mut contributor = Contributor::beacon(&self.name.name, &bytes, self.exponent)?;
        contributor.long_beacons = self.long_beacons;
        Ok(contributor)
    }
}

#[derive(Args)]
pub struct Demands {
    /// Fail unless a contribution has this hash, which its contributor was shown; it may be repeated
    #[arg(long, value_name = "HASH")]
    expect: Vec<Hash>,
    /// Check beacons of more than 2^32 hashes in all, however long that takes
    #[arg(long)]
    long_beacons: bool,
}

impl Demands {
    pub fn checks(&self) -> Checks {
        let mut checks = Checks::default();
        (checks.expected, checks.long_beacons) = (self.expect.clone(), self.long_beacons);
        checks
    }
}

/// One of a receipt's hashes, with snarkjs's title for it.
pub type Title = (&'static str, fn(&Receipt) -> Option<Hash>);

pub fn titled(title: &str, hash: Hash) -> String {
    format!("{title}:\n{hash:#}\n")
}

/// Runs a call that writes its own output, and reports these of its hashes.
pub fn write(
    context: &Context<'_>,
    (path, role): (&Path, Role),
    titles: &[Title],
    call: impl FnOnce() -> Result<Receipt>,
) -> Result<Report> {
    let receipt = context.writing(Output { path, role }, call)?;
    let text = titles.iter().filter_map(|(title, hash)| Some(titled(title, hash(&receipt)?)));
    let names =
        |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|path| path.display().to_string()));
    let mut json =
        json!({ "files": names(&receipt.files), "set_aside": names(&receipt.set_aside) });
    for (name, hash) in [
        ("circuit_hash", receipt.circuit),
        ("previous_response_hash", receipt.previous),
        ("challenge_hash", receipt.challenge),
        ("contribution_hash", receipt.contribution),
        ("next_challenge_hash", receipt.next_challenge),
    ] {
        if let Some(hash) = hash {
            json[name] = hash.to_string().into();
        }
    }
    Ok(Report::new(String::from_iter(text), json).on(&receipt.device))
}

/// Lists the contributions, newest first. `describe` gets each one's number and printable name, as one label.
pub fn verified(
    Verified { circuit, contributions, has_points, device, .. }: &Verified,
    describe: impl Fn(&str, &Contribution) -> String,
    verdict: &str,
) -> Report {
    let mut text = String::from_iter(circuit.map(|hash| titled("Circuit Hash", hash)));
    for (index, one) in contributions.iter().enumerate().rev() {
        text += &describe(format!("#{} {}", index + 1, one.name.escape_debug()).trim_end(), one);
        if let Some(beacon) = &one.beacon {
            text += &format!(
                "Beacon generator: {}\nBeacon iterations Exp: {}\n",
                hex::encode(&beacon.bytes),
                beacon.exponent
            );
        }
    }
    let all = Value::from_iter(contributions.iter().map(Contribution::to_json));
    let mut json = json!({ "valid": true, "has_points": has_points, "contributions": all });
    if let Some(hash) = circuit {
        json["circuit_hash"] = hash.to_string().into();
    }
    Report::new(format!("{text}{verdict}\n"), json).on(device)
}
