//! The real crate's proofs, read on the caller's own thread.
//!
//! filecoin-proofs writes and reads again each proof that it has made. The real `Proof::read` decodes the three points
//! in rayon's global pool, where a finished WinningPoSt would wait a second for a WindowPoSt's vanilla proofs to be
//! checked. The functions that take a proof are here only to unwrap it.

use std::{
    io::{self, Read},
    ops::Deref,
};

use blstrs::{Bls12, Scalar};
use group::prime::PrimeCurveAffine;
use pairing::Engine;
use rand_core::RngCore;
use real::{
    SynthesisError,
    groth16::{
        self, PreparedVerifyingKey,
        aggregate::{self, AggregateProof, AggregateVersion, ProverSRS},
    },
};

/// A Groth16 proof. It dereferences to the real crate's.
#[derive(Clone, Debug)]
pub struct Proof<E: Engine>(groth16::Proof<E>);

impl<E: Engine> Deref for Proof<E> {
    type Target = groth16::Proof<E>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<E: Engine> PartialEq for Proof<E> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// Reads a compressed point, which must be in the prime-order subgroup and not be the identity.
fn read_point<G: PrimeCurveAffine>(reader: &mut impl Read) -> io::Result<G> {
    let mut bytes = G::Repr::default();
    reader.read_exact(bytes.as_mut())?;
    let point = Option::<G>::from(G::from_bytes(&bytes));
    point
        .filter(|point| !bool::from(point.is_identity()))
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "the proof has an invalid point"))
}

impl<E: Engine> Proof<E> {
    /// Reads A, B and C.
    pub fn read<R: Read>(mut reader: R) -> io::Result<Self> {
        let reader = &mut reader;
        Ok(Self(groth16::Proof {
            a: read_point(reader)?,
            b: read_point(reader)?,
            c: read_point(reader)?,
        }))
    }

    /// Reads `count` proofs in parallel.
    pub fn read_many(bytes: &[u8], count: usize) -> io::Result<Vec<Self>> {
        Ok(groth16::Proof::read_many(bytes, count)?.into_iter().map(Self).collect())
    }

    /// The bytes of a written proof.
    pub fn size() -> usize {
        groth16::Proof::<E>::size()
    }
}

/// Verifies a proof, with the real crate.
pub fn verify_proof(
    key: &PreparedVerifyingKey<Bls12>,
    proof: &Proof<Bls12>,
    inputs: &[Scalar],
) -> Result<bool, SynthesisError> {
    groth16::verify_proof(key, proof, inputs)
}

/// Verifies a random combination of proofs, with the real crate.
pub fn verify_proofs_batch<R: RngCore>(
    key: &PreparedVerifyingKey<Bls12>,
    rng: &mut R,
    proofs: &[&Proof<Bls12>],
    inputs: &[Vec<Scalar>],
) -> Result<bool, SynthesisError> {
    let proofs = Vec::from_iter(proofs.iter().map(|proof| &proof.0));
    groth16::verify_proofs_batch(key, rng, &proofs, inputs)
}

/// Aggregates proofs by SnarkPack, with the real crate.
pub fn aggregate_proofs<E: Into<Bls12>>(
    srs: &ProverSRS<Bls12>,
    transcript: &[u8],
    proofs: &[Proof<Bls12>],
    version: AggregateVersion,
) -> Result<AggregateProof<Bls12>, SynthesisError> {
    let proofs = Vec::from_iter(proofs.iter().map(|proof| proof.0.clone()));
    aggregate::aggregate_proofs(srs, transcript, &proofs, version)
}
