//! `tune`.

use std::{path::PathBuf, time::Duration};

use clap::{Args, builder::PossibleValuesParser, value_parser};
use proofmill::{CurveId, Result};
use proofmill_bench::tune::{self, CATALOGUE, Own, case_of};
use proofmill_compute::Tuning;
use proofmill_runtime::tune::{Case, Row};
use serde_json::{Map, Value, json};

use super::{Context, Files};
use crate::{report::Report, stages::milliseconds};

#[derive(Args)]
pub struct Command {
    /// Explain the file in force, and tune nothing
    #[arg(long, conflicts_with_all = ["key", "budget", "curve", "log_n", "operation"])]
    show: bool,
    /// Tune for this circuit alone
    #[arg(long, value_name = "KEY.zkey", conflicts_with_all = ["curve", "log_n", "operation"])]
    key: Option<PathBuf>,
    /// Time the key itself with this witness, and not a random circuit of its size
    #[arg(long, value_name = "WITNESS.wtns", requires = "key")]
    witness: Option<PathBuf>,
    /// Start no trial that would end after this many seconds
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = value_parser!(u32).range(1..))]
    budget: u32,
    /// The curves
    #[arg(long, value_delimiter = ',', default_value = "bn254,bls12-381")]
    curve: Vec<CurveId>,
    /// The sizes' logarithms
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "16,20,18,22", value_parser = value_parser!(u32).range(0..=27))]
    log_n: Vec<u32>,
    /// The operations [default: all]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(CATALOGUE.iter().map(|operation| operation.name)))]
    operation: Vec<String>,
}

fn heading() -> String {
    format!("{:<28}{:>12}{:>12}  choices\n", "case", "default ms", "tuned ms")
}

fn line(row: &Row<Tuning>) -> String {
    let [default, tuned] = [row.default_time(), row.time()].map(milliseconds);
    format!("{:<28}{default:>12.3}{tuned:>12.3}  {}\n", row.case().to_string(), row.choice())
}

fn object(row: &Row<Tuning>) -> Value {
    let choices =
        Map::from_iter(row.choice().changes().map(|(knob, choice)| (knob.into(), choice.into())));
    let (case, [default, tuned]) = (row.case(), [row.default_time(), row.time()].map(milliseconds));
    json!({
        "operation": case.operation().name, "curve": case.curve(), "log_size": case.log_size(), "batch": case.batch(),
        "choices": choices, "default_ms": default, "tuned_ms": tuned,
    })
}

fn show(context: &Context<'_>) -> Result<Report> {
    let (path, tunes) = tune::in_force(&context.engine)?;
    let path = path.display().to_string();
    let Some(tunes) = tunes else {
        let text = format!("There is no {path}, so the defaults are in force.\n");
        return Ok(Report::new(text, json!({ "file": path, "key": null, "rows": [] })));
    };
    let mut text = format!("{path} is in force. Cases that it lacks have the defaults.\n\n");
    text.extend(
        tunes.key().fields().into_iter().map(|(name, value)| format!("{name:<20}{value}\n")),
    );
    text.extend(["\n".into(), heading()].into_iter().chain(tunes.rows().iter().map(line)));
    let rows = Vec::from_iter(tunes.rows().iter().map(object));
    Ok(Report::new(text, json!({ "file": path, "key": tunes.key(), "rows": rows })))
}

impl Command {
    pub fn files(&self) -> Files<'_> {
        (self.key.iter().chain(&self.witness).map(PathBuf::as_path).collect(), vec![])
    }

    /// The operations in the catalogue's order, which is that of their importance.
    fn cases(&self) -> Vec<Case<Tuning>> {
        let names = CATALOGUE.iter().map(|operation| operation.name);
        let mut cases = Vec::new();
        for name in names.filter(|name| {
            self.operation.is_empty() || self.operation.iter().any(|own| own == name)
        }) {
            let sizes = self
                .curve
                .iter()
                .flat_map(|&curve| self.log_n.iter().map(move |log_n| (curve, 1 << log_n)));
            for case in sizes.filter_map(|(curve, len)| case_of(name, curve, len)) {
                cases.extend((!cases.contains(&case)).then_some(case));
            }
        }
        cases
    }

    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        if self.show {
            return show(context);
        }
        let own = self.key.as_deref().map(|key| Own { key, witness: self.witness.as_deref() });
        let cases = own.as_ref().map_or_else(|| Ok(self.cases()), Own::cases)?;
        let (asked, budget, mut rows) =
            (cases.len(), Duration::from_secs(self.budget.into()), Vec::new());
        let path = tune::tune(&context.engine, cases, own, budget, |row| {
            let text = if rows.is_empty() { heading() + &line(row) } else { line(row) };
            rows.push(object(row));
            if context.settings.json { Ok(()) } else { context.console.print(&text) }
        })?;
        let (path, left) = (path.display().to_string(), asked - rows.len());
        let mut text = format!("Saved in {path}.\n");
        if left > 0 {
            text += &format!(
                "{left} cases had too little time or memory. Another run begins with those that the file lacks.\n"
            );
        }
        Ok(Report::new(text, json!({ "file": path, "rows": rows, "cases_left": left })))
    }
}
