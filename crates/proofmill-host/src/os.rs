//! System calls that the standard library lacks.

#![allow(unsafe_code)]

use std::{
    ffi::{CStr, OsStr},
    fs::{File, Metadata},
    io,
    mem::MaybeUninit,
    os::fd::AsRawFd,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    ptr,
};

use rustix::{
    fs::Mode,
    io::{FdFlags, fcntl_setfd},
};

/// The size of a page of host memory, in bytes.
pub fn page_size() -> usize {
    rustix::param::page_size()
}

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

/// The path of the loaded library that contains an address.
pub fn library_containing(address: usize) -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` takes any address. On success it has filled `info`, whose name is terminated.
    let name = unsafe {
        if libc::dladdr(ptr::without_provenance(address), info.as_mut_ptr()) == 0 {
            return None;
        }
        CStr::from_ptr(info.assume_init().dli_fname)
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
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

fn is_local(file: &File) -> bool {
    const EXT4_XFS_BTRFS_ZFS_TMPFS_OVERLAY: [u32; 6] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0x0102_1994, 0x794c_7630];
    rustix::fs::fstatfs(file)
        .is_ok_and(|system| EXT4_XFS_BTRFS_ZFS_TMPFS_OVERLAY.contains(&(system.f_type as u32)))
}
