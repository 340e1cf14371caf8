//! The three ways to keep a circuit's constraints: their values, their terms, or not at all.

use ark_bls12_381::Fr;
use bellpepper_core::LinearCombination;
use blstrs::Scalar;
use ff::Field;
use proofmill_formats::{Matrix, r1cs::Constraints};
use proofmill_host::Secrets;
use rayon::prelude::*;

use super::{
    system::{Misuse, Rows, Wires, append},
    to_arkworks,
};
use crate::{Error, groth16::setup::complete};

/// Density flags, set if a wire has a nonzero coefficient in A or in B (C isn't tracked). A key has A and B
/// bases only for such wires, so the flags map wires to positions in its lists.
pub(super) const SIDE_FLAGS: [u8; 3] = [1, 2, 0];

/// Marks an input's column, until it is known where the private wires begin.
const INPUT: u32 = 1 << 31;

/// Visits the nonzero terms of a linear combination as (0 for input or 1 for private, index, coefficient).
#[inline]
fn each_term(
    side: &LinearCombination<Scalar>,
    mut take: impl FnMut(usize, usize, &Scalar) -> Result<(), Misuse>,
) -> Result<(), Misuse> {
    let inputs = side.iter_inputs().map(|(&index, k)| (0, index, k));
    inputs
        .chain(side.iter_aux().map(|(&index, k)| (1, index, k)))
        .filter(|(.., k)| !equal(k, Scalar::ZERO))
        .try_for_each(|(kind, index, k)| take(kind, index, k))
}

/// Variable-time equality. blstrs compares in constant time, which is several times slower.
#[inline]
fn equal(a: &Scalar, b: Scalar) -> bool {
    to_arkworks(*a) == to_arkworks(b)
}

/// Az and Bz, which is all that a proof needs of the rows.
#[derive(Default)]
pub(super) struct Values {
    pub(super) sides: [Secrets<Fr>; 2],
    /// The [`SIDE_FLAGS`] of the inputs and of the private wires, for those allocated before the last row.
    flags: [Vec<u8>; 2],
    pub(super) first_failing: Option<usize>,
}

impl Values {
    pub(super) fn with_room(rows: usize) -> crate::Result<Self> {
        let sides = [
            Secrets::with_capacity(rows).map_err(Error::host_memory("Az"))?,
            Secrets::with_capacity(rows).map_err(Error::host_memory("Bz"))?,
        ];
        Ok(Self { sides, ..Self::default() })
    }

    #[inline]
    fn resize_flags(&mut self, counts: [usize; 2]) {
        self.flags.iter_mut().zip(counts).for_each(|(flags, count)| flags.resize(count, 0));
    }

    /// Adds the inputs' rows, as [`complete`] does, and returns every wire's flags.
    pub(super) fn complete(&mut self, wires: &Wires) -> Vec<u8> {
        self.sides[0].extend(wires.inputs.iter().copied().map(to_arkworks));
        self.resize_flags(wires.counts());
        let [mut flags, private] = std::mem::take(&mut self.flags);
        flags.iter_mut().for_each(|flags| *flags |= SIDE_FLAGS[0]);
        append(&mut flags, &private);
        flags
    }
}

impl Rows for Values {
    fn push(&mut self, wires: &Wires, sides: [LinearCombination<Scalar>; 3]) -> Result<(), Misuse> {
        self.resize_flags(wires.counts());
        let (values, mut sums) = ([&wires.inputs[..], wires.private()], [Scalar::ZERO; 3]);
        for ((side, sum), flag) in sides.iter().zip(&mut sums).zip(SIDE_FLAGS) {
            each_term(side, |kind, index, k| {
                let value = values[kind].get(index).ok_or(Misuse::StrayVariable)?;
                self.flags[kind][index] |= flag;
                // Most wires are bits, and most coefficients are 1.
                if equal(value, Scalar::ONE) {
                    *sum += k;
                } else if !equal(value, Scalar::ZERO) {
                    *sum += if equal(k, Scalar::ONE) { *value } else { k * value };
                }
                Ok(())
            })?;
        }
        let [a, b, c] = sums;
        if !equal(&(a * b), c) {
            self.first_failing.get_or_insert(self.sides[0].len());
        }
        self.sides[0].push(to_arkworks(a));
        self.sides[1].push(to_arkworks(b));
        Ok(())
    }

