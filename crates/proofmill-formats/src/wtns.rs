//! Witnesses (`.wtns`): a value for every wire of a circuit.
//!
//! The values are secret. No error shows one, and every buffer that held one is cleared.

use std::io::{self, Write};

use ark_ff::{BigInteger, PrimeField};
use zeroize::Zeroizing;

use crate::container::{Container, ContainerWriter, Format, push_count, push_modulus};
use crate::encoding::{Flaw, SCALAR_BYTES, read_reduced, write_integer};
use crate::json::{Printer, string};
use crate::section::{Array, SectionId};
use crate::{CurveId, Result, Source, file_kind};

const FORMAT: Format =
    Format { kind: file_kind::WTNS, magic: b"wtns", version_written: 2, newest_version: 2 };
const HEADER: SectionId = SectionId::new(1, "header");
const VALUES: SectionId = SectionId::new(2, "values");

/// A witness file whose header agrees with its size.
#[derive(Debug)]
pub struct Wtns<'a> {
    container: Container<'a>,
    curve: CurveId,
    len: usize,
}

impl<'a> Wtns<'a> {
    /// Reads the header.
    pub fn open(source: Source<'a>) -> Result<Self> {
        let container = Container::open(source, &FORMAT)?;
        let mut header = container.section(HEADER)?;
        let curve = header.take_curve()?;
        let len = header.take_count()?;
        if len == 0 {
            return Err(header.malformed("declares no values, not even the constant 1"));
        }
        header.finish()?;
        let wtns = Self { container, curve, len };
        wtns.array()?;
        Ok(wtns)
    }

    /// The file's name in error messages.
    pub fn name(&self) -> &str {
        self.container.source().name()
    }

    /// The curve whose scalar field the values are in.
    pub fn curve(&self) -> CurveId {
        self.curve
    }

    /// The number of values, the constant 1 included.
    #[expect(clippy::len_without_is_empty, reason = "a witness is never empty")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The values as canonical (not Montgomery) integers: 1, the public signals, then the rest.
    pub fn values<F: PrimeField>(&self) -> Result<Zeroizing<Vec<F::BigInt>>> {
        self.curve.require_scalar_field::<F>(self.name())?;
        let array = self.array()?;
        let mut values = Zeroizing::new(array.allocate()?);
        array.decode_into(&mut values, "value", |bytes| {
            read_reduced::<F>(bytes).ok_or(Flaw::Unreduced)
        })?;
        if values[0] != F::BigInt::from(1u64) {
            return Err(array.section.invalid("value 0", "is not the constant 1"));
        }
        Ok(values)
    }

    /// Prints the values, a block at a time.
    pub fn print<F: PrimeField>(&self, printer: &mut Printer<'_>) -> io::Result<()> {
        self.curve.require_scalar_field::<F>(self.name())?;
        let array = self.array()?;
        printer.list(|printer| {
            array.for_each(|index, bytes| {
                let flaw = || array.section.invalid(format_args!("value {index}"), Flaw::Unreduced);
                printer.value(&string(read_reduced::<F>(bytes).ok_or_else(flaw)?))
            })
        })
    }

    /// The file itself.
    pub fn source(&self) -> &Source<'a> {
        self.container.source()
    }

    fn array(&self) -> Result<Array<'_>> {
        self.container.section(VALUES)?.into_array(self.len, SCALAR_BYTES)
    }
}

/// Writes canonical integers as a witness over `F`, byte for byte as snarkjs does.
pub fn write<F: PrimeField>(
    values: impl ExactSizeIterator<Item = F::BigInt>,
    out: &mut (impl Write + ?Sized),
) -> io::Result<()> {
    let mut header = Vec::new();
    push_modulus::<F>(&mut header)?;
    push_count(&mut header, values.len())?;
    let mut writer = ContainerWriter::begin(out, &FORMAT, 2)?;
    writer.section(HEADER, &header)?;
    let size = 8 * F::BigInt::NUM_LIMBS;
    writer.begin_section(VALUES, values.len() * size)?;
    writer.items(values, size, |value, bytes| write_integer(&value, bytes))
}
