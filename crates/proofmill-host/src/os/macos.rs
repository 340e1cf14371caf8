//! What macOS has in place of the calls of `linux.rs`.

use std::{fs::File, io};

/// There is no such signal, so a child outlives a parent that is killed outright.
pub(super) fn die_with_parent() -> io::Result<()> {
    Ok(())
}

/// Apple silicon has one size of page.
pub(crate) fn prefer_huge_pages<T>(_: &mut Vec<T>) {}

/// Whether some process is known to have this file open for writing. Without leases, none is.
pub fn has_writer(_: &File) -> bool {
    false
}

/// Whether a file is in tmpfs, which only Linux has in common use.
pub fn is_in_tmpfs(_: &File) -> bool {
    false
}

/// Returns false: APFS copies on write, so space that is reserved now may still be lacking later.
pub fn preallocate(_: &File, _start: u64, _len: u64) -> io::Result<bool> {
    Ok(false)
}

/// Creates a temporary file that has no name, and that only this user can read. It may reach the disk.
pub fn memory_file(_name: &str) -> io::Result<File> {
    tempfile::tempfile()
}
