//! Every kernel's source, for linters and other compilers.

use proofmill_compute::Program;
use proofmill_driver::ModuleSource;

use crate::{CurveId, Result, kernels};

/// The provers' modules on both curves, and the one that only the toolkit has.
pub fn kernel_sources() -> Result<Vec<ModuleSource>> {
    let mut programs = kernels::of_curves(&[CurveId::Bn254, CurveId::Bls12_381]);
    programs.push(Program::lookups::<ark_bn254::Fr>());
    Ok(proofmill_compute::kernel_sources(&programs)?)
}
