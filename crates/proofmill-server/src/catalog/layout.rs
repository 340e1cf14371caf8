//! Which files make up a circuit: `NAME.zkey` with a generator beside it, or else what the folder `NAME` holds.
//!
//! Hidden names are left out, so that a file or a folder can be copied in under such a name and then renamed.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use proofmill_host::Stamp;
use walkdir::WalkDir;

/// A circuit's folder is searched for each request, so it may have only this many files and subfolders.
const MAX_ENTRIES: usize = 10_000;

/// A regular file.
pub(super) struct Found {
    pub(super) path: PathBuf,
    pub(super) stamp: Stamp,
}

impl Found {
    fn at(path: PathBuf) -> Option<Self> {
        Stamp::of(&path).map(|stamp| Self { path, stamp })
    }
}

pub(super) struct Files {
    pub(super) key: Found,
    pub(super) generator: Option<Found>,
}

/// A client's name becomes a path only if it is one visible component, which can't lead out of the folder.
fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\0'])
}

fn is_searched(name: &OsStr) -> bool {
    !name.as_encoded_bytes().starts_with(b".") && name != "node_modules"
}

/// Every name that may be a circuit's.
pub(super) fn names(keys: &Path) -> io::Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for entry in fs::read_dir(keys)? {
        let Ok(name) = entry?.file_name().into_string() else { continue };
        names.extend(name.strip_suffix(".zkey").map(String::from));
        names.insert(name);
    }
    Ok(names)
}

/// A circuit's files, or why its folder can't be used. Without a key there is no such circuit.
pub(super) fn files(keys: &Path, name: &str) -> Option<Result<Files, String>> {
    if !is_name(name) {
        return None;
    }
    let own = keys.join(name);
    let Some(key) = Found::at(keys.join(format!("{name}.zkey"))) else {
        let is_folder = is_searched(name.as_ref()) && own.is_dir();
        return is_folder.then(|| in_folder(&own, name).transpose())?;
    };
    let is_program = fs::metadata(&own).is_ok_and(|file| file.mode() & 0o111 != 0);
    let modules = [format!("{name}.wasm"), format!("{name}_js/{name}.wasm")];
    let places = is_program.then_some(own).into_iter().chain(modules.map(|path| keys.join(path)));
    Some(Ok(Files { key, generator: places.into_iter().find_map(Found::at) }))
}

fn in_folder(folder: &Path, name: &str) -> Result<Option<Files>, String> {
    let mut entries = WalkDir::new(folder).min_depth(1).follow_links(true).into_iter();
    let (mut keys, mut modules, mut unreadable) = (Vec::new(), Vec::new(), None);
    for count in 0.. {
        let Some(entry) = entries.next() else { break };
        if count == MAX_ENTRIES {
            return Err(format!(
                "the folder {name:?} has over {MAX_ENTRIES} files; move the circuit's to a folder of their own"
            ));
        }
        let path = match entry {
            Ok(entry) if is_searched(entry.file_name()) => entry.into_path(),
            // `filter_entry` would leave these out of the count.
            Ok(entry) => {
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
                continue;
            }
            // A loop or a broken link hides no file.
            Err(error) => {
                let cause =
                    error.into_io_error().filter(|cause| cause.kind() != io::ErrorKind::NotFound);
                unreadable = unreadable.or(cause);
                continue;
            }
        };
        match path.extension().and_then(|ending| ending.to_str()) {
            Some("zkey") => keys.extend(Found::at(path)),
            Some("wasm") => modules.extend(Found::at(path)),
            _ => {}
        }
    }
    let Some(key) = only(keys, folder, name)? else { return Ok(None) };
    match unreadable {
        Some(cause) => Err(format!(
            "part of the folder {name:?} can't be searched for other keys: {cause}; let the server read all of it"
        )),
        None => Ok(Some(Files { key, generator: only(modules, folder, name)? })),
    }
}

/// The one file, if there is any. Links to the same file count once.
fn only(mut found: Vec<Found>, folder: &Path, name: &str) -> Result<Option<Found>, String> {
    found.sort_by(|a, b| b.path.cmp(&a.path));
    let Some(first) = found.pop() else { return Ok(None) };
    let Some(second) = found.iter().rfind(|other| other.stamp != first.stamp) else {
        return Ok(Some(first));
    };
    let [first, second] =
        [&first, second].map(|file| file.path.strip_prefix(folder).unwrap_or(&file.path));
    Err(format!(
        "the folder {name:?} is ambiguous, since it has both {first:?} and {second:?}; leave one .zkey and at most one .wasm in it"
    ))
}
