//! Constraint systems (`.r1cs`), as circom compiles them.

mod json;
mod stream;

use std::ops::Range;

use ark_ff::PrimeField;
use proofmill_host::for_each_block;
use rayon::prelude::*;

use crate::container::{Container, Format};
use crate::encoding::{Flaw, SCALAR_BYTES, read_reduced, u32_at};
use crate::matrix::split_front;
use crate::section::{BLOCK_BYTES, Section, SectionId};
use crate::source::Scratch;
use crate::{CurveId, Error, ErrorKind, Matrix, Result, Source, file_kind, memory};

pub use stream::Sum;

const FORMAT: Format =
    Format { kind: file_kind::R1CS, magic: b"r1cs", version_written: 1, newest_version: 1 };
const HEADER: SectionId = SectionId::new(1, "header");
const CONSTRAINTS: SectionId = SectionId::new(2, "constraints");
const LABELS: SectionId = SectionId::new(3, "wire labels");
const CUSTOM_GATES: SectionId = SectionId::new(4, "custom gates");
const CUSTOM_GATE_USES: SectionId = SectionId::new(5, "uses of custom gates");

/// A constraint is three sums. Each is a count, then that many terms: a wire and a coefficient.
const COUNT_BYTES: usize = 4;
const TERM_BYTES: usize = 4 + SCALAR_BYTES;
const LABEL_BYTES: usize = 8;

/// The constraints (A·w) ∘ (B·w) = C·w on a witness w, one to a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constraints<F> {
    /// The length of w, the constant 1 included. Every column is below it.
    pub wires: usize,
    /// The number of outputs and public inputs, which follow the constant in w.
    pub public: usize,
    /// The left factors.
    pub a: Matrix<F>,
    /// The right factors.
    pub b: Matrix<F>,
    /// The products.
    pub c: Matrix<F>,
}

/// A constraint file whose header agrees with its size.
#[derive(Debug)]
pub struct R1cs<'a> {
    container: Container<'a>,
    curve: CurveId,
    wires: usize,
    public: usize,
    rows: usize,
    signals: Signals,
}

/// What else a header counts. The last two include signals that were optimised away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signals {
    /// The main component's outputs.
    pub outputs: usize,
    /// Its public inputs.
    pub public_inputs: usize,
    /// Its private inputs.
    pub private_inputs: usize,
    /// The signals of all components.
    pub labels: u64,
}

impl<'a> R1cs<'a> {
    /// Reads the header. A circuit with custom gates is refused.
    pub fn open(source: Source<'a>) -> Result<Self> {
        let file = Self::open_to_show(source)?;
        refuse_custom_gates(&file.container).map(|()| file)
    }

    /// Like [`open`](Self::open), but takes custom gates, and so must not serve a key or a check.
    pub fn open_to_show(source: Source<'a>) -> Result<Self> {
        let container = Container::open(source, &FORMAT)?;
        let mut header = container.section(HEADER)?;
        let curve = header.take_curve()?;
        let wires = header.take_count()?;
        let signals = Signals {
            outputs: header.take_count()?,
            public_inputs: header.take_count()?,
            private_inputs: header.take_count()?,
            labels: header.take_count()? as u64 | (header.take_count()? as u64) << 32,
        };
        let (public, rows) = (signals.outputs + signals.public_inputs, header.take_count()?);
        if public >= wires {
            return Err(header
                .malformed(format_args!("declares {public} public signals among {wires} wires")));
        }
        header.finish()?;
        container.section(LABELS)?.into_array(wires, LABEL_BYTES)?;
        container.section(CONSTRAINTS)?.require_at_least(rows as u64 * 3 * COUNT_BYTES as u64)?;
        Ok(Self { container, curve, wires, public, rows, signals })
    }

    /// The header's counts of signals.
    pub fn signals(&self) -> Signals {
        self.signals
    }

    /// The name that errors call the file by.
    pub fn name(&self) -> &str {
        self.container.source().name()
    }

