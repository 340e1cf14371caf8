//! `bench witness`.

use std::path::PathBuf;

use clap::{Args, value_parser};
use proofmill::Result;
use proofmill_bench::WitnessTiming;
use serde_json::{Map, json};

use super::{Context, Files};
use crate::{report::Report, size, stages::milliseconds};

#[derive(Args)]
pub struct Command {
    /// circom's witness calculator
    #[arg(value_name = "CIRCUIT.wasm")]
    circuit: PathBuf,
    /// An input that it accepts
    #[arg(value_name = "INPUT.json")]
    input: PathBuf,
    /// The timed runs of the tape, after two that aren't timed
    #[arg(long, default_value = "21", value_parser = value_parser!(u32).range(1..))]
    runs: u32,
}

impl Command {
    pub fn files(&self) -> Files<'_> {
        (vec![&self.circuit, &self.input], vec![])
    }

    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        context.console.progress(0.0, "timing the witness");
        let WitnessTiming { wires, tape_bytes, phases } = proofmill_bench::witness(
            &self.circuit,
            &self.input,
            self.runs as usize,
            &context.options.job,
        )?;
        let mut text = format!("witness, {wires} wires (checked)\n");
        text.extend(
            phases
                .iter()
                .map(|&(name, time)| format!("  {name:<20} {:>10.3} ms\n", milliseconds(time))),
        );
        text.extend(tape_bytes.map(|bytes| {
            format!("  {:<20} {:>14}\n", "the tape's size", size::show(bytes as u64))
        }));
        let phases = Map::from_iter(
            phases.into_iter().map(|(name, time)| (name.into(), milliseconds(time).into())),
        );
        Ok(Report::new(
            text,
            json!({ "work": "witness", "wires": wires, "tape_bytes": tape_bytes, "phases_ms": phases }),
        ))
    }
}
