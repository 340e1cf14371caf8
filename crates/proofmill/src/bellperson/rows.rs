//! Keeping only the values of a circuit's constraints, or nothing of them.

use ark_bls12_381::Fr;
use bellpepper_core::LinearCombination;
use blstrs::Scalar;
use ff::Field;
use proofmill_host::Secrets;

use super::{
    system::{Rows, Wires, append},
    to_arkworks,
    watch::Misuse,
};
use crate::Error;

/// Density flags, set if a wire has a nonzero coefficient in A or in B (C isn't tracked). A key has A and B
/// bases only for such wires, so the flags map wires to positions in its lists.
pub(super) const SIDE_FLAGS: [u8; 3] = [1, 2, 0];

/// Visits the nonzero terms of a linear combination as (0 for input or 1 for private, index, coefficient).
#[inline]
pub(super) fn each_term(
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

    /// Adds a row x·0 = 0 for each input, and returns every wire's flags.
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
