//! What a benchmark or a tuner needs of an engine's insides: to hold a device while it times work, to
//! try a tuning, and to make keys for circuits that no file has. It needs the `instrument` feature, and
//! may change in any release.

use ark_ff::BigInt;
use proofmill_compute::{Needs, Program, Tuning};
use proofmill_driver::{Arch, ModuleSource};
use proofmill_formats::r1cs::Constraints;
use proofmill_runtime::Profiling;

use crate::{
    CurveId, DevKey, Engine, Error, PreparedKey, Result, Witness, dev_key,
    engine::{Effort, Work},
    kernels,
};
pub use crate::{
    engine::{
        Place,
        catalogue::{CATALOGUE, case_of},
        tune_file::TuneFile,
    },
    protocols::plonk::gates::Gates,
};

/// The scalar field of a supported curve, and development keys for circuits over it.
pub trait Setup: proofmill_compute::Scalar<BigInt = BigInt<4>> {
    /// A Groth16 key.
    fn groth16_key(engine: &Engine, circuit: Constraints<Self>) -> Result<DevKey>;
    /// A PLONK key.
    fn plonk_key(engine: &Engine, circuit: &Gates<Self>) -> Result<DevKey>;
    /// An fflonk key, on BN254.
    fn fflonk_key(_: &Engine, _: &Gates<Self>) -> Result<DevKey> {
        Err(Error::Usage("fflonk works only on BN254; use that curve, or Groth16 or PLONK".into()))
    }
}

// Generic functions would have their callers compile both provers again.
macro_rules! impl_setup {
    ($field:ty, $curve:ty $(, $more:item)?) => {
        impl Setup for $field {
            fn groth16_key(engine: &Engine, circuit: Constraints<Self>) -> Result<DevKey> {
                dev_key::of_rows::<$curve>(engine, circuit)
            }

            fn plonk_key(engine: &Engine, circuit: &Gates<Self>) -> Result<DevKey> {
                dev_key::of_gates::<$curve, 8>(engine, circuit)
            }

            $($more)?
        }
    };
}
impl_setup!(
    ark_bn254::Fr,
    ark_bn254::Bn254,
    fn fflonk_key(engine: &Engine, circuit: &Gates<Self>) -> Result<DevKey> {
        dev_key::of_gates::<ark_bn254::Bn254, 1>(engine, circuit)
    }
);
impl_setup!(ark_bls12_381::Fr, ark_bls12_381::Bls12_381);

/// A witness with these values, each below the curve's modulus.
pub fn witness(name: &str, curve: CurveId, values: Vec<BigInt<4>>) -> Witness {
    Witness::new(name, crate::witness::Wires::new(curve, values.into()))
}

/// Runs a job with its device leased and its memory planned, and gives that memory back.
pub fn planned<T: Send>(
    engine: &Engine,
    needs: &Needs,
    programs: &[Program],
    job: impl Fn(&Place) -> Result<T> + Sync,
) -> Result<T> {
    engine.run(&Work::new(Effort::Repeated, programs), |place| place.job(needs, &job))
}

/// How the engine's queues profile their commands when no benchmark runs.
pub fn profiling(engine: &Engine) -> Profiling {
    engine.profiling()
}

/// The same devices, with this tuning in place of the tune file's choices.
pub fn with_tuning(engine: &Engine, tuning: Tuning) -> Engine {
    engine.trying(tuning)
}

/// Gives `work` an engine that stays on the first GPU, and that GPU's tune file.
pub fn with_tune_file<T>(
    engine: &Engine,
    work: impl FnOnce(&Engine, &TuneFile<'_>) -> Result<T>,
) -> Result<T> {
    engine.with_tune_file(work)
}

/// Where a key was last used.
pub fn place_of(key: &PreparedKey) -> Place {
    key.place()
}

/// The same key, planned and uploaded again by another engine.
pub fn reloaded(key: &PreparedKey, engine: &Engine) -> Result<PreparedKey> {
    key.reloaded(engine)
}

/// Uploads a synthesized circuit's parameters. Returns where they are, and a closure that proves it.
#[cfg(feature = "bellperson")]
pub fn prover_of(
    assignment: &crate::bellperson::Assignment,
) -> Result<(Place, impl Fn() -> Result<crate::Proved>)> {
    Ok((assignment.place()?, || assignment.prove_with(&None)))
}

/// The provers' modules on both curves, and the one that only the toolkit has, as sm_90 gets them.
pub fn kernel_sources() -> Result<Vec<ModuleSource>> {
    let mut programs = kernels::of_curves(CurveId::ALL);
    programs.push(Program::lookups::<ark_bn254::Fr>());
    Ok(proofmill_compute::kernel_sources(&programs, Arch { major: 9, minor: 0 }.into())?)
}
