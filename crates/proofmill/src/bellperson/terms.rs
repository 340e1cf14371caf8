//! Recording a circuit's matrices, with each coefficient as an index into a dictionary.

use std::sync::Arc;

use ark_bls12_381::Fr;
use ark_ff::Field;
use bellpepper_core::LinearCombination;
use blstrs::Scalar;
use proofmill_compute::SparseMatrix;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{
    rows::{SIDE_FLAGS, each_term},
    system::{Rows, Wires},
    to_arkworks,
    watch::Misuse,
};

/// Marks an input's column, until it is known where the private wires begin.
const INPUT: u32 = 1 << 31;

/// A circuit's constraints, with a row for each point of its domain.
#[derive(Clone)]
pub(super) struct Matrices {
    /// A, B and C. A proof needs the last only to find a failing row.
    pub(super) sides: [Arc<SparseMatrix<Fr>>; 3],
    /// How many inputs and private wires there are.
    pub(super) counts: [usize; 2],
}

impl Matrices {
    pub(super) fn rows(&self) -> usize {
        self.sides[0].rows()
    }

    /// Every wire's [`SIDE_FLAGS`].
    pub(super) fn flags(&self) -> Vec<u8> {
        let mut flags = vec![0; self.counts[0] + self.counts[1]];
        for (matrix, flag) in self.sides[..2].iter().zip(SIDE_FLAGS) {
            let ([_, columns, _], _) = matrix.parts();
            columns.iter().for_each(|&wire| flags[wire as usize] |= flag);
        }
        flags
    }
}

/// The distinct coefficients, in the order of their first use.
#[derive(Default)]
struct Dictionary {
    values: Vec<Fr>,
    codes: FxHashMap<[u64; 4], u32>,
}

impl Dictionary {
    #[inline]
    fn code(&mut self, value: Fr) -> u32 {
        *self.codes.entry(value.0.0).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as u32 - 1
        })
    }
}

struct Side {
    row_starts: Vec<u32>,
    columns: Vec<u32>,
    codes: Vec<u32>,
}

impl Default for Side {
    fn default() -> Self {
        Self { row_starts: vec![0], columns: Vec::new(), codes: Vec::new() }
    }
}

impl Side {
    #[inline]
    fn push_term(&mut self, column: u32, code: u32) {
        self.columns.push(column);
        self.codes.push(code);
    }

    #[inline]
    fn end_row(&mut self) {
        self.row_starts.push(self.columns.len() as u32);
    }
}

/// The matrices so far. A blank circuit has no values to give.
#[derive(Default)]
pub(super) struct Terms<const HAS_VALUES: bool> {
    sides: [Side; 3],
    dictionary: Dictionary,
}

impl<const HAS_VALUES: bool> Terms<HAS_VALUES> {
    /// Adds a row x·0 = 0 for each input, and then empty rows up to a power of two.
    pub(super) fn complete(
        self,
        counts @ [inputs, private]: [usize; 2],
    ) -> crate::Result<Matrices> {
        let Self { mut sides, mut dictionary } = self;
        for input in 0..inputs as u32 {
            sides[0].push_term(INPUT | input, dictionary.code(Fr::ONE));
            sides[0].end_row();
        }
        let rows = (sides[0].row_starts.len() - 1).next_power_of_two();
        let [a, b, c] = sides.map(|Side { mut row_starts, mut columns, codes }| {
            row_starts.resize(rows + 1, columns.len() as u32);
            columns.par_iter_mut().for_each(|column| {
                *column = if *column < INPUT { *column + inputs as u32 } else { *column - INPUT };
            });
            let values = dictionary.values.clone();
            SparseMatrix::coded(row_starts, columns, codes, values, inputs + private).map(Arc::new)
        });
        Ok(Matrices { sides: [a?, b?, c?], counts })
    }
}

/// Checks that wires and terms fit `u32` indices, with room for the extra row of each input.
fn check_size(wires: usize, terms: usize) -> Result<(), Misuse> {
    let fits = wires < INPUT as usize && terms + wires < u32::MAX as usize;
    if fits { Ok(()) } else { Err(Misuse::TooLarge) }
}

fn append_mapped(to: &mut Vec<u32>, from: &[u32], change: impl Fn(u32) -> u32 + Sync) {
    to.par_extend(from.par_iter().with_min_len(1 << 14).map(|&item| change(item)));
}

impl<const HAS_VALUES: bool> Rows for Terms<HAS_VALUES> {
    const HAS_VALUES: bool = HAS_VALUES;

    fn push(&mut self, wires: &Wires, sums: [LinearCombination<Scalar>; 3]) -> Result<(), Misuse> {
        let counts = wires.counts();
        for (side, sum) in self.sides.iter_mut().zip(&sums) {
            check_size(counts[0] + counts[1], side.columns.len() + sum.len())?;
            each_term(sum, |kind, index, k| {
                let index = (index < counts[kind]).then_some(index).ok_or(Misuse::StrayVariable)?;
                let code = self.dictionary.code(to_arkworks(*k));
                side.push_term([INPUT, 0][kind] | index as u32, code);
                Ok(())
            })?;
            side.end_row();
        }
        Ok(())
    }

    fn append(&mut self, other: &Self, [inputs, private]: [usize; 2]) -> Result<(), Misuse> {
        let values = other.dictionary.values.iter();
        let codes = Vec::from_iter(values.map(|&value| self.dictionary.code(value)));
        for (ours, theirs) in self.sides.iter_mut().zip(&other.sides) {
            let start = ours.columns.len();
            let max_index = theirs.columns.par_iter().map(|column| column & !INPUT).max();
            let wires = inputs + private + max_index.unwrap_or(0) as usize;
            check_size(wires, start + theirs.columns.len())?;
            append_mapped(&mut ours.row_starts, &theirs.row_starts[1..], |end| start as u32 + end);
            append_mapped(&mut ours.columns, &theirs.columns, |column| match column {
                ..INPUT => column + private as u32,
                INPUT => INPUT,
                _ => column + (inputs as u32 - 1),
            });
            append_mapped(&mut ours.codes, &theirs.codes, |code| codes[code as usize]);
        }
        Ok(())
    }
}
