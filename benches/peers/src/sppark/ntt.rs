//! The forward number-theoretic transform.

use std::marker::PhantomData;

use ark_ff::PrimeField;

use super::ffi::{self, Job, NttApi};
use super::limbs::MontgomeryLimbs;

/// A field in which sppark can transform.
///
/// # Safety
///
/// `api` must return the table compiled for this field, since that fixes the sizes of its buffers.
pub unsafe trait SpparkField: PrimeField + MontgomeryLimbs {
    fn api() -> &'static NttApi;
}

// SAFETY: the table is BN254's.
unsafe impl SpparkField for ark_bn254::Fr {
    fn api() -> &'static NttApi {
        &ffi::sppark_ntt_bn254
    }
}

// SAFETY: the table is BLS12-381's.
unsafe impl SpparkField for ark_bls12_381::Fr {
    fn api() -> &'static NttApi {
        &ffi::sppark_ntt_bls12_381
    }
}

fn check_size<F: SpparkField>(log_n: u32) -> Result<(), String> {
    let max = F::api().max_log_n;
    if log_n > max {
        return Err(format!("sppark's NTT takes at most 2^{max} values, not 2^{log_n}"));
    }
    Ok(())
}

/// Values on the GPU, to be transformed in place.
pub struct Ntt<F> {
    job: Job,
    len: usize,
    field: PhantomData<F>,
}

impl<F: SpparkField> Ntt<F> {
    /// Uploads the values.
    pub fn new(values: &[F]) -> Result<Self, String> {
        let len = values.len();
        if !len.is_power_of_two() {
            return Err(format!("the length of an NTT must be a power of two, not {len}"));
        }
        let log_n = len.ilog2();
        check_size::<F>(log_n)?;
        let limbs: Vec<u64> = values.iter().flat_map(|value| value.limbs()).collect();

        let api = F::api();
        // SAFETY: `limbs` holds 2^log_n values, the size is in range, and the functions share a
        // table.
        let job = unsafe { Job::new(|job| (api.create)(job, limbs.as_ptr(), log_n), api.destroy) }?;
        Ok(Self { job, len, field: PhantomData })
    }

    /// Transforms the values from natural to bit-reversed order, and waits for the GPU.
    pub fn run(&mut self) -> Result<(), String> {
        // SAFETY: this table made the job.
        ffi::check(unsafe { (F::api().run)(self.job.handle()) })
    }

    /// Downloads the values as they now stand.
    pub fn read(&self) -> Result<Vec<F>, String> {
        let mut limbs = vec![0; self.len * F::LIMBS];
        // SAFETY: this table made the job, and `limbs` has room for all its values.
        ffi::check(unsafe { (F::api().read)(self.job.handle(), limbs.as_mut_ptr()) })?;
        Ok(limbs.chunks_exact(F::LIMBS).map(F::from_limbs).collect())
    }
}
