//! The kernels that each job needs, and compiling them ahead of time.

use proofmill_compute::Program;
use proofmill_driver::{Arch, Compiler};
use rayon::prelude::*;

use crate::{
    CurveId, Result,
    curve::{Curve, with_curve},
};

pub(crate) fn for_proving<E: Curve>() -> [Program; 3] {
    [
        Program::scalars::<E::ScalarField>(),
        Program::msm::<E::G1Config>(),
        Program::msm::<E::G2Config>(),
    ]
}

pub(crate) fn for_setup<E: Curve>() -> [Program; 3] {
    [
        Program::scalars::<E::ScalarField>(),
        Program::multiples::<E::G1Config>(),
        Program::multiples::<E::G2Config>(),
    ]
}

/// What [`precompile`] did, in modules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Precompiled {
    /// Compiled and stored.
    pub compiled: usize,
    /// Found in the cache.
    pub cached: usize,
    /// Compiled, but the cache wouldn't take them.
    pub lost: usize,
}

/// Fills the compiler's cache with every kernel of these curves. It needs NVRTC, but no GPU.
pub fn precompile(
    compiler: &Compiler,
    curves: &[CurveId],
    architectures: &[Arch],
) -> Result<Precompiled> {
    let programs: Vec<_> = curves
        .iter()
        .flat_map(|&id| with_curve!(id, E => [for_proving::<E>(), for_setup::<E>()].concat()))
        .collect();
    let sources = Program::sources(&programs)?;
    let jobs: Vec<_> = architectures
        .iter()
        .flat_map(|&arch| sources.iter().map(move |source| (source, arch)))
        .collect();
    let cubins = jobs
        .into_par_iter()
        .with_max_len(1)
        .map(|(source, arch)| compiler.cubin(source, arch, None));
    let mut report = Precompiled::default();
    for cubin in cubins.collect::<proofmill_driver::Result<Vec<_>>>()? {
        match (cubin.from_cache, cubin.stored) {
            (true, _) => report.cached += 1,
            (false, true) => report.compiled += 1,
            (false, false) => report.lost += 1,
        }
    }
    Ok(report)
}
