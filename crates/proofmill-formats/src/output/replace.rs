//! Replacing one regular file atomically, in a way that can be undone.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempPath};

/// Checks that `path` can be replaced, leaving nothing on disk.
pub(super) fn check_writable(path: &Path) -> io::Result<()> {
    // A rename would bypass a read-only file's permissions, so test them explicitly.
    unless_absent(File::options().write(true).open(path))?;
    temporary_beside(path, false).map(drop)
}

/// New contents, safely on disk beside their destination. Dropping it deletes them.
pub(super) struct Staged<'p> {
    path: &'p Path,
    temporary: TempPath,
}

impl<'p> Staged<'p> {
    pub(super) fn write(
        path: &'p Path,
        is_secret: bool,
        fill: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<Self> {
        let temporary = temporary_beside(path, is_secret)?;
        fill(temporary.as_file())?;
        Self::of(path, temporary)
    }

    /// Takes a file from [`temporary_beside`] that has been filled.
    pub(super) fn of(path: &'p Path, temporary: NamedTempFile) -> io::Result<Self> {
        temporary.as_file().sync_all()?;
        Ok(Self { path, temporary: temporary.into_temp_path() })
    }

    pub(super) fn open(&self) -> io::Result<File> {
        File::open(&self.temporary)
    }

    pub(super) fn install(self) -> io::Result<Installed> {
        let previous = unless_absent(back_up(self.path))?;
        self.temporary.persist(self.path)?;
        Ok(Installed { path: self.path.into(), previous, kept: false })
    }
}

/// New contents in their place. Dropping it restores what was there before.
pub(super) struct Installed {
    path: PathBuf,
    previous: Option<TempPath>,
    kept: bool,
}

impl Installed {
    pub(super) fn keep(mut self) {
        self.kept = true;
        self.previous = None;
        // The file is whole either way, and not every file system can sync a folder.
        let _ = File::open(folder(&self.path)).and_then(|folder| folder.sync_all());
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        // Errors are ignored here: the failure that caused the rollback is the one to report.
        if let Some(previous) = self.previous.take() {
            if let Err(mut failed) = previous.persist(&self.path) {
                // The backup is now the only copy of the old contents.
                failed.path.disable_cleanup(true);
            }
        } else if !self.kept {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().expect("a resolved file is in a folder")
}

fn temporary_names() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".proofmill-").suffix(".tmp");
    builder
}

/// An empty file with the mode, and if allowed the owner, that `path` should end up with.
pub(super) fn temporary_beside(path: &Path, is_secret: bool) -> io::Result<NamedTempFile> {
    let Some(old) = unless_absent(fs::metadata(path))? else {
        return temporary_names()
            .permissions(Permissions::from_mode(if is_secret { 0o600 } else { 0o666 }))
            .tempfile_in(folder(path));
    };
    let temporary = temporary_names().tempfile_in(folder(path))?;
    let file = temporary.as_file();
    // Only root may change a file's owner, but anyone may set one of their own groups.
    let _ = fchown(file, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(file, None, Some(old.gid())));
    // A secret keeps a temporary file's mode of 0600. Some file systems have one mode for all files, and
    // refuse to set even that.
    if !is_secret && file.metadata()?.permissions() != old.permissions() {
        file.set_permissions(old.permissions())?;
    }
    Ok(temporary)
}

/// Gives a file the first free name of `NAME.old1.EXTENSION`, `NAME.old2.EXTENSION` and so on, beside its own.
pub(super) fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let mut backup = back_up(path)?;
    for number in 1u64.. {
        let mut ending = OsString::from(format!("old{number}"));
        ending.extend(path.extension().into_iter().flat_map(|extension| [".".as_ref(), extension]));
        let aside = path.with_extension(ending);
        match backup.persist_noclobber(&aside) {
            Ok(()) => return Ok(aside),
            Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => backup = taken.path,
            Err(failed) => return Err(failed.error),
        }
    }
    unreachable!("no folder has that many files")
}

/// A second name for `path`'s contents, or a copy where the file system has no hard links.
fn back_up(path: &Path) -> io::Result<TempPath> {
    match temporary_names().make_in(folder(path), |link| fs::hard_link(path, link)) {
        Ok(link) => Ok(link.into_temp_path()),
        Err(_) => {
            let mut old = File::open(path)?;
            let mut copy = temporary_beside(path, false)?;
            io::copy(&mut old, copy.as_file_mut())?;
            Ok(copy.into_temp_path())
        }
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
