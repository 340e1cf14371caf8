//! The proving functions of `bellperson::groth16`, with their familiar signatures.

use bellpepper_core::Circuit;
use blstrs::Scalar;
use ff::Field;
use proofmill_host::Secrets;
use rand_core::RngCore;
use zeroize::Zeroizing;

use super::{Parameters, Proof, to_arkworks};
use crate::{Error, Priority, Result};

fn urgent(parameters: &Parameters) -> Parameters {
    let mut job = parameters.engine.job().clone();
    job.priority = Priority::Urgent;
    parameters.for_job(job)
}

/// Proves with the caller's blinding, which must be secret, uniform and used once.
pub fn create_proof<C: Circuit<Scalar> + Send>(
    circuit: C,
    parameters: &Parameters,
    r: Scalar,
    s: Scalar,
) -> Result<Proof> {
    let blinding = Some(Zeroizing::new([r, s].map(to_arkworks)));
    Ok(Proof::new(&parameters.synthesize(circuit)?.prove_with(&blinding)?))
}

/// Proves with r and then s drawn from a generator, which must be a cryptographic one.
pub fn create_random_proof<C: Circuit<Scalar> + Send, R: RngCore>(
    circuit: C,
    parameters: &Parameters,
    rng: &mut R,
) -> Result<Proof> {
    create_proof(circuit, parameters, Scalar::random(&mut *rng), Scalar::random(rng))
}

/// [`Parameters::prove_batch`], with the caller's r and s for each circuit.
pub fn create_proof_batch<C: Circuit<Scalar> + Send>(
    circuits: Vec<C>,
    parameters: &Parameters,
    r: Vec<Scalar>,
    s: Vec<Scalar>,
) -> Result<Vec<Proof>> {
    let (counts, [r, s]) = ([circuits.len(), r.len(), s.len()], [r, s].map(Secrets::from));
    if counts != [counts[0]; 3] {
        return Err(Error::Usage(format!(
            "the numbers of circuits, r and s are {counts:?}; give each circuit one r and one s"
        )));
    }
    let blinding =
        r.iter().zip(s.iter()).map(|(&r, &s)| Some(Zeroizing::new([r, s].map(to_arkworks))));
    let blinding = Vec::from_iter(blinding);
    parameters.prove_batch_with(circuits, &|index| &blinding[index])
}

/// [`create_proof_batch`], with every r and then every s drawn from a cryptographic generator.
pub fn create_random_proof_batch<C: Circuit<Scalar> + Send, R: RngCore>(
    circuits: Vec<C>,
    parameters: &Parameters,
    rng: &mut R,
) -> Result<Vec<Proof>> {
    let mut draw = || Vec::from_iter(circuits.iter().map(|_| Scalar::random(&mut *rng)));
    let (r, s) = (draw(), draw());
    create_proof_batch(circuits, parameters, r, s)
}

/// [`create_proof`], as an [urgent](Priority::Urgent) job.
pub fn create_proof_in_priority<C: Circuit<Scalar> + Send>(
    circuit: C,
    parameters: &Parameters,
    r: Scalar,
    s: Scalar,
) -> Result<Proof> {
    create_proof(circuit, &urgent(parameters), r, s)
}

/// [`create_random_proof`], as an [urgent](Priority::Urgent) job.
pub fn create_random_proof_in_priority<C: Circuit<Scalar> + Send, R: RngCore>(
    circuit: C,
    parameters: &Parameters,
    rng: &mut R,
) -> Result<Proof> {
    create_random_proof(circuit, &urgent(parameters), rng)
}

/// [`create_proof_batch`], as an [urgent](Priority::Urgent) job.
pub fn create_proof_batch_in_priority<C: Circuit<Scalar> + Send>(
    circuits: Vec<C>,
    parameters: &Parameters,
    r: Vec<Scalar>,
    s: Vec<Scalar>,
) -> Result<Vec<Proof>> {
    create_proof_batch(circuits, &urgent(parameters), r, s)
}

/// [`create_random_proof_batch`], as an [urgent](Priority::Urgent) job.
pub fn create_random_proof_batch_in_priority<C: Circuit<Scalar> + Send, R: RngCore>(
    circuits: Vec<C>,
    parameters: &Parameters,
    rng: &mut R,
) -> Result<Vec<Proof>> {
    create_random_proof_batch(circuits, &urgent(parameters), rng)
}
