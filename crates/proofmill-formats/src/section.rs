//! Reading one section of a container: field by field for headers, in parallel for arrays.

use std::fmt::{self, Display};
use std::io;
use std::ops::Range;

use crate::encoding::{Flaw, u32_at};
use crate::source::Scratch;
use crate::{CurveId, Error, ErrorKind, Result, Source, memory};

/// How much is read or written at once: enough to hide a system call, and little enough to stay
/// in a core's cache while it is decoded.
pub(crate) const BLOCK_BYTES: usize = 256 << 10;

/// The remedy for any damaged file.
pub(crate) const REPLACE_IT: &str = "fetch or make it again";

pub(crate) fn damaged(source: &Source, kind: ErrorKind, cause: impl Display) -> Error {
    source.error(kind, format_args!("the file is damaged: {cause}; {REPLACE_IT}"))
}

/// A section's number in its format, and what it holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SectionId {
    pub number: u32,
    pub name: &'static str,
}

impl SectionId {
    pub(crate) const fn new(number: u32, name: &'static str) -> Self {
        Self { number, name }
    }

    /// A part of a format that has no sections. Real section numbers start at 1.
    pub(crate) const fn unnumbered(name: &'static str) -> Self {
        Self::new(0, name)
    }
}

impl Display for SectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            0 => f.write_str(self.name),
            number => write!(f, "section {number} ({})", self.name),
        }
    }
}

/// The part of a section that hasn't been taken yet.
#[derive(Clone)]
pub(crate) struct Section<'s> {
    source: &'s Source<'s>,
    id: SectionId,
    rest: Range<u64>,
}

impl<'s> Section<'s> {
    pub(crate) fn new(source: &'s Source<'s>, id: SectionId, payload: Range<u64>) -> Self {
        Self { source, id, rest: payload }
    }

    pub(crate) fn source(&self) -> &'s Source<'s> {
        self.source
    }

    pub(crate) fn len(&self) -> u64 {
        self.rest.end - self.rest.start
    }

    /// Reads `len` bytes at `offset` from the current position, without advancing.
    pub(crate) fn read<'b>(
        &'b self,
        offset: u64,
        len: usize,
        scratch: &'b mut Scratch,
    ) -> Result<&'b [u8]> {
        self.require_at_least(offset + len as u64)?;
        self.source.read(self.rest.start + offset, len, scratch)
    }

    pub(crate) fn require_at_least(&self, len: u64) -> Result<()> {
        if len > self.len() {
            return Err(self.malformed("is too short for what it declares"));
        }
        Ok(())
    }

    /// Takes the next field of a header.
    pub(crate) fn take(&mut self, len: usize) -> Result<Vec<u8>> {
        let bytes = self.read(0, len, &mut Scratch::default())?.to_vec();
        self.rest.start += len as u64;
        Ok(bytes)
    }

    pub(crate) fn take_count(&mut self) -> Result<usize> {
        Ok(u32_at(&self.take(4)?, 0) as usize)
    }

    /// Takes a modulus with its length.
    pub(crate) fn take_modulus(&mut self) -> Result<Vec<u8>> {
        match self.take_count()? {
            len @ 1..=128 => self.take(len),
            len => Err(self.malformed(format_args!("declares field elements of {len} bytes"))),
        }
    }

    /// Takes a scalar field's modulus, and tells which curve it is from.
    pub(crate) fn take_curve(&mut self) -> Result<CurveId> {
        CurveId::with_scalar_modulus(&self.take_modulus()?).ok_or_else(|| {
            self.source.error(
                ErrorKind::Mismatch,
                "the file's prime is that of neither BN254 nor BLS12-381; \
                 compile the circuit with `--prime bn128` or `--prime bls12381`",
            )
        })
    }

    /// Takes the next `len` bytes, without reading them.
    pub(crate) fn split_off(&mut self, len: u64) -> Result<Self> {
        self.require_at_least(len)?;
        self.rest.start += len;
        Ok(Self { rest: self.rest.start - len..self.rest.start, ..*self })
    }

    /// The rest of the file after this section.
    pub(crate) fn following(&self) -> Self {
        Self { rest: self.rest.end..self.source.len(), ..*self }
    }

    pub(crate) fn named(self, id: SectionId) -> Self {
        Self { id, ..self }
    }

    pub(crate) fn id(&self) -> SectionId {
        self.id
    }

    /// Checks that no bytes of a header are left over.
    pub(crate) fn finish(self) -> Result<()> {
        match self.len() {
            0 => Ok(()),
            extra => Err(self.malformed(format_args!("is {extra} bytes too long"))),
        }
    }

    /// Checks that the rest is exactly `count` elements of `size` bytes.
    pub(crate) fn into_array(self, count: usize, size: usize) -> Result<Array<'s>> {
        let (len, needed) = (self.len(), (count as u64).saturating_mul(size as u64));
        if len != needed {
            return Err(self.malformed(format_args!(
                "holds {len} bytes, but the {count} elements declared for it take {needed}"
            )));
        }
        Ok(Array { section: self, count, size, first_number: 0 })
    }

    /// An error whose cause is a sentence about this section.
    pub(crate) fn malformed(&self, predicate: impl Display) -> Error {
        damaged(self.source, ErrorKind::Malformed, format_args!("{} {predicate}", self.id))
    }

    /// An error about one `value` in this section.
    #[cold]
    pub(crate) fn invalid(&self, value: impl Display, flaw: impl Display) -> Error {
        damaged(self.source, ErrorKind::InvalidValue, format_args!("{value} in {} {flaw}", self.id))
    }
}

