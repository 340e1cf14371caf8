//! Whether a file is still being written.

use std::{fs::File, io, os::fd::AsRawFd};

/// From `asm-generic/fcntl.h`. The `libc` crate lacks it.
const F_SETSIG: libc::c_int = 10;

/// Whether some process is known to have this file open for writing. Linux then refuses a read
/// lease (fcntl(2)). Only the file's owner and root may take a lease, so for other users this is
/// false.
#[allow(unsafe_code)]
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
