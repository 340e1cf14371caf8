//! What JavaScript can ask for, and the answer that it gets.

use std::{fmt::Display, path::PathBuf};

use proofmill::{Engine, Error, Job, Protocol, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::pieces;

/// An operation's name and its arguments, other than the files that it reads.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Request {
    pub(crate) operation: String,
    protocol: String,
    /// Without a path, any output stays in memory.
    pub(crate) output: Option<PathBuf>,
    pub(crate) curve: String,
    pub(crate) power: u32,
    /// The contribution's name.
    pub(crate) name: String,
    /// Only a beacon has one.
    pub(crate) exponent: Option<u32>,
    pub(crate) long_beacons: bool,
    pub(crate) with_points: bool,
}

impl Request {
    pub(crate) fn protocol(&self) -> Result<Protocol> {
        let mut all = [Protocol::Groth16, Protocol::Plonk, Protocol::Fflonk].into_iter();
        all.find(|protocol| protocol.snarkjs_name() == self.protocol)
            .ok_or_else(|| Error::Usage(format!("there is no protocol {:?}", self.protocol)))
    }
}

pub(crate) struct Context {
    pub(crate) engine: Engine,
    pub(crate) job: Job,
    pub(crate) output: Option<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Answer {
    pub(crate) pieces: Vec<u8>,
    pub(crate) output: Option<Vec<u8>>,
}

impl Answer {
    pub(crate) fn of_json(text: &str) -> Self {
        Self { pieces: pieces::cut(text), output: None }
    }

    pub(crate) fn of(value: &Value) -> Self {
        Self::of_json(&value.to_string())
    }

    /// The verdict on something that fails its verification.
    pub(crate) fn invalid(reason: impl Display) -> Self {
        Self::of(&json!({ "valid": false, "reason": reason.to_string() }))
    }
}
