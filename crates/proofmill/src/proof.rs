//! Proofs and verifying keys, of whichever protocol and curve their files name.

use std::{any::Any, fmt, sync::Arc};

use proofmill_formats::{
    ErrorKind,
    json::{self, Document},
    zkey::Zkey,
};

use crate::{
    CurveId, Error, Protocol, Result, Source,
    contract::Contract,
    protocols::with_scheme,
    scheme::{ProofOf, Scalar, Scheme, SchemeId, Verify},
};

/// A value whose type depends on the scheme, kept with the scheme's name.
#[derive(Clone)]
struct Erased {
    scheme: SchemeId,
    curve: CurveId,
    value: Arc<dyn Any + Send + Sync>,
}

impl Erased {
    fn new<S: Scheme>(value: Arc<dyn Any + Send + Sync>) -> Self {
        Self { scheme: S::ID, curve: <S::Curve as proofmill_formats::Curve>::ID, value }
    }

    fn get<T: Any>(&self) -> &T {
        self.value.downcast_ref().expect("the value has its scheme's type")
    }
}

type ProofWithSignals<S> = (ProofOf<S>, Vec<Scalar<S>>);
type VerifierOf<S> = <S as Scheme>::Verifier;

/// A proof, and the public signals that it is about.
#[derive(Clone)]
pub struct Proof(Erased);

impl Proof {
    pub(crate) fn new<S: Scheme>(proof: ProofOf<S>, public: Vec<Scalar<S>>) -> Self {
        Self(Erased::new::<S>(Arc::new((proof, public))))
    }

    /// Its points, if it is of this scheme.
    #[cfg(feature = "bellperson")]
    pub(crate) fn points<S: Scheme>(&self) -> &ProofOf<S> {
        &self.0.get::<ProofWithSignals<S>>().0
    }

    /// Reads `public.json` and `proof.json` with no key at hand. A proof that names no curve is taken to
    /// be on BN254.
    pub fn from_json(public_signals: Source<'_>, proof: Source<'_>) -> Result<Self> {
        let (signals, proof) = (Document::open(public_signals)?, Document::open(proof)?);
        with_scheme!(SchemeId::of(proof.protocol()), proof.curve()?.unwrap_or(CurveId::Bn254), S => {
            let public = signals.public_signals()?;
            Ok(Self::new::<S>(VerifierOf::<S>::read_proof(&proof)?, public))
        })
    }

    /// The arguments for snarkjs's Solidity verifier, as `zkey export soliditycalldata` prints them.
    pub fn to_calldata(&self) -> String {
        with_scheme!(self.0.scheme, self.curve(), S => {
            let (proof, public) = self.0.get::<ProofWithSignals<S>>();
            VerifierOf::<S>::calldata(proof, public)
        })
    }

    /// The proof's protocol.
    pub fn protocol(&self) -> Protocol {
        self.0.scheme.protocol()
    }

    /// The proof's curve.
    pub fn curve(&self) -> CurveId {
        self.0.curve
    }

    /// The text of snarkjs's `proof.json`.
    pub fn to_json(&self) -> String {
        with_scheme!(self.0.scheme, self.curve(), S => VerifierOf::<S>::proof_json(&self.0.get::<ProofWithSignals<S>>().0))
    }

