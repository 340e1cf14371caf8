//! rapidsnark's two command lines, for when the program is started as `prover` or `verifier`.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use proofmill::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alias {
    Prover,
    Verifier,
}

fn say(line: impl std::fmt::Display) {
    // With stderr closed there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{line}");
}

impl Alias {
    pub fn of(line: &[OsString]) -> Option<Self> {
        match Path::new(line.first()?).file_name()?.to_str()? {
            "prover" => Some(Self::Prover),
            "verifier" => Some(Self::Verifier),
            _ => None,
        }
    }

    /// Makes the line one of ours. Every argument is a path, so options come only from variables.
    pub fn translate(self, line: &mut Vec<OsString>) -> std::result::Result<(), ExitCode> {
        let (command, usage) = match self {
            Self::Prover => {
                ("prove", "prover <circuit.zkey> <witness.wtns> <proof.json> <public.json>")
            }
            Self::Verifier => {
                ("verify", "verifier <verification_key.json> <inputs.json> <proof.json>")
            }
        };
        if line.len() != usage.split(' ').count() {
            say(format_args!("Invalid number of parameters\nUsage: {usage}"));
            return Err(ExitCode::FAILURE);
        }
        line.splice(1..1, ["groth16", command, "--"].map(OsString::from));
        Ok(())
    }

    pub fn conclude(self, outcome: Result<()>) -> ExitCode {
        match &outcome {
            Ok(()) if self == Self::Prover => {}
            Ok(()) => say("Result: Valid proof"),
            Err(Error::InvalidProof) => say("Result: Invalid proof"),
            Err(error) => say(format_args!("Error: {error}")),
        }
        ExitCode::from(u8::from(outcome.is_err()))
    }
}
