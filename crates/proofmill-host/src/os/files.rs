//! Files, and the file systems that hold them.

use std::{
    fs::{File, Metadata},
    io,
    os::fd::AsRawFd,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{FallocateFlags, MemfdFlags, Mode, SealFlags, fcntl_add_seals, memfd_create},
    io::{Errno, FdFlags, fcntl_setfd},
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
    folder.mode() & Mode::SVTX.bits() != 0
}

/// Clears close-on-exec, so that the programs that this process runs inherit the file and its locks.
pub fn inherit_across_exec(file: &File) -> io::Result<()> {
    Ok(fcntl_setfd(file, FdFlags::empty())?)
}

/// From `asm-generic/fcntl.h`. The `libc` crate lacks it.
const F_SETSIG: libc::c_int = 10;

/// Whether some process is known to have this file open for writing. Linux then refuses a read
/// lease (fcntl(2)). Only the file's owner and root may take a lease, so for other users this is
/// false.
pub fn has_writer(file: &File) -> bool {
    // SAFETY: the descriptor is open, and these commands take an integer.
    let control =
        |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
    // A writer that opens the file during the lease raises a signal. The default, SIGIO, would end
    // the process, and SIGURG is ignored.
    if control(F_SETSIG, libc::SIGURG) != 0 {
        return false;
    }
    if control(libc::F_SETLEASE, libc::F_RDLCK) == 0 {
        control(libc::F_SETLEASE, libc::F_UNLCK);
        return false;
    }
    // A network file system also refuses whenever its server has granted no delegation.
    io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock && is_local(file)
}

const TMPFS: u32 = 0x0102_1994;

/// The magic number of a file's file system (statfs(2)).
fn file_system(file: &File) -> Option<u32> {
    Some(rustix::fs::fstatfs(file).ok()?.f_type as u32)
}

fn is_local(file: &File) -> bool {
    const EXT4_XFS_BTRFS_ZFS_TMPFS_OVERLAY: [u32; 6] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, TMPFS, 0x794c_7630];
    file_system(file).is_some_and(|magic| EXT4_XFS_BTRFS_ZFS_TMPFS_OVERLAY.contains(&magic))
}

/// Whether a file is in tmpfs.
pub fn is_in_tmpfs(file: &File) -> bool {
    file_system(file) == Some(TMPFS)
}

/// The room that is left on a folder's file system, or `None` if that has no fixed size.
pub fn free_bytes(folder: &Path) -> io::Result<Option<u64>> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok((disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize)))
}

/// Allocates disk space for a range of a file. Returns false if the file system can't.
pub fn preallocate(file: &File, start: u64, len: u64) -> io::Result<bool> {
    let allocate = || rustix::fs::fallocate(file, FallocateFlags::empty(), start, len);
    match rustix::io::retry_on_intr(allocate) {
        Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL) => Ok(false),
        outcome => Ok(outcome.map(|()| true)?),
    }
}

/// Waits until a read wouldn't block, and returns false if the timeout came first.
pub fn wait_readable(file: &File, timeout: Duration) -> io::Result<bool> {
    let timeout = timeout.try_into().map_err(io::Error::other)?;
    Ok(poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&timeout))? > 0)
}

/// Creates a file that exists only in memory, and can be [sealed](seal).
pub fn memory_file(name: &str) -> io::Result<File> {
    Ok(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into())
}

/// Forbids every process to change or resize a [`memory_file`].
pub fn seal(file: &File) -> io::Result<()> {
    Ok(fcntl_add_seals(file, SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW)?)
}
