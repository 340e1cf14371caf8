//! Reading proofs, verification keys and public signals.

use std::borrow::Cow;

use ark_ff::{FftField, PrimeField};
use rayon::prelude::*;
use zeroize::{Zeroize, Zeroizing};

use super::field::{Field, Unchecked};
use super::syntax;
use super::value::{Type, Value};
use crate::array::try_map;
use crate::encoding::PointCheck::{Generator, InSubgroup};
use crate::file_kind::{self, CHECK_ORDER};
use crate::plonk::{COMMITMENTS, EVALUATIONS, OPENINGS, snarkjs_root};
use crate::protocol::Protocol;
use crate::source::{MAX_WHOLE_BYTES, Scratch};
use crate::{
    Curve, CurveId, Error, ErrorKind, FflonkProof, Groth16Proof, Groth16VerifyingKey, PlonkProof,
    PlonkVerifyingKey, Result, Source, fflonk, memory,
};

const PROOF_FIELDS: &[&str] = &["pi_a", "pi_b", "pi_c", "Wxi", "polynomials"];

/// The kinds of JSON file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Contents {
    /// A proof.
    Proof,
    /// A verification key.
    VerifyingKey,
    /// A list of public signals.
    PublicSignals,
    /// Perhaps a circuit's input.
    Other,
}

impl std::fmt::Display for Contents {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Proof => "a proof",
            Self::VerifyingKey => "a verification key",
            Self::PublicSignals => "a list of public signals",
            Self::Other => "some other JSON",
        })
    }
}

/// A JSON file.
///
/// The file may be UTF-8, or UTF-16 with a byte-order mark, of up to 1 GiB, 2^24 values and 64 levels.
/// Integers are JSON numbers, or strings in decimal or `0x` hexadecimal, and are never rounded. Unknown
/// fields are ignored, and `protocol`, `curve` and `nPublic` are checked only if present.
///
/// The readers give [`ErrorKind::InvalidValue`] only for a file that is otherwise well formed.
pub struct Document {
    name: String,
    /// Zeroized, because the file may be a circuit's secret input.
    text: Zeroizing<String>,
}

impl std::fmt::Debug for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Document({:?})", self.name)
    }
}

impl Document {
    /// Reads the whole file, and checks its syntax.
    pub fn open(source: Source) -> Result<Self> {
        source.require(file_kind::JSON)?;
        let malformed = |message: &str| source.error(ErrorKind::Malformed, message);
        if source.len() > MAX_WHOLE_BYTES {
            return Err(malformed("the file is over the limit of 1 GiB for JSON; check the path"));
        }
        let mut scratch = Scratch::default();
        let bytes = source.read(0, source.len() as usize, &mut scratch)?;
        let (decoded, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
        let decoded = scopeguard::guard(decoded, |text| {
            if let Cow::Owned(mut copy) = text {
                copy.zeroize();
            }
        });
        if has_errors {
            return Err(malformed(
                "the file isn't text in UTF-8 or UTF-16; check the path, or save it as UTF-8",
            ));
        }
        // rapidsnark up to 0.0.7 writes its whole buffer, including the NULs after the text.
        let trimmed = decoded.trim_end_matches(['\0', '\n', '\r']);
        syntax::check(source.name(), trimmed)?;
        let mut text = Zeroizing::new(String::new());
        memory::append(source.name(), &mut text, trimmed.trim())?;
        Ok(Self { name: source.name().to_owned(), text })
    }

    pub(super) fn root(&self) -> Value<'_> {
        Value(&self.text)
    }

    /// The file's name in error messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The curve that the file names. Public signals and rapidsnark's proofs name none.
    pub fn curve(&self) -> Result<Option<CurveId>> {
        let Some(field) = self.optional("curve") else { return Ok(None) };
        field.text()?.trim().parse().map(Some).map_err(|unknown| self.mismatch(unknown))
    }

    /// The protocol whose fields a proof or a verification key has.
    pub fn protocol(&self) -> Protocol {
        if self.has_any(&["polynomials", "evaluations", "C0", "wr"]) {
            Protocol::Fflonk
        } else if self.has_any(&["Wxi", "X_2", "Qm", "eval_a"]) {
            Protocol::Plonk
        } else {
            Protocol::Groth16
        }
    }

