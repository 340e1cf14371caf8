//! snarkjs's PLONK on BN254 and BLS12-381, with its keys, witnesses and JSON.
//!
//! [`prove`] makes one proof. For more, load a [`PreparedKey`](crate::PreparedKey) once and share it
//! among threads.

use ark_ec::pairing::Pairing;
use proofmill_formats::{r1cs::R1cs, zkey::GateLayout};

pub use crate::ceremony::setup::plonk as setup;
use crate::{
    DevKey, Engine, Job, Proved, Result, Source, VerifyingKey, Witness, curve::with_curve, dev_key,
    prepared::prove_once, protocols::plonk::gates::Gates, scheme::SchemeId,
};

/// Makes one proof from a `.zkey`. Under `auto`, a small circuit is left to the CPU.
pub fn prove(engine: &Engine, key: Source<'_>, witness: &Witness) -> Result<Proved> {
    prove_once(engine, SchemeId::Plonk, key, Some(witness), |_| Ok(witness))
}

/// Like [`prove`], with a witness that is computed on another thread while the key loads. The job
/// that it is given is cancelled if the key is bad.
pub fn full_prove(
    engine: &Engine,
    key: Source<'_>,
    witness: impl FnOnce(&Job) -> Result<Witness> + Send,
) -> Result<Proved> {
    prove_once(engine, SchemeId::Plonk, key, None, witness)
}

/// Like [`VerifyingKey::from_json`], but refuses another protocol's key.
pub fn verifying_key(source: Source<'_>) -> Result<VerifyingKey> {
    VerifyingKey::of_scheme(Some(SchemeId::Plonk), source)
}

/// Makes a development key for the circuit in an `.r1cs` file. It has the gates that snarkjs makes.
pub fn dev_setup(engine: &Engine, circuit: Source<'_>) -> Result<DevKey> {
    engine.job().report("reading the circuit", 0.0);
    let file = R1cs::open(circuit)?;
    with_curve!(file.curve(), E => {
        let gates = Gates::new(&file.constraints::<<E as Pairing>::ScalarField>()?, GateLayout::PLONK);
        dev_key::of_gates::<E, 8>(engine, &gates)
    })
}
