//! Proving keys (`.zkey`), as snarkjs makes them.

mod coefficients;
mod json;
mod read_groth16;
mod read_plonk;
mod write_groth16;
mod write_plonk;

pub use write_groth16::write_groth16;
pub use write_plonk::write_plonk;

use crate::ceremony::{Phase2, Transcript};
use crate::container::Container;
use crate::dev_mark::Mark;
use crate::key_layout;
pub use crate::key_layout::{GateLayout, Order, Shape};
pub use crate::protocol::Protocol;
use crate::section::Section;
use crate::{
    Curve, CurveId, ErrorKind, Groth16Key, Groth16VerifyingKey, PlonkKey, PlonkVerifyingKey,
    Result, Source, fflonk,
};
use read_groth16::Groth16Sections;
use read_plonk::PlonkSections;

/// A key file whose protocol and curve are known.
#[derive(Debug)]
pub struct Zkey<'a> {
    container: Container<'a>,
    protocol: Protocol,
    curve: CurveId,
}

impl<'a> Zkey<'a> {
    /// Reads the list of sections, the protocol and the curve.
    pub fn open(source: Source<'a>) -> Result<Self> {
        let container = Container::open(source, &key_layout::FORMAT)?;
        let mut section = container.section(key_layout::PROTOCOL)?;
        let number = section.take_count()?;
        let protocol = [Protocol::Groth16, Protocol::Plonk, Protocol::Fflonk]
            .into_iter()
            .find(|&protocol| protocol as usize == number)
            .ok_or_else(|| {
                section.malformed(format_args!("names the unknown protocol {number}"))
            })?;
        section.finish()?;
        let (curve, _) = open_header(&container)?;
        Ok(Self { container, protocol, curve })
    }

    /// The file's name in error messages.
    pub fn name(&self) -> &str {
        self.container.source().name()
    }

    /// The proof system that the key is for.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// The curve that the key is on.
    pub fn curve(&self) -> CurveId {
        self.curve
    }

    /// A Groth16 key's sizes, checked against its sections without reading them. It lets a caller
    /// refuse a witness of the wrong length before the key loads.
    pub fn groth16_shape<E: Curve>(&self) -> Result<Shape> {
        Ok(self.groth16_sections::<E>()?.shape)
    }

    /// Reads only the verifier's part of a Groth16 key. Its points are all in their subgroups, and
    /// α, β, γ and δ aren't at infinity.
    pub fn groth16_verifying_key<E: Curve>(&self) -> Result<Groth16VerifyingKey<E>> {
        let key = self.groth16_sections()?.verifying_key();
        self.container.source().require_unchanged().and(key)
    }

    /// Reads a whole Groth16 key, on all of rayon's threads.
    ///
    /// Every index and value is in range and every point is on its curve. The prover's bases
    /// aren't tested for their subgroup, which would take far longer than proving: test the
    /// proof's points instead.
    pub fn groth16_key<E: Curve>(&self) -> Result<Groth16Key<E>> {
        let key = self.groth16_sections()?.key(true);
        self.container.source().require_unchanged().and(key)
    }

    /// Like [`groth16_key`](Self::groth16_key), but leaves `b_g1` empty. A prover that rerandomizes
    /// its proofs has no use for it.
    pub fn groth16_key_without_b_g1<E: Curve>(&self) -> Result<Groth16Key<E>> {
        let key = self.groth16_sections()?.key(false);
        self.container.source().require_unchanged().and(key)
    }

    /// Like [`groth16_shape`](Self::groth16_shape), for a PLONK or fflonk key with N commitments.
    pub fn plonk_shape<E: Curve, const N: usize>(&self) -> Result<Shape> {
        Ok(self.plonk_sections::<E, N>()?.shape)
    }

    /// Reads only the verifier's part of such a key, whose points are all in their subgroups.
    pub fn plonk_verifying_key<E: Curve, const N: usize>(&self) -> Result<PlonkVerifyingKey<E, N>> {
        let key = self.plonk_sections()?.verifying_key;
        self.container.source().require_unchanged().map(|()| key)
    }