    /// Reads an fflonk proof, whose points must be on the curve.
    pub fn fflonk_proof<E: Curve>(&self) -> Result<FflonkProof<E>> {
        self.require_kind::<E>(Protocol::Fflonk, Contents::Proof)?;
        let (points, values) = (self.required("polynomials")?, self.required("evaluations")?);
        let commitments = try_map(fflonk::COMMITMENTS, |name| points.member(name)?.point())?;
        let evaluations = try_map(fflonk::EVALUATIONS, |name| values.member(name)?.scalar())?;
        let inverse = values.member("inv")?.scalar()?;
        Ok(FflonkProof {
            commitments: try_map(commitments, |point| point.check(InSubgroup))?,
            evaluations: try_map(evaluations, Unchecked::in_range)?,
            inverse: inverse.in_range()?,
        })
    }

    /// Reads a PLONK proof, whose points must be in their subgroup.
    pub fn plonk_proof<E: Curve>(&self) -> Result<PlonkProof<E>> {
        self.require_kind::<E>(Protocol::Plonk, Contents::Proof)?;
        let point = |name| self.required(name)?.point();
        let (commitments, openings) = (try_map(COMMITMENTS, point)?, try_map(OPENINGS, point)?);
        let evaluations = try_map(EVALUATIONS, |name| self.required(name)?.scalar())?;
        Ok(PlonkProof {
            commitments: try_map(commitments, |point| point.check(InSubgroup))?,
            openings: try_map(openings, |point| point.check(InSubgroup))?,
            evaluations: try_map(evaluations, Unchecked::in_range)?,
        })
    }

    /// Reads a PLONK or fflonk verification key. Its points must be in their subgroups, `X_2` not at infinity,
    /// and the roots, where they are given, those that `power` implies.
    pub fn plonk_verifying_key<E: Curve, const N: usize>(&self) -> Result<PlonkVerifyingKey<E, N>> {
        let layout = PlonkVerifyingKey::<E, N>::LAYOUT;
        self.require_kind::<E>(layout.protocol, Contents::VerifyingKey)?;
        let count = |name, max: usize| {
            let field = self.required(name)?;
            let count = field.integer()?.filter(|&count| count <= max);
            count.ok_or_else(|| {
                field.error(ErrorKind::Malformed, format_args!("must be at most {max}"))
            })
        };
        let log_n = count("power", E::ScalarField::TWO_ADICITY as usize)? as u32;
        let public = count("nPublic", 1 << log_n)?;
        let shifts = try_map(["k1", "k2"], |name| self.required(name)?.scalar())?;
        let fixed =
            try_map(PlonkVerifyingKey::<E, N>::names(), |name| self.required(name)?.point())?;
        let tau_g2 = self.required("X_2")?.point()?;
        let more = layout.is_fflonk().then(|| fflonk::roots::<E>(log_n)).into_iter().flatten();
        let roots = [("w", snarkjs_root(log_n))].into_iter().chain(more);
        let roots = roots.filter_map(|(name, root)| {
            Some(self.optional(name)?.scalar::<E::ScalarField>().map(|given| (name, root, given)))
        });
        let roots = roots.collect::<Result<Vec<_>>>()?;
        let key = PlonkVerifyingKey {
            public,
            log_n,
            shifts: try_map(shifts, Unchecked::in_range)?,
            fixed: try_map(fixed, |point| point.check(InSubgroup))?,
            tau_g2: tau_g2.check(Generator)?,
        };
        for (name, root, given) in roots {
            if given.in_range()? != root {
                let predicate =
                    format_args!("is not snarkjs's root of unity for the power {log_n}");
                return Err(self.required(name)?.error(ErrorKind::InvalidValue, predicate));
            }
        }
        Ok(key)
    }

    /// Reads a Groth16 proof, whose points must be in their subgroups.
    pub fn groth16_proof<E: Curve>(&self) -> Result<Groth16Proof<E>> {
        self.require_kind::<E>(Protocol::Groth16, Contents::Proof)?;
        let a = self.required("pi_a")?.point()?;
        let b = self.required("pi_b")?.point()?;
        let c = self.required("pi_c")?.point()?;
        Ok(Groth16Proof {
            a: a.check(InSubgroup)?,
            b: b.check(InSubgroup)?,
            c: c.check(InSubgroup)?,
        })
    }

