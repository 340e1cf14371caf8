//! Compiling kernels ahead of time.

use proofmill_compute::{Program, kernel_sources, tree};
use proofmill_driver::{Arch, Compiler, ModuleSource, Target};
use rayon::prelude::*;

use crate::{
    CurveId, Result, ceremony,
    curve::{Curve, with_curve},
    protocols::{fflonk, groth16, plonk},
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

/// The modules to build for these targets, each with its own.
///
/// A build for sm_80 runs on sm_86 and sm_89, but those have less shared memory, and so ask for other forms of
/// a few modules. These are built too, unless a nearer architecture is listed.
fn builds(curves: &[CurveId], targets: &[Target]) -> Result<Vec<(ModuleSource, Target)>> {
    let (programs, mut builds) = (of_curves(curves), Vec::new());
    let is_last = |arch: &Arch| {
        let mut listed = targets.iter().filter_map(|target| target.cuda());
        !listed.any(|other| other.major == arch.major && other > *arch)
    };
    for &target in targets {
        let latest = target.cuda().filter(is_last).map(|arch| Arch { minor: 9, ..arch }.into());
        for card in [target].into_iter().chain(latest) {
            for build in kernel_sources(&programs, card)?.into_iter().map(|source| (source, target))
            {
                if !builds.contains(&build) {
                    builds.push(build);
                }
            }
        }
    }
    Ok(builds)
}

/// Fills the compiler's cache with every kernel of these curves, for some [`Arch`]s or [`Target`]s. An
/// architecture includes its later minor versions. It needs NVRTC for CUDA and clang for OpenCL, but no GPU.
pub fn precompile<T: Copy + Into<Target>>(
    compiler: &Compiler,
    curves: &[CurveId],
    targets: &[T],
) -> Result<Precompiled> {
    let binaries = builds(curves, &Vec::from_iter(targets.iter().map(|&target| target.into())))?
        .into_par_iter()
        .with_max_len(1)
        .map(|(source, target)| compiler.binary(&source, target));
    let mut report = Precompiled::default();
    for binary in binaries.collect::<proofmill_driver::Result<Vec<_>>>()? {
        match (binary.from_cache, binary.stored) {
            (true, _) => report.cached += 1,
            (false, true) => report.compiled += 1,
            (false, false) => report.lost += 1,
        }
    }
    Ok(report)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_builds_for_sm_80_have_all_that_later_ampere_and_ada_cards_ask_for() {
        let (curves, arch) =
            ([CurveId::Bn254, CurveId::Bls12_381], |minor| Target::Cuda(Arch { major: 8, minor }));
        let (alone, own) = (builds(&curves, &[arch(0)]).unwrap(), of_curves(&curves));
        for card in [0, 6, 7, 9].map(arch) {
            for source in kernel_sources(&own, card).unwrap() {
                assert!(alone.contains(&(source.clone(), arch(0))), "{} for {card}", source.name);
            }
        }
        let count = |targets: &[Target]| builds(&curves, targets).unwrap().len();
        assert!(alone.len() > count(&[arch(6)]));
        assert_eq!(count(&[arch(0), arch(6)]), 2 * count(&[arch(6)]));
    }
}
