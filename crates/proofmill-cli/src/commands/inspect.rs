//! `inspect`.

use std::path::Path;

use proofmill::{Result, Source, inspect::inspect};
use serde_json::Value;

use crate::{report::Report, size};

pub fn run(file: &Path) -> Result<Report> {
    let (mut facts, damage) = inspect(Source::open(file)?);
    let line = |(name, value): (&String, &Value)| {
        let (name, value) = match (name.strip_suffix("_gpu_bytes"), value) {
            (Some(name), _) => (
                format!("{name} GPU memory"),
                format!("about {}", size::show(value.as_u64().unwrap_or(0))),
            ),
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
