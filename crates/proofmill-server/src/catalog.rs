//! The circuits in the keys' folder.
//!
//! A client's name is only ever compared with the folder's listing, so it never becomes a path. Every
//! look-up sees the folder as it is now.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use proofmill::{
    Error, ErrorKind, Source, VerifyingKey,
    inspect::{KeyHeader, key_header},
    witness::Calculator,
};
use proofmill_formats::Kind;

use crate::{
    failure::{Code, Failure, Outcome},
    payload::BodyType,
    settings::Node,
    stamp::{Stamp, unsettled},
    system::blocking,
    throttle::Throttle,
};

/// An error's words without the server's folder, which is no business of a client's.
pub(crate) fn without_folder(text: impl ToString, file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    text.to_string().replace(&*file.to_string_lossy(), &name)
}

/// One version of a `.wasm` or a program.
pub(crate) struct Generator {
    pub(crate) path: PathBuf,
    stamp: Stamp,
    opened: Mutex<Option<Opened>>,
}

#[derive(Clone)]
struct Opened {
    calculator: Outcome<Arc<Calculator>>,
    /// Whether its file had settled when it was read.
    was_settled: bool,
}

impl Generator {
    fn new(path: PathBuf, stamp: Stamp) -> Self {
        if let Ok(Kind::Foreign(what, way_out)) =
            Source::open(&path).and_then(|file| Kind::of_source(&file))
        {
            tracing::warn!("the witness generator {path:?} seems to be {what}; {way_out}");
        }
        Self { path, stamp, opened: Mutex::default() }
    }

    fn beside(key: &Path) -> Option<(PathBuf, Stamp)> {
        let (program, wasm) = (key.with_extension(""), key.with_extension("wasm"));
        let is_program = fs::metadata(&program).is_ok_and(|file| file.mode() & 0o111 != 0);
        let found = |path: PathBuf| Stamp::of(&path).map(|stamp| (path, stamp));
        is_program.then(|| found(program)).flatten().or_else(|| found(wasm))
    }

    /// Blocks while a `.wasm` is read, the first time.
    fn open(&self, node: &Node, has_settled: bool) -> Outcome<Opened> {
        let mut opened = self.opened.lock();
        if let Some(opened) = opened.as_ref().filter(|opened| opened.was_settled || !has_settled) {
            return Ok(opened.clone());
        }
        let was_settled = has_settled || self.stamp.is_settled(&self.path);
        let failure =
            |error: &Error| Code::GeneratorFailed.because(without_folder(error, &self.path));
        let calculator = match Calculator::open(&self.path) {
            Ok(mut calculator) => {
                calculator.limits.time = node.witness_timeout;
                calculator.limits.memory = node.witness_memory;
                Ok(Arc::new(calculator))
            }
            Err(error) if error.kind() == ErrorKind::Failure => return Err(failure(&error)),
            Err(error) => Err(failure(&error)),
        };
        Ok(opened.insert(Opened { calculator, was_settled }).clone())
    }

    /// Runs a calculation, whose failure stands only once the file is known to have settled. A `.wasm`
    /// that was read before then is read and run again; a program is read whenever it runs.
    pub(crate) fn run<T>(
        &self,
        node: &Node,
        calculate: impl Fn(&Calculator) -> Outcome<T>,
    ) -> Outcome<T> {
        let run = |opened: Opened| calculate(&*opened.calculator?);
        let opened = self.open(node, false)?;
        let is_final =
            opened.was_settled || self.path.extension().is_none_or(|ending| ending != "wasm");
        let confirmed = |failure: Failure| match failure.code == Code::Cancelled
            || self.stamp.settles(&self.path)
        {
            true => failure,
            false => unsettled(&self.path),
        };
        match run(opened).map_err(confirmed) {
            Err(failure)
                if !is_final
                    && !matches!(failure.code, Code::CircuitUnavailable | Code::Cancelled) =>
            {
                run(self.open(node, true)?).map_err(confirmed)
            }
            outcome => outcome,
        }
    }
}

/// One version of a key.
struct Key {
    stamp: Stamp,
    header: Result<KeyHeader, Error>,
    /// Whether the header's error may pass without a change to the stamp.
    is_provisional: bool,
    /// What loading all of it found.
    damage: OnceLock<Failure>,
}

#[derive(Clone)]
pub(crate) struct Circuit {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) generator: Option<Arc<Generator>>,
    key: Arc<Key>,
}

impl Circuit {
    fn unavailable(&self, error: &Error) -> Failure {
        Code::CircuitUnavailable.because(without_folder(error, &self.path))
    }

    /// The key's sizes, unless the circuit is disabled.
    pub(crate) fn header(&self) -> Outcome<KeyHeader> {
        let header = self.key.header.as_ref().map_err(|error| self.unavailable(error))?;
        self.key.damage.get().cloned().map_or(Ok(*header), Err)
    }

    /// It lasts until the key's file changes.
    pub(crate) fn disable(&self, cause: &Failure) {
        if self.key.damage.set(cause.clone()).is_ok() {
            tracing::warn!("the circuit {:?} is disabled: {}", self.name, cause.message);
        }
    }

