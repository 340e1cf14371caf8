//! Telling whether a key or a generator has changed, or is still being written.
//!
//! A file that is overwritten in place is for a while a mix of two, which can pass every check and yet fail
//! valid inputs. So an input is blamed only by a file that has settled: nothing has written to it for a
//! while, and nothing is known to have it open for writing.

use std::{
    fs::{self, File, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use crate::failure::{Code, Failure};

/// How long a file must have been left alone. No file system keeps its times more coarsely.
const QUIET: Duration = Duration::from_secs(2);

/// It changes whenever a file is written or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) bytes: u64,
    inode: (u64, u64),
    changed: SystemTime,
}

fn has_writer(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| proofmill_host::has_writer(&file))
}

impl Stamp {
    /// Only a regular file has one: opening a pipe would wait for ever.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok().filter(Metadata::is_file)?;
        let changed =
            UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        Some(Self { bytes: file.len(), inode: (file.dev(), file.ino()), changed })
    }

    /// How much longer the file must be left alone. By a file server's clock it may be from the future.
    fn rest_of_quiet(self) -> Duration {
        QUIET.saturating_sub(self.changed.elapsed().unwrap_or_default())
    }

    /// Whether this version of the file has settled already.
    pub(crate) fn is_settled(self, path: &Path) -> bool {
        self.rest_of_quiet().is_zero() && !has_writer(path)
    }

    /// Blocks until this version could have settled, and says whether it has.
    pub(crate) fn settles(self, path: &Path) -> bool {
        thread::sleep(self.rest_of_quiet());
        Self::of(path) == Some(self) && !has_writer(path)
    }
}

/// The failure of a request that met a file which then changed, or hasn't settled.
pub(crate) fn unsettled(path: &Path) -> Failure {
    Code::CircuitUnavailable.because(format_args!(
        "{:?} is being written, or was changed or removed meanwhile; send the request again",
        path.file_name().unwrap_or_default()
    ))
}
