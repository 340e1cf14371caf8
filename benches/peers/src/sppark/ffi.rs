//! The function tables that the units in `cuda/` export.
//!
//! Field elements cross as little-endian limbs, with the real part first in a quadratic extension.
//! They are in Montgomery form unless said otherwise. No function keeps a pointer it is given.

use std::ffi::c_void;
use std::ptr;

// The harness calls blst's assembly, and a crate that no Rust code names is not linked.
use blst as _;
use sppark::Error as Status;

/// Limbs in an element of either scalar field.
pub const SCALAR_LIMBS: usize = 4;

pub type Handle = *mut c_void;
type Destroy = unsafe extern "C" fn(job: Handle) -> Status;

#[repr(C)]
pub struct MsmApi {
    /// Takes `count` bases as (x, y), with (0, 0) for infinity, and `count` canonical scalars.
    pub(super) create: unsafe extern "C" fn(
        job: &mut Handle,
        bases: *const u64,
        scalars: *const u64,
        count: usize,
    ) -> Status,
    /// Writes the Jacobian (X, Y, Z), with Z = 0 for infinity.
    pub(super) run: unsafe extern "C" fn(job: Handle, sum: *mut u64) -> Status,
    pub(super) destroy: Destroy,
}

#[repr(C)]
pub struct NttApi {
    /// Takes `2^log_n` values, where `log_n <= max_log_n`.
    pub(super) create:
        unsafe extern "C" fn(job: &mut Handle, values: *const u64, log_n: u32) -> Status,
    pub(super) run: unsafe extern "C" fn(job: Handle) -> Status,
    /// Writes `2^log_n` values.
    pub(super) read: unsafe extern "C" fn(job: Handle, values: *mut u64) -> Status,
    pub(super) destroy: Destroy,
    pub(super) max_log_n: u32,
}

// SAFETY: these are constants, whose C++ types have the same fields in the same order.
unsafe extern "C" {
    /// G1, then G2.
    pub safe static sppark_msm_bn254: [MsmApi; 2];
    /// G1, then G2.
    pub safe static sppark_msm_bls12_381: [MsmApi; 2];
    pub safe static sppark_ntt_bn254: NttApi;
    pub safe static sppark_ntt_bls12_381: NttApi;
}

pub fn check(status: Status) -> Result<(), String> {
    if status.code == 0 { Ok(()) } else { Err(format!("sppark: {status}")) }
}

/// Owns the C++ object behind a handle.
pub struct Job {
    handle: Handle,
    destroy: Destroy,
}

impl Job {
    /// # Safety
    ///
    /// When it succeeds, `create` must have written a new handle that `destroy` accepts.
    pub unsafe fn new(
        create: impl FnOnce(&mut Handle) -> Status,
        destroy: Destroy,
    ) -> Result<Self, String> {
        let mut handle = ptr::null_mut();
        check(create(&mut handle))?;
        Ok(Self { handle, destroy })
    }

    pub fn handle(&self) -> Handle {
        self.handle
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // SAFETY: `new` paired the handle with `destroy`, and nothing uses it after this.
        // It fails only on a lost device, which the next call reports.
        unsafe { (self.destroy)(self.handle) };
    }
}
