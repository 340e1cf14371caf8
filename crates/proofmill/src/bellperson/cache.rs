//! A circuit's matrices in the disk cache.
//!
//! Each array is an entry of its own, so that all are read in place and side by side. A side has four: its row
//! starts, columns and codes as 32-bit words, and its dictionary as integers of four 64-bit limbs. Their names
//! have the format's version, and a digest of the verifying key, which differs for any two circuits.

use std::{path::Path, sync::Arc};

use ark_bls12_381::Fr;
use ark_ff::{BigInt, PrimeField};
use proofmill_compute::SparseMatrix;
use proofmill_formats::params::{Key, Shape};
use proofmill_host::cache::Cache;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::terms::Matrices;

const VERSION: u32 = 1;
const ARRAYS: [&str; 4] = ["rows", "columns", "codes", "values"];

pub(super) struct MatrixCache {
    cache: Cache,
    digest: String,
    shape: Shape,
}

impl MatrixCache {
    pub(super) fn new(folder: &Path, key: &Key) -> Self {
        let mut hasher = Sha256::new();
        key.write_verifying_key(&mut hasher).expect("a hasher takes any bytes");
        let digest = hex::encode(&hasher.finalize()[..16]);
        Self { cache: Cache::new(Some(folder.into()), "matrix"), digest, shape: key.shape() }
    }

    fn name(&self, side: usize, array: usize) -> String {
        format!("circuit-{VERSION}-{}-{}-{}", self.digest, ["a", "b", "c"][side], ARRAYS[array])
    }

    fn read_side(&self, side: usize) -> Option<Arc<SparseMatrix<Fr>>> {
        let words = |array| Some(self.cache.read(&self.name(side, array))?.0);
        let arrays: Option<Vec<_>> = (0..3).into_par_iter().map(words).collect();
        let [row_starts, columns, codes] = arrays?.try_into().ok()?;
        let (limbs, _) = self.cache.read::<[u64; 4]>(&self.name(side, 3))?;
        let values = limbs.into_iter().map(|limbs| Fr::from_bigint(BigInt(limbs)));
        let (values, wires) =
            (values.collect::<Option<_>>()?, self.shape.inputs + self.shape.private);
        let matrix = SparseMatrix::coded(row_starts, columns, codes, values, wires).ok()?;
        (matrix.rows() == self.shape.domain_size).then(|| matrix.into())
    }

    /// The matrices, if all are there, are intact and have the key's sizes.
    pub(super) fn read(&self) -> Option<Matrices> {
        let sides: Option<Vec<_>> =
            (0..3).into_par_iter().map(|side| self.read_side(side)).collect();
        let counts = [self.shape.inputs, self.shape.private];
        Some(Matrices { sides: sides?.try_into().ok()?, counts })
    }

    /// A failure is logged, and leaves no entry to take up room.
    pub(super) fn write(&self, matrices: &Matrices) {
        let is_whole = matrices.sides.par_iter().enumerate().all(|(side, matrix)| {
            let (words, values) = matrix.parts();
            let limbs = Vec::from_iter(values.iter().map(|value| value.into_bigint().0));
            let [row_starts, columns, codes] = words.map(bytemuck::cast_slice);
            let arrays = [row_starts, columns, codes, bytemuck::cast_slice(&limbs)];
            let write = |(array, bytes)| self.cache.write(&self.name(side, array), bytes, [0; 2]);
            arrays.into_par_iter().enumerate().all(write)
        });
        if !is_whole {
            self.remove();
        }
    }

    pub(super) fn remove(&self) {
        for side in 0..3 {
            (0..ARRAYS.len()).for_each(|array| self.cache.remove(&self.name(side, array)));
        }
    }
}
