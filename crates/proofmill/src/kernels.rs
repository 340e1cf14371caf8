//! Compiling kernels ahead of time.

use proofmill_compute::{Program, kernel_sources, tree};
use proofmill_driver::{Arch, Compiler};
use rayon::prelude::*;

use crate::{
    CurveId, Result, ceremony,
    curve::{Curve, with_curve},
    fflonk, groth16, plonk,
    scheme::ProvingKey,
};

/// What a Groth16 key may use, with its tables and chains.
pub(crate) fn of_resident_groth16<E: Curve>() -> Vec<Program> {
    let tables = vec![Program::tables::<E::G1Config>(), Program::tables::<E::G2Config>()];
    let chains = vec![Program::chains::<E::G1Config>(), Program::chains::<E::G2Config>()];
    [groth16::Key::<E>::programs(), tables, chains].concat()
}

fn programs<E: Curve>() -> Vec<Program> {
    let for_setup = [
        groth16::trapdoor::programs::<E>(),
        plonk::setup::programs::<E>(),
        ceremony::programs::<E>(true),
    ];
    [of_resident_groth16::<E>(), plonk::Key::<E>::programs(), for_setup.concat()].concat()
}

/// Every program that the commands run on these curves.
pub(crate) fn of_curves(curves: &[CurveId]) -> Vec<Program> {
    let programs = curves.iter().flat_map(|&id| with_curve!(id, E => programs::<E>()));
    let of_fflonk =
        curves.contains(&CurveId::Bn254).then(fflonk::Key::programs).unwrap_or_default();
    programs.chain(of_fflonk).chain([tree::program()]).collect()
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
    let mut jobs = Vec::new();
    for &arch in architectures {
        jobs.extend(
            kernel_sources(&of_curves(curves), arch)?.into_iter().map(|source| (source, arch)),
        );
    }
    let cubins = jobs
        .into_par_iter()
        .with_max_len(1)
        .map(|(source, arch)| compiler.cubin(&source, arch, None));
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
