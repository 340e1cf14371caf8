//! Writing parts of one large file from many threads.

use std::{fs::File, io, os::unix::fs::FileExt};

use memmap2::MmapOptions;
use proofmill_host::os;

use crate::Cancellation;

/// Below this, mapping costs more than taking turns.
const MIN_MAPPED: usize = 256 << 10;
/// In tmpfs this much takes about 30 ms, between which a job can be cancelled.
const RESERVED_AT_ONCE: u64 = 256 << 20;

pub(super) struct Writer<'a> {
    file: &'a File,
    /// Writes to one file in tmpfs take turns, and faults in its mappings don't.
    maps: bool,
}

/// Takes a file's room now, so that a full disk shows before any work. Not every file system can.
fn reserve(file: &File, len: u64, cancellation: &Cancellation) -> io::Result<bool> {
    let mut start = 0;
    while start < len && cancellation.check().is_ok() {
        let step = RESERVED_AT_ONCE.min(len - start);
        if !os::preallocate(file, start, step)? {
            break;
        }
        start += step;
    }
    Ok(start == len)
}

impl<'a> Writer<'a> {
    /// The file is new, and nobody else knows its name.
    pub(super) fn new(file: &'a File, len: u64, cancellation: &Cancellation) -> io::Result<Self> {
        file.set_len(len)?;
        Ok(Self { file, maps: reserve(file, len, cancellation)? && os::is_in_tmpfs(file) })
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if self.maps && bytes.len() >= MIN_MAPPED && self.write_mapped(offset, bytes).is_ok() {
            return Ok(());
        }
        self.file.write_all_at(bytes, offset)
    }

    #[allow(unsafe_code)]
    fn write_mapped(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        // SAFETY: the range is within the file, which nothing shortens, and no other thread writes it.
        // Its pages are reserved, so a full disk raises no signal.
        let mut window =
            unsafe { MmapOptions::new().offset(offset).len(bytes.len()).map_mut(self.file) }?;
        window.copy_from_slice(bytes);
        Ok(())
    }
}