    /// The text of snarkjs's `public.json`.
    pub fn public_signals_json(&self) -> String {
        with_scheme!(self.0.scheme, self.curve(), S => json::public_signals(&self.0.get::<ProofWithSignals<S>>().1))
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
    pub(crate) fn new<S: Scheme>(name: &str, verifier: Arc<S::Verifier>) -> Self {
        Self { name: name.into(), verifier: Erased::new::<S>(verifier) }
    }

    /// Reads snarkjs's `verification_key.json`, of any protocol. One that names no curve is taken
    /// to be for BN254.
    pub fn from_json(source: Source<'_>) -> Result<Self> {
        Self::of_scheme(None, source)
    }

    pub(crate) fn of_scheme(scheme: Option<SchemeId>, source: Source<'_>) -> Result<Self> {
        let file = Document::open(source)?;
        let scheme = scheme.unwrap_or_else(|| SchemeId::of(file.protocol()));
        let curve = file.curve()?.unwrap_or(CurveId::Bn254);
        with_scheme!(scheme, curve, S => Ok(Self::new::<S>(file.name(), VerifierOf::<S>::from_json(&file)?.into())))
    }

    /// Takes the verifying key from a `.zkey`, without reading the rest.
    pub fn from_zkey(source: Source<'_>) -> Result<Self> {
        Self::of_zkey(&Zkey::open(source)?)
    }

    pub(crate) fn of_zkey(file: &Zkey<'_>) -> Result<Self> {
        with_scheme!(SchemeId::of(file.protocol()), file.curve(), S => {
            Ok(Self::new::<S>(file.name(), VerifierOf::<S>::from_zkey(file)?.into()))
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn contract(&self) -> Contract {
        with_scheme!(self.verifier.scheme, self.curve(), S => self.verifier.get::<VerifierOf<S>>().contract())
    }

    /// The key's protocol.
    pub fn protocol(&self) -> Protocol {
        self.verifier.scheme.protocol()
    }

    /// The key's curve.
    pub fn curve(&self) -> CurveId {
        self.verifier.curve
    }

    /// The text of snarkjs's `verification_key.json`.
    pub fn to_json(&self) -> String {
        with_scheme!(self.verifier.scheme, self.curve(), S => self.verifier.get::<VerifierOf<S>>().to_json())
    }

    /// Reads `public.json` and `proof.json` for this key. It checks ranges, subgroups and the
    /// number of signals, but not that the proof is valid.
    pub fn read_proof(&self, public_signals: Source<'_>, proof: Source<'_>) -> Result<Proof> {
        let (signals, proof) = (Document::open(public_signals)?, Document::open(proof)?);
        with_scheme!(self.verifier.scheme, self.curve(), S => self.read_as::<S>(&signals, &proof))
    }

    fn read_as<S: Scheme>(&self, signals: &Document, proof: &Document) -> Result<Proof> {
        let (count, needed) = (
            signals.count_public_signals::<Scalar<S>>()?,
            self.verifier.get::<S::Verifier>().public_signals(),
        );
        if count != needed {
            let message = format!(
                "it has {count} public signals, but the circuit of {} has {needed}; \
                 use the signals that were written with the proof",
                self.name
            );
            return Err(proofmill_formats::Error::new(
                ErrorKind::Mismatch,
                signals.name(),
                message,
            )
            .into());
        }
        Ok(Proof::new::<S>(S::Verifier::read_proof(proof)?, signals.public_signals()?))
    }

    /// Succeeds if the proof is valid, and is [`Error::InvalidProof`] otherwise.
    pub fn verify(&self, proof: &Proof) -> Result<()> {
        self.verify_batch(std::slice::from_ref(proof))
    }

    /// Succeeds if all the proofs are valid, and is [`Error::InvalidProof`] otherwise. Groth16 proofs are
    /// checked by one random linear combination, which an invalid one passes with probability 2^−128.
    pub fn verify_batch(&self, proofs: &[Proof]) -> Result<()> {
        let is_of_kind =
            |proof: &Proof| (proof.protocol(), proof.curve()) == (self.protocol(), self.curve());
        let valid = proofs.iter().all(is_of_kind)
            && with_scheme!(self.verifier.scheme, self.curve(), S => {
                let all = proofs.iter().map(|proof| proof.0.get::<ProofWithSignals<S>>());
                let claims = Vec::from_iter(all.map(|(proof, public)| (proof, &public[..])));
                self.verifier.get::<VerifierOf<S>>().accepts_all(&claims)?
            });
        if valid { Ok(()) } else { Err(Error::InvalidProof) }
    }
}

impl fmt::Debug for VerifyingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VerifyingKey({:?}, {}, {})", self.name, self.protocol(), self.curve())
    }
}
