//! The lock files of bellperson 0.27, which are held beside our own.
//!
//! By default bellperson waits for an exclusive lock on one file, and then uses every GPU. Told to
//! take only some, it tries a file for each GPU instead. A third file, locked exclusively, is its
//! flag that a priority prover wants the GPUs.
//!
//! It opens each with `O_CREAT`, which `fs.protected_regular` refuses for another user's file in a sticky
//! folder such as `/tmp`. So there we create none: we lock those that exist, and a holder watches for the
//! others to appear.

use std::{
    env,
    fs::{File, Metadata, Permissions, TryLockError},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use rustix::fs::{Mode, OFlags};

use super::{folder::safe, lock_file::LockFile};
use crate::{Error, Result};

const ALL_GPUS: &str = "bellman.gpu.lock";
const FLAG: &str = "bellman.priority.lock";

/// Overlapping shared locks would keep bellperson out for ever. So every holder lets go for the
/// first milliseconds of each period of the machine's clock, which is long enough for them all to
/// finish their slices.
const GAP_MS: u128 = 30;
const PERIOD_MS: u128 = 3000;

/// How to live beside bellperson.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bellperson {
    /// Where its locks are. The default, as for bellperson, is `TMPDIR` or else `/tmp`.
    pub folder: PathBuf,
    /// Whether urgent jobs raise its priority flag. By default they don't, since a bellperson that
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

/// Whether an attempt at a lock found it taken.
fn is_busy(path: &Path, attempt: std::result::Result<(), TryLockError>) -> Result<bool> {
    match attempt {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(cause)) => Err(unusable(path, &cause)),
    }
}

/// The regular file at a path, if there is one. Like bellperson, it follows links. A file that we can't open
/// may be locked all the same, so that is an error.
fn existing(path: &Path) -> Result<Option<LockFile>> {
    let open = || {
        let flags = OFlags::NONBLOCK.bits() as i32;
        let is_file = path.metadata()?.is_file();
        is_file.then(|| File::options().read(true).custom_flags(flags).open(path)).transpose()
    };
    match open() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        file => Ok(file.map_err(|cause| unusable(path, &cause))?.map(LockFile)),
    }
}

/// One of bellperson's files, as a holder found it.
pub(super) struct Held {
    path: PathBuf,
    /// It is `None` if there was no such file.
    pub(super) file: Option<LockFile>,
}

impl Held {
    /// Whether a file has appeared under its name since, which bellperson may lock unhindered.
    pub(super) fn is_superseded(&self) -> bool {
        let own = self.file.as_ref().and_then(|file| identity(file.metadata()));
        identity(self.path.metadata()).is_some_and(|current| Some(current) != own)
    }
}

impl Bellperson {
    /// Opens a file, and first creates it if the folder isn't sticky. bellperson truncates a file whenever
    /// it opens it, so one that we make is dated 1970, to show whether it ever has.
    fn open(&self, name: &str) -> Result<Held> {
        let path = self.folder.join(name);
        if self.folder.metadata().is_ok_and(|folder| folder.mode() & Mode::SVTX.bits() == 0)
            && let Ok(file) = File::create_new(&path)
        {
            let _ = file.set_permissions(Permissions::from_mode(0o666));
            let _ = file.set_modified(UNIX_EPOCH);
        }
        Ok(Held { file: existing(&path)?, path })
    }

    /// An exclusive probe would look like a holder to others.
    fn is_locked(&self, name: &str) -> Result<bool> {
        let path = self.folder.join(name);
        existing(&path)?.map_or(Ok(false), |file| is_busy(&path, file.try_lock_shared()))
    }

    pub(super) fn is_flag_raised(&self) -> Result<bool> {
        self.is_locked(FLAG)
    }

    /// Whether it holds its lock on all the GPUs.
    pub(super) fn is_at_work(&self) -> Result<bool> {
        self.is_locked(ALL_GPUS)
    }

    /// The flag stays raised as long as the file is kept.
    pub(super) fn raise_flag(&self) -> Result<Option<LockFile>> {
        Ok(self.open(FLAG)?.file.filter(|file| file.try_lock().is_ok()))
    }

    /// Whether this is the moment to let it in. On a machine where it has never run, none is.
    pub(super) fn is_gap(&self) -> bool {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let touched = || self.folder.join(ALL_GPUS).metadata()?.modified();
        now.as_millis() % PERIOD_MS < GAP_MS && touched().is_ok_and(|time| time != UNIX_EPOCH)
    }

    /// The locks that keep it off a GPU, unless it is there. A `silent` holder of ours may still have
    /// the GPU's own file.
    pub(super) fn lock(&self, gpu: &str, silent: bool) -> Result<Option<Vec<Held>>> {
        let id = safe(gpu.split_once('-').map_or(gpu, |(_, id)| id)).to_ascii_lowercase();
        let (all, own) = (self.open(ALL_GPUS)?, self.open(&format!("{ALL_GPUS}.{id}"))?);
        let is_taken =
            |held: &Held, attempt: fn(&File) -> std::result::Result<(), TryLockError>| {
                held.file.as_ref().map_or(Ok(false), |file| is_busy(&held.path, attempt(file)))
            };
        let is_taken =
            is_taken(&all, File::try_lock_shared)? || (is_taken(&own, File::try_lock)? && !silent);
        Ok((!is_taken).then(|| vec![all, own]))
    }
}
