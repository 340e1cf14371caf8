//! What a proof system supplies, so that keys, proofs and their checks are written once for all.

use std::{sync::Arc, time::Duration};

use ark_ec::pairing::Pairing;
use proofmill_compute::{Backend, Needs, Program};
use proofmill_formats::{
    Result as FileResult,
    json::Document,
    zkey::{Shape, Zkey},
};
use rayon::prelude::*;

use crate::{Protocol, Result, contract::Contract, curve::Curve, witness::Wires};

pub(crate) type Scalar<S> = <<S as Scheme>::Curve as Pairing>::ScalarField;

/// The protocols, as a list that a `match` can exhaust.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SchemeId {
    Groth16,
    Plonk,
    Fflonk,
}

impl SchemeId {
    pub(crate) fn of(protocol: Protocol) -> Self {
        let mut all = [Self::Groth16, Self::Plonk, Self::Fflonk].into_iter();
        all.find(|id| id.protocol() == protocol).expect("each protocol has a scheme")
    }

    pub(crate) fn protocol(self) -> Protocol {
        match self {
            Self::Groth16 => Protocol::Groth16,
            Self::Plonk => Protocol::Plonk,
            Self::Fflonk => Protocol::Fflonk,
        }
    }
}

/// A verifying key, ready for use.
pub(crate) trait Verify<E: Curve>: Sized + Send + Sync + 'static {
    /// A proof, without its public signals.
    type Proof: Send + Sync + 'static;

    fn from_json(file: &Document) -> FileResult<Self>;
    fn from_zkey(file: &Zkey<'_>) -> FileResult<Self>;
    fn to_json(&self) -> String;
    fn read_proof(file: &Document) -> FileResult<Self::Proof>;
    fn proof_json(proof: &Self::Proof) -> String;
    fn calldata(proof: &Self::Proof, public: &[E::ScalarField]) -> String;
    fn contract(&self) -> Contract;
    fn public_signals(&self) -> usize;

    /// Whether the proof is valid, with one signal for each of the key's and every point in its
    /// subgroup.
    fn accepts(&self, proof: &Self::Proof, public: &[E::ScalarField]) -> bool;

    /// Whether it [accepts](Self::accepts) every one of these.
    fn accepts_all(&self, claims: &[Claim<'_, Self, E>]) -> Result<bool> {
        Ok(claims.par_iter().all(|(proof, public)| self.accepts(proof, public)))
    }
}

/// A proof and its public signals.
pub(crate) type Claim<'a, V, E> = (&'a <V as Verify<E>>::Proof, &'a [<E as Pairing>::ScalarField]);

/// A proving key on the host, which keeps all of it so that it can be uploaded afresh.
pub(crate) trait ProvingKey: Send + Sync {
    /// Its slots on one back end.
    type Resident: Send + Sync;

    /// The kernels that its proofs use.
    fn programs() -> Vec<Program>;

    /// The key, and what a proof adds.
    fn needs(&self) -> Needs;

    fn upload(&self, backend: &impl Backend) -> Result<Self::Resident>;
}

/// One proof system's proving key, on one curve.
pub(crate) trait Scheme: ProvingKey + Sized + 'static {
    type Curve: Curve;
    type Verifier: Verify<Self::Curve>;
    /// What a back end computes. The same witness and blinding give the same.
    type Raw: PartialEq + Send;

    const ID: SchemeId;
    /// How many random scalars hide a witness.
    const BLINDING: usize;

    fn shape(file: &Zkey<'_>) -> FileResult<Shape>;

    /// About what one core spends on a small proof.
    fn core_time(shape: Shape) -> Duration;

    fn read(file: &Zkey<'_>) -> Result<Self>;

    /// The length of a witness.
    fn wires(&self) -> usize;

    fn verifier(&self) -> &Arc<Self::Verifier>;

    /// `progress` is told how much is done, from 0 to 1.
    fn compute(
        &self,
        backend: &impl Backend,
        resident: &Self::Resident,
        witness: &Wires,
        blinding: &[Scalar<Self>],
        progress: impl Fn(f64) + Send,
    ) -> Result<Self::Raw>;

    /// The most proofs that gain by sharing their launches.
    fn max_batch(&self) -> usize {
        1
    }

    /// Proofs that are still to be verified, each with its own part of the blinding. `None` leaves a
    /// witness to be [computed](Self::compute) alone.
    fn compute_batch(
        &self,
        _: &impl Backend,
        _: &Self::Resident,
        witnesses: &[&Wires],
        _blinding: &[Scalar<Self>],
    ) -> Result<Vec<Option<ProofOf<Self>>>> {
        Ok(Vec::from_iter(witnesses.iter().map(|_| None)))
    }

    /// What is wrong with the key, if a result that gave no proof shows that.
    fn flaw(_: &Self::Raw) -> Option<&'static str> {
        None
    }

    /// The proof, if it is valid for these signals, which are the witness's own.
    fn verified(&self, raw: &Self::Raw, public: &[Scalar<Self>]) -> Option<ProofOf<Self>>;

    /// The first row that a witness fails, if the key can tell.
    fn failing_row(&self, witness: &Wires) -> Result<Option<usize>>;
}

pub(crate) type ProofOf<S> = <<S as Scheme>::Verifier as Verify<<S as Scheme>::Curve>>::Proof;
