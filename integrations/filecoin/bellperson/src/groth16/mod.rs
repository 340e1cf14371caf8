//! Groth16 on BLS12-381. Proofs are made by proofmill, and verified and aggregated by the real crate.
//!
//! Their blinding comes from the operating system, so the callers' generators go unused, and the functions that take
//! r and s are left out.

mod proof;

use std::{
    fs::File,
    io::{self, BufReader, Write},
    marker::PhantomData,
    path::{Path, PathBuf},
};

use blstrs::{Bls12, Scalar};
use rand_core::RngCore;
pub use real::groth16::{PreparedVerifyingKey, VerifyingKey, prepare_verifying_key};
use real::{Circuit, SynthesisError};

pub use self::proof::{Proof, verify_proof, verify_proofs_batch};
use crate::stand_in::{self, Prover};

/// The real crate's SnarkPack.
pub mod aggregate {
    pub use real::groth16::aggregate::*;

    pub use super::proof::aggregate_proofs;
}

fn naming<T>(path: &Path, outcome: io::Result<T>) -> io::Result<T> {
    outcome.map_err(|cause| {
        let message = format!("{}: {cause}; fetch the parameter file again", path.display());
        io::Error::new(cause.kind(), message)
    })
}

/// A `.params` file. Its bases are loaded by its first proof, and stay loaded within the budget of host memory.
pub struct MappedParameters<E = Bls12> {
    /// Where it is.
    pub param_file_path: PathBuf,
    /// Its verifying key.
    pub vk: VerifyingKey<Bls12>,
    engine: PhantomData<E>,
}

/// What filecoin-proofs calls a key under its feature `cuda-supraseal`.
pub type SuprasealParameters<E> = MappedParameters<E>;

impl MappedParameters<Bls12> {
    /// Reads the file's verifying key.
    pub fn new(param_file_path: PathBuf) -> io::Result<Self> {
        let vk = File::open(&param_file_path).map(BufReader::new).and_then(VerifyingKey::read);
        Ok(Self { vk: naming(&param_file_path, vk)?, param_file_path, engine: PhantomData })
    }
}

/// Development parameters, on their way to a file.
pub struct Parameters<E = Bls12> {
    /// Their verifying key.
    pub vk: VerifyingKey<Bls12>,
    key: proofmill::bellperson::Parameters,
    engine: PhantomData<E>,
}

impl Parameters<Bls12> {
    /// Opens a file. Whatever is asked, its bases are checked to be on their curves, and each proof is verified.
    pub fn build_mapped_parameters(
        path: PathBuf,
        _checked: bool,
    ) -> io::Result<MappedParameters<Bls12>> {
        MappedParameters::new(path)
    }

    /// Writes a `.params` file.
    pub fn write<W: Write>(&self, writer: W) -> io::Result<()> {
        self.key.write(writer)
    }
}

/// Makes parameters without a ceremony, from the operating system's randomness. Nobody else has reason to trust them.
pub fn generate_random_parameters<E: Into<Bls12>, C: Circuit<Scalar>, R: RngCore>(
    circuit: C,
    _: &mut R,
) -> Result<Parameters<E>, SynthesisError> {
    let key = proofmill::bellperson::Parameters::dev(Prover::get()?.engine(), circuit)?;
    let mut file = Vec::new();
    key.write_verifying_key(&mut file)?;
    Ok(Parameters { vk: VerifyingKey::read(&file[..])?, key, engine: PhantomData })
}

fn prove<C: Circuit<Scalar> + Send>(
    circuits: Vec<C>,
    parameters: &MappedParameters<Bls12>,
    in_priority: bool,
) -> Result<Vec<Proof<Bls12>>, SynthesisError> {
    let proofs = stand_in::prove(circuits, &parameters.param_file_path, in_priority)?;
    proofs.iter().map(|proof| Ok(Proof::read(proof.as_ref())?)).collect()
}

/// Proves each circuit, at the priority that `PROOFMILL_PRIORITY` names.
pub fn create_random_proof_batch<C: Circuit<Scalar> + Send, R: RngCore>(
    circuits: Vec<C>,
    parameters: &MappedParameters<Bls12>,
    _: &mut R,
) -> Result<Vec<Proof<Bls12>>, SynthesisError> {
    prove(circuits, parameters, false)
}

/// Proves each circuit as a critical job if the key has at most 1 GiB, as a WinningPoSt's does, and otherwise as
/// an urgent one.
pub fn create_random_proof_batch_in_priority<C: Circuit<Scalar> + Send, R: RngCore>(
    circuits: Vec<C>,
    parameters: &MappedParameters<Bls12>,
    _: &mut R,
) -> Result<Vec<Proof<Bls12>>, SynthesisError> {
    prove(circuits, parameters, true)
}