    /// Reads a Groth16 verification key. Its points must be in their subgroups, and α, β, γ and δ
    /// not at infinity. `vk_alphabeta_12` is ignored, as it is by snarkjs.
    pub fn groth16_verifying_key<E: Curve>(&self) -> Result<Groth16VerifyingKey<E>> {
        self.require_kind::<E>(Protocol::Groth16, Contents::VerifyingKey)?;
        let alpha_g1 = self.required("vk_alpha_1")?.point()?;
        let beta_g2 = self.required("vk_beta_2")?.point()?;
        let gamma_g2 = self.required("vk_gamma_2")?.point()?;
        let delta_g2 = self.required("vk_delta_2")?.point()?;
        let ic_field = self.required("IC")?;
        let Some(public) = ic_field.len()?.checked_sub(1) else {
            return Err(ic_field.error(ErrorKind::Malformed, "must have at least one point"));
        };
        if let Some(field) = self.optional("nPublic")
            && field.integer()? != Some(public)
        {
            let predicate = format!("must be {public}, one less than the number of points in IC");
            return Err(field.error(ErrorKind::Malformed, predicate));
        }
        let ic = ic_field.items(|point| point.point()?.in_range())?;
        let flaw =
            |(index, &point)| Some(ic_field.invalid_item(index, InSubgroup.apply(point).err()?));
        ic.par_iter().enumerate().find_map_first(flaw).map_or(Ok(()), Err)?;
        Ok(Groth16VerifyingKey {
            alpha_g1: alpha_g1.check(Generator)?,
            beta_g2: beta_g2.check(Generator)?,
            gamma_g2: gamma_g2.check(Generator)?,
            delta_g2: delta_g2.check(Generator)?,
            ic,
        })
    }

    /// Reads public signals, which must be below the modulus.
    pub fn public_signals<F: PrimeField>(&self) -> Result<Vec<F>> {
        self.signal_list()?.items(|signal| signal.scalar()?.in_range())
    }

    /// Validates and counts the public signals, without storing them.
    pub fn count_public_signals<F: PrimeField>(&self) -> Result<usize> {
        Ok(self.signal_list()?.items(|signal| signal.scalar::<F>()?.in_range().map(drop))?.len())
    }

    /// rapidsnark writes `null` for an empty list.
    fn signal_list(&self) -> Result<Field<'_>> {
        self.require(Contents::PublicSignals)?;
        let list = if self.root().type_of() == Type::Null { Value("[]") } else { self.root() };
        Ok(Field::new(&self.name, "public signal ", list))
    }

    /// A field of the root. One that is `null` counts as absent.
    fn optional(&self, key: &str) -> Option<Field<'_>> {
        let value = self.root().get(key).filter(|value| value.type_of() != Type::Null)?;
        Some(Field::new(&self.name, key, value))
    }

    fn required(&self, key: &str) -> Result<Field<'_>> {
        self.optional(key).ok_or_else(|| {
            Field::new(&self.name, key, Value::NULL).error(ErrorKind::Malformed, "is missing")
        })
    }

    /// What the file seems to be. One with the fields of a proof and of a key counts as a key.
    pub fn contents(&self) -> Contents {
        match self.root().type_of() {
            Type::Array | Type::Null => Contents::PublicSignals,
            _ if self.has_any(&["vk_alpha_1", "vk_delta_2", "IC", "X_2"]) => Contents::VerifyingKey,
            _ if self.has_any(PROOF_FIELDS) => Contents::Proof,
            _ => Contents::Other,
        }
    }

    fn has_any(&self, keys: &[&str]) -> bool {
        self.root().fold(false, |has, name, _| {
            has || name.is_some_and(|name| keys.contains(&&*name.text()))
        })
    }

    /// Refuses a file that looks like something other than `needed`.
    fn require(&self, needed: Contents) -> Result<()> {
        let found = if needed == Contents::Proof && self.has_any(PROOF_FIELDS) {
            needed
        } else {
            self.contents()
        };
        if found != needed {
            return Err(self.mismatch(format_args!(
                "{needed} is needed, but this file seems to be {found}; {CHECK_ORDER}"
            )));
        }
        Ok(())
    }

    fn require_kind<E: Curve>(&self, protocol: Protocol, needed: Contents) -> Result<()> {
        self.require(needed)?;
        let wanted = protocol.snarkjs_name();
        let named = self.optional("protocol").map(|field| field.text()).transpose()?;
        let found = named.as_deref().map_or(self.protocol().snarkjs_name(), str::trim);
        // Early versions of snarkjs wrote "groth", and later ones accept it.
        let found = if found.eq_ignore_ascii_case("groth") { "groth16" } else { found };
        if !found.eq_ignore_ascii_case(wanted) {
            return Err(self.mismatch(format_args!(
                "the protocol is \"{found:.40}\", but \"{wanted}\" is needed; \
                 use files that were all made for {protocol}"
            )));
        }
        let curve = self.curve()?.unwrap_or(E::ID);
        if protocol == Protocol::Fflonk {
            fflonk::require_bn254(curve, &self.name)?;
        }
        curve.require_scalar_field::<E::ScalarField>(&self.name)
    }

    fn mismatch(&self, message: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Mismatch, &self.name, message)
    }
}
