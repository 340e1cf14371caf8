//! Keys that stay loaded within a budget of host memory.
//!
//! A key that no proof is using is dropped when another needs its room. If those in use leave too little, callers
//! wait, by priority and then in order of arrival. One who waits holds back all behind it, so the keys that it
//! waits for do become idle.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use proofmill::{Error, ErrorKind, Job, Priority, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// What a key is counted as. Its matrices and witnesses add up to two fifths to its file, for Filecoin's circuits.
fn footprint(file_bytes: u64) -> usize {
    (file_bytes + file_bytes * 2 / 5) as usize
}

/// A file, as it was at some time.
#[derive(Clone, PartialEq)]
pub(crate) struct KeyFile {
    pub(crate) path: PathBuf,
    pub(crate) bytes: u64,
    /// Its inode and the time of its last modification.
    version: (u64, i64, i64),
}

impl KeyFile {
    pub(crate) fn at(path: &Path) -> Result<Self> {
        let found = fs::metadata(path).map_err(|cause| {
            let message = format!("{}: {cause}; fetch the parameter file", path.display());
            Error::other(ErrorKind::BadInput, message)
        })?;
        let version = (found.ino(), found.mtime(), found.mtime_nsec());
        Ok(Self { path: path.into(), bytes: found.len(), version })
    }
}

/// It is in use while anything but the list of keys has it.
pub(crate) struct Slot<K> {
    file: KeyFile,
    key: Mutex<Option<K>>,
}

type Rank = (Reverse<Priority>, u64);

struct State<K> {
    slots: Vec<Arc<Slot<K>>>,
    waiting: BTreeSet<Rank>,
    arrivals: u64,
}

pub(crate) struct Keys<K> {
    pub(crate) budget: usize,
    state: Mutex<State<K>>,
}

fn is_idle<K>(slot: &Arc<Slot<K>>) -> bool {
    Arc::strong_count(slot) == 1
}

fn total<'a, K: 'a>(slots: impl IntoIterator<Item = &'a Arc<Slot<K>>>) -> usize {
    slots.into_iter().map(|slot| footprint(slot.file.bytes)).sum()
}

impl<K> State<K> {
    /// The file's slot, if it has one or there is room. Slots that make way go to `evicted`.
    fn claim(
        &mut self,
        file: &KeyFile,
        room: usize,
        may_exceed: bool,
        evicted: &mut Vec<Arc<Slot<K>>>,
    ) -> Option<Arc<Slot<K>>> {
        if let Some(slot) = self.slots.iter().find(|slot| slot.file == *file) {
            return Some(slot.clone());
        }
        if total(self.slots.iter().filter(|slot| !is_idle(slot))) > room && !may_exceed {
            return None;
        }
        let is_useless = |slot: &Slot<K>| slot.file.path == file.path || slot.key.lock().is_none();
        evicted.extend(self.slots.extract_if(.., |slot| is_idle(slot) && is_useless(slot)));
        // The largest go first, which spares WinningPoSt's.
        self.slots.sort_by_key(|slot| Reverse(slot.file.bytes));
        while total(&self.slots) > room
            && let Some(index) = self.slots.iter().position(is_idle)
        {
            evicted.push(self.slots.remove(index));
        }
        self.slots.push(Arc::new(Slot { file: file.clone(), key: Mutex::default() }));
        self.slots.last().cloned()
    }
}

impl<K: Clone> Keys<K> {
    pub(crate) fn new(budget: usize) -> Self {
        let state = State { slots: Vec::new(), waiting: BTreeSet::new(), arrivals: 0 };
        Self { budget, state: Mutex::new(state) }
    }

    /// A file's key, which counts as in use until its slot is dropped. A critical job never waits for room.
    pub(crate) fn get(
        &self,
        file: &KeyFile,
        job: &Job,
        load: impl FnOnce() -> Result<K>,
    ) -> Result<(K, Arc<Slot<K>>)> {
        let Some(room) = self.budget.checked_sub(footprint(file.bytes)) else {
            let [needed, budget] = [footprint(file.bytes), self.budget].map(|bytes| bytes >> 20);
            let message = format!(
                "{}: this key needs {needed} MiB of host memory, and the budget is {budget} MiB; raise PROOFMILL_HOST_MEMORY, or the daemon's --host-memory",
                file.path.display()
            );
            return Err(Error::other(ErrorKind::Failure, message));
        };
        let slot = self.wait_for_slot(file, room, job)?;
        // Another caller may be loading it.
        let mut kept = loop {
            job.cancellation.check()?;
            if let Some(kept) = slot.key.try_lock_for(POLL_INTERVAL) {
                break kept;
            }
        };
        let key = kept.clone().map_or_else(load, Ok)?;
        *kept = Some(key.clone());
        drop(kept);
        Ok((key, slot))
    }

