//! The tune file: versioned JSON that is accepted or rejected as a whole.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use proofmill_driver::DeviceInfo;
use serde::{Deserialize, Serialize};

use super::{Case, Operation, Row};

const FORMAT: &str = "proofmill-tune";
const VERSION: u64 = 1;
const MAX_BYTES: u64 = 4 << 20;
/// A reason may quote the file, so it is cut to this many characters.
const MAX_REASON_CHARS: usize = 300;

/// Everything that the timings depend on. A file is used only if every field matches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Key {
    /// The GPU's product name.
    pub device: String,
    /// Such as `sm_90`.
    pub compute_capability: String,
    /// How many multiprocessors it has.
    pub multiprocessors: u32,
    /// The driver's version.
    pub driver: String,
    /// The kernel compiler's version.
    pub compiler: String,
    /// The tuned program's name and version.
    pub program: String,
    /// A hash of its kernels.
    pub kernels: String,
    /// How candidates' outputs were checked.
    pub checking: String,
}

impl Key {
    /// Each field's name and value.
    pub fn fields(&self) -> Vec<(&'static str, String)> {
        vec![
            ("device", self.device.clone()),
            ("compute_capability", self.compute_capability.clone()),
            ("multiprocessors", self.multiprocessors.to_string()),
            ("driver", self.driver.clone()),
            ("compiler", self.compiler.clone()),
            ("program", self.program.clone()),
            ("kernels", self.kernels.clone()),
            ("checking", self.checking.clone()),
        ]
    }
}

/// The fields that every version of the file has.
#[derive(Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FileJson {
    format: String,
    version: u64,
    key: Key,
    rows: Vec<RowJson>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RowJson {
    operation: String,
    curve: String,
    log_size: u32,
    batch: u32,
    choices: BTreeMap<String, String>,
    default_ms: f64,
    tuned_ms: f64,
}

/// Why a file isn't used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Rejection {
    reason: String,
    is_stale: bool,
}

impl Rejection {
    fn new(reason: impl Display) -> Self {
        let shown = |character: char| if character.is_control() { '\u{fffd}' } else { character };
        Self {
            reason: reason.to_string().chars().take(MAX_REASON_CHARS).map(shown).collect(),
            is_stale: false,
        }
    }

    /// Whether it is a tune file of this version, but for another [`Key`].
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }
}

/// A name under `$XDG_CONFIG_HOME`, or else `~/.config`, that depends only on the kind of device and driver.
pub fn default_path(program: &str, device: &DeviceInfo) -> Option<PathBuf> {
    let folder = proofmill_host::folders::config(program)?;
    let words = device.name.split(|character: char| !character.is_ascii_alphanumeric());
    let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-").to_lowercase();
    let api = if device.target.cuda().is_some() { "" } else { "-opencl" };
    Some(folder.join(format!("tune-{name}-{}{api}.json", device.multiprocessors)))
}

/// The best choices for one [`Key`], each validated against a catalogue.
pub struct Tunes<S: 'static> {
    key: Key,
    /// In the order of their cases.
    rows: Vec<Row<S>>,
}

fn contents(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
}

impl RowJson {
    fn validate<S>(&self, catalogue: &'static [Operation<S>]) -> Result<Row<S>, String> {
        let Self { operation, curve, log_size, batch, .. } = self;
        let known = catalogue.iter().find(|known| known.name == operation);
        let case = known.and_then(|known| known.case(curve, *log_size, *batch)).ok_or_else(|| {
            format!("it has an unknown case: {operation:?} on {curve:?}, of 2^{log_size} in batches of {batch}")
        })?;
        let choice = self.choices.iter().try_fold(
            case.operation.default_choice(),
            |choice, (knob, name)| {
                choice
                    .with(knob, name)
                    .ok_or_else(|| format!("{case} has an unknown choice: {knob:?} {name:?}"))
            },
        )?;
        let time = |milliseconds: f64| {
            let time =
                Duration::try_from_secs_f64(milliseconds / 1e3).ok().filter(|time| !time.is_zero());
            time.ok_or_else(|| format!("{case} has a time that isn't finite and positive"))
        };
        Ok(Row { case, choice, default_time: time(self.default_ms)?, time: time(self.tuned_ms)? })
    }