    /// Reads such a key, with the same checks as [`groth16_key`](Self::groth16_key).
    pub fn plonk_key<E: Curve, const N: usize>(&self) -> Result<PlonkKey<E, N>> {
        let key = self.plonk_sections()?.key();
        self.container.source().require_unchanged().and(key)
    }

    /// Whether the file begins with one key and ends with another, as while it is overwritten in place. Every
    /// value in it may still be valid. This is detectable only if the key's end refers to its header: in
    /// snarkjs's Groth16 keys, and in marked development keys.
    pub fn is_mixed<E: Curve>(&self) -> Result<bool> {
        Ok(match Mark::of(self.container.source())? {
            Mark::Own(_) => false,
            Mark::Foreign => true,
            Mark::Absent if self.protocol != Protocol::Groth16 => false,
            Mark::Absent => {
                // Proving needs no transcript, so a missing or damaged one is no objection.
                let delta = self.groth16_sections::<E>()?.header.delta_g1;
                self.transcript::<E>()
                    .is_ok_and(|transcript| transcript.is_recorded() && transcript.delta() != delta)
            }
        })
    }

    /// Whether it is [marked](crate::dev_mark) as a development key.
    pub fn is_for_development(&self) -> Result<bool> {
        Ok(matches!(Mark::of(self.source())?, Mark::Own(_)))
    }

    /// A Groth16 key's record of its ceremony.
    pub fn transcript<E: Curve>(&self) -> Result<Transcript<E>> {
        self.header::<E>(Protocol::Groth16)?;
        Transcript::of_zkey(self.container.section(key_layout::CEREMONY)?)
    }

    /// A Groth16 key as a ceremony sees it, with its arrays left unread.
    pub fn phase2<E: Curve>(&self) -> Result<Phase2<'_, E>> {
        let Groth16Sections { shape, header, .. } = self.groth16_sections::<E>()?;
        Phase2::of_zkey(&self.container, shape, header, self.transcript()?)
    }

    /// The file itself.
    pub fn source(&self) -> &Source<'a> {
        self.container.source()
    }

    fn groth16_sections<E: Curve>(&self) -> Result<Groth16Sections<'_, E>> {
        Groth16Sections::locate(&self.container, self.header::<E>(Protocol::Groth16)?)
    }

    fn plonk_sections<E: Curve, const N: usize>(&self) -> Result<PlonkSections<'_, E, N>> {
        let protocol = PlonkVerifyingKey::<E, N>::LAYOUT.protocol;
        PlonkSections::locate(&self.container, self.header::<E>(protocol)?)
    }

    /// The header after its moduli, if the key has this protocol and curve.
    fn header<E: Curve>(&self, needed: Protocol) -> Result<Section<'_>> {
        if self.protocol != needed {
            let message = format!(
                "a {needed} key is needed, but this is a {0} key; use it with a {0} prover, \
                 or make a key with `{1} setup`",
                self.protocol,
                needed.snarkjs_name()
            );
            return Err(self.container.source().error(ErrorKind::Mismatch, message));
        }
        let (curve, header) = open_header(&self.container)?;
        if needed == Protocol::Fflonk {
            fflonk::require_bn254(curve, self.name())?;
        }
        curve.require_scalar_field::<E::ScalarField>(self.name()).map(|()| header)
    }
}

/// Takes the two moduli that every protocol's header begins with.
fn open_header<'s>(container: &'s Container) -> Result<(CurveId, Section<'s>)> {
    let mut header = container.section(key_layout::HEADER)?;
    let base_modulus = header.take_modulus()?;
    let curve = header.take_curve()?;
    if base_modulus != curve.base_modulus() {
        return Err(
            header.malformed(format_args!("has {curve}'s scalar field but another base field"))
        );
    }
    Ok((curve, header))
}
