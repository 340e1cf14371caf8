//! The trailer that marks a development key, which unlike a ceremony's key may be overwritten.
//!
//! The mark follows the key's contents, where snarkjs, rapidsnark and bellperson don't read. It is a list of
//! records, each a SHA-256 digest and a 32-byte label that includes the format's version. The first digest is
//! of the key's first bytes, whose points are unique to that key. So the mark stops matching if another key
//! is written over this one, or a contribution changes it. Each later digest is of a companion: a file that
//! was written together with the key.

use std::io::{self, Read, Write};

use sha2::{Digest as _, Sha256};

use crate::source::Scratch;
use crate::{Result, Source};

const KEY_LABEL: &[u8; 32] = b"proofmill development key, v1\0\0\0";
const COMPANION_LABEL: &[u8; 32] = b"proofmill wrote this beside, v1\0";
const RECORD_BYTES: usize = 64;
/// The headers of all kinds of key end within this many bytes.
const HEAD_BYTES: usize = 4096;
const MAX_RECORDS: usize = 8;

pub(crate) type Digest = [u8; 32];

/// A writer that keeps a copy of the first `HEAD_BYTES` bytes.
struct KeepingHead<'a> {
    out: &'a mut dyn Write,
    head: Vec<u8>,
}

impl Write for KeepingHead<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.head.extend(&bytes[..written.min(HEAD_BYTES - self.head.len())]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Writes a key with `write`, and then marks it as one for development.
pub fn write_marked(
    out: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut key = KeepingHead { out, head: Vec::new() };
    write(&mut key)?;
    key.out.write_all(&[&Sha256::digest(key.head)[..], KEY_LABEL].concat())
}

/// Adds the record of a companion to the end of a marked key.
pub(crate) fn write_companion(out: &mut dyn Write, companion: &Digest) -> io::Result<()> {
    out.write_all([*companion, *COMPANION_LABEL].as_flattened())
}

pub(crate) fn digest_of(mut file: impl Read) -> io::Result<Digest> {
    let mut hasher = Sha256::new();
    io::copy(&mut file, &mut hasher).map(|_| hasher.finalize().into())
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Absent,
    /// The mark belongs to a different key than the one that the file begins with.
    Foreign,
    /// A development key, with the digests of its companions.
    Own(Vec<Digest>),
}

impl Mark {
    pub(crate) fn of(key: &Source<'_>) -> Result<Self> {
        let (mut companions, mut end) = (Vec::new(), key.len());
        while end >= RECORD_BYTES as u64 && companions.len() < MAX_RECORDS {
            end -= RECORD_BYTES as u64;
            let record = key.read(end, RECORD_BYTES, &mut Scratch::default())?.to_vec();
            let (&digest, label) = record.split_first_chunk().expect("a record was read");
            if label == KEY_LABEL {
                let len = end.min(HEAD_BYTES as u64) as usize;
                let is_own =
                    Sha256::digest(key.read(0, len, &mut Scratch::default())?)[..] == digest;
                return Ok(if is_own { Self::Own(companions) } else { Self::Foreign });
            } else if label != COMPANION_LABEL {
                break;
            }
            companions.push(digest);
        }
        Ok(Self::Absent)
    }
}
