//! One slice of an MSM on the host.

use std::ops::Range;

use ark_ec::{
    AffineRepr, VariableBaseMSM,
    short_weierstrass::{Affine, Projective},
};
use rayon::prelude::*;

use super::store::Elements;
use crate::{
    BaseList, Group, Result, Scalar, Secrecy,
    msm::{in_list, shared},
};

/// A slice's scalars, as the integers that arkworks takes its digits from.
pub(crate) struct Integers<F: Scalar> {
    elements: Elements<F::BigInt>,
    slice: Range<usize>,
}

impl<F: Scalar> Integers<F> {
    pub(crate) fn new(
        name: &str,
        secrecy: Secrecy,
        scalars: &[F],
        slice: Range<usize>,
    ) -> Result<Self> {
        let integers = scalars.par_iter().map(|scalar| scalar.into_bigint());
        Ok(Self { elements: Elements::collect(name, secrecy, integers)?, slice })
    }

    /// The sum of the terms that both the slice and the list cover.
    pub(crate) fn sum<G: Group<ScalarField = F>>(
        &self,
        list: &BaseList<G>,
        window: &Range<usize>,
    ) -> Projective<G> {
        let slice = in_list(&self.slice, window);
        let Some(Range { start, end }) = shared(&slice, &list.scalars()) else {
            return Projective::default();
        };
        let integers = &self.elements.values[start - slice.start..end - slice.start];
        let positions = start - list.first_scalar..end - list.first_scalar;
        let Some(map) = &list.map else {
            return Projective::msm_bigint(&list.points[positions], integers);
        };
        let point =
            |&index: &u32| list.points.get(index as usize).copied().unwrap_or_else(Affine::zero);
        Projective::msm_bigint(&map[positions].par_iter().map(point).collect::<Vec<_>>(), integers)
    }
}
