//! Multi-scalar multiplication.

use std::marker::PhantomData;

use ark_ec::AffineRepr;
use ark_ec::short_weierstrass::{Affine, Projective, SWCurveConfig};
use ark_ff::PrimeField;

use super::ffi::{self, Job, MsmApi, SCALAR_LIMBS};
use super::limbs::MontgomeryLimbs;

/// sppark packs a base's index and a sign into 32 bits.
const MAX_BASES: usize = 1 << 31;

/// A group in which sppark can multiply.
///
/// # Safety
///
/// `api` must return the table compiled for this group, since that fixes the sizes of its buffers.
pub unsafe trait SpparkGroup: SWCurveConfig<BaseField: MontgomeryLimbs> {
    fn api() -> &'static MsmApi;
}

macro_rules! sppark_group {
    ($config:ty, $api:expr) => {
        // SAFETY: each use below pairs a group with its own table.
        unsafe impl SpparkGroup for $config {
            fn api() -> &'static MsmApi {
                &$api
            }
        }
    };
}

sppark_group!(ark_bn254::g1::Config, ffi::sppark_msm_bn254[0]);
sppark_group!(ark_bn254::g2::Config, ffi::sppark_msm_bn254[1]);
sppark_group!(ark_bls12_381::g1::Config, ffi::sppark_msm_bls12_381[0]);
sppark_group!(ark_bls12_381::g2::Config, ffi::sppark_msm_bls12_381[1]);

/// One MSM, with its bases on the GPU and its scalars in pinned host memory.
pub struct Msm<P> {
    job: Job,
    group: PhantomData<P>,
}

impl<P: SpparkGroup> Msm<P> {
    /// Uploads the bases and pins the scalars, in canonical form to spare sppark a product each.
    pub fn new(bases: &[Affine<P>], scalars: &[P::ScalarField]) -> Result<Self, String> {
        let count = bases.len();
        if scalars.len() != count {
            return Err(format!("an MSM of {count} bases was given {} scalars", scalars.len()));
        }
        if !(1..=MAX_BASES).contains(&count) {
            return Err(format!("sppark's MSM takes 1 to {MAX_BASES} bases, not {count}"));
        }

        let mut base_limbs = Vec::with_capacity(count * 2 * P::BaseField::LIMBS);
        for base in bases {
            let (x, y) = base.xy().unwrap_or_default();
            base_limbs.extend(x.limbs().chain(y.limbs()));
        }
        let mut scalar_limbs = Vec::with_capacity(count * SCALAR_LIMBS);
        for scalar in scalars {
            scalar_limbs.extend_from_slice(scalar.into_bigint().as_ref());
        }

        let api = P::api();
        // SAFETY: both buffers hold `count` items of this group, and the functions share a table.
        let job = unsafe {
            Job::new(
                |job| (api.create)(job, base_limbs.as_ptr(), scalar_limbs.as_ptr(), count),
                api.destroy,
            )
        }?;
        Ok(Self { job, group: PhantomData })
    }

    /// Uploads the scalars, multiplies, and returns the sum once it is on the host.
    pub fn run(&mut self) -> Result<Projective<P>, String> {
        let width = P::BaseField::LIMBS;
        let mut sum = vec![0; 3 * width];
        // SAFETY: this table made the job, and `sum` has room for three coordinates.
        ffi::check(unsafe { (P::api().run)(self.job.handle(), sum.as_mut_ptr()) })?;
        // arkworks' `Projective` is Jacobian too.
        let [x, y, z] = [0, 1, 2].map(|i| P::BaseField::from_limbs(&sum[i * width..]));
        Ok(Projective::new_unchecked(x, y, z))
    }
}
