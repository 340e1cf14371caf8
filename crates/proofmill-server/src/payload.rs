//! A request's body or a computed witness, in memory that another process can map.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::Arc,
};

use memmap2::{Mmap, MmapOptions};
use proofmill_host::os;
use sha2::{Digest, Sha256};

use crate::system::blocking;

/// What a client sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyType {
    Witness,
    Input,
}

impl BodyType {
    pub(crate) const ALL: [Self; 2] = [Self::Witness, Self::Input];

    pub(crate) fn media_type(self) -> &'static str {
        match self {
            Self::Witness => "application/octet-stream",
            Self::Input => "application/json",
        }
    }

    pub(crate) fn named(media_type: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|form| form.media_type() == media_type)
    }

    /// Of a file's contents. Whatever isn't JSON is best explained by the reader of witnesses.
    pub fn of(contents: &[u8]) -> Self {
        let first = contents.iter().find(|byte| byte.is_ascii_graphic());
        if first == Some(&b'{') { Self::Input } else { Self::Witness }
    }
}

/// A payload that is still being written.
pub(crate) struct PayloadWriter {
    file: File,
    pub(crate) len: u64,
}

impl PayloadWriter {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { file: os::memory_file("witness")?, len: 0 })
    }

    pub(crate) fn seal(self) -> io::Result<Payload> {
        Payload::sealed(self.file.into())
    }
}

impl Write for PayloadWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&written| self.len += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Bytes that no process can change any more. Clones share them.
#[derive(Clone)]
pub(crate) struct Payload {
    file: Arc<File>,
    pub(crate) len: u64,
}

impl Payload {
    /// Takes a file in memory, which may have been sealed before.
    pub(crate) fn sealed(file: OwnedFd) -> io::Result<Self> {
        let file = File::from(file);
        os::seal(&file)?;
        Ok(Self { len: file.metadata()?.len(), file: file.into() })
    }

    /// One call maps every page, which costs far less than a fault for each.
    #[allow(unsafe_code)]
    pub(crate) fn map(&self) -> io::Result<Mmap> {
        // SAFETY: the kernel has sealed the file against writing and shrinking, by any process.
        unsafe { MmapOptions::new().populate().map_copy_read_only(&*self.file) }
    }

    /// Its SHA-256, in hexadecimal.
    pub(crate) async fn digest(&self) -> io::Result<String> {
        let payload = self.clone();
        blocking(move || Ok(format!("{:x}", Sha256::digest(payload.map()?)))).await
    }
}

impl AsFd for Payload {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
