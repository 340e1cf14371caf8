//! The wrapper that `.zkey`, `.ptau`, `.wtns` and `.r1cs` share: four magic bytes, a `u32` version and a
//! `u32` count of sections, each a `u32` id, a `u64` length and a payload.

use std::fmt::Display;
use std::io::{self, Write};
use std::ops::Range;

use ark_ff::{BigInteger, PrimeField};

use crate::encoding::u32_at;
use crate::file_kind::FileKind;
use crate::section::{BLOCK_BYTES, REPLACE_IT, Section, SectionId, damaged};
use crate::source::Scratch;
use crate::{Error, ErrorKind, Result, Source};

/// The length of the file's header, and of each section's.
const HEADER_BYTES: u64 = 12;

/// Real files have fewer than twenty sections.
const MAX_SECTIONS: u32 = 1024;

/// One of the formats that use the container.
pub(crate) struct Format {
    pub kind: FileKind,
    pub magic: &'static [u8; 4],
    pub version_written: u32,
    pub newest_version: u32,
}

/// A file whose sections are all known to lie within it.
#[derive(Debug)]
pub(crate) struct Container<'a> {
    source: Source<'a>,
    sections: Vec<(u32, Range<u64>)>,
}

impl<'a> Container<'a> {
    /// Lists the sections. Like snarkjs, it ignores unknown ones and bytes after the last.
    pub(crate) fn open(source: Source<'a>, format: &Format) -> Result<Self> {
        source.require(format.kind)?;
        let mut scratch = Scratch::default();
        let mut header_at = |offset: u64, what: &str| {
            if source.len() - offset < HEADER_BYTES {
                return Err(truncated(&source, format_args!("before the end of {what}")));
            }
            let bytes = source.read(offset, HEADER_BYTES as usize, &mut scratch)?;
            Ok([0, 4, 8].map(|offset| u32_at(bytes, offset)))
        };

        let [_, version, count] = header_at(0, "its header")?;
        if !(1..=format.newest_version).contains(&version) {
            let message = format!(
                "version {version} of the format isn't supported; \
                 make the file with circom 2 or snarkjs 0.7"
            );
            return Err(source.error(ErrorKind::Malformed, message));
        }
        if count > MAX_SECTIONS {
            let cause = format!("it declares {count} sections, and the limit is {MAX_SECTIONS}");
            return Err(damaged(&source, ErrorKind::Malformed, cause));
        }

        let mut sections = Vec::new();
        let mut offset = HEADER_BYTES;
        for _ in 0..count {
            let [id, len_low, len_high] = header_at(offset, "its last section")?;
            let len = u64::from(len_high) << 32 | u64::from(len_low);
            offset += HEADER_BYTES;
            if len > source.len() - offset {
                let missing = len - (source.len() - offset);
                let place = format_args!("{missing} short of the end of section {id}");
                return Err(truncated(&source, place));
            }
            sections.push((id, offset..offset + len));
            offset += len;
        }
        Ok(Self { source, sections })
    }

    pub(crate) fn source(&self) -> &Source<'a> {
        &self.source
    }

    pub(crate) fn optional_section(&self, id: SectionId) -> Result<Option<Section<'_>>> {
        let mut matches = self.sections.iter().filter(|(number, _)| *number == id.number);
        match (matches.next(), matches.next()) {
            (_, Some(_)) => Err(self.malformed(format_args!("{id} appears more than once"))),
            (first, None) => Ok(first.map(|(_, at)| Section::new(&self.source, id, at.clone()))),
        }
    }

    pub(crate) fn section(&self, id: SectionId) -> Result<Section<'_>> {
        self.optional_section(id)?.ok_or_else(|| self.malformed(format_args!("{id} is missing")))
    }

    pub(crate) fn malformed(&self, cause: impl Display) -> Error {
        damaged(&self.source, ErrorKind::Malformed, cause)
    }
}

fn truncated(source: &Source, place: impl Display) -> Error {
    let len = source.len();
    let message =
        format!("the file is truncated: it ends after {len} bytes, {place}; {REPLACE_IT}");
    source.error(ErrorKind::Malformed, message)
}

/// Writes a container. The caller gives each payload's length first, so nothing is buffered whole.
pub(crate) struct ContainerWriter<'w, W: Write + ?Sized> {
    pub out: &'w mut W,
}

impl<'w, W: Write + ?Sized> ContainerWriter<'w, W> {
    pub(crate) fn begin(out: &'w mut W, format: &Format, sections: u32) -> io::Result<Self> {
        out.write_all(format.magic)?;
        out.write_all(&format.version_written.to_le_bytes())?;
        out.write_all(&sections.to_le_bytes())?;
        Ok(Self { out })
    }

    pub(crate) fn begin_section(&mut self, id: SectionId, len: usize) -> io::Result<()> {
        self.out.write_all(&id.number.to_le_bytes())?;
        self.out.write_all(&(len as u64).to_le_bytes())
    }

    pub(crate) fn section(&mut self, id: SectionId, payload: &[u8]) -> io::Result<()> {
        self.begin_section(id, payload.len())?;
        self.out.write_all(payload)
    }

    /// Writes a section of `items`, each of which `encode` turns into `size` bytes.
    pub(crate) fn array<T>(
        &mut self,
        id: SectionId,
        items: &[T],
        size: usize,
        encode: impl Fn(&T, &mut [u8]),
    ) -> io::Result<()> {
        self.begin_section(id, items.len() * size)?;
        self.items(items, size, encode)
    }

    /// Like [`array`](Self::array), within a section that has already been begun.
    #[inline]
    pub(crate) fn items<T>(
        &mut self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        size: usize,
        encode: impl Fn(T, &mut [u8]),
    ) -> io::Result<()> {
        let mut items = items.into_iter();
        let mut buffer = Scratch::new(vec![0; (BLOCK_BYTES / size).min(items.len()) * size]);
        while items.len() > 0 {
            let block = buffer.len().min(items.len() * size);
            buffer
                .chunks_exact_mut(size)
                .zip(&mut items)
                .for_each(|(bytes, item)| encode(item, bytes));
            self.out.write_all(&buffer[..block])?;
        }
        Ok(())
    }
}

pub(crate) fn push_count(header: &mut Vec<u8>, count: usize) -> io::Result<()> {
    let count = u32::try_from(count).map_err(|_| {
        io::Error::new(io::ErrorKind::InvalidInput, "the format's counts must be below 2^32")
    })?;
    header.extend(count.to_le_bytes());
    Ok(())
}

/// Appends the length of `F`'s modulus, and the modulus, to a header.
pub(crate) fn push_modulus<F: PrimeField>(header: &mut Vec<u8>) -> io::Result<()> {
    let modulus = F::MODULUS.to_bytes_le();
    push_count(header, modulus.len())?;
    header.extend(modulus);
    Ok(())
}
