//! snarkjs's fflonk on BN254, with its keys, witnesses and JSON. Its proofs take about three times as long to
//! make as PLONK's, and less gas to verify.
//!
//! [`prove`] makes one proof. For more, load a [`PreparedKey`](crate::PreparedKey) once and share it
//! among threads.

use ark_bn254::Bn254;
use proofmill_formats::{fflonk::require_bn254, r1cs::R1cs, zkey::GateLayout};

pub use crate::ceremony::setup::fflonk as setup;
use crate::{
    DevKey, Engine, Job, Proved, Result, Source, VerifyingKey, Witness, dev_key,
    prepared::prove_once, protocols::plonk::gates::Gates, scheme::SchemeId,
};

/// Makes one proof from a `.zkey`. Under `auto`, a small circuit is left to the CPU.
pub fn prove(engine: &Engine, key: Source<'_>, witness: &Witness) -> Result<Proved> {
    prove_once(engine, SchemeId::Fflonk, key, Some(witness), |_| Ok(witness))
}

/// Like [`prove`], with a witness that is computed on another thread while the key loads. The job
/// that it is given is cancelled if the key is bad.
pub fn full_prove(
    engine: &Engine,
    key: Source<'_>,
    witness: impl FnOnce(&Job) -> Result<Witness> + Send,
) -> Result<Proved> {
    prove_once(engine, SchemeId::Fflonk, key, None, witness)
}

/// Like [`VerifyingKey::from_json`], but refuses another protocol's key.
pub fn verifying_key(source: Source<'_>) -> Result<VerifyingKey> {
    VerifyingKey::of_scheme(Some(SchemeId::Fflonk), source)
}

/// Makes a development key for the circuit in an `.r1cs` file. It has the gates that snarkjs makes.
pub fn dev_setup(engine: &Engine, circuit: Source<'_>) -> Result<DevKey> {
    engine.job().report("reading the circuit", 0.0);
    let file = R1cs::open(circuit)?;
    require_bn254(file.curve(), file.name())?;
    let gates = Gates::new(&file.constraints()?, GateLayout::FFLONK);
    dev_key::of_gates::<Bn254, 1>(engine, &gates)
}
