//! The circuits in the keys' folder. Every look-up sees a circuit's files as they are now, and touches no others.

mod generator;
mod layout;

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use proofmill::{
    Error, ErrorKind, Source, VerifyingKey,
    inspect::{KeyHeader, key_header},
};
use proofmill_host::Stamp;

use self::{
    generator::Generator,
    layout::{Files, Found},
};
use crate::{
    failure::{Code, Failure, Outcome},
    payload::BodyType,
    system::blocking,
    throttle::Throttle,
};

/// An error's words without the server's folder, which is no business of a client's.
pub(crate) fn without_folder(text: impl ToString, file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    text.to_string().replace(&*file.to_string_lossy(), &name)
}

/// One version of a key.
struct Key {
    /// A folder that is ambiguous has none.
    stamp: Option<Stamp>,
    header: Result<KeyHeader, Error>,
    /// Whether the header's error may pass without a change to the stamp.
    is_provisional: bool,
    /// What loading all of it found.
    damage: OnceLock<Failure>,
    /// It is read when it is first needed.
    verifying_key: OnceLock<VerifyingKey>,
}

impl Key {
    fn new(
        stamp: Option<Stamp>,
        header: Result<KeyHeader, Error>,
        is_provisional: bool,
    ) -> Arc<Self> {
        let (damage, verifying_key) = Default::default();
        Arc::new(Self { stamp, header, is_provisional, damage, verifying_key })
    }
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
                 or put its .wasm beside its key, as {:?}",
                self.name,
                format!("{}.wasm", self.name)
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

    /// Blocks while the key's file is read.
    pub(crate) fn verifying_key(&self) -> Outcome<VerifyingKey> {
        self.header()?;
        if let Some(key) = self.key.verifying_key.get() {
            return Ok(key.clone());
        }
        let is_identified = || self.key.stamp.is_some_and(|stamp| stamp.identifies(&self.path));
        let was_identified = is_identified();
        let key = Source::open(&self.path).map_err(Error::from).and_then(VerifyingKey::from_zkey);
        if !was_identified || !is_identified() {
            return Err(Failure::unsettled(&self.path));
        }
        let key = key.map_err(|error| self.unavailable(&error))?;
        Ok(self.key.verifying_key.get_or_init(|| key).clone())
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
        fs::read_dir(folder).map(|_| catalog).map_err(|error| {
            Error::Usage(format!(
                "{folder:?} can't be listed: {error}; give --keys the folder that holds the .zkey files"
            ))
        })
    }

    fn unlisted(error: io::Error) -> Failure {
        static UNLISTED: Throttle = Throttle::new();
        let message = format!("the folder of keys can't be listed: {error}; restore it");
        UNLISTED.warn(&message);
        Code::CircuitUnavailable.because(message)
    }

    fn examine(&self, name: &str) -> Option<Circuit> {
        let old = self.known.lock().get(name).cloned();
        let circuit = match layout::files(&self.folder, name) {
            Some(Ok(files)) => Self::current(name, files, old.clone()),
            Some(Err(cause)) => {
                let (key, path) =
                    (Key::new(None, Err(Error::Usage(cause)), true), self.folder.join(name));
                Circuit { name: name.into(), path, generator: None, key }
            }
            None => {
                if self.known.lock().remove(name).is_some() {
                    tracing::info!(
                        "the key of {name:?} is gone, and any jobs of that circuit wait for it"
                    );
                }
                return None;
            }
        };
        if let Err(error) = &circuit.key.header
            && old.is_none_or(|old| old.key.stamp != circuit.key.stamp)
        {
            tracing::warn!("the circuit {name:?} is disabled: {error}");
        }
        self.known.lock().insert(name.into(), circuit.clone());
        Some(circuit)
    }

    /// Keeps what is known of the files that haven't changed.
    fn current(name: &str, Files { key, generator }: Files, old: Option<Circuit>) -> Circuit {
        let Found { path, stamp } = key;
        let (old_key, old_generator) = old.map(|old| (old.key, old.generator)).unzip();
        let same = old_key.filter(|key| key.stamp == Some(stamp) && !key.is_provisional);
        let key = same.unwrap_or_else(|| {
            let was_settled = stamp.is_settled(&path);
            let header = Source::open(&path).map_err(Error::from).and_then(key_header);
            let is_provisional = header
                .as_ref()
                .is_err_and(|error| !was_settled || error.kind() == ErrorKind::Failure);
            Key::new(Some(stamp), header, is_provisional)
        });
        let generator = generator.map(|Found { path, stamp }| {
            let old = old_generator.flatten().filter(|old| old.stamp == stamp && old.path == path);
            old.unwrap_or_else(|| Arc::new(Generator::new(path, stamp)))
        });
        Circuit { name: name.into(), path, generator, key }
    }

    /// In the order of their names.
    pub(crate) async fn all(&self) -> Outcome<Vec<Circuit>> {
        let catalog = self.clone();
        blocking(move || {
            let mut names = layout::names(&catalog.folder).map_err(Self::unlisted)?;
            // Examining one that is gone forgets it.
            names.extend(catalog.known.lock().keys().cloned());
            Ok(names.iter().filter_map(|name| catalog.examine(name)).collect())
        })
        .await
    }

    /// Those of these names that are circuits.
    pub(crate) async fn among(&self, names: Vec<String>) -> Vec<Circuit> {
        let catalog = self.clone();
        blocking(move || names.iter().filter_map(|name| catalog.examine(name)).collect()).await
    }

    /// Why a body of this form can't be proved now, if it can't.
    pub(crate) async fn obstacle(&self, name: &str, form: BodyType) -> Option<Failure> {
        self.find(name).await.and_then(|circuit| circuit.max_body_bytes(form)).err()
    }

    pub(crate) async fn find(&self, name: &str) -> Outcome<Circuit> {
        let (catalog, name) = (self.clone(), name.to_owned());
        blocking(move || {
            catalog.examine(&name).ok_or_else(|| match fs::read_dir(&catalog.folder) {
                Ok(_) => Code::UnknownCircuit.because(format_args!(
                    "there is no circuit {name:?}; GET /v1/circuits lists them"
                )),
                Err(error) => Self::unlisted(error),
            })
        })
        .await
    }
}
