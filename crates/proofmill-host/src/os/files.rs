//! Files, and the file systems that hold them.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::Mode,
    io::{FdFlags, fcntl_setfd},
};

/// Opens a file for reading, without blocking even if it is a pipe.
pub fn open_nonblocking(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Opens a regular file for reading, without following a link or blocking. Returns `None` if the
/// path names anything else.
pub fn open_regular(path: &Path) -> io::Result<Option<File>> {
    if !path.symlink_metadata()?.is_file() {
        return Ok(None);
    }
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    Ok(file.metadata()?.is_file().then_some(file))
}

/// Whether a folder has the sticky bit, as `/tmp` does.
pub fn is_sticky(folder: &Metadata) -> bool {
    Mode::from_raw_mode(folder.mode() as _).contains(Mode::SVTX)
}

/// Clears close-on-exec, so that the programs that this process runs inherit the file and its locks.
pub fn inherit_across_exec(file: &File) -> io::Result<()> {
    Ok(fcntl_setfd(file, FdFlags::empty())?)
}

/// The room that is left on a folder's file system, or `None` if that has no fixed size.
pub fn free_bytes(folder: &Path) -> io::Result<Option<u64>> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok((disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize)))
}

/// Waits until a read wouldn't block, and returns false if the timeout came first.
pub fn wait_readable(file: &File, timeout: Duration) -> io::Result<bool> {
    let timeout = timeout.try_into().map_err(io::Error::other)?;
    Ok(poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&timeout))? > 0)
}
