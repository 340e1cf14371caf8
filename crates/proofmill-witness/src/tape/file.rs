//! A tape as bytes, for the cache. It is a series of 32-bit words in the machine's byte order, in which each list follows its
//! length. The cache adds a checksum.

use proofmill_formats::CurveId;

use super::{InputClass, MAX_PIECES, Piece, Program, Source, StoreSize, Tape, Words};
use crate::{field::Field, host::Item};

/// Stands for a logged value, where a text has its length.
const VALUE: u32 = u32::MAX;

struct Writer(Vec<u8>);

impl Writer {
    fn words(&mut self, words: impl IntoIterator<Item = u32>) {
        self.0.extend(words.into_iter().flat_map(u32::to_ne_bytes));
    }

    fn list(&mut self, words: impl ExactSizeIterator<Item = u32>) {
        self.words([words.len() as u32].into_iter().chain(words));
    }
}

struct Reader(Words);

impl Reader {
    fn words<const N: usize>(&mut self) -> Option<[u32; N]> {
        self.0.split_off_front(N)?.as_array().copied()
    }

    fn list(&mut self) -> Option<Words> {
        let [len] = self.words()?;
        self.0.split_off_front(len as usize)
    }

    fn records<T>(&mut self, mut record: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.words::<1>()?[0]).map(|_| record(self)).collect()
    }

    fn program(&mut self) -> Option<Program> {
        let (slots, code) = (self.words()?, self.list()?);
        let (parameters, results) = (self.list()?.to_vec(), self.list()?.to_vec());
        // Each slot is named somewhere, so a frame is in proportion to the file.
        let fits = slots.iter().all(|&count| count as usize <= code.len() + parameters.len());
        fits.then_some(Program { code, slots, parameters, results })
    }

    fn item(&mut self) -> Option<Item> {
        let [len] = self.words()?;
        if len == VALUE {
            return Some(Item::Value);
        }
        let padded = self.0.split_off_front(len.div_ceil(4) as usize)?;
        Some(Item::Text(
            str::from_utf8(&bytemuck::cast_slice(&padded)[..len as usize]).ok()?.into(),
        ))
    }
}

impl Tape {
    /// Part of a cached tape's key. Change it with the format, the opcodes, or any fix to the tracer.
    pub(crate) const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "-2");

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut out = Writer(Vec::with_capacity(self.bytes()));
        let curve = CurveId::ALL.iter().position(|&curve| curve == self.field.curve).unwrap_or(0);
        out.words([curve as u32, (self.memory_bytes >> 16) as u32, self.inputs.len() as u32]);
        for &InputClass { hash, count, width } in &self.inputs {
            out.words([hash as u32, (hash >> 32) as u32, count, width]);
        }
        out.words([self.pieces.len() as u32]);
        for Piece { head, tail, store } in &self.pieces {
            out.words([store.bits, store.limbs]);
            for Program { code, slots, parameters, results } in [head, tail] {
                out.words(*slots);
                [&code[..], parameters, results]
                    .into_iter()
                    .for_each(|list| out.list(list.iter().copied()));
            }
        }
        out.list(self.wires.iter().copied());
        out.list(self.logged.iter().map(|source| source.0));
        out.words([self.log.len() as u32]);
        for item in &self.log {
            let text = if let Item::Text(text) = item { Some(text) } else { None };
            out.words([text.map_or(VALUE, |text| text.len() as u32)]);
            out.0.extend(text.into_iter().flat_map(|text| text.bytes()));
            out.0.resize(out.0.len().next_multiple_of(4), 0);
        }
        out.0
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (words, []) = bytes.as_chunks() else { return None };
        Self::from_words(words.iter().copied().map(u32::from_ne_bytes).collect())
    }

    pub(crate) fn from_words(words: Vec<u32>) -> Option<Self> {
        let mut reader = Reader(words.into());
        let [curve, pages] = reader.words()?.map(|word| word as usize);
        let inputs = reader.records(|reader| {
            let [low, high, count, width] = reader.words()?;
            Some(InputClass { hash: u64::from(high) << 32 | u64::from(low), count, width })
        })?;
        let pieces = reader.records(|reader| {
            let [bits, limbs] = reader.words()?;
            Some(Piece {
                store: StoreSize { bits, limbs },
                head: reader.program()?,
                tail: reader.program()?,
            })
        })?;
        let (wires, logged) =
            (reader.list()?, reader.list()?.iter().copied().map(Source).collect());
        let log = reader.records(Reader::item)?;
        let field = Field::of(*CurveId::ALL.get(curve)?);
        let is_whole = reader.0.is_empty() && (1..=MAX_PIECES).contains(&pieces.len());
        is_whole.then(|| Self::from_parts(field, pages << 16, inputs, pieces, wires, (log, logged)))
    }
}
