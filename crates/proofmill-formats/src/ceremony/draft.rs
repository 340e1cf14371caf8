//! A ceremony's output while it is written. Each part goes to its own offset, so threads may write at once,
//! and a job that is run again overwrites what it wrote before.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::{ArrayOut, Hash, Piece, PointArray, arrays::Form};
use crate::container::{ContainerWriter, Format};
use crate::error::write_failure;
use crate::section::{Section, SectionId};
use crate::source::Scratch;
use crate::{Error, Result, Source};

const COPIED_AT_ONCE: usize = 1 << 20;

/// A temporary file, from [`Outputs::write_drafts`](crate::output::Outputs::write_drafts).
pub struct Draft<'f> {
    pub(crate) file: &'f File,
    /// The output that it will become.
    pub(crate) path: &'f Path,
    /// Once this is true, every write fails.
    pub(crate) is_cancelled: &'f (dyn Fn() -> bool + Sync),
}

impl Draft<'_> {
    pub(super) fn failure(&self, cause: &io::Error) -> Error {
        write_failure(self.path, cause)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if (self.is_cancelled)() {
            Err(io::Error::other("the job was cancelled"))
        } else {
            self.file.write_all_at(bytes, offset)
        }
    }

    pub(super) fn put(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.write_at(offset, bytes).map_err(|cause| self.failure(&cause))
    }

    /// Writes a piece of an array.
    pub fn write(&self, piece: Piece) -> Result<()> {
        self.put(piece.offset, &piece.bytes)
    }

    pub(super) fn copy_section(&self, from: &Section, to: u64) -> Result<()> {
        let mut scratch = Scratch::default();
        (0..from.len()).step_by(COPIED_AT_ONCE).try_for_each(|offset| {
            let len = (from.len() - offset).min(COPIED_AT_ONCE as u64) as usize;
            self.put(to + offset, from.read(offset, len, &mut scratch)?)
        })
    }

    /// Fills the start of an array with the bytes of another in the same encoding, unchecked.
    pub fn copy(&self, from: &PointArray, to: &ArrayOut) -> Result<()> {
        assert!(
            from.len() <= to.len
                && (from.form.size, from.form.encoding) == (to.form.size, to.form.encoding)
        );
        self.copy_section(&from.section, to.offset)
    }

    /// Writes a whole file from its start.
    pub fn write_whole(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let mut out = BufWriter::new(Cursor { draft: self, offset: 0 });
        write(&mut out).and_then(|()| out.flush()).map_err(|cause| self.failure(&cause))
    }

    /// Completes a Groth16 key that was written whole, and so ends in an empty transcript.
    pub fn set_circuit_hash(&self, hash: &Hash) -> Result<()> {
        self.put(self.reopen()?.len() - 4 - hash.0.len() as u64, &hash.0)
    }

    /// What has been written so far, for reading.
    pub fn reopen(&self) -> Result<Source<'static>> {
        Source::from_file(
            self.path.display().to_string(),
            self.file.try_clone().map_err(|cause| self.failure(&cause))?,
        )
    }
}

/// Lays a draft out from its start. It writes headers, and leaves room for arrays.
pub(super) struct Cursor<'d> {
    pub(super) draft: &'d Draft<'d>,
    pub(super) offset: u64,
}

impl Write for Cursor<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.draft.write_at(self.offset, bytes)?;
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'d> Cursor<'d> {
    pub(super) fn new(draft: &'d Draft<'d>) -> Self {
        Self { draft, offset: 0 }
    }

    pub(super) fn container(draft: &'d Draft<'d>, format: &Format, sections: u32) -> Result<Self> {
        let mut cursor = Self::new(draft);
        ContainerWriter::begin(&mut cursor, format, sections)
            .map_err(|cause| draft.failure(&cause))?;
        Ok(cursor)
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(|cause| self.draft.failure(&cause))
    }

    /// Writes a section's header, and returns the offset of the room that it leaves.
    pub(super) fn room(&mut self, id: SectionId, len: u64) -> Result<u64> {
        let draft = self.draft;
        ContainerWriter { out: &mut *self }
            .begin_section(id, len as usize)
            .map_err(|cause| draft.failure(&cause))?;
        self.offset += len;
        Ok(self.offset - len)
    }

    pub(super) fn section(&mut self, id: SectionId, payload: &[u8]) -> Result<()> {
        let offset = self.room(id, payload.len() as u64)?;
        self.draft.put(offset, payload)
    }

    /// Room for points, which are a section of their own if the ID has a number.
    pub(super) fn array(&mut self, id: SectionId, form: Form, len: usize) -> Result<ArrayOut> {
        if id.number > 0 {
            self.room(id, form.bytes(len))?;
        } else {
            self.offset += form.bytes(len);
        }
        Ok(ArrayOut { id, offset: self.offset - form.bytes(len), form, len })
    }
}
