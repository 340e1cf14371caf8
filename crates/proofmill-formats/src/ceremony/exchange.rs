//! Challenges and responses, by which a contributor who uses another tool takes part in the powers of tau.
//!
//! Each is a hash and then the five arrays. A challenge has the last response's hash, and uncompressed points.
//! A response has its challenge's hash and compressed points, and ends in its contributor's key. Only their
//! length tells their power.

use super::{
    ArrayOut, Draft, Encoding, Hash, Knowledge, PointArray,
    arrays::Form,
    draft::Cursor,
    key_bytes,
    ptau::{POWERS, Size},
    record::take_key,
};
use crate::array::try_from_fn;
use crate::file_kind::{CHECK_ORDER, FileKind, PTAU, ZKEY};
use crate::section::{Section, SectionId};
use crate::source::Scratch;
use crate::{Curve, CurveId, ErrorKind, Result, Source};

const NAMES: [&str; 5] = ["tauG1", "tauG2", "alphaTauG1", "betaTauG1", "betaG2"];

/// The two kinds of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// What a contributor is given.
    Challenge,
    /// What comes back.
    Response,
}

impl Kind {
    fn encoding(self) -> Encoding {
        if self == Self::Challenge { Encoding::Uncompressed } else { Encoding::Compressed }
    }

    fn name(self) -> &'static str {
        if self == Self::Challenge { "challenge" } else { "response" }
    }

    /// The length of the hash and the arrays.
    pub fn bytes_before_key(self, size: Size) -> u64 {
        64 + size
            .forms(self.encoding())
            .iter()
            .zip(size.lens())
            .map(|(form, len)| form.bytes(len))
            .sum::<u64>()
    }

    /// The size for which a file has this length.
    pub(super) fn size_of(self, curve: CurveId, len: u64) -> Option<Size> {
        let key = if self == Self::Response {
            Form::new(curve, false, Encoding::Uncompressed).bytes(12)
        } else {
            0
        };
        let mut sizes = POWERS.map(|power| Size { curve, power, ceremony_power: power });
        sizes.find(|&size| self.bytes_before_key(size) + key == len)
    }
}

/// A challenge or a response.
pub struct Exchange<'s> {
    /// Its curve and power.
    pub size: Size,
    /// The hash that it begins with.
    pub previous: Hash,
    /// Its points.
    pub arrays: [PointArray<'s>; 5],
    rest: Section<'s>,
}

impl<'s> Exchange<'s> {
    /// Reads the hash of a file for this curve.
    pub fn open(source: &'s Source<'s>, kind: Kind, curve: CurveId) -> Result<Self> {
        let (name, len) = (kind.name(), source.len());
        let Some(size) = kind.size_of(curve, len) else {
            let message = match FileKind::recognise(source.head(&mut Scratch::default())?) {
                Some(other @ (PTAU | ZKEY)) => format!(
                    "a {name} is needed, but this file seems to be {}; {CHECK_ORDER}",
                    other.description
                ),
                _ => format!(
                    "no {name} on {curve} has this file's {len} bytes; check the curve, and that the file is whole"
                ),
            };
            return Err(source.error(ErrorKind::Mismatch, message));
        };
        let mut rest = Section::new(source, SectionId::unnumbered("its key"), 0..len);
        let (previous, forms, lens) =
            (Hash::take(&mut rest)?, size.forms(kind.encoding()), size.lens());
        let arrays = try_from_fn(|index| {
            PointArray::take(&mut rest, NAMES[index], forms[index], lens[index])
        })?;
        Ok(Self { size, previous, arrays, rest })
    }

    /// A response's key.
    pub fn key<E: Curve>(&self) -> Result<[Knowledge<E>; 3]> {
        take_key(&mut self.rest.clone(), Encoding::Uncompressed, "a point")
    }
}

/// Writes a challenge, or with a key a response, and leaves room for its arrays.
pub fn write<E: Curve>(
    draft: &Draft<'_>,
    size: Size,
    previous: &Hash,
    key: Option<&[Knowledge<E>; 3]>,
) -> Result<[ArrayOut; 5]> {
    let (mut cursor, kind) =
        (Cursor::new(draft), if key.is_some() { Kind::Response } else { Kind::Challenge });
    cursor.bytes(&previous.0)?;
    let (forms, lens) = (size.forms(kind.encoding()), size.lens());
    let arrays = try_from_fn(|index| {
        cursor.array(SectionId::unnumbered(NAMES[index]), forms[index], lens[index])
    })?;
    key.map_or(Ok(()), |key| cursor.bytes(&key_bytes(key, Encoding::Uncompressed))).map(|()| arrays)
}
