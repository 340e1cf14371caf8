//! System calls that the standard library lacks.

use std::{
    ffi::{CStr, OsStr},
    fs::{File, Metadata},
    io,
    mem::MaybeUninit,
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
#[allow(unsafe_code)]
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
