//! `inspect`.

use std::path::Path;

use proofmill::{Result, Source, inspect::inspect};
use serde_json::Value;

use crate::{report::Report, size};

/// Their count, and then two lines for each.
fn contributions(all: &[Value]) -> String {
    let lines = (1..).zip(all).map(|(number, one)| {
        let kind = if one["beacon"].is_null() { "" } else { ", a beacon" };
        let [name, hash] = ["name", "hash"].map(|fact| one[fact].as_str().unwrap_or_default());
        format!("\n  #{number} {name:?}{kind}\n     {hash}")
    });
    format!("{}{}", all.len(), String::from_iter(lines))
}

pub fn run(file: &Path) -> Result<Report> {
    let (mut facts, damage) = inspect(Source::open(file)?);
    let line = |(name, value): (&String, &Value)| {
        let (name, value) = match (name.strip_suffix("_gpu_bytes"), value) {
            (Some(name), _) => (
                format!("{name} GPU memory"),
                format!("about {}", size::show(value.as_u64().unwrap_or(0))),
            ),
            (_, Value::Array(all)) if name == "contributions" => (name.clone(), contributions(all)),
            (_, Value::String(text)) => (name.clone(), text.clone()),
            _ => (name.replace('_', " "), value.to_string()),
        };
        format!("{name:<20} {value}\n")
    };
    let mut text = String::from_iter(facts.iter().map(line));
    if damage.is_none() {
        text += &format!("{:<20} none found\n", "damage");
    }
    facts.insert("damage".into(), damage.as_ref().map(ToString::to_string).into());
    Ok(Report::new(text, facts.into()).failing(damage))
}
