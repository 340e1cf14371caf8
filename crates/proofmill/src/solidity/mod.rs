//! Solidity contracts that verify proofs on BN254.
//!
//! They have the names and the signatures of snarkjs's, so [calldata](crate::Proof::to_calldata) serves both.

use ark_bn254::Bn254;
use proofmill_formats::zkey::Zkey;

use crate::{
    CurveId, FileError, FileErrorKind, Protocol, Result, Source, VerifyingKey,
    ceremony::zkey::exposure, contract::Contract, scheme::SchemeId,
};

const HEAD: &str = "// SPDX-License-Identifier: MIT OR Apache-2.0\n{{NOTICE}}";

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
