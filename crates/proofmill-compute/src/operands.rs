//! The arguments of a back end's operations on vectors, and what makes them fit together.

use std::ops::Range;

use ark_ff::BigInteger;
use proofmill_cpu::PackedSlice;

use crate::{Error, Result, Scalar, Vector, error::require};

/// Scalars in host memory.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Scalars<'a, F: Scalar> {
    /// Field elements.
    Elements(&'a [F]),
    /// Plain integers, as witness files hold them. They are taken modulo the field's order.
    Integers(&'a [F::BigInt]),
    /// The same integers as [plain limbs](crate::limbs).
    Limbs(&'a [u64]),
    /// Integers of 256 bits as the witness engine packs them, which a GPU expands for itself.
    Packed(PackedSlice<'a>),
}

impl<F: Scalar> Scalars<'_, F> {
    const LIMBS: usize = F::BigInt::NUM_LIMBS;

    /// How many there are.
    pub fn len(&self) -> usize {
        match self {
            Self::Elements(elements) => elements.len(),
            Self::Integers(integers) => integers.len(),
            Self::Limbs(limbs) => limbs.len() / Self::LIMBS,
            Self::Packed(packed) => packed.len(),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Those in this range.
    ///
    /// # Panics
    /// Like a slice, if the range is out of bounds.
    pub fn part(self, range: Range<usize>) -> Self {
        match self {
            Self::Elements(elements) => Self::Elements(&elements[range]),
            Self::Integers(integers) => Self::Integers(&integers[range]),
            Self::Packed(packed) => Self::Packed(packed.part(range)),
            Self::Limbs(limbs) => {
                Self::Limbs(&limbs[range.start * Self::LIMBS..range.end * Self::LIMBS])
            }
        }
    }

    pub(crate) fn check_fills(self, to: &Vector<F>) -> Result<()> {
        if let Self::Limbs(limbs) = self {
            crate::limbs::check_whole(limbs, Self::LIMBS, "scalars")?;
        }
        let fits = Self::LIMBS == 4 || !matches!(self, Self::Packed(_));
        require!(fits, "packed integers need a field of four limbs");
        to.check_len(self.len())
    }
}

/// An operation on corresponding elements of vectors.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Pointwise<'a, F> {
    /// k.
    Constant(F),
    /// a.
    Copy(&'a Vector<F>),
    /// a + b.
    Sum(&'a Vector<F>, &'a Vector<F>),
    /// a − b.
    Difference(&'a Vector<F>, &'a Vector<F>),
    /// a + k.
    Plus(&'a Vector<F>, F),
    /// a·b.
    Product(&'a Vector<F>, &'a Vector<F>),
    /// a·b − c.
    ProductMinus(&'a Vector<F>, &'a Vector<F>, &'a Vector<F>),
    /// a·k.
    Scaled(&'a Vector<F>, F),
    /// a·k + c.
    ScaledPlus(&'a Vector<F>, F, &'a Vector<F>),
}

/// Every [`Pointwise`] has the form a·b ± c, with `inputs` = [a, b, c]. Without b the factor is
/// `constant`, without c the other term is `addend`, and without a there is no product.
pub(crate) struct MultiplyAdd<Input, F> {
    pub(crate) inputs: [Option<Input>; 3],
    pub(crate) constant: F,
    pub(crate) addend: F,
    pub(crate) subtracts: bool,
}

impl<Input, F: Scalar> MultiplyAdd<Input, F> {
    pub(crate) fn try_map<'a, T>(
        &'a self,
        change: impl Fn(&'a Input) -> Result<T>,
    ) -> Result<MultiplyAdd<T, F>> {
        let [a, b, c] = self.inputs.each_ref().map(|input| input.as_ref().map(&change).transpose());
        let &Self { constant, addend, subtracts, .. } = self;
        Ok(MultiplyAdd { inputs: [a?, b?, c?], constant, addend, subtracts })
    }
}

impl<'a, F: Scalar> Pointwise<'a, F> {
    pub(crate) fn checked(self, out: &Vector<F>) -> Result<MultiplyAdd<&'a Vector<F>, F>> {
        let (inputs, constant, addend) = match self {
            Self::Constant(k) => ([None; 3], F::ZERO, k),
            Self::Copy(a) => ([None, None, Some(a)], F::ZERO, F::ZERO),
            Self::Sum(a, b) | Self::Difference(a, b) => ([Some(a), None, Some(b)], F::ONE, F::ZERO),
            Self::Plus(a, k) => ([Some(a), None, None], F::ONE, k),
            Self::Product(a, b) => ([Some(a), Some(b), None], F::ZERO, F::ZERO),
            Self::ProductMinus(a, b, c) => ([a, b, c].map(Some), F::ZERO, F::ZERO),
            Self::Scaled(a, k) => ([Some(a), None, None], k, F::ZERO),
            Self::ScaledPlus(a, k, c) => ([Some(a), None, Some(c)], k, F::ZERO),
        };
        inputs.iter().flatten().try_for_each(|input| out.check_input(input, false))?;
        let subtracts = matches!(self, Self::Difference(..) | Self::ProductMinus(..));
        Ok(MultiplyAdd { inputs, constant, addend, subtracts })
    }
}

/// A way to combine a vector's elements one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scan<F> {
    /// Adding, from the first.
    Sum,
    /// Multiplying, from the first.
    Product,
    /// Horner's rule at a point z, from the last. For a polynomial p, the running results are the
    /// coefficients of p ÷ (X − z), and the total is p(z).
    Horner(F),
}

impl<F: Scalar> Scan<F> {
    pub(crate) fn identity(self) -> F {
        F::from(self == Self::Product)
    }

    /// The scan that combines the totals of runs of this length.
    pub(crate) fn over_runs(self, len: usize) -> Self {
        if let Self::Horner(z) = self { Self::Horner(z.pow([len as u64])) } else { self }
    }
}

pub(crate) fn check_bits<F>(to: &Vector<F>, words: &[u64]) -> Result<()> {
    let needed = to.len().div_ceil(64);
    require!(
        words.len() == needed,
        "\"{}\" needs {needed} words of bits, not {}",
        to.name(),
        words.len()
    );
    Ok(())
}

pub(crate) fn not_in_table<F>(values: &Vector<F>, table: &Vector<F>) -> Error {
    Error::NotInTable { values: values.name().into(), table: table.name().into() }
}

pub(crate) fn check_lookup<F>(
    out: &Vector<F>,
    values: &Vector<F>,
    table: &Vector<F>,
) -> Result<()> {
    out.check_len(values.len() + table.len())?;
    require!(
        !out.overlaps(values) && !out.overlaps(table),
        "a sort can't overwrite its input \"{}\"",
        out.name()
    );
    Ok(())
}