    fn of<S>(Row { case, choice, default_time, time }: &Row<S>) -> Self {
        let milliseconds = |time: &Duration| time.as_nanos() as f64 / 1e6;
        Self {
            operation: case.operation.name.into(),
            curve: case.curve.into(),
            log_size: case.log_size,
            batch: case.batch,
            choices: choice.changes().map(|(knob, name)| (knob.into(), name.into())).collect(),
            default_ms: milliseconds(default_time),
            tuned_ms: milliseconds(time),
        }
    }
}

impl<S> Tunes<S> {
    /// An empty set.
    pub fn new(key: Key) -> Self {
        Self { key, rows: Vec::new() }
    }

    /// Reads a file, or returns `None` if there is none. `key` is called only if the file parses.
    pub fn read(
        path: &Path,
        key: impl FnOnce() -> Key,
        catalogue: &'static [Operation<S>],
    ) -> Result<Option<Self>, Rejection> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match contents(path) {
            Ok(bytes) => Self::from_bytes(&bytes, key, catalogue).map(Some),
            Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(None),
            Err(cause) => Err(Rejection::new(format_args!("it can't be read: {cause}"))),
        }
    }

    /// Likewise, from a file's contents.
    pub fn from_bytes(
        bytes: &[u8],
        key: impl FnOnce() -> Key,
        catalogue: &'static [Operation<S>],
    ) -> Result<Self, Rejection> {
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Rejection::new("it is over 4 MiB"));
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let foreign = |cause: &dyn Display| {
            Rejection::new(format_args!("it is no tune file in UTF-8: {cause}"))
        };
        let Header { format, version } =
            serde_json::from_slice(bytes).map_err(|cause| foreign(&cause))?;
        if format != FORMAT {
            return Err(foreign(&format_args!("its format is {format:?}")));
        } else if version != VERSION {
            return Err(Rejection::new(format_args!("it has the unknown version {version}")));
        }
        let text: FileJson = serde_json::from_slice(bytes).map_err(Rejection::new)?;
        let mut fields = text.key.fields().into_iter().zip(key().fields());
        if let Some(((name, theirs), (_, ours))) = fields.find(|(theirs, ours)| theirs != ours) {
            let reason = format_args!("it was made with the {name} {theirs:?}, not {ours:?}");
            return Err(Rejection { is_stale: true, ..Rejection::new(reason) });
        }
        let mut tunes = Self::new(text.key);
        for row in text.rows {
            if let Some(earlier) = tunes.insert(row.validate(catalogue).map_err(Rejection::new)?) {
                return Err(Rejection::new(format_args!("it has two rows for {}", earlier.case)));
            }
        }
        Ok(tunes)
    }

    /// What they were measured with.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Every row.
    pub fn rows(&self) -> &[Row<S>] {
        &self.rows
    }

    /// A case's row, if it has been tuned.
    pub fn row(&self, case: Case<S>) -> Option<&Row<S>> {
        self.rows.iter().find(|row| row.case == case)
    }

    /// Adds a row, and returns any that it replaces.
    pub fn insert(&mut self, row: Row<S>) -> Option<Row<S>> {
        match self.rows.binary_search_by_key(&row.case.rank(), |known| known.case.rank()) {
            Ok(index) => return Some(std::mem::replace(&mut self.rows[index], row)),
            Err(index) => self.rows.insert(index, row),
        }
        None
    }

    /// Atomically replaces a file, or a link's target, creating its folder if necessary. The new
    /// file has mode 0600, and is synced before it is renamed.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        let rows = self.rows.iter().map(RowJson::of).collect();
        let text =
            FileJson { format: FORMAT.into(), version: VERSION, key: self.key.clone(), rows };
        fs::create_dir_all(folder)?;
        let mut file =
            tempfile::Builder::new().prefix(".tune-").suffix(".tmp").tempfile_in(folder)?;
        file.write_all((serde_json::to_string_pretty(&text)? + "\n").as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        File::open(folder)?.sync_all()
    }
}
