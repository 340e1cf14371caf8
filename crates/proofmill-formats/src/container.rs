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
use crate::{Error, ErrorKind, Kind, Result, Source};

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
        let [version, count] = header(&source)?;
        if !(1..=format.newest_version).contains(&version) {
            let message = format!(
                "version {version} of the format isn't supported; \
                 make the file with circom 2 or snarkjs 0.7"
            );
            return Err(source.error(ErrorKind::Malformed, message));
        }
        let mut sections = Vec::new();
        list_sections(&source, count, &mut sections)?;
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

/// The three words of the file's header or of a section's.
fn words_at(source: &Source, offset: u64, what: &str) -> Result<[u32; 3]> {
    if source.len() - offset < HEADER_BYTES {
        return Err(truncated(source, format_args!("before the end of {what}")));
    }
    let mut scratch = Scratch::default();
    let bytes = source.read(offset, HEADER_BYTES as usize, &mut scratch)?;
    Ok([0, 4, 8].map(|offset| u32_at(bytes, offset)))
}

/// The version and the number of sections.
fn header(source: &Source) -> Result<[u32; 2]> {
    words_at(source, 0, "its header").map(|[_, version, count]| [version, count])
}

/// Adds each section's number and payload, up to and including any that overruns the file.
fn list_sections(source: &Source, count: u32, sections: &mut Vec<(u32, Range<u64>)>) -> Result<()> {
    if count > MAX_SECTIONS {
        let cause = format!("it declares {count} sections, and the limit is {MAX_SECTIONS}");
        return Err(damaged(source, ErrorKind::Malformed, cause));
    }
    let mut offset = HEADER_BYTES;
    for _ in 0..count {
        let [id, len_low, len_high] = words_at(source, offset, "its last section")?;
        let len = u64::from(len_high) << 32 | u64::from(len_low);
        offset += HEADER_BYTES;
        sections.push((id, offset..offset.saturating_add(len)));
        if len > source.len() - offset {
            let missing = len - (source.len() - offset);
            return Err(truncated(
                source,
                format_args!("{missing} short of the end of section {id}"),
            ));
        }
        offset += len;
    }
    Ok(())
}

/// The outline of a file in the container, as far as it is whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    /// Its format's usual extension.
    pub extension: &'static str,
    /// Its length in bytes.
    pub len: u64,
    /// Its format's version.
    pub version: u32,
    /// In the order of their numbers: each section's number, its header's offset and its payload's length.
    pub sections: Vec<(u32, u64, u64)>,
    /// What is wrong with that list.
    pub damage: Option<Error>,
}

impl Outline {
    /// Reads only the headers.
    pub fn of(source: &Source<'_>) -> Result<Self> {
        let extension = match Kind::of_source(source)? {
            Kind::Zkey => "zkey",
            Kind::Ptau => "ptau",
            Kind::Wtns => "wtns",
            Kind::R1cs => "r1cs",
            _ => {
                let message = "a .zkey, .ptau, .wtns or .r1cs is needed, but this file doesn't begin like one; \
                               `inspect` says what it is";
                return Err(source.error(ErrorKind::Mismatch, message));
            }
        };
        let ([version, count], mut found) = (header(source)?, Vec::new());
        let cut = list_sections(source, count, &mut found).err();
        found.sort_by_key(|(id, _)| *id);
        let repeat = found.windows(2).find(|pair| pair[0].0 == pair[1].0).map(|pair| {
            damaged(
                source,
                ErrorKind::Malformed,
                format_args!("section {} appears more than once", pair[0].0),
            )
        });
        let sections =
            found.into_iter().map(|(id, at)| (id, at.start - HEADER_BYTES, at.end - at.start));
        Ok(Self {
            extension,
            len: source.len(),
            version,
            sections: sections.collect(),
            damage: cut.or(repeat),
        })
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
