//! A module's imports, through which it logs and reports failures.

use ark_ff::BigInt;

use super::{Instance, Stop};
use crate::{field::Wide, module::op::Import, watch::Watch};

/// A longer message or line is cut.
const MAX_TEXT: usize = 1 << 16;

/// One part of what a circuit logs. Parts have spaces between them, and a lone newline ends a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Text(String),
    /// The next of the logged values.
    Value,
}

/// What a module has said.
pub(crate) struct Transcript {
    pub(crate) watch: Watch,
    /// Where in the circuit it failed, innermost first.
    pub(super) trace: String,
    /// The items so far, if they are wanted.
    pub(crate) items: Option<Vec<Item>>,
    line: String,
    lines: usize,
}

fn append(text: &mut String, separator: &str, item: &str) {
    if text.len() < MAX_TEXT {
        text.extend([if text.is_empty() { "" } else { separator }, item]);
    }
}

impl Transcript {
    /// A tape isn't made for a circuit that logs more items than this.
    pub(crate) const MAX_ITEMS: usize = 1 << 16;

    pub(crate) fn new(watch: Watch) -> Self {
        Self { watch, trace: String::new(), items: None, line: String::new(), lines: 0 }
    }

    fn record(&mut self, item: impl FnOnce() -> Item) {
        self.items.take_if(|items| items.len() == Self::MAX_ITEMS);
        if let Some(items) = &mut self.items {
            items.push(item());
        }
    }

    pub(crate) fn log_text(&mut self, text: &str) {
        self.record(|| Item::Text(text.into()));
        if text == "\n" {
            self.watch.log_once(self.lines, &std::mem::take(&mut self.line));
            self.lines += 1;
        } else {
            append(&mut self.line, " ", text);
        }
    }

    pub(crate) fn log_value(&mut self, residue: Wide) {
        self.record(|| Item::Value);
        append(&mut self.line, " ", &BigInt(residue.0).to_string());
    }
}

fn message(module: &mut dyn Instance) -> Result<String, Stop> {
    let mut bytes = Vec::new();
    while let (byte @ 1.., ..MAX_TEXT) = (module.call("getMessageChar", &[])?, bytes.len()) {
        bytes.push(byte as u8);
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Does the work of an import.
pub(crate) fn serve(module: &mut dyn Instance, import: Import, argument: u32) -> Result<(), Stop> {
    // Up to circom 2.0.6, a log is a single value, and an assertion leaves its message for the host to fetch.
    let is_early = !module.has("getMinorVersion");
    match import {
        Import::Exception => {
            if is_early && argument == 4 {
                serve(module, Import::ErrorMessage, 0)?;
            }
            return Err(Stop::Exception(argument));
        }
        Import::ErrorMessage => {
            let text = message(module)?;
            append(&mut module.transcript().trace, "; ", text.trim());
        }
        Import::LogMessage => {
            let text = message(module)?;
            module.transcript().log_text(&text);
        }
        Import::LogValue => {
            let value = module.buffer()?;
            module.transcript().log_value(value);
            if is_early {
                module.transcript().log_text("\n");
            }
        }
    }
    Ok(())
}
