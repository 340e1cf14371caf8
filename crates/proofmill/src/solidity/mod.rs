//! Solidity contracts that verify proofs on BN254.
//!
//! They have the names and the signatures of snarkjs's, so [calldata](crate::Proof::to_calldata) serves both.

use ark_bn254::Bn254;
use ark_ec::AffineRepr;
use ark_ff::{Field, PrimeField};
use num_bigint::BigUint;
use proofmill_formats::{Groth16VerifyingKey, PlonkVerifyingKey, zkey::Zkey};

use crate::{
    CurveId, FileError, FileErrorKind, Protocol, Result, Source, VerifyingKey,
    ceremony::zkey::exposure, curve::Curve, fflonk::derivatives, scheme::SchemeId,
};

const HEAD: &str = "// SPDX-License-Identifier: MIT OR Apache-2.0\n{{NOTICE}}";
const FIRST_PHASE: &str = "powers of tau";

/// A verifier's source, and what is wrong with its key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verifier {
    /// The contract `Groth16Verifier`, `PlonkVerifier` or `FflonkVerifier`.
    pub source: String,
    /// Why proofs could be forged, if the key's file shows that. The source's first lines and a [`tracing`]
    /// event then say so too.
    pub warning: Option<String>,
    /// The text that replaced each `{{NAME}}` of the [`template`].
    pub values: Vec<(&'static str, String)>,
}

/// A protocol's contract, with a `{{NAME}}` for each part that depends on the key.
pub fn template(protocol: Protocol) -> String {
    let own = match SchemeId::of(protocol) {
        SchemeId::Groth16 => include_str!("groth16.sol"),
        SchemeId::Plonk => include_str!("plonk.sol"),
        SchemeId::Fflonk => include_str!("fflonk.sol"),
    };
    [HEAD, own]
        .concat()
        .replace("{{KEY}}\n", include_str!("gates_key.sol"))
        .replace("{{SHARED}}\n", include_str!("gates_shared.sol"))
}

/// The contract for a `.zkey`.
pub fn verifier(key: Source<'_>) -> Result<Verifier> {
    let file = Zkey::open(key)?;
    let key = VerifyingKey::of_zkey(&file)?;
    fill(&key, || exposure::<Bn254>(&file))
}

/// The contract for a verification key, which shows less than a `.zkey`: only whether a phase of its ceremony had
/// no contribution at all.
pub fn verifier_of(key: &VerifyingKey) -> Result<Verifier> {
    fill(key, || Ok(None))
}

fn fill(key: &VerifyingKey, exposure: impl FnOnce() -> Result<Option<String>>) -> Result<Verifier> {
    if key.curve() != CurveId::Bn254 {
        let message = format_args!(
            "the key is for the curve {}, but the contracts use BN254's precompiles; compile the circuit with `--prime bn128`",
            key.curve()
        );
        return Err(FileError::new(FileErrorKind::Mismatch, key.name(), message).into());
    }
    let Contract { mut values, blank_phase } = key.contract();
    let blank =
        |phase| format!("its {phase} had no contribution, so anyone can forge proofs under it");
    let warning = exposure()?.or_else(|| blank_phase.map(blank));
    let notice = warning.as_ref().map(|cause| {
        tracing::warn!(
            "{} and its contract are for development only: {cause}",
            key.name().escape_debug()
        );
        format!("// FOR DEVELOPMENT ONLY. Do not trust this contract's key:\n// {cause}.\n")
    });
    values.push(("NOTICE", notice.unwrap_or_default()));
    let source = (values.iter()).fold(template(key.protocol()), |source, (name, text)| {
        source.replace(&format!("{{{{{name}}}}}"), text)
    });
    Ok(Verifier { source, warning, values })
}

/// What a key puts in its protocol's template.
pub(crate) struct Contract {
    values: Vec<(&'static str, String)>,
    /// A phase of the ceremony whose secrets, as the key's points show, are still 1.
    blank_phase: Option<&'static str>,
}

fn word<F: PrimeField>(element: F) -> String {
    format!("{:064x}", Into::<BigUint>::into(element))
}

/// As the precompiles take them: in an extension c1 comes first, and infinity is all zeros.
fn words<P: AffineRepr>(point: &P) -> Vec<String> {
    let (x, y) = point.xy().unwrap_or_default();
    let reversed = |coordinate: P::BaseField| {
        Vec::from_iter(coordinate.to_base_prime_field_elements().map(word)).into_iter().rev()
    };
    reversed(x).chain(reversed(y)).collect()
}

impl Contract {
    fn new(blank_phase: Option<&'static str>, public: usize) -> Self {
        let contract = Self { values: Vec::new(), blank_phase };
        contract.with("SIGNALS", &public.to_string()).with("WORDS", &public.max(1).to_string())
    }

    fn with(mut self, name: &'static str, text: &str) -> Self {
        self.values.push((name, text.into()));
        self
    }

    /// A constant for each scalar, and for each of a point's words.
    fn constants(name: &str, words: &[String]) -> String {
        let suffixes: &[_] = match words.len() {
            1 => &[""],
            2 => &["_X", "_Y"],
            _ => &["_X1", "_X0", "_Y1", "_Y0"],
        };
        let line =
            |(suffix, word)| format!("    uint256 private constant {name}{suffix} = 0x{word};");
        Vec::from_iter(suffixes.iter().zip(words).map(line)).join("\n")
    }

    fn with_point(self, name: &'static str, point: &impl AffineRepr) -> Self {
        self.with(name, &Self::constants(name, &words(point)))
    }

    fn with_scalar(self, name: &'static str, scalar: impl PrimeField) -> Self {
        self.with(name, &Self::constants(name, &[word(scalar)]))
    }

    /// One string of bytes, with a line for each coordinate.
    fn with_list<P: AffineRepr>(self, name: &'static str, points: &[P]) -> Self {
        let lines = points.iter().flat_map(words).map(|word| format!("        hex\"{word}\""));
        self.with(name, &Vec::from_iter(lines).join("\n"))
    }

    pub(crate) fn of_groth16<E: Curve>(key: &Groth16VerifyingKey<E>) -> Self {
        let first = (key.alpha_g1 == E::G1Affine::generator()).then_some(FIRST_PHASE);
        let second = (key.delta_g2 == key.gamma_g2).then_some("second phase");
        Self::new(first.or(second), key.ic.len() - 1)
            .with_point("ALPHA", &key.alpha_g1)
            .with_point("MINUS_BETA", &-key.beta_g2)
            .with_point("MINUS_GAMMA", &-key.gamma_g2)
            .with_point("MINUS_DELTA", &-key.delta_g2)
            .with_list("IC", &[&key.ic[1..], &key.ic[..1]].concat())
    }

    pub(crate) fn of_gates<E: Curve, const N: usize>(key: &PlonkVerifyingKey<E, N>) -> Self {
        let (root, one) = (key.root(), E::G2Affine::generator());
        Self::new((key.tau_g2 == one).then_some(FIRST_PHASE), key.public)
            .with("POWER", &key.log_n.to_string())
            .with_scalar("OMEGA", root)
            .with_scalar("K1", key.shifts[0])
            .with_scalar("K2", key.shifts[1])
            .with_scalar("DERIVATIVES", derivatives(root))
            .with_scalar(
                "OVER_ONE_LESS_OMEGA",
                (E::ScalarField::ONE - root).inverse().unwrap_or_default(),
            )
            .with_point("TAU", &key.tau_g2)
            .with_point("MINUS_G2", &-one)
            .with_point("C0", &key.fixed[0])
            .with_list("FIXED", &key.fixed)
    }
}
