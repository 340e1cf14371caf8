//! Reading a Groth16 key's matrices A and B into CSR form. The file may have their entries in any order.
//!
//! The first pass counts each block's entries in each matrix. That gives every block its output range, so the
//! second pass can decode the blocks in parallel into the final vectors.

use ark_ff::PrimeField;
use proofmill_host::for_each_block;
use rayon::prelude::*;

use crate::encoding::{Flaw, Montgomery, read_double_montgomery, u32_at};
use crate::key_layout::{ENTRY_INDEX_BYTES, Shape};
use crate::matrix::split_front;
use crate::section::Array;
use crate::{Matrix, Result, memory};

pub(super) fn read_matrices<F: PrimeField + Montgomery>(
    entries: &Array,
    shape: Shape,
) -> Result<[Matrix<F>; 2]> {
    let source = entries.section.source();
    let mut counts = vec![[0; 2]; entries.blocks()];
    for_each_block(counts.par_iter_mut().enumerate(), |(block, counts), scratch| {
        let mut found = [0; 2];
        for (index, entry) in entries.block(block, scratch)? {
            found[Position::read(entries, shape, index, entry)?.matrix] += 1;
        }
        *counts = found;
        Ok(())
    })?;

    let allocate = |matrix: usize| {
        let len = counts.iter().map(|counts| counts[matrix]).sum();
        let matrix = Matrix {
            row_starts: memory::filled(source.name(), shape.domain_size + 1)?,
            columns: memory::filled(source.name(), len)?,
            values: memory::filled::<F>(source.name(), len)?,
        };
        Ok((matrix, memory::filled::<u32>(source.name(), len)?))
    };
    let mut matrices = [allocate(0)?, allocate(1)?];

    let mut rest = matrices
        .each_mut()
        .map(|(matrix, rows)| (&mut rows[..], &mut matrix.columns[..], &mut matrix.values[..]));
    let mut places = |matrix: usize, len| {
        let (rows, columns, values) = &mut rest[matrix];
        let rows = split_front(rows, len).iter_mut();
        rows.zip(split_front(columns, len)).zip(split_front(values, len))
    };
    let jobs: Vec<_> = counts.iter().map(|&[a, b]| [places(0, a), places(1, b)]).collect();
    for_each_block(jobs.into_par_iter().enumerate(), |(block, mut places), scratch| {
        for (index, entry) in entries.block(block, scratch)? {
            let position = Position::read(entries, shape, index, entry)?;
            let ((row, column), value) =
                places[position.matrix].next().ok_or_else(|| source.changed())?;
            (*row, *column) = (position.row, position.wire);
            *value = value_of(entries, index, entry)?;
        }
        Ok(())
    })?;

    let grouped = |(mut matrix, rows): (Matrix<F>, _)| {
        matrix.group_by_row(rows);
        matrix
    };
    let [a, b] = matrices;
    Ok(rayon::join(|| grouped(a), || grouped(b)).into())
}

#[inline]
pub(super) fn value_of<F: PrimeField + Montgomery>(
    entries: &Array,
    index: usize,
    entry: &[u8],
) -> Result<F> {
    read_double_montgomery(&entry[ENTRY_INDEX_BYTES..]).ok_or_else(|| {
        entries.section.invalid(format_args!("coefficient {index}"), Flaw::Unreduced)
    })
}

pub(super) struct Position {
    pub matrix: usize,
    pub row: u32,
    pub wire: u32,
}

impl Position {
    #[inline]
    pub(super) fn read(entries: &Array, shape: Shape, index: usize, entry: &[u8]) -> Result<Self> {
        let below = |offset, limit: usize, name: &str| match u32_at(entry, offset) {
            value if (value as usize) < limit => Ok(value),
            value => Err(entries.section.malformed(format_args!(
                "has {name} {value} in entry {index}, out of range: it must be below {limit}"
            ))),
        };
        Ok(Self {
            matrix: below(0, 2, "matrix")? as usize,
            row: below(4, shape.domain_size, "row")?,
            wire: below(8, shape.wires, "wire")?,
        })
    }
}
