//! Resolving an output's path to a regular file or a stream.

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Output, Role};
use crate::error::write_failure;
use crate::{Error, ErrorKind, Result};

/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

#[derive(Debug)]
pub(super) struct Destination {
    /// The path as the user gave it.
    pub path: PathBuf,
    pub role: Role,
    pub target: Target,
}

#[derive(Debug)]
pub(super) enum Target {
    /// A regular file, which need not exist yet, by an absolute path with no links in it.
    File(PathBuf),
    Stream(Stream),
}

/// An output that is written in place, not replaced.
#[derive(Debug)]
pub(super) enum Stream {
    Stdout,
    Stderr,
    Other(PathBuf),
}

impl Stream {
    /// The standard streams are duplicated, not reopened: that works for sockets too, and shares
    /// a redirected file's position with whatever else the process prints.
    pub(super) fn open(&self) -> io::Result<File> {
        match self {
            Self::Stdout => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Self::Stderr => io::stderr().as_fd().try_clone_to_owned().map(File::from),
            Self::Other(path) => File::options().append(true).open(path),
        }
    }
}

impl Destination {
    pub(super) fn resolve(&Output { path, role }: &Output<'_>) -> Result<Self> {
        let bytes = path.as_os_str().as_bytes();
        if bytes.is_empty() {
            return Err(misuse(Path::new("\"\""), "the output's path is empty"));
        }
        if path.is_dir() || bytes.ends_with(b"/") || bytes.ends_with(b"/.") {
            return Err(misuse(path, "this output is a folder, not a file"));
        }
        let target = follow(path).map_err(|cause| write_failure(path, &cause))?;
        Ok(Self { path: path.to_owned(), role, target })
    }

    /// The regular file that is replaced, unless it is a stream.
    pub(super) fn file(&self) -> Option<&Path> {
        if let Target::File(path) = &self.target { Some(path) } else { None }
    }

    /// Whether this is a regular file that `other` leads to as well.
    pub(super) fn is_file(&self, other: &Path) -> bool {
        let identity = |path| {
            let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
            Some((metadata.dev(), metadata.ino()))
        };
        identity(self.path.as_path()).is_some_and(|own| identity(other) == Some(own))
    }

    /// Whether one output would overwrite the other. A stream can take several outputs in turn.
    pub(super) fn collides(&self, other: &Self) -> bool {
        match (&self.target, &other.target) {
            (Target::Stream(_), Target::Stream(_)) => false,
            (Target::File(own), Target::File(theirs)) if own == theirs => true,
            _ => self.is_file(&other.path),
        }
    }

    pub(super) fn misuse(&self, cause: impl Display) -> Error {
        misuse(&self.path, cause)
    }

    pub(super) fn failure(&self, cause: &io::Error) -> Error {
        write_failure(&self.path, cause)
    }
}

/// Follows links one at a time, because the last may dangle or be an open descriptor.
fn follow(path: &Path) -> io::Result<Target> {
    let descriptors = fs::canonicalize("/dev/fd").ok();
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(io::ErrorKind::NotFound.into());
        };
        let folder = fs::canonicalize(folder)?;
        let resolved = folder.join(name);
        if Some(&folder) == descriptors.as_ref() {
            fs::symlink_metadata(&resolved)?;
            return Ok(Target::Stream(match name.as_bytes() {
                b"1" => Stream::Stdout,
                b"2" => Stream::Stderr,
                _ => Stream::Other(resolved),
            }));
        }
        match fs::symlink_metadata(&resolved) {
            Ok(metadata) if metadata.is_symlink() => path = folder.join(fs::read_link(resolved)?),
            Ok(metadata) if !metadata.is_file() => {
                return Ok(Target::Stream(Stream::Other(resolved)));
            }
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            _ => return Ok(Target::File(resolved)),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

fn misuse(path: &Path, cause: impl Display) -> Error {
    Error::new(ErrorKind::Usage, path.display(), format_args!("{cause}; give it a file of its own"))
}
