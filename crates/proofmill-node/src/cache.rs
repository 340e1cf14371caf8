//! The keys and circuits that stay prepared between calls, within a limit of host memory.

use std::{
    env,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, OnceLock},
};

use parking_lot::Mutex;
use proofmill::{Cancellation, Engine, Error, PreparedKey, Result, witness::Calculator};
use proofmill_host::{Stamp, size};
use twox_hash::{XxHash3_128, xxhash3_128::DEFAULT_SECRET_LENGTH};

use crate::{
    files::File,
    prepared::{POLL_INTERVAL, Prepared, Prover},
};

const LIMIT_VARIABLE: &str = "PROOFMILL_KEY_MEMORY";
/// A circuit is charged this many times its `.wasm`'s size, for its decoded code and its tape.
const CIRCUIT_FACTOR: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Key,
    Circuit,
}

/// Recognises a file in memory. It is XXH3 under a random secret, since whoever could make two keys collide
/// could have another's witness proved with theirs. Without a secret, nothing is recognised.
pub(crate) struct Hasher(Option<XxHash3_128>);

impl Default for Hasher {
    fn default() -> Self {
        static SECRET: LazyLock<Option<[u8; DEFAULT_SECRET_LENGTH]>> = LazyLock::new(|| {
            let mut secret = [0; DEFAULT_SECRET_LENGTH];
            getrandom::fill(&mut secret).ok().map(|()| secret)
        });
        Self(SECRET.and_then(|secret| XxHash3_128::with_seed_and_secret(0, secret).ok()))
    }
}

impl Hasher {
    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.0.iter_mut().for_each(|hasher| hasher.write(bytes));
    }

    fn origin(self) -> Option<Origin> {
        self.0.map(|hasher| Origin::Memory(hasher.finish_128()))
    }
}

#[derive(PartialEq, Eq)]
enum Origin {
    Path(PathBuf, Stamp),
    Memory(u128),
}

struct Entry {
    kind: Kind,
    origin: Origin,
    charge: u64,
    /// The call that holds this loads the file. If it fails or is cancelled, the next one tries.
    loading: Mutex<()>,
    prepared: OnceLock<Arc<Prepared>>,
}

/// The one used longest ago comes first.
static ENTRIES: Mutex<Vec<Arc<Entry>>> = Mutex::new(Vec::new());

fn touch(entries: &mut Vec<Arc<Entry>>, kind: Kind, origin: &Origin) -> Option<Arc<Entry>> {
    let index = entries.iter().rposition(|entry| entry.kind == kind && entry.origin == *origin)?;
    let entry = entries.remove(index);
    entries.push(entry.clone());
    Some(entry)
}

/// The file with this hash, if it is prepared. This never waits for a load.
pub(crate) fn find(kind: Kind, hasher: Hasher) -> Option<Arc<Prepared>> {
    touch(&mut ENTRIES.lock(), kind, &hasher.origin()?)?.prepared.get().cloned()
}

fn limit() -> Result<u64> {
    static LIMIT: LazyLock<Result<usize>> =
        LazyLock::new(|| match env::var(LIMIT_VARIABLE).ok().filter(|text| !text.is_empty()) {
            Some(text) => size::parse(&text).map_err(|way_out| {
                Error::Usage(format!("{LIMIT_VARIABLE}: {text:?} is no size; {way_out}"))
            }),
            None => Ok(proofmill_host::total_bytes().unwrap_or(usize::MAX) / 4),
        });
    LIMIT.clone().map(|bytes| bytes as u64)
}

/// Finds or makes an entry, for which older versions of its file and the least recently used others make room.
/// One that is over the limit by itself isn't kept.
fn entry(kind: Kind, origin: Origin, bytes: u64) -> Result<Arc<Entry>> {
    let (limit, mut entries) = (limit()?, ENTRIES.lock());
    if let Some(entry) = touch(&mut entries, kind, &origin) {
        return Ok(entry);
    }
    let is_replaced = |old: &mut Arc<Entry>| match (&old.origin, &origin) {
        (Origin::Path(old, _), Origin::Path(new, _)) => old == new,
        _ => false,
    };
    let mut evicted = Vec::from_iter(entries.extract_if(.., is_replaced));
    let charge = if kind == Kind::Key { bytes } else { bytes.saturating_mul(CIRCUIT_FACTOR) };
    let (loading, prepared) = Default::default();
    let entry = Arc::new(Entry { kind, origin, charge, loading, prepared });
    if charge <= limit {
        entries.push(entry.clone());
        while entries.iter().map(|entry| entry.charge).sum::<u64>() > limit {
            evicted.push(entries.remove(0));
        }
    }
    // The event loop takes this lock too, and freeing a key is slow.
    drop(entries);
    Ok(entry)
}

fn load(kind: Kind, file: &File, engine: &Engine) -> Result<Arc<Prepared>> {
    // By that name it is never run as a program, and its signals' names are found beside it.
    let is_named_wasm = |path: &&Path| path.extension().is_some_and(|ending| ending == "wasm");
    Ok(Arc::new(match (kind, file.path().filter(is_named_wasm)) {
        (Kind::Key, _) => Prepared::Key(Prover::new(PreparedKey::load(engine, file.open()?)?)),
        (Kind::Circuit, Some(path)) => Prepared::Circuit(Calculator::open(path)?),
        (Kind::Circuit, None) => Prepared::Circuit(Calculator::from_wasm(file.open()?)?),
    }))
}

/// What the file holds now. It stays prepared while the result is held, even if it is evicted.
pub(crate) fn get(
    kind: Kind,
    file: &File,
    engine: &Engine,
    cancellation: &Cancellation,
) -> Result<Arc<Prepared>> {
    let identity = match file {
        File::Prepared(prepared) => return Ok(prepared.clone()),
        File::Path(path) => {
            Stamp::of(path).map(|stamp| (Origin::Path(path.clone(), stamp), stamp.bytes))
        }
        File::Memory { bytes, .. } => {
            let mut hasher = Hasher::default();
            hasher.write(bytes);
            hasher.origin().map(|origin| (origin, bytes.len() as u64))
        }
    };
    let Some((origin, bytes)) = identity else { return load(kind, file, engine) };
    let entry = entry(kind, origin, bytes)?;
    let _loading = loop {
        match entry.loading.try_lock_for(POLL_INTERVAL) {
            Some(guard) => break guard,
            None => cancellation.check()?,
        }
    };
    if let Some(prepared) = entry.prepared.get() {
        return Ok(prepared.clone());
    }
    let is_identified = || match &entry.origin {
        Origin::Path(path, stamp) => stamp.identifies(path),
        Origin::Memory(_) => true,
    };
    let was_identified = is_identified();
    let loaded = load(kind, file, engine);
    match &loaded {
        Ok(prepared) if was_identified && is_identified() => {
            drop(entry.prepared.set(prepared.clone()))
        }
        _ => ENTRIES.lock().retain(|other| !Arc::ptr_eq(other, &entry)),
    }
    loaded
}
