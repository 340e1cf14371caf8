//! The values of a circuit's wires.

use std::io::{self, Write};

use ark_ec::pairing::Pairing;
use ark_ff::BigInt;
use proofmill_cpu::{GROUP_LEN, PackedIntegers, PackedSlice};
use proofmill_formats::{
    CurveId, Source, with_curve,
    wtns::{self, Wtns},
};
use proofmill_host::Secrets;

use crate::{
    Result,
    field::{Field, Wide},
};

/// The value of every wire of a circuit, each below the modulus. They are cleared when dropped.
pub struct Wires {
    curve: CurveId,
    values: Storage,
    /// Whether a tape computed them.
    pub is_from_tape: bool,
}

enum Storage {
    Whole(Secrets<BigInt<4>>),
    Packed(PackedIntegers),
}

/// A view of [`Wires`].
#[derive(Clone, Copy)]
pub enum Values<'a> {
    /// 32 bytes each, as a file has them.
    Whole(&'a [BigInt<4>]),
    /// As our engine leaves them.
    Packed(PackedSlice<'a>),
}

impl Wires {
    /// Takes values that are below the modulus of the curve's scalar field.
    pub fn new(curve: CurveId, values: Secrets<BigInt<4>>) -> Self {
        Self { curve, values: Storage::Whole(values), is_from_tape: false }
    }

    /// Takes packed values, if they are 1 and then residues.
    pub(crate) fn from_packed(curve: CurveId, packed: PackedIntegers) -> Option<Self> {
        let (all, modulus) = (packed.as_slice(), Field::of(curve).modulus);
        let is_valid = !all.is_empty()
            && Wide(all.get(0)) == Wide::ONE
            && all.all_wide(|value| Wide(value) < modulus);
        is_valid.then_some(Self { curve, values: Storage::Packed(packed), is_from_tape: false })
    }

    /// Reads and checks a `.wtns` file.
    pub fn read(source: Source<'_>) -> Result<Self> {
        let file = Wtns::open(source)?;
        let mut values =
            with_curve!(file.curve(), E => file.values::<<E as Pairing>::ScalarField>())?;
        Ok(Self::new(file.curve(), std::mem::take(&mut *values).into()))
    }

    /// Writes a `.wtns`, byte for byte as snarkjs does.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        with_curve!(self.curve, E => {
            type F = <E as Pairing>::ScalarField;
            match self.values() {
                Values::Whole(values) => wtns::write::<F>(values.iter().copied(), out),
                Values::Packed(packed) => wtns::write::<F>(packed.iter().map(BigInt), out),
            }
        })
    }

    /// Writes the values as they are kept, for another process of the same program. Whole ones are a `.wtns`.
    /// Packed ones are words: the curve, the number of wires, the groups and then the limbs.
    pub fn write_packed(&self, out: &mut dyn Write) -> io::Result<()> {
        let Values::Packed(packed) = self.values() else { return self.write(out) };
        let (groups, limbs, _) = packed.parts();
        let curve = CurveId::ALL.iter().position(|&curve| curve == self.curve).unwrap_or(0);
        let mut buffer = Secrets::from(vec![0; 1 << 16]);
        for words in [&[curve as u64, packed.len() as u64], groups.as_flattened(), limbs] {
            for block in words.chunks(buffer.len() / 8) {
                let slots = buffer.as_chunks_mut().0.iter_mut();
                slots.zip(block).for_each(|(bytes, word)| *bytes = word.to_le_bytes());
                out.write_all(&buffer[..8 * block.len()])?;
            }
        }
        Ok(())
    }

    /// Reads and checks what [`write_packed`](Self::write_packed) wrote.
    pub fn read_packed(name: &str, bytes: &[u8]) -> Result<Self> {
        Self::from_words(bytes).map_or_else(|| Self::read(Source::from_bytes(name, bytes)), Ok)
    }

    fn from_words(bytes: &[u8]) -> Option<Self> {
        let (words, []) = bytes.as_chunks::<8>() else { return None };
        let (header, rest) = words.split_first_chunk::<2>()?;
        let [curve, len] = header.map(|word| u64::from_le_bytes(word) as usize);
        let curve = *CurveId::ALL.get(curve)?;
        let (groups, limbs) = rest.split_at_checked(3 * len.div_ceil(GROUP_LEN))?;
        let groups = Vec::from_iter(
            groups.as_chunks::<3>().0.iter().map(|group| group.map(u64::from_le_bytes)),
        );
        let limbs = Vec::from_iter(limbs.iter().copied().map(u64::from_le_bytes));
        Self::from_packed(curve, PackedIntegers::from_parts(len, groups.into(), limbs.into())?)
    }

    /// The curve in whose scalar field the values lie.
    pub fn curve(&self) -> CurveId {
        self.curve
    }

    /// The values as they are kept.
    pub fn values(&self) -> Values<'_> {
        match &self.values {
            Storage::Whole(values) => Values::Whole(values),
            Storage::Packed(packed) => Values::Packed(packed.as_slice()),
        }
    }

    /// The number of wires, the constant 1 included.
    pub fn count(&self) -> usize {
        match self.values() {
            Values::Whole(values) => values.len(),
            Values::Packed(packed) => packed.len(),
        }
    }

    /// One wire's value. It panics if there is no such wire.
    #[inline]
    pub fn get(&self, wire: usize) -> BigInt<4> {
        match self.values() {
            Values::Whole(values) => values[wire],
            Values::Packed(packed) => BigInt(packed.get(wire)),
        }
    }

    /// Every wire's value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = BigInt<4>> {
        (0..self.count()).map(|wire| self.get(wire))
    }
}

/// Wires are equal if their values are, however those are kept.
impl PartialEq for Wires {
    fn eq(&self, other: &Self) -> bool {
        self.curve == other.curve && self.iter().eq(other.iter())
    }
}
