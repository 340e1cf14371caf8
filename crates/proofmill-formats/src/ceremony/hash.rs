//! The hashes that identify circuits, challenges and contributions.

use std::{fmt, str::FromStr};

use crate::{Result, section::Section};

/// A BLAKE2b-512 digest. It is shown as 128 hexadecimal digits, or with `{:#}` in snarkjs's four lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Hash(pub [u8; 64]);

impl Hash {
    pub(crate) fn take(section: &mut Section) -> Result<Self> {
        Ok(Self(section.take(64)?.try_into().expect("that many were taken")))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !f.alternate() {
            return f.write_str(&hex::encode(self.0));
        }
        let line = |line: &[u8]| {
            format!("\t\t{}", Vec::from_iter(line.chunks(4).map(hex::encode)).join(" "))
        };
        f.write_str(&Vec::from_iter(self.0.chunks(16).map(line)).join("\n"))
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hash({self})")
    }
}

/// Text that isn't a [`Hash`](struct@Hash).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a hash has 128 hexadecimal digits; give all four lines of it, in quotes")]
pub struct NotAHash;

impl FromStr for Hash {
    type Err = NotAHash;

    /// White space is ignored.
    fn from_str(text: &str) -> std::result::Result<Self, NotAHash> {
        let mut bytes = [0; 64];
        hex::decode_to_slice(String::from_iter(text.split_whitespace()), &mut bytes)
            .map(|()| Self(bytes))
            .map_err(|_| NotAHash)
    }
}
