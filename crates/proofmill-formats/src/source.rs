//! Where an input's bytes come from.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::time::SystemTime;

use zeroize::Zeroizing;

use crate::file_kind::{FileKind, HEAD_BYTES, WASM};
use crate::{Error, ErrorKind, Kind, Result, memory};

/// A pipe is kept in blocks of this size, since a growing vector would leave copies behind.
const PIPE_BLOCK_BYTES: usize = 1 << 20;

/// The limit on JSON and WebAssembly, which are parsed whole.
pub(crate) const MAX_WHOLE_BYTES: u64 = 1 << 30;

/// Bytes that are cleared when dropped, because they may be part of a witness.
pub(crate) type Scratch = Zeroizing<Vec<u8>>;

/// An input, with the name that errors call it by.
///
/// Files are never mapped, so one that shrinks while it is read gives an error, not a signal.
pub struct Source<'a> {
    name: String,
    len: u64,
    storage: Storage<'a>,
}

enum Storage<'a> {
    /// With the time at which it was last written, when it was opened.
    File(File, Option<SystemTime>),
    Blocks(Vec<Scratch>),
    Memory(Box<dyn AsRef<[u8]> + Send + Sync + 'a>),
}

impl Kind {
    /// What a file seems to be.
    pub fn of_source(source: &Source<'_>) -> Result<Self> {
        source.head(&mut Scratch::default()).map(Self::of)
    }
}

/// All of a file's bytes, if it begins like WebAssembly.
pub fn read_wasm(source: &Source<'_>) -> Result<Vec<u8>> {
    source.require(WASM)?;
    if source.len > MAX_WHOLE_BYTES {
        let message = "the file is over WebAssembly's limit of 1 GiB; check the path";
        return Err(source.error(ErrorKind::Malformed, message));
    }
    Ok(std::mem::take(&mut *source.to_vec()?))
}

impl<'a> Source<'a> {
    /// Opens a file, which is read as needed, or a pipe, which is read to its end now.
    ///
    /// A pipe may hold half of the available memory if it begins like a key, a witness or a
    /// constraint system, and 1 GiB otherwise.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let file = File::open(path).map_err(|cause| open_error(&name, &cause))?;
        let metadata = file.metadata().map_err(|cause| read_error(&name, &cause))?;
        let file_type = metadata.file_type();
        let not_a_file = |what| {
            let message = format!("this is {what}, not a file; give the path of the file itself");
            Err(Error::new(ErrorKind::Unreadable, &name, message))
        };
        if file_type.is_file() {
            Self::from_file(name, file)
        } else if file_type.is_fifo() || file.is_terminal() {
            Self::from_pipe(name, file)
        } else if file_type.is_dir() {
            not_a_file("a folder")
        } else {
            not_a_file("a device")
        }
    }

    /// A regular file that is already open.
    pub(crate) fn from_file(name: String, file: File) -> Result<Self> {
        let metadata = file.metadata().map_err(|cause| read_error(&name, &cause))?;
        Ok(Self {
            name,
            len: metadata.len(),
            storage: Storage::File(file, metadata.modified().ok()),
        })
    }

    /// Wraps bytes in memory, owned or borrowed, without copying them.
    pub fn from_bytes(name: impl Into<String>, bytes: impl AsRef<[u8]> + Send + Sync + 'a) -> Self {
        let len = bytes.as_ref().len() as u64;
        Self { name: name.into(), len, storage: Storage::Memory(Box::new(bytes)) }
    }

    fn from_pipe(name: String, pipe: File) -> Result<Self> {
        let mut blocks = Vec::new();
        let (mut len, mut limit) = (0, None);
        loop {
            let mut block = Scratch::new(memory::reserved(&name, PIPE_BLOCK_BYTES)?);
            let read = (&pipe).take(PIPE_BLOCK_BYTES as u64).read_to_end(&mut block);
            let read = read.map_err(|cause| read_error(&name, &cause))?;
            len += read as u64;
            blocks.push(block);
            if read < PIPE_BLOCK_BYTES {
                return Ok(Self { name, len, storage: Storage::Blocks(blocks) });
            }
            let limit = limit.get_or_insert_with(|| pipe_limit(&name, &blocks[0][..HEAD_BYTES]));
            if len > limit.0 {
                return Err(limit.1.clone());
            }
        }
    }

    /// The path as it was given, or the name given to the bytes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// All of its bytes, which are cleared when they are dropped.
    pub fn to_vec(&self) -> Result<Zeroizing<Vec<u8>>> {
        let (mut scratch, len) = (Scratch::default(), self.len as usize);
        if let Storage::Memory(bytes) = &self.storage {
            self.room(&mut scratch, len)?.copy_from_slice((**bytes).as_ref());
        } else {
            self.read(0, len, &mut scratch)?;
        }
        Ok(scratch)
    }

    pub(crate) fn head<'s>(&'s self, scratch: &'s mut Scratch) -> Result<&'s [u8]> {
        self.read(0, self.len.min(HEAD_BYTES as u64) as usize, scratch)
    }

    /// Refuses a file that isn't of this kind.
    pub(crate) fn require(&self, kind: FileKind) -> Result<()> {
        let objection = kind.objection(self.head(&mut Scratch::default())?);
        objection.map_or(Ok(()), |message| Err(self.error(ErrorKind::Mismatch, message)))
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The `len` bytes at `offset`, which the caller has checked against [`Self::len`]. They are
    /// copied to `scratch` unless they are in memory already.
    pub(crate) fn read<'s>(
        &'s self,
        offset: u64,
        len: usize,
        scratch: &'s mut Scratch,
    ) -> Result<&'s [u8]> {
        match &self.storage {
            Storage::Memory(bytes) => Ok(&(**bytes).as_ref()[offset as usize..][..len]),
            Storage::File(file, _) => {
                let buffer = self.room(scratch, len)?;
                file.read_exact_at(buffer, offset).map_err(|cause| match cause.kind() {
                    io::ErrorKind::UnexpectedEof => self.changed(),
                    _ => read_error(&self.name, &cause),
                })?;
                Ok(buffer)
            }
            Storage::Blocks(blocks) => {
                let buffer = self.room(scratch, len)?;
                let mut done = 0;
                while done < len {
                    let position = offset as usize + done;
                    let block = &blocks[position / PIPE_BLOCK_BYTES][position % PIPE_BLOCK_BYTES..];
                    let count = (PIPE_BLOCK_BYTES - position % PIPE_BLOCK_BYTES).min(len - done);
                    buffer[done..done + count].copy_from_slice(&block[..count]);
                    done += count;
                }
                Ok(buffer)
            }
        }
    }

    fn room<'s>(&self, scratch: &'s mut Scratch, len: usize) -> Result<&'s mut [u8]> {
        if scratch.len() < len {
            // Growing in place could move the old contents without clearing them.
            *scratch = Scratch::new(memory::zeroed(&self.name, len)?);
        }
        Ok(&mut scratch[..len])
    }

    pub(crate) fn error(&self, kind: ErrorKind, message: impl Display) -> Error {
        Error::new(kind, &self.name, message)
    }

    /// Refuses a file that has been written since it was opened.
    pub fn require_unchanged(&self) -> Result<()> {
        let Storage::File(file, written) = &self.storage else { return Ok(()) };
        let now = file.metadata().map_err(|cause| read_error(&self.name, &cause))?;
        if (now.len(), now.modified().ok()) == (self.len, *written) {
            Ok(())
        } else {
            Err(self.changed())
        }
    }

    /// The error for a file that contradicts what was read from it earlier.
    pub(crate) fn changed(&self) -> Error {
        self.error(
            ErrorKind::Malformed,
            "the file changed while it was being read; let whatever writes it finish, then retry",
        )
    }
}

