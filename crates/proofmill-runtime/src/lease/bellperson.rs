//! The lock files of bellperson 0.27, which are held beside our own.
//!
//! By default bellperson waits for an exclusive lock on one file, and then uses every GPU. If it is
//! told to use only some GPUs, it tries one lock file for each instead. An exclusive lock on a
//! third file, its priority flag, says that a priority prover wants the GPUs.
//!
//! bellperson opens these files with `O_CREAT`, which `fs.protected_regular` refuses for another
//! user's file in a sticky folder such as `/tmp`. So in a sticky folder we create none of them: we
//! lock those that exist, and a holder watches for the others to appear.

use std::{
    env,
    fs::{File, Metadata, Permissions, TryLockError},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use proofmill_host::os::{is_sticky, open_nonblocking};

use super::lock_file::{LockFile, file_name_part};
use crate::{Error, Result};

const ALL_GPUS: &str = "bellman.gpu.lock";
const PRIORITY_FLAG: &str = "bellman.priority.lock";

/// Our overlapping shared locks could starve bellperson. So all holders release them for the first
/// `GAP_MS` of every `PERIOD_MS` on the system clock. The gap is long enough for all of them to
/// finish their current launches.
const GAP_MS: u128 = 30;
const PERIOD_MS: u128 = 3000;

/// How to share GPUs with bellperson.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bellperson {
    /// Where its locks are. The default, as for bellperson, is `TMPDIR` or else `/tmp`.
    pub folder: PathBuf,
    /// Whether urgent and critical jobs raise its priority flag. By default they don't, since a bellperson that
    /// is interrupted between its transforms can return an invalid proof.
    pub preempts: bool,
}

impl Default for Bellperson {
    fn default() -> Self {
        Self { folder: env::temp_dir(), preempts: false }
    }
}

/// A file's device and inode.
type Identity = (u64, u64);

fn identity(file: io::Result<Metadata>) -> Option<Identity> {
    file.ok().filter(Metadata::is_file).map(|file| (file.dev(), file.ino()))
}

fn unusable(path: &Path, cause: &io::Error) -> Error {
    Error::BellpersonLock { file: path.into(), cause: cause.to_string() }
}

/// Whether an attempt to lock failed because another process has the lock.
fn is_busy(path: &Path, attempt: std::result::Result<(), TryLockError>) -> Result<bool> {
    match attempt {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(cause)) => Err(unusable(path, &cause)),
    }
}

/// Opens the regular file at a path, if there is one. Like bellperson, it follows links. A file
/// that can't be opened is an error, since it may be locked.
fn existing(path: &Path) -> Result<Option<LockFile>> {
    let open = || path.metadata()?.is_file().then(|| open_nonblocking(path)).transpose();
    match open() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        file => Ok(file.map_err(|cause| unusable(path, &cause))?.map(LockFile)),
    }
}

/// One of bellperson's lock files, as it was when a holder took its lease.
pub(super) struct BellpersonFile {
    path: PathBuf,
    /// `None` if the file didn't exist.
    pub(super) file: Option<LockFile>,
}

impl BellpersonFile {
    /// Whether a different file now has this path. bellperson could lock that one despite us.
    pub(super) fn is_superseded(&self) -> bool {
        let own = self.file.as_ref().and_then(|file| identity(file.metadata()));
        identity(self.path.metadata()).is_some_and(|current| Some(current) != own)
    }
}

impl Bellperson {
    /// Opens a lock file, first creating it if the folder isn't sticky. A file that we create is
    /// dated 1970. bellperson truncates whatever it opens, so a later date shows that it has run.
    fn open(&self, name: &str) -> Result<BellpersonFile> {
        let path = self.folder.join(name);
        if self.folder.metadata().is_ok_and(|folder| !is_sticky(&folder))
            && let Ok(file) = File::create_new(&path)
        {
            let _ = file.set_permissions(Permissions::from_mode(0o666));
            let _ = file.set_modified(UNIX_EPOCH);
        }
        Ok(BellpersonFile { file: existing(&path)?, path })
    }

    /// Probes with a shared lock, since others would mistake an exclusive probe for a holder.
    fn is_locked(&self, name: &str) -> Result<bool> {
        let path = self.folder.join(name);
        existing(&path)?.map_or(Ok(false), |file| is_busy(&path, file.try_lock_shared()))
    }

    pub(super) fn is_flag_raised(&self) -> Result<bool> {
        self.is_locked(PRIORITY_FLAG)
    }

    /// Whether bellperson holds its lock on all the GPUs.
    pub(super) fn is_running(&self) -> Result<bool> {
        self.is_locked(ALL_GPUS)
    }

    /// The flag stays raised as long as the file is kept.
    pub(super) fn raise_flag(&self) -> Result<Option<LockFile>> {
        Ok(self.open(PRIORITY_FLAG)?.file.filter(|file| file.try_lock().is_ok()))
    }

    /// Whether holders must release their locks now. False if bellperson has never run here.
    pub(super) fn is_gap(&self) -> bool {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let touched = || self.folder.join(ALL_GPUS).metadata()?.modified();
        now.as_millis() % PERIOD_MS < GAP_MS && touched().is_ok_and(|time| time != UNIX_EPOCH)
    }

    /// Takes the locks that keep bellperson off a GPU, or returns `None` if it is using the GPU. If
    /// one of our holders is `unresponsive`, that holder may still have the GPU's own lock, which
    /// is then not required.
    pub(super) fn lock(
        &self,
        gpu: &str,
        unresponsive: bool,
    ) -> Result<Option<Vec<BellpersonFile>>> {
        let id = file_name_part(gpu.split_once('-').map_or(gpu, |(_, id)| id)).to_ascii_lowercase();
        let (all, own) = (self.open(ALL_GPUS)?, self.open(&format!("{ALL_GPUS}.{id}"))?);
        let is_taken =
            |held: &BellpersonFile, attempt: fn(&File) -> std::result::Result<(), TryLockError>| {
                held.file.as_ref().map_or(Ok(false), |file| is_busy(&held.path, attempt(file)))
            };
        let is_taken = is_taken(&all, File::try_lock_shared)?
            || (is_taken(&own, File::try_lock)? && !unresponsive);
        Ok((!is_taken).then(|| vec![all, own]))
    }
}
