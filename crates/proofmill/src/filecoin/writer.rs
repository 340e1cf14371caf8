//! Writing parts of one large file from many threads.

use std::{fs::File, io, os::unix::fs::FileExt};

use memmap2::{Advice, MmapOptions};

const TMPFS: u64 = 0x0102_1994;
/// Below this, mapping costs more than taking turns.
const LEAST_MAPPED: usize = 256 << 10;

pub(super) struct Writer<'a> {
    file: &'a File,
    /// Writes to one file in tmpfs take turns, and faults in its mappings don't.
    maps: bool,
}

impl<'a> Writer<'a> {
    /// The file is new, and nobody else knows its name.
    pub(super) fn new(file: &'a File, len: u64) -> io::Result<Self> {
        file.set_len(len)?;
        Ok(Self {
            file,
            maps: rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type as u64 == TMPFS),
        })
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if self.maps && bytes.len() >= LEAST_MAPPED && self.write_mapped(offset, bytes).is_ok() {
            return Ok(());
        }
        self.file.write_all_at(bytes, offset)
    }

    #[allow(unsafe_code)]
    fn write_mapped(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        // SAFETY: the range is within the file, which nothing shortens, and no other thread writes it.
        let mut window =
            unsafe { MmapOptions::new().offset(offset).len(bytes.len()).map_mut(self.file) }?;
        // With the pages in place, a full disk is an error here and not a signal later.
        window.advise(Advice::PopulateWrite)?;
        window.copy_from_slice(bytes);
        Ok(())
    }
}