    pub(crate) fn generator(&self) -> Outcome<Arc<Generator>> {
        self.generator.clone().ok_or_else(|| {
            Code::NoGenerator.because(format_args!(
                "the circuit {:?} has no witness generator; send a .wtns as application/octet-stream, \
                 or put its .wasm beside its key",
                self.name
            ))
        })
    }

    /// A `.wtns` has 32 bytes for each wire, and 76 of headers. An input has at most a value for each wire
    /// that wasn't optimised away, of 78 digits and their punctuation.
    pub(crate) fn max_body_bytes(&self, form: BodyType) -> Outcome<u64> {
        let wires = self.header()?.wires as u64;
        match form {
            BodyType::Witness => Ok(32 * wires + (4 << 10)),
            BodyType::Input => self.generator().map(|_| (128 * wires + (1 << 20)).min(1 << 30)),
        }
    }

    pub(crate) async fn verifying_key(self) -> Outcome<String> {
        self.header()?;
        blocking(move || {
            let key =
                Source::open(&self.path).map_err(Error::from).and_then(VerifyingKey::from_zkey);
            key.map(|key| key.to_json()).map_err(|error| self.unavailable(&error))
        })
        .await
    }
}

#[derive(Clone)]
pub(crate) struct Catalog {
    folder: PathBuf,
    known: Arc<Mutex<HashMap<String, Circuit>>>,
}

impl Catalog {
    pub(crate) fn open(folder: &Path) -> proofmill::Result<Self> {
        let catalog = Self { folder: folder.into(), known: Arc::default() };
        catalog.listing().map(|_| catalog).map_err(|error| {
            Error::Usage(format!(
                "{folder:?} can't be listed: {error}; give --keys the folder that holds the .zkey files"
            ))
        })
    }

    /// Hidden files are left out, so that a key can be copied in under such a name and then renamed.
    fn listing(&self) -> io::Result<BTreeMap<String, PathBuf>> {
        let mut keys = BTreeMap::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if let Some(name) = entry.file_name().to_str().filter(|name| !name.starts_with('.'))
                && let Some(name) = name.strip_suffix(".zkey")
            {
                keys.insert(name.into(), entry.path());
            }
        }
        Ok(keys)
    }

    fn examine(&self, name: String, path: PathBuf) -> Option<Circuit> {
        let (stamp, old) = (Stamp::of(&path)?, self.known.lock().get(&name).cloned());
        let (old_key, old_generator) = old.map(|old| (old.key, old.generator)).unzip();
        let same = old_key.filter(|key| key.stamp == stamp);
        let key = same.clone().filter(|key| !key.is_provisional).unwrap_or_else(|| {
            let was_settled = stamp.is_settled(&path);
            let header = Source::open(&path).map_err(Error::from).and_then(key_header);
            if let (Err(error), None) = (&header, &same) {
                tracing::warn!("the circuit {name:?} is disabled: {error}");
            }
            let is_provisional = header
                .as_ref()
                .is_err_and(|error| !was_settled || error.kind() == ErrorKind::Failure);
            Arc::new(Key { stamp, header, is_provisional, damage: OnceLock::new() })
        });
        let generator = Generator::beside(&path).map(|(path, stamp)| {
            let old = old_generator.flatten().filter(|old| old.stamp == stamp);
            old.unwrap_or_else(|| Arc::new(Generator::new(path, stamp)))
        });
        let circuit = Circuit { name: name.clone(), path, generator, key };
        self.known.lock().insert(name, circuit.clone());
        Some(circuit)
    }

    async fn select(&self, wanted: Option<String>) -> Outcome<Vec<Circuit>> {
        let catalog = self.clone();
        blocking(move || {
            static UNLISTED: Throttle = Throttle::new();
            let listing = catalog.listing().map_err(|error| {
                let message = format!("the folder of keys can't be listed: {error}; restore it");
                UNLISTED.warn(&message);
                Code::CircuitUnavailable.because(message)
            })?;
            for (name, _) in catalog.known.lock().extract_if(|name, _| !listing.contains_key(name))
            {
                tracing::info!(
                    "the key of {name:?} is gone, and any jobs of that circuit wait for it"
                );
            }
            let keys = listing.into_iter();
            let keys = keys.filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == name));
            Ok(keys.filter_map(|(name, path)| catalog.examine(name, path)).collect())
        })
        .await
    }

    /// In the order of their names.
    pub(crate) async fn all(&self) -> Outcome<Vec<Circuit>> {
        self.select(None).await
    }

    /// Why a body of this form can't be proved now, if it can't.
    pub(crate) async fn obstacle(&self, name: &str, form: BodyType) -> Option<Failure> {
        self.find(name).await.and_then(|circuit| circuit.max_body_bytes(form)).err()
    }

    pub(crate) async fn find(&self, name: &str) -> Outcome<Circuit> {
        self.select(Some(name.into())).await?.pop().ok_or_else(|| {
            Code::UnknownCircuit
                .because(format_args!("there is no circuit {name:?}; GET /v1/circuits lists them"))
        })
    }
}
