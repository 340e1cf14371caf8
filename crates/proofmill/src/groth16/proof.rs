//! Proofs and verifying keys, on whichever curve their files name.

use std::{any::Any, fmt, sync::Arc};

use proofmill_formats::{
    ErrorKind, Groth16Proof,
    json::{self, Document},
    zkey::Zkey,
};

use super::verifier::Verifier;
use crate::{
    CurveId, Error, Result, Source,
    curve::{Curve, with_curve},
};

/// A value that is generic over the curve, kept with the name of its curve.
#[derive(Clone)]
struct Erased(CurveId, Arc<dyn Any + Send + Sync>);

impl Erased {
    fn get<T: Any>(&self) -> &T {
        self.1.downcast_ref().expect("the value has its curve's type")
    }
}

struct Claim<E: Curve> {
    points: Groth16Proof<E>,
    public: Vec<E::ScalarField>,
}

/// A proof, and the public signals that it is about.
#[derive(Clone)]
pub struct Proof(Erased);

impl Proof {
    pub(super) fn new<E: Curve>(points: Groth16Proof<E>, public: Vec<E::ScalarField>) -> Self {
        Self(Erased(E::ID, Arc::new(Claim { points, public })))
    }

    /// The proof's curve.
    pub fn curve(&self) -> CurveId {
        self.0.0
    }

    /// The text of snarkjs's `proof.json`.
    pub fn to_json(&self) -> String {
        with_curve!(self.curve(), E => json::groth16_proof(&self.0.get::<Claim<E>>().points))
    }

    /// The text of snarkjs's `public.json`.
    pub fn public_signals_json(&self) -> String {
        with_curve!(self.curve(), E => json::public_signals(&self.0.get::<Claim<E>>().public))
    }
}

impl fmt::Debug for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Proof({}, {})", self.to_json(), self.public_signals_json())
    }
}

/// What is needed to verify one circuit's proofs.
#[derive(Clone)]
pub struct VerifyingKey {
    name: String,
    verifier: Erased,
}

impl VerifyingKey {
    pub(super) fn new<E: Curve>(name: &str, verifier: Arc<Verifier<E>>) -> Self {
        Self { name: name.into(), verifier: Erased(E::ID, verifier) }
    }

    /// Reads snarkjs's `verification_key.json`. One that names no curve is taken to be for BN254.
    pub fn from_json(source: Source<'_>) -> Result<Self> {
        let file = Document::open(source)?;
        let curve = file.curve()?.unwrap_or(CurveId::Bn254);
        with_curve!(curve, E => Ok(Self::new(file.name(), Arc::new(Verifier::new(file.groth16_verifying_key::<E>()?)))))
    }

    /// Takes the verifying key from a `.zkey`, without reading the rest.
    pub fn from_zkey(source: Source<'_>) -> Result<Self> {
        let file = Zkey::open(source)?;
        with_curve!(file.curve(), E => Ok(Self::new(file.name(), Arc::new(Verifier::new(file.groth16_verifying_key::<E>()?)))))
    }

    /// The key's curve.
    pub fn curve(&self) -> CurveId {
        self.verifier.0
    }

    /// The text of snarkjs's `verification_key.json`.
    pub fn to_json(&self) -> String {
        with_curve!(self.curve(), E => json::groth16_verifying_key(self.verifier.get::<Verifier<E>>().key()))
    }

    /// Reads `public.json` and `proof.json` for this key. It checks ranges, subgroups and the
    /// number of signals, but not that the proof is valid.
    pub fn read_proof(&self, public_signals: Source<'_>, proof: Source<'_>) -> Result<Proof> {
        let (signals, proof) = (Document::open(public_signals)?, Document::open(proof)?);
        with_curve!(self.curve(), E => {
            let public = signals.public_signals()?;
            let needed = self.verifier.get::<Verifier<E>>().public_signals();
            if public.len() != needed {
                let message = format!(
                    "it has {} public signals, but the circuit of {} has {needed}; use the signals that were written with the proof",
                    public.len(), self.name
                );
                return Err(proofmill_formats::Error::new(ErrorKind::Mismatch, signals.name(), message).into());
            }
            Ok(Proof::new(proof.groth16_proof::<E>()?, public))
        })
    }

    /// Succeeds if the proof is valid, and is [`Error::InvalidProof`] otherwise.
    pub fn verify(&self, proof: &Proof) -> Result<()> {
        let valid = proof.curve() == self.curve()
            && with_curve!(self.curve(), E => {
                let Claim { points, public } = proof.0.get::<Claim<E>>();
                self.verifier.get::<Verifier<E>>().accepts(points, public)
            });
        if valid { Ok(()) } else { Err(Error::InvalidProof) }
    }
}

impl fmt::Debug for VerifyingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VerifyingKey({:?}, {})", self.name, self.curve())
    }
}
