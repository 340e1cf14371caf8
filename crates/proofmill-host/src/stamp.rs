//! Telling whether a key or a generator has changed, or is still being written.
//!
//! While a file is overwritten in place it is a mix of two versions, which can pass every check and yet
//! reject valid inputs. So a failure is blamed on the input only if the file has settled: it hasn't been
//! written for `QUIET_PERIOD`, and no process is known to have it open for writing.

use std::{
    fs::{self, File, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

/// How long a file must go unmodified. No file system has coarser timestamps than this.
const QUIET_PERIOD: Duration = Duration::from_secs(2);

/// Linux takes timestamps from a clock that ticks at least every 10 ms.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// A file's version, which changes whenever the file is written or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The file's size.
    pub bytes: u64,
    inode: (u64, u64),
    changed: SystemTime,
}

fn has_writer(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| crate::os::has_writer(&file))
}

impl Stamp {
    /// Returns `None` for anything but a regular file, since opening a pipe could block for ever.
    pub fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok().filter(Metadata::is_file)?;
        let changed =
            UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        Some(Self { bytes: file.len(), inode: (file.dev(), file.ino()), changed })
    }

    /// The rest of the quiet period. With a file server's clock skew, `changed` may be in the future.
    fn time_to_settle(self) -> Duration {
        QUIET_PERIOD.saturating_sub(self.changed.elapsed().unwrap_or_default())
    }

    /// Whether this version of the file has settled already.
    pub fn is_settled(self, path: &Path) -> bool {
        self.time_to_settle().is_zero() && !has_writer(path)
    }

    /// Blocks until this version could have settled, and says whether it has.
    pub fn settles(self, path: &Path) -> bool {
        thread::sleep(self.time_to_settle());
        Self::of(path) == Some(self) && !has_writer(path)
    }

    /// Blocks until any further write is sure to change the stamp, and says whether the file is still this
    /// version, with no writer. Only then may its contents be cached under the stamp.
    pub fn identifies(self, path: &Path) -> bool {
        let since_epoch = self.changed.duration_since(UNIX_EPOCH).unwrap_or_default();
        let tick = if since_epoch.subsec_nanos() == 0 { QUIET_PERIOD } else { CLOCK_TICK };
        thread::sleep(tick.saturating_sub(self.changed.elapsed().unwrap_or_default()));
        Self::of(path) == Some(self) && !has_writer(path)
    }
}