impl fmt::Debug for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("name", &self.name).field("len", &self.len).finish()
    }
}

/// The most bytes that a pipe with this beginning may hold, and the error for more.
fn pipe_limit(name: &str, head: &[u8]) -> (u64, Error) {
    let (most, kind, message) = match Kind::of(head) {
        Kind::Zkey | Kind::Wtns | Kind::R1cs | Kind::Params | Kind::Ptau => {
            let most = (proofmill_host::available_bytes().unwrap_or(usize::MAX) / 2) as u64;
            let cause = format!("over {} MiB, which is half of the available memory", most >> 20);
            (most, ErrorKind::OutOfMemory, format!("the pipe holds {cause}; give a file instead"))
        }
        Kind::Foreign(what, way_out) => {
            (0, ErrorKind::Mismatch, format!("what the pipe holds seems to be {what}; {way_out}"))
        }
        _ => {
            let message = "the pipe holds over 1 GiB that is no key, witness or constraint system; check what writes to it";
            (MAX_WHOLE_BYTES, ErrorKind::Malformed, message.into())
        }
    };
    (most, Error::new(kind, name, message))
}

fn open_error(name: &str, cause: &io::Error) -> Error {
    let message = match cause.raw_os_error() {
        Some(libc::EIO | libc::EMFILE | libc::ENFILE | libc::ENOMEM) => {
            return read_error(name, cause);
        }
        Some(libc::ENOENT) => "there is no such file; check the path".to_owned(),
        Some(libc::EACCES) => "permission to read the file is denied; check its mode".to_owned(),
        _ => format!("the file can't be opened: {cause}; check the path"),
    };
    Error::new(ErrorKind::Unreadable, name, message)
}

fn read_error(name: &str, cause: &io::Error) -> Error {
    let message = format!("reading failed: {cause}; check the disk and the system's limits");
    Error::new(ErrorKind::Io, name, message)
}
