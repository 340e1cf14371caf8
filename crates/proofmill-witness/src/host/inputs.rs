//! Checking an input's names and sizes against a module. That comes first, since the last value that is set
//! runs the circuit.

use std::{collections::HashSet, ops::Range, path::PathBuf};

use super::{Instance, Stop, names};
use crate::{Error, Input};

/// How many missing signals are named.
const MAX_NAMED: usize = 8;

/// An entry of a module's table of inputs. A bus has one for itself and one for each field.
struct Entry {
    hash: u64,
    signals: Range<u64>,
}

pub(super) fn unknown(input: &Input, name: &str) -> Error {
    input.misfit(format_args!("the circuit has no input signal {name}"))
}

/// How many values a signal has. It is junk for an unknown name, and `None` if the module is too old to say.
fn size_of(module: &mut dyn Instance, hash: u64) -> Result<Option<usize>, Stop> {
    let export = "getInputSignalSize";
    let size = module.has(export).then(|| module.call(export, &[(hash >> 32) as u32, hash as u32]));
    Ok(size.transpose()?.map(|size| size as usize))
}

/// The table has no export, so this looks through the start of memory for a hash, a first signal and a size
/// that the module confirms. It serves only to word errors.
fn table(module: &mut dyn Instance, total: usize) -> Result<Vec<Entry>, Stop> {
    let memory = module.memory_start();
    let windows = memory[..memory.len().min((1 << 16) + 128 * total)].array_windows().step_by(4);
    let likely = Vec::from_iter(windows.filter_map(|&bytes| {
        let entry = u128::from_le_bytes(bytes);
        let (hash, first, size) =
            (entry as u64, u64::from((entry >> 64) as u32), (entry >> 96) as u64);
        let is_likely = hash >> 32 != 0 && first > 0 && (1..=total as u64).contains(&size);
        is_likely.then_some(Entry { hash, signals: first..first + size })
    }));
    let mut table = Vec::new();
    for entry in likely {
        if size_of(module, entry.hash)? == Some((entry.signals.end - entry.signals.start) as usize)
        {
            table.push(entry);
        }
    }
    Ok(table)
}

/// The signals of the table that an input lacks, as phrases.
fn missing(table: Vec<Entry>, input: &Input, symbols: &[PathBuf]) -> String {
    let given: HashSet<_> = input.signals.iter().map(|signal| names::hash(signal.name())).collect();
    let (present, mut absent): (Vec<_>, Vec<_>) =
        table.into_iter().partition(|entry| given.contains(&entry.hash));
    absent.sort_by_key(|entry| (entry.signals.start, !entry.signals.end));
    let mut missing = Vec::<Entry>::new();
    for entry in absent {
        let overlaps = |other: &Entry| {
            other.signals.start < entry.signals.end && entry.signals.start < other.signals.end
        };
        if missing.len() < MAX_NAMED && !present.iter().chain(&missing).any(overlaps) {
            missing.push(entry);
        }
    }
    let names = names::find(&Vec::from_iter(missing.iter().map(|entry| entry.hash)), symbols);
    let describe = |Entry { hash, signals }: &Entry| match names.get(hash) {
        Some(name) => format!(", the signal {name} is missing"),
        None => format!(
            ", a signal of size {} is missing (`circom --sym` lets it be named)",
            signals.end - signals.start
        ),
    };
    missing.iter().map(describe).collect()
}

/// Refuses an input that doesn't give each of the module's `total` values.
pub(super) fn check(
    module: &mut dyn Instance,
    input: &Input,
    total: usize,
    symbols: &[PathBuf],
) -> Result<(), Stop> {
    let (junk, mut given) = (size_of(module, names::hash("?"))?, 0);
    for signal in input.signals.iter() {
        let (name, hash, count) = (signal.name(), names::hash(signal.name()), signal.count());
        given += count;
        let Some(size) = size_of(module, hash)? else { continue };
        if Some(size) != junk && size != count {
            return Err(input
                .misfit(format_args!("the signal {name} needs {size} values, but has {count}"))
                .into());
        } else if Some(size) == junk
            && count > 0
            && table(module, total)?.iter().all(|entry| entry.hash != hash)
        {
            return Err(unknown(input, name).into());
        }
    }
    if given >= total {
        return Ok(());
    }
    let list = missing(table(module, total)?, input, symbols);
    Err(input
        .misfit(format_args!("only {given} of the circuit's {total} input values are given{list}"))
        .into())
}
