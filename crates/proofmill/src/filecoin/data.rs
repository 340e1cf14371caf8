//! The bytes of a sector or a payload, a chunk at a time, and Fr32 padding.

use std::{
    fs::{File, Metadata},
    io::{self, Read, Seek},
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use parking_lot::Mutex;
use proofmill_formats::ErrorKind;
use proofmill_host::os::wait_readable;

use crate::{Cancellation, Error, Result, Source};

enum Storage<'a> {
    /// The bytes in this range of a regular file, which any thread reads at any place.
    File(File, std::ops::Range<u64>),
    Pipe(File),
    Reader(Mutex<Box<dyn Read + Send + 'a>>),
}

/// A file, or a stream whose length needn't be known.
pub struct Data<'a> {
    pub(super) name: String,
    storage: Storage<'a>,
}

pub(super) fn read_failure(name: &str, cause: &io::Error) -> Error {
    let message = match cause.kind() {
        io::ErrorKind::UnexpectedEof => {
            "it shrank while it was read; try again once nothing changes it".into()
        }
        _ => format!("it can't be read: {cause}; check the path and the disk"),
    };
    proofmill_formats::Error::new(ErrorKind::Io, name, message).into()
}

pub(super) fn open(path: &Path) -> Result<File> {
    // `Source` has the words for a path that is missing, forbidden or a folder.
    let explain = |cause| {
        Source::open(path).map_or_else(Error::from, |source| read_failure(source.name(), &cause))
    };
    File::open(path)
        .and_then(
            |file| if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(file) },
        )
        .map_err(explain)
}

/// A pipe whose reads end when a job is cancelled.
struct Polled<'a>(&'a File, &'a Cancellation);

impl Read for Polled<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while !wait_readable(self.0, std::time::Duration::from_millis(20))? {
            self.1.check().map_err(io::Error::other)?;
        }
        self.0.read(bytes)
    }
}

fn fill(mut from: impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut len = 0;
    while len < buffer.len() {
        match from.read(&mut buffer[len..]) {
            Ok(0) => break,
            Ok(count) => len += count,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(len)
}

impl<'a> Data<'a> {
    /// Opens a file, a pipe or a device.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_file(path.as_ref().display().to_string(), open(path.as_ref())?)
    }

    /// The rest of an open file, such as standard input.
    pub fn from_file(name: impl Into<String>, mut file: File) -> Result<Self> {
        let name = name.into();
        let metadata = file.metadata().map_err(|cause| read_failure(&name, &cause))?;
        // Files that the kernel makes up say that they are empty.
        let storage = match file.stream_position() {
            Ok(start) if metadata.is_file() && start < metadata.len() => {
                Storage::File(file, start..metadata.len())
            }
            _ => Storage::Pipe(file),
        };
        Ok(Self { name, storage })
    }

    /// Any stream.
    pub fn from_reader(name: impl Into<String>, reader: impl Read + Send + 'a) -> Self {
        Self { name: name.into(), storage: Storage::Reader(Mutex::new(Box::new(reader))) }
    }

    pub(super) fn start_of(name: &str, file: File, len: u64) -> Self {
        Self { name: name.into(), storage: Storage::File(file, 0..len) }
    }

    pub(super) fn is_at(&self, path: &Path) -> bool {
        let identity = |metadata: io::Result<Metadata>| {
            metadata.ok().map(|metadata| (metadata.dev(), metadata.ino()))
        };
        matches!(&self.storage, Storage::File(file, _) | Storage::Pipe(file) if identity(file.metadata()) == identity(path.metadata()))
    }

    /// Its length, unless it is a stream.
    pub(super) fn known_len(&self) -> Option<u64> {
        if let Storage::File(_, range) = &self.storage {
            Some(range.end - range.start)
        } else {
            None
        }
    }

    /// Fills a buffer as far as the data goes. A stream's callers take turns, and go in order.
    pub(super) fn read(
        &self,
        offset: u64,
        buffer: &mut [u8],
        cancellation: &Cancellation,
    ) -> Result<usize> {
        let outcome = match &self.storage {
            Storage::File(file, range) => {
                let len = (range.end - range.start).saturating_sub(offset).min(buffer.len() as u64)
                    as usize;
                file.read_exact_at(&mut buffer[..len], range.start + offset).map(|()| len)
            }
            Storage::Pipe(file) => fill(Polled(file, cancellation), buffer),
            Storage::Reader(reader) => fill(&mut *reader.lock(), buffer),
        };
        cancellation.check()?;
        outcome.map_err(|cause| read_failure(&self.name, &cause))
    }
}

/// Whether the top two bits of every whole leaf are clear, as Fr32 padding leaves them.
pub(super) fn is_fr32(leaves: &[u8]) -> bool {
    leaves.as_chunks::<32>().0.iter().fold(0, |bits, leaf| bits | leaf[31]) < 0x40
}

/// Spreads each 127 of the first `len` bytes over four leaves of 254 bits, and returns the new length.
/// Going backwards, no block is overwritten before it is read.
pub(super) fn pad_in_place(buffer: &mut [u8], len: usize) -> usize {
    let blocks = len.div_ceil(127);
    buffer[len..128 * blocks].fill(0);
    for block in (0..blocks).rev() {
        let (words, _) = buffer[127 * block..][..128].as_chunks();
        let words: [u64; 16] = std::array::from_fn(|i| u64::from_le_bytes(words[i]));
        // Leaf k starts 2k bits before word 4k. The 128th byte is the next block's, and is masked away.
        for (i, out) in buffer[128 * block..][..128].as_chunks_mut().0.iter_mut().enumerate() {
            let shift = 2 * (i / 4);
            let word = if shift == 0 {
                words[i]
            } else {
                words[i] << shift | words[i - 1] >> (64 - shift)
            };
            *out = (if i % 4 == 3 { word & u64::MAX >> 2 } else { word }).to_le_bytes();
        }
    }
    128 * blocks
}