/// A section that is known to hold `count` elements of one size.
pub(crate) struct Array<'s> {
    pub section: Section<'s>,
    count: usize,
    size: usize,
    /// What errors call its first element.
    first_number: usize,
}

impl Array<'_> {
    /// The `count` elements from `first` on, which must be in range.
    pub(crate) fn part(&self, first: usize, count: usize) -> Self {
        let mut section = self.section.clone();
        section.rest.start += (first * self.size) as u64;
        Self { section, count, size: self.size, first_number: 0 }
    }

    pub(crate) fn numbered_from(self, first_number: usize) -> Self {
        Self { first_number, ..self }
    }

    fn per_block(&self) -> usize {
        BLOCK_BYTES / self.size
    }

    pub(crate) fn blocks(&self) -> usize {
        self.count.div_ceil(self.per_block())
    }

    /// The elements of one block, each with its index in the array.
    pub(crate) fn block<'b>(
        &'b self,
        block: usize,
        scratch: &'b mut Scratch,
    ) -> Result<impl Iterator<Item = (usize, &'b [u8])>> {
        let (first, bytes) = self.bytes_of(block, scratch)?;
        Ok((first..).zip(bytes.chunks_exact(self.size)))
    }

    /// Gives `visit` each element in turn, with its index.
    pub(crate) fn for_each(
        &self,
        mut visit: impl FnMut(usize, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut scratch = Scratch::default();
        (0..self.blocks()).try_for_each(|block| {
            self.block(block, &mut scratch)?.try_for_each(|(index, bytes)| visit(index, bytes))
        })
    }

    /// The index of a block's first element, and its bytes.
    fn bytes_of<'b>(&'b self, block: usize, scratch: &'b mut Scratch) -> Result<(usize, &'b [u8])> {
        let first = block * self.per_block();
        let len = self.per_block().min(self.count - first) * self.size;
        Ok((first, self.section.read(first as u64 * self.size as u64, len, scratch)?))
    }

    /// Like [`decode_into`](Self::decode_into), but `is_sound` first validates each block as a batch.
    /// `decode` is given that result, so that it can skip its own check.
    pub(crate) fn decode_blocks<T: Copy + Default + Send>(
        &self,
        out: &mut Vec<T>,
        noun: &str,
        is_sound: impl Fn(&[u8]) -> bool + Send + Sync,
        decode: impl Fn(&[u8], bool) -> std::result::Result<T, Flaw> + Send + Sync,
    ) -> Result<()> {
        proofmill_host::fill_in_blocks(
            out,
            (self.count, self.per_block()),
            |scratch, block, out| {
                let (first, bytes) = self.bytes_of(block, scratch)?;
                let is_sound = is_sound(bytes);
                for ((slot, bytes), index) in out
                    .iter_mut()
                    .zip(bytes.chunks_exact(self.size))
                    .zip(self.first_number + first..)
                {
                    *slot = decode(bytes, is_sound).map_err(|flaw| {
                        self.section.invalid(format_args!("{noun} {index}"), flaw)
                    })?;
                }
                Ok(())
            },
        )
    }

    /// An empty vector with room for every element.
    pub(crate) fn allocate<T>(&self) -> Result<Vec<T>> {
        memory::reserved(self.section.source.name(), self.count)
    }

    /// Allocates a vector and fills it with [`decode_into`](Self::decode_into).
    pub(crate) fn decoded<T: Copy + Default + Send>(
        &self,
        noun: &str,
        decode: impl Fn(&[u8]) -> std::result::Result<T, Flaw> + Send + Sync,
    ) -> Result<Vec<T>> {
        let mut items = self.allocate()?;
        self.decode_into(&mut items, noun, decode).map(|()| items)
    }

    /// Decodes every element into a vector from [`allocate`](Self::allocate). `noun` names one in errors.
    pub(crate) fn decode_into<T: Copy + Default + Send>(
        &self,
        out: &mut Vec<T>,
        noun: &str,
        decode: impl Fn(&[u8]) -> std::result::Result<T, Flaw> + Send + Sync,
    ) -> Result<()> {
        self.decode_blocks(out, noun, |_| false, |bytes, _| decode(bytes))
    }
}
