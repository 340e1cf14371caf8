//! The calls that only Linux has. `macos.rs` stands in for those that are needed outside the service.

use std::{
    fs::{self, File},
    io,
    os::fd::AsRawFd,
};

use rustix::{
    fs::{FallocateFlags, MemfdFlags, SealFlags, fcntl_add_seals, memfd_create},
    io::Errno,
    process::{Signal, set_parent_process_death_signal},
};

/// Runs this program again, even if its file has been replaced or deleted.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

/// Sets the name that `top` shows.
pub fn set_process_name(name: &str) {
    let _ = fs::write("/proc/self/comm", name);
}

/// Has this process killed when the thread that started it ends. It may be called between fork and exec.
pub(super) fn die_with_parent() -> io::Result<()> {
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// Asks for huge pages behind the whole ones in a vector's allocation. A kernel that refuses uses small pages.
pub(crate) fn prefer_huge_pages<T>(vector: &mut Vec<T>) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = vector.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let whole =
        (vector.capacity() * size_of::<T>()).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: the range is within the allocation, and this advice changes no contents.
        unsafe { libc::madvise(start.add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
    }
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

/// Allocates disk space for a range of a file. Returns false if the file system can't.
pub fn preallocate(file: &File, start: u64, len: u64) -> io::Result<bool> {
    let allocate = || rustix::fs::fallocate(file, FallocateFlags::empty(), start, len);
    match rustix::io::retry_on_intr(allocate) {
        Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL) => Ok(false),
        outcome => Ok(outcome.map(|()| true)?),
    }
}

/// Creates a file that exists only in memory, and can be [sealed](seal).
pub fn memory_file(name: &str) -> io::Result<File> {
    Ok(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into())
}

/// Forbids every process to change or resize a [`memory_file`].
pub fn seal(file: &File) -> io::Result<()> {
    Ok(fcntl_add_seals(file, SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW)?)
}
