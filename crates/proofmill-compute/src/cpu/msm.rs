//! One slice of an MSM on the host, and multiples of one point. `proofmill-cpu` does the work on the
//! curves that it takes, and arkworks on any others.

use std::{iter::successors, marker::PhantomData, ops::Range};

use ark_ec::{
    AffineRepr, CurveGroup, ScalarMul, VariableBaseMSM,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::{AdditiveGroup, BigInteger, Field, PrimeField, Zero};
use proofmill_cpu::{Bases, Curve, Instructions, OutOfMemory, Terms};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::layout::{to_limbs, to_point};
use crate::{
    BaseList, Error, Group, Packed, Result, Scalar, host,
    msm::{in_list, intersection},
};

/// A slice's scalars, as the integers that digits are taken from. They are cleared when dropped.
pub(crate) struct Integers<F: Scalar> {
    terms: Terms,
    slice: Range<usize>,
    instructions: Instructions,
    field: PhantomData<F>,
}

impl<F: Scalar> Integers<F> {
    pub(crate) fn new(
        name: &str,
        instructions: Instructions,
        scalars: &[F],
        slice: Range<usize>,
    ) -> Result<Self> {
        Ok(Self { terms: terms(name, scalars)?, slice, instructions, field: PhantomData })
    }

    /// The sum of the terms that both the slice and the list cover.
    pub(crate) fn sum<G: Group<ScalarField = F>>(
        &self,
        list: &BaseList<G>,
        window: &Range<usize>,
    ) -> Result<Projective<G>> {
        let slice = in_list(&self.slice, window);
        let Some(Range { start, end }) = intersection(&slice, &list.scalars()) else {
            return Ok(Projective::zero());
        };
        let scalars = start - slice.start..end - slice.start;
        let positions = start - list.first_scalar..end - list.first_scalar;
        let (points, map) = match &list.map {
            Some(map) => (&list.points[..], Some(&map[positions])),
            None => (&list.points[positions], None),
        };
        let curve = curve::<G>(self.instructions).filter(|_| u32::try_from(points.len()).is_ok());
        let Some(curve) = curve else { return self.sum_with_arkworks(points, scalars, map) };

        let bases = Bases { points: &to_limbs("bases", points)?, scalars, map };
        let bits = curve.bit_sums(&self.terms, &bases).map_err(out_of_memory("buckets"))?;
        let bits = bits.chunks(Affine::<G>::BYTES / 8).map(to_point::<G>);
        Ok(bits.rev().fold(Projective::zero(), |higher, bit| higher.double() + bit))
    }

    fn sum_with_arkworks<G: Group<ScalarField = F>>(
        &self,
        points: &[Affine<G>],
        scalars: Range<usize>,
        map: Option<&[u32]>,
    ) -> Result<Projective<G>> {
        let mut signed = Zeroizing::new(host::filled("bases", scalars.len(), Affine::zero())?);
        let mut magnitudes =
            Zeroizing::new(host::filled("digits", scalars.len(), F::BigInt::default())?);
        for term in self.terms.nonzero(scalars.clone()) {
            let position = term.index - scalars.start;
            if let Some(&point) = points.get(map.map_or(position, |map| map[position] as usize)) {
                signed[position] = if term.negative { -point } else { point };
                magnitudes[position].as_mut()[..term.magnitude.len()]
                    .copy_from_slice(term.magnitude);
            }
        }
        Ok(Projective::msm_bigint(&signed, &magnitudes))
    }
}

pub(super) fn multiples<G: Group>(
    instructions: Instructions,
    base: Affine<G>,
    scalars: &[G::ScalarField],
) -> Result<Vec<Affine<G>>> {
    let Some(curve) = curve::<G>(instructions) else {
        return Ok(base.into_group().batch_mul(scalars));
    };
    let doublings = successors(Some(base.into_group()), |point| Some(point.double()));
    let doublings: Vec<_> = doublings.take(G::ScalarField::MODULUS_BIT_SIZE as usize).collect();
    let doublings = Projective::normalize_batch(&doublings);
    let limbs = curve
        .multiples(&terms("multiples", scalars)?, &to_limbs("multiples", &doublings)?)
        .map_err(out_of_memory("multiples"))?;
    host::collect("multiples", limbs.par_chunks(Affine::<G>::BYTES / 8).map(to_point))
}

fn terms<F: Scalar>(name: &str, scalars: &[F]) -> Result<Terms> {
    let integers = |range: Range<usize>, out: &mut [u64]| {
        for (out, scalar) in out.chunks_exact_mut(F::BigInt::NUM_LIMBS).zip(&scalars[range]) {
            out.copy_from_slice(scalar.into_bigint().as_ref());
        }
    };
    Terms::new(F::characteristic(), scalars.len(), &integers).map_err(out_of_memory(name))
}

/// The curve, if `proofmill-cpu` supports it. It can't if b = 0, since (0, 0) stands for infinity
/// there, and would be on the curve.
pub(super) fn curve<G: Group>(instructions: Instructions) -> Option<Curve> {
    let u = G::BaseField::from_base_prime_field_elems([0u8.into(), 1u8.into()]);
    let is_complex = u.is_some_and(|u| u.square() == -G::BaseField::ONE);
    if G::COEFF_B.is_zero() || !(is_complex || G::BaseField::extension_degree() == 1) {
        return None;
    }
    let a = [G::COEFF_A];
    let a = G::BaseField::IN_PLACE?.limbs(&a);
    Curve::new(instructions, G::BaseField::characteristic(), a)
}

pub(super) fn out_of_memory(name: &str) -> impl Fn(OutOfMemory) -> Error {
    move |OutOfMemory { bytes }| Error::OutOfHostMemory { name: name.into(), bytes }
}
