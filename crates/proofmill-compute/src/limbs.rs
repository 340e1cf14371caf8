//! Plain limbs, for callers whose fields and curves aren't arkworks'.
//!
//! An element is its integer, not in Montgomery form, as 64-bit limbs with the least significant
//! first: four for BN254's fields and BLS12-381's scalars, six for BLS12-381's coordinates. An element
//! of a quadratic extension is c0, then c1. A point is x, then y, and all zeros for infinity. Lists
//! have no gaps. Scalars go in as [`Scalars::Limbs`](crate::Scalars::Limbs).

use ark_ec::{AffineRepr, short_weierstrass::Affine};
use ark_ff::{BigInteger, Field, PrimeField};
use rayon::prelude::*;

use crate::{Error, Group, Packed, Result, error::require};

pub(crate) fn check_whole(limbs: &[u64], each: usize, what: &str) -> Result<()> {
    require!(
        limbs.len().is_multiple_of(each),
        "{} limbs aren't a whole number of {what}, which have {each} each",
        limbs.len()
    );
    Ok(())
}

pub(crate) fn integer<B: BigInteger>(limbs: &[u64]) -> B {
    let mut integer = B::default();
    integer.as_mut().copy_from_slice(limbs);
    integer
}

fn element<F: Field>(limbs: &[u64]) -> Option<F> {
    let components = limbs.chunks(limbs.len() / F::extension_degree() as usize);
    let components = components.map(|limbs| F::BasePrimeField::from_bigint(integer(limbs)));
    F::from_base_prime_field_elems(components.collect::<Option<Vec<_>>>()?)
}

/// Reads points, which must be on the curve. Their subgroup isn't checked.
pub fn to_points<G: Group>(limbs: &[u64]) -> Result<Vec<Affine<G>>> {
    let each = Affine::<G>::BYTES / 8;
    check_whole(limbs, each, "points")?;
    let point = |limbs: &[u64]| {
        if limbs.iter().all(|&limb| limb == 0) {
            return Some(Affine::identity());
        }
        let (x, y) = limbs.split_at(each / 2);
        Some(Affine::new_unchecked(element(x)?, element(y)?)).filter(Affine::is_on_curve)
    };
    let points: Option<_> = limbs.par_chunks(each).map(point).collect();
    points.ok_or_else(|| {
        let index = limbs.par_chunks(each).position_first(|limbs| point(limbs).is_none());
        Error::Mismatch(format!(
            "point {} isn't on the curve; give plain coordinates, least significant limb first",
            index.expect("one was refused")
        ))
    })
}

/// Writes field elements.
pub fn of_elements<F: Field>(elements: &[F]) -> Vec<u64> {
    let mut limbs = Vec::new();
    for component in elements.iter().flat_map(F::to_base_prime_field_elements) {
        limbs.extend_from_slice(component.into_bigint().as_ref());
    }
    limbs
}

/// Writes a point.
pub fn of_point<G: Group>(point: impl Into<Affine<G>>) -> Vec<u64> {
    of_elements(&<[_; 2]>::from(point.into().xy().unwrap_or_default()))
}