    /// The file itself.
    pub fn source(&self) -> &Source<'a> {
        self.container.source()
    }

    /// A bound on the number of terms in its constraints.
    pub fn max_terms(&self) -> usize {
        self.source().len() as usize / TERM_BYTES
    }

    /// The curve whose scalar field the constraints are over.
    pub fn curve(&self) -> CurveId {
        self.curve
    }

    /// The numbers of wires, of public signals and of constraints.
    pub fn counts(&self) -> [usize; 3] {
        [self.wires, self.public, self.rows]
    }

    /// Reads the constraints, checking every wire and coefficient.
    pub fn constraints<F: PrimeField>(&self) -> Result<Constraints<F>> {
        self.curve.require_scalar_field::<F>(self.name())?;
        let section = self.container.section(CONSTRAINTS)?;
        let mut matrices = [Matrix::default(), Matrix::default(), Matrix::default()];
        let blocks = self.find_rows(&section, &mut matrices)?;
        for matrix in &mut matrices {
            let entries = matrix.row_starts[self.rows] as usize;
            matrix.columns = memory::filled(self.name(), entries)?;
            matrix.values = memory::filled(self.name(), entries)?;
        }

        let mut rest = matrices.each_mut().map(|matrix| Sums {
            row_starts: &matrix.row_starts,
            columns: &mut matrix.columns,
            values: &mut matrix.values,
        });
        let jobs: Vec<_> = blocks
            .iter()
            .map(|block| (block, rest.each_mut().map(|sums| sums.split_off(&block.rows))))
            .collect();
        for_each_block(jobs.into_par_iter(), |(block, sums), scratch| {
            self.decode_block(&section, block, sums, scratch)
        })?;
        let [a, b, c] = matrices;
        Ok(Constraints { wires: self.wires, public: self.public, a, b, c })
    }

    /// Hops from count to count, setting each matrix's `row_starts`, and cuts the section into
    /// blocks that can then be decoded in parallel.
    fn find_rows<F>(&self, section: &Section, matrices: &mut [Matrix<F>; 3]) -> Result<Vec<Block>> {
        for matrix in matrices.iter_mut() {
            matrix.row_starts = memory::filled(self.name(), self.rows + 1)?;
        }
        let mut scratch = Scratch::default();
        let (mut window, mut window_start): (&[u8], u64) = (&[], 0);
        let mut blocks = Vec::new();
        let (mut first_row, mut first_byte) = (0, 0);
        let mut offset = 0;
        for row in 0..self.rows {
            for matrix in matrices.iter_mut() {
                if offset + COUNT_BYTES as u64 > window_start + window.len() as u64 {
                    let len =
                        (section.len() - offset).clamp(COUNT_BYTES as u64, BLOCK_BYTES as u64);
                    window = section.read(offset, len as usize, &mut scratch)?;
                    window_start = offset;
                }
                let terms = u32_at(window, (offset - window_start) as usize);
                offset += COUNT_BYTES as u64 + u64::from(terms) * TERM_BYTES as u64;
                section.require_at_least(offset)?;
                matrix.row_starts[row + 1] = matrix.row_starts[row]
                    .checked_add(terms)
                    .ok_or_else(|| section.malformed("has 2^32 or more terms in one matrix"))?;
            }
            if offset - first_byte >= BLOCK_BYTES as u64 || row + 1 == self.rows {
                blocks.push(Block { rows: first_row..row + 1, bytes: first_byte..offset });
                (first_row, first_byte) = (row + 1, offset);
            }
        }
        if offset == section.len() { Ok(blocks) } else { Err(self.too_long(section)) }
    }

    fn too_long(&self, section: &Section) -> Error {
        section.malformed(format_args!("goes on after its {} constraints", self.rows))
    }

    /// A wire and its coefficient.
    #[inline]
    fn term<F: PrimeField>(&self, section: &Section, row: usize, bytes: &[u8]) -> Result<(u32, F)> {
        let wire = u32_at(bytes, 0);
        if wire as usize >= self.wires {
            return Err(section.malformed(format_args!(
                "uses wire {wire} in constraint {row}, but there are only {} wires",
                self.wires
            )));
        }
        let flaw =
            || section.invalid(format_args!("a coefficient of constraint {row}"), Flaw::Unreduced);
        Ok((wire, read_reduced::<F>(&bytes[4..]).and_then(F::from_bigint).ok_or_else(flaw)?))
    }

    fn decode_block<F: PrimeField>(
        &self,
        section: &Section,
        block: &Block,
        mut matrices: [Sums<F>; 3],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let len = (block.bytes.end - block.bytes.start) as usize;
        let mut bytes = section.read(block.bytes.start, len, scratch)?;
        for row in block.rows.clone() {
            for sums in &mut matrices {
                let Sums { columns, values, .. } = sums.split_off(&(row..row + 1));
                let terms;
                (terms, bytes) = bytes[COUNT_BYTES..].split_at(columns.len() * TERM_BYTES);
                for (index, term) in terms.chunks_exact(TERM_BYTES).enumerate() {
                    (columns[index], values[index]) = self.term(section, row, term)?;
                }
            }
        }
        Ok(())
    }
}

/// Consecutive constraints, and where they lie in their section.
struct Block {
    rows: Range<usize>,
    bytes: Range<u64>,
}

/// The places for the entries of some consecutive rows of a matrix.
struct Sums<'m, F> {
    /// Those of the whole matrix.
    row_starts: &'m [u32],
    columns: &'m mut [u32],
    values: &'m mut [F],
}

impl<F> Sums<'_, F> {
    /// Splits off `rows`, which must be the first that are left.
    fn split_off(&mut self, rows: &Range<usize>) -> Self {
        let len = (self.row_starts[rows.end] - self.row_starts[rows.start]) as usize;
        Self {
            row_starts: self.row_starts,
            columns: split_front(&mut self.columns, len),
            values: split_front(&mut self.values, len),
        }
    }
}

/// A custom gate's constraints aren't in the file, so a key made from it wouldn't enforce them.
fn refuse_custom_gates(container: &Container) -> Result<()> {
    for id in [CUSTOM_GATES, CUSTOM_GATE_USES] {
        if let Some(mut section) = container.optional_section(id)?
            && section.take_count()? > 0
        {
            return Err(container.source().error(
                ErrorKind::Mismatch,
                "the circuit uses custom gates, which aren't supported; \
                 write its `template custom` parts as ordinary templates",
            ));
        }
    }
    Ok(())
}
