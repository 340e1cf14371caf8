//! The prover's resident keys, within a budget of host memory. The library shares the GPU among them.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use proofmill::{Batcher, Engine, Error, Job, PreparedKey, Priority, Result, Source};
use proofmill_host::{Stamp, size};

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Bytes of the budget, until it is dropped.
struct Charge(Arc<AtomicU64>, u64);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, SeqCst);
    }
}

/// One version of a key. It is charged its file's size, which a key in memory doesn't exceed by much.
pub(super) struct CachedKey {
    circuit: String,
    path: PathBuf,
    stamp: Stamp,
    /// Whether its file had settled when it was read.
    was_settled: bool,
    loaded: OnceLock<Result<(PreparedKey, Charge)>>,
    /// One for each priority.
    pub(super) batchers: [Batcher; Priority::ALL.len()],
}

impl CachedKey {
    fn is_current(&self) -> bool {
        Stamp::of(&self.path) == Some(self.stamp)
    }

    fn is_warm(&self) -> bool {
        self.loaded.get().is_some_and(Result::is_ok)
    }

    /// Whether it is all of the key that is in the file now.
    pub(super) fn is_trusted(&self) -> bool {
        self.was_settled && self.is_current()
    }

    pub(super) fn key(&self) -> Result<&PreparedKey> {
        self.loaded.wait().as_ref().map(|(key, _)| key).map_err(Error::clone)
    }
}

pub(super) struct Keys {
    engine: Engine,
    budget: u64,
    /// It includes keys that have left the list, until their last proofs end.
    charged: Arc<AtomicU64>,
    /// The one used longest ago comes first.
    list: Mutex<Vec<Arc<CachedKey>>>,
}

impl Keys {
    pub(super) fn new(engine: Engine, budget: u64) -> Self {
        Self { engine, budget, charged: Arc::default(), list: Mutex::default() }
    }

    /// The key that is in this file now, which stays resident while the result is held. It is `None` if
    /// there is no such file, or it changed while it was read. If that is the version that the caller knows
    /// to have `settled`, an earlier reading of it doesn't serve.
    pub(super) fn get(
        &self,
        circuit: &str,
        path: &Path,
        job: &Job,
        settled: Option<Stamp>,
    ) -> Option<Arc<CachedKey>> {
        let stamp = Stamp::of(path)?;
        let has_settled = settled == Some(stamp);
        let serves = |old: &Arc<CachedKey>| old.stamp == stamp && (old.was_settled || !has_settled);
        let (resident, old) = {
            let mut list = self.list.lock();
            let old = list.extract_if(.., |key| key.circuit == circuit).next();
            let resident = old.clone().filter(serves).unwrap_or_else(|| {
                let was_settled = has_settled || stamp.is_settled(path);
                let (circuit, path) = (circuit.into(), path.into());
                let (loaded, batchers) = Default::default();
                Arc::new(CachedKey { circuit, path, stamp, was_settled, loaded, batchers })
            });
            list.push(resident.clone());
            (resident, old)
        };
        drop(old);
        let was_loaded = resident.loaded.get().is_some();
        if resident.loaded.get_or_init(|| self.load(&resident, job)).is_err() {
            self.list.lock().retain(|key| !Arc::ptr_eq(key, &resident));
        }
        (was_loaded || resident.is_current()).then_some(resident)
    }

    /// Other jobs will wait for this, so it isn't cancelled with the first, nor left in the background.
    fn load(&self, resident: &CachedKey, first: &Job) -> Result<(PreparedKey, Charge)> {
        let charge = self.make_room(resident)?;
        let mut job = Job::default();
        (job.name, job.priority) = (first.name.clone(), first.priority.max(Priority::Normal));
        Ok((PreparedKey::load(&self.engine.for_job(job), Source::open(&resident.path)?)?, charge))
    }

    fn make_room(&self, CachedKey { path, stamp, .. }: &CachedKey) -> Result<Charge> {
        let Some(room) = self.budget.checked_sub(stamp.bytes) else {
            return Err(Error::Usage(format!(
                "{}: the key takes {}, and all keys together may take {}; raise --key-memory",
                path.display(),
                size::show(stamp.bytes),
                size::show(self.budget)
            )));
        };
        let charge = |charged| (charged <= room).then_some(charged + stamp.bytes);
        while self.charged.fetch_update(SeqCst, SeqCst, charge).is_err() {
            let mut list = self.list.lock();
            let is_loaded = |key: &Arc<CachedKey>| key.loaded.get().is_some();
            let staying: u64 =
                list.iter().filter(|key| is_loaded(key)).map(|key| key.stamp.bytes).sum();
            let oldest = list.iter().position(is_loaded).filter(|_| staying > room);
            let evicted = oldest.map(|index| list.remove(index));
            drop(list);
            if evicted.is_none() {
                thread::sleep(POLL_INTERVAL);
            }
        }
        Ok(Charge(self.charged.clone(), stamp.bytes))
    }

    /// Lets go of keys whose files have changed or gone.
    pub(super) fn prune(&self) {
        let mut stale = self.list.lock().clone();
        stale.retain(|key| !key.is_current());
        self.list.lock().retain(|key| !stale.iter().any(|stale| Arc::ptr_eq(key, stale)));
    }

    pub(super) fn is_warm(&self, circuit: &str) -> bool {
        let list = self.list.lock();
        list.iter().rfind(|key| key.circuit == circuit).is_some_and(|key| key.is_warm())
    }

    pub(super) fn warm(&self) -> Vec<String> {
        let list = self.list.lock();
        list.iter().filter(|key| key.is_warm()).map(|key| key.circuit.clone()).collect()
    }

    pub(super) fn bytes(&self) -> u64 {
        self.charged.load(SeqCst)
    }
}
