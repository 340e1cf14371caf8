//! Seeded scalars.

use ark_ff::PrimeField;
use ark_std::rand::{Rng, SeedableRng, rngs::StdRng};
use proofmill::Result;
use proofmill_compute::Error::OutOfHostMemory;
use proofmill_host::Refused;
use rayon::prelude::*;

/// What the scalars of a benchmark look like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Uniform, so all are full-width.
    Dense,
    /// Nine in ten are 0 or 1, and the rest uniform.
    Bits,
    /// Below 2^16.
    Small,
    /// All the same full-width value.
    Equal,
}

/// `len` items, which depend on the seed and not on the number of threads.
pub(super) fn generate<T: Send + Clone + Default>(
    len: usize,
    seed: u32,
    item: impl Fn(&mut StdRng) -> T + Sync,
) -> Result<Vec<T>> {
    let refused = |Refused(bytes)| OutOfHostMemory { name: "the benchmark's inputs".into(), bytes };
    let mut items = proofmill_host::filled(len, T::default()).map_err(refused)?;
    items.par_chunks_mut(1 << 10).enumerate().for_each(|(index, chunk)| {
        let mut rng = StdRng::seed_from_u64(u64::from(seed) << 32 | index as u64);
        chunk.fill_with(|| item(&mut rng));
    });
    Ok(items)
}

pub(super) fn scalar<F: PrimeField>(seed: u32) -> F {
    F::rand(&mut StdRng::seed_from_u64(seed.into()))
}

impl Shape {
    pub(super) fn scalars<F: PrimeField>(self, len: usize, seed: u32) -> Result<Vec<F>> {
        let repeated = scalar(seed);
        generate(len, seed, |rng| match self {
            Self::Bits if rng.gen_ratio(9, 10) => F::from(rng.r#gen::<bool>()),
            Self::Dense | Self::Bits => F::rand(rng),
            Self::Small => F::from(rng.r#gen::<u16>()),
            Self::Equal => repeated,
        })
    }
}