    fn wait_for_slot(&self, file: &KeyFile, room: usize, job: &Job) -> Result<Arc<Slot<K>>> {
        let (is_critical, mut evicted) = (job.priority == Priority::Critical, Vec::new());
        let mut state = self.state.lock();
        state.arrivals += 1;
        let rank = (Reverse(job.priority), state.arrivals);
        state.waiting.insert(rank);
        let slot = loop {
            let is_next = is_critical || state.waiting.first() == Some(&rank);
            let slot =
                is_next.then(|| state.claim(file, room, is_critical, &mut evicted)).flatten();
            if slot.is_some() || job.cancellation.is_cancelled() {
                break slot;
            }
            parking_lot::MutexGuard::unlocked(&mut state, || thread::sleep(POLL_INTERVAL));
        };
        state.waiting.remove(&rank);
        // Freeing a large key takes seconds, for which others needn't wait.
        drop(state);
        evicted.iter().for_each(|slot| log::info!("unloading {}", slot.file.path.display()));
        slot.ok_or(Error::Cancelled)
    }

    /// Puts a key in a file's slot, in place of any that is there.
    #[cfg(feature = "bench")]
    pub(crate) fn replace(
        &self,
        file: &KeyFile,
        key: impl FnOnce(Option<K>) -> Result<K>,
    ) -> Result<()> {
        let slot = self.wait_for_slot(file, self.budget, &Job::default())?;
        let mut kept = slot.key.lock();
        *kept = Some(key(kept.take())?);
        Ok(())
    }

    /// Each key that is loaded or being loaded: its file, what it is counted as, and how many calls use it.
    pub(crate) fn list(&self) -> Vec<(PathBuf, usize, usize)> {
        let state = self.state.lock();
        let loaded = state.slots.iter().filter(|slot| !is_idle(slot) || slot.key.lock().is_some());
        Vec::from_iter(loaded.map(|slot| {
            (slot.file.path.clone(), footprint(slot.file.bytes), Arc::strong_count(slot) - 1)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(name: &str, bytes: u64) -> KeyFile {
        KeyFile { path: name.into(), bytes, version: (0, 0, 0) }
    }

    fn job(priority: Priority) -> Job {
        let mut job = Job::default();
        job.priority = priority;
        job
    }

    fn names(keys: &Keys<u32>) -> String {
        let mut names =
            Vec::from_iter(keys.list().into_iter().map(|key| key.0.display().to_string()));
        names.sort();
        names.concat()
    }

    #[test]
    fn a_key_is_loaded_once_until_it_changes_or_its_room_is_needed() {
        let keys = Keys::new(footprint(100));
        let get = |file, key| keys.get(&file, &Job::default(), || Ok(key)).map(|(key, _)| key);
        assert_eq!(
            [get(file("a", 5), 1), get(file("b", 60), 2), get(file("a", 5), 3)],
            [Ok(1), Ok(2), Ok(1)]
        );
        assert_eq!((get(file("c", 60), 4), names(&keys)), (Ok(4), "ac".into()));
        assert_eq!((get(file("a", 10), 5), names(&keys)), (Ok(5), "ac".into()));
        assert!(get(file("d", 105), 6).unwrap_err().to_string().contains("d: this key needs"));
        assert!(keys.get(&file("e", 5), &Job::default(), || Err(Error::InvalidProof)).is_err());
        assert_eq!((names(&keys), get(file("e", 5), 7)), ("ac".into(), Ok(7)));
    }

    #[test]
    fn a_caller_who_waits_for_room_holds_back_all_but_critical_ones() {
        let (keys, order) = (Keys::new(footprint(100)), Mutex::new(String::new()));
        let get = |name: &str, bytes, job: &Job| {
            let held = keys.get(&file(name, bytes), job, || Ok(0))?;
            order.lock().push_str(name);
            Result::Ok(held)
        };
        let until_waiting = |count| {
            while keys.state.lock().waiting.len() != count {
                thread::yield_now();
            }
        };
        let (sealing, cancelled) = (get("s", 95, &Job::default()), Job::default());
        thread::scope(|scope| {
            scope.spawn(|| drop(get("w", 80, &job(Priority::Urgent)).unwrap()));
            until_waiting(1);
            scope.spawn(|| drop(get("s", 95, &Job::default()).unwrap()));
            let gave_up = scope.spawn(|| get("x", 5, &cancelled).err());
            until_waiting(3);
            cancelled.cancellation.cancel();
            assert_eq!(gave_up.join().unwrap(), Some(Error::Cancelled));
            drop(get("b", 10, &job(Priority::Critical)).unwrap());
            drop(sealing);
        });
        assert_eq!(*order.lock(), "sbws");
    }
}
