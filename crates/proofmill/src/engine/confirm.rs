//! Confirming a GPU's result by computing it twice, for work that has no cheaper check.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use proofmill_compute::Needs;
use rayon::prelude::*;

use super::Place;
use crate::{Error, Result};

/// A 64-bit hash of a list, computed on all cores.
pub(crate) fn fingerprint<T: Hash + Sync>(items: &[T]) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let parts: Vec<_> = items.par_chunks(1 << 12).map(|part| hasher.hash_one(part)).collect();
    hasher.hash_one(parts)
}

impl Place {
    /// Like [`job`](Self::job), but a GPU runs it twice, and the two results must have the same
    /// `summary`. Only that is kept of the first, so the host needs no more memory.
    pub(crate) fn confirmed_job<T: Send, S: PartialEq>(
        &self,
        needs: &Needs,
        summary: impl Fn(&T) -> S + Sync,
        job: impl Fn(&Self) -> Result<T> + Sync,
    ) -> Result<T> {
        self.job(needs, |place| {
            if let Self::Cpu(_) = place {
                return job(place);
            }
            let first = summary(&job(place)?);
            let second = job(place)?;
            let agree = summary(&second) == first;
            agree.then_some(second).ok_or_else(|| Error::WrongResult(place.device().to_string()))
        })
    }
}
