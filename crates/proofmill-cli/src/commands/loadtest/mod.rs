//! Benchmarks of a running server, and of a fleet's queue. Each checks its results.

mod proofs;
mod queue;

use std::time::Duration;

use clap::Subcommand;
use proofmill::{Engine, Error, ErrorKind, Result};
use serde_json::{Value, json};

use crate::report::Report;

/// What to put under load.
#[derive(Subcommand)]
pub enum Loadtest {
    /// Send one witness or input to a server from many clients, and compare its rate with the library's
    Proofs(proofs::Settings),
    /// Pass jobs through a PostgreSQL queue, in a schema of its own, with no store and no proving
    Queue(queue::Settings),
}

/// What was measured.
struct Findings {
    text: String,
    json: Value,
    /// Set if a request failed.
    failure: Option<Error>,
}

impl Loadtest {
    /// The engine gives the library's own rate.
    pub fn run(&self, engine: &Engine) -> Result<Report> {
        let runtime = proofmill_server::runtime()?;
        let Findings { text, json, failure } = match self {
            Self::Proofs(settings) => settings.run(engine, &runtime),
            Self::Queue(settings) => runtime.block_on(settings.run()),
        }?;
        let mut report = Report::new(text, json).failing(failure);
        if let Some(device) = report.json.pointer("/service/device").cloned() {
            report.json["device"] = device;
        }
        Ok(report)
    }
}

fn wrong(what: &str) -> Error {
    Error::other(ErrorKind::Failure, format!("the check of the results failed: {what}"))
}

/// The median, the 99th percentile and the longest of some times, by nearest rank.
fn latencies(mut times: Vec<Duration>) -> (String, Value) {
    times.sort();
    let [median, p99, longest] = [50, 99, 100].map(|percent| {
        let rank = (times.len() * percent).div_ceil(100).saturating_sub(1);
        times.get(rank).map_or(0.0, |time| time.as_micros() as f64 / 1e3)
    });
    let text =
        format!("median {median:.1} ms, 99th percentile {p99:.1} ms, longest {longest:.1} ms");
    (text, json!({ "median": median, "p99": p99, "max": longest }))
}
