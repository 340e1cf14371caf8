//! Values as the limbs that `proofmill-cpu` works on, which are their [`Packed`] layout.

use std::borrow::Cow;

use ark_ec::short_weierstrass::Affine;
use rayon::prelude::*;

use crate::{Group, Packed, Result, host};

/// Public values as limbs, copied only if they must be. Their packed size is a multiple of 8.
pub(super) fn to_limbs<'a, T: Packed>(name: &str, values: &'a [T]) -> Result<Cow<'a, [u64]>> {
    if let Some(in_place) = T::IN_PLACE {
        return Ok(in_place.limbs(values).into());
    }
    let mut words = host::filled(name, values.len() * T::BYTES / 8, [0; 8])?;
    let pairs = words.par_chunks_mut(T::BYTES / 8).zip(values);
    pairs.for_each(|(words, value)| value.pack(words.as_flattened_mut()));
    Ok(words.into_iter().map(u64::from_le_bytes).collect())
}

/// The most limbs that a point has, on the curves that `proofmill-cpu` takes.
const MAX_LIMBS: usize = 24;

pub(super) fn to_point<G: Group>(limbs: &[u64]) -> Affine<G> {
    let mut words = [[0; 8]; MAX_LIMBS];
    words.iter_mut().zip(limbs).for_each(|(word, limb)| *word = limb.to_le_bytes());
    Affine::unpack(words[..limbs.len()].as_flattened())
}