    fn append(&mut self, other: &Self, before: [usize; 2]) -> Result<(), Misuse> {
        let failing = other.first_failing.map(|row| self.sides[0].len() + row);
        self.first_failing = self.first_failing.or(failing);
        self.resize_flags(before);
        if let Some((constant, inputs)) = other.flags[0].split_first() {
            self.flags[0][0] |= constant;
            self.flags[0].extend(inputs);
        }
        self.flags[1].extend(&other.flags[1]);
        self.sides.iter_mut().zip(&other.sides).for_each(|(ours, theirs)| append(ours, theirs));
        Ok(())
    }
}

/// The matrices A, B and C.
#[derive(Default)]
pub(super) struct Terms([Matrix<Fr>; 3]);

impl Terms {
    /// The circuit, padded to its domain's size, and every wire's flags.
    pub(super) fn complete(mut self, [inputs, private]: [usize; 2]) -> (Constraints<Fr>, Vec<u8>) {
        for matrix in &mut self.0 {
            matrix.columns.par_iter_mut().for_each(|column| {
                *column = if *column < INPUT { *column + inputs as u32 } else { *column - INPUT };
            });
        }
        let ([a, b, c], wires) = (self.0, inputs + private);
        let mut circuit = Constraints { wires, public: inputs - 1, a, b, c };
        complete(&mut circuit, 1);
        let mut flags = vec![0; wires];
        for (matrix, flag) in [&circuit.a, &circuit.b].into_iter().zip(SIDE_FLAGS) {
            matrix.columns.iter().for_each(|&wire| flags[wire as usize] |= flag);
        }
        (circuit, flags)
    }
}

/// Checks that wires and terms fit `u32` indices, with room for the extra row of each input.
fn check_size(wires: usize, terms: usize) -> Result<(), Misuse> {
    let fits = wires < INPUT as usize && terms + wires < u32::MAX as usize;
    if fits { Ok(()) } else { Err(Misuse::TooLarge) }
}

impl Rows for Terms {
    const HAS_VALUES: bool = false;

    fn push(&mut self, wires: &Wires, sides: [LinearCombination<Scalar>; 3]) -> Result<(), Misuse> {
        let counts = wires.counts();
        for (matrix, side) in self.0.iter_mut().zip(&sides) {
            check_size(counts[0] + counts[1], matrix.columns.len() + side.len())?;
            each_term(side, |kind, index, k| {
                let index = (index < counts[kind]).then_some(index).ok_or(Misuse::StrayVariable)?;
                matrix.columns.push([INPUT, 0][kind] | index as u32);
                matrix.values.push(to_arkworks(*k));
                Ok(())
            })?;
            matrix.push_row([]);
        }
        Ok(())
    }

    fn append(&mut self, other: &Self, [inputs, private]: [usize; 2]) -> Result<(), Misuse> {
        for (ours, theirs) in self.0.iter_mut().zip(&other.0) {
            let start = ours.columns.len();
            let max_index = theirs.columns.par_iter().map(|column| column & !INPUT).max();
            let wires = inputs + private + max_index.unwrap_or(0) as usize;
            check_size(wires, start + theirs.columns.len())?;
            ours.row_starts.extend(theirs.row_starts[1..].iter().map(|end| start as u32 + end));
            ours.columns.extend(theirs.columns.iter().map(|&column| match column {
                ..INPUT => column + private as u32,
                INPUT => INPUT,
                _ => column + (inputs as u32 - 1),
            }));
            append(&mut ours.values, &theirs.values);
        }
        Ok(())
    }
}

/// Keeps no constraints, for a circuit whose matrices are already recorded.
#[derive(Default)]
pub(super) struct WitnessOnly;

impl Rows for WitnessOnly {
    const IS_WITNESS_ONLY: bool = true;

    fn push(&mut self, _: &Wires, _: [LinearCombination<Scalar>; 3]) -> Result<(), Misuse> {
        Ok(())
    }

    fn append(&mut self, _: &Self, _: [usize; 2]) -> Result<(), Misuse> {
        Ok(())
    }
}
