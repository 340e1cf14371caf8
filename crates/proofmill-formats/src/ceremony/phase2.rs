//! A Groth16 key as its ceremony sees it, in a `.zkey` or in bellman's parameters.

use std::io;

use ark_ec::AffineRepr;

use super::{
    ArrayOut, Draft, Encoding, Hash, Knowledge, Note, PointArray, arrays::Form, draft::Cursor,
    record::take_contributions,
};
use crate::array::try_map;
use crate::container::{Container, push_count, push_modulus};
use crate::encoding::PointCheck;
use crate::key_layout::{self, Order, Shape};
use crate::protocol::Protocol;
use crate::section::{Section, SectionId};
use crate::{Curve, Groth16Key, Result};

/// The points that a key begins with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<E: Curve> {
    /// α in G1.
    pub alpha_g1: E::G1Affine,
    /// β in G1.
    pub beta_g1: E::G1Affine,
    /// β in G2.
    pub beta_g2: E::G2Affine,
    /// γ in G2.
    pub gamma_g2: E::G2Affine,
    /// δ in G1.
    pub delta_g1: E::G1Affine,
    /// δ in G2.
    pub delta_g2: E::G2Affine,
}

impl<E: Curve> Header<E> {
    /// Those of a key in memory.
    pub fn of(key: &Groth16Key<E>) -> Self {
        let crate::Groth16VerifyingKey { alpha_g1, beta_g2, gamma_g2, delta_g2, .. } =
            key.verifying_key;
        Self { alpha_g1, beta_g1: key.beta_g1, beta_g2, gamma_g2, delta_g1: key.delta_g1, delta_g2 }
    }

    /// Each is finite and in its subgroup.
    pub(crate) fn take(section: &mut Section, encoding: Encoding) -> Result<Self> {
        let check = PointCheck::Generator;
        Ok(Self {
            alpha_g1: encoding.take(section, "alpha in G1", check)?,
            beta_g1: encoding.take(section, "beta in G1", check)?,
            beta_g2: encoding.take(section, "beta in G2", check)?,
            gamma_g2: encoding.take(section, "gamma in G2", check)?,
            delta_g1: encoding.take(section, "delta in G1", check)?,
            delta_g2: encoding.take(section, "delta in G2", check)?,
        })
    }

    /// All six, in order.
    pub fn bytes(&self, encoding: Encoding) -> Vec<u8> {
        let (g1, g2) = (|point| encoding.of(point), |point| encoding.of(point));
        [
            g1(&self.alpha_g1),
            g1(&self.beta_g1),
            g2(&self.beta_g2),
            g2(&self.gamma_g2),
            g1(&self.delta_g1),
            g2(&self.delta_g2),
        ]
        .concat()
    }
}

/// One contribution to δ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contribution<E: Curve> {
    /// δ in G1, as it left it.
    pub delta: E::G1Affine,
    /// For its factor of δ.
    pub proof: Knowledge<E>,
    /// The hash of the circuit, the earlier contributions, and the proof's first two points.
    pub transcript: Hash,
    /// Its name and kind, which bellman's parameters lack.
    pub note: Note,
}

impl<E: Curve> Contribution<E> {
    pub(super) fn take(section: &mut Section, number: usize, encoding: Encoding) -> Result<Self> {
        let (name, check) = (&format!("a point of contribution {number}"), PointCheck::OnCurve);
        Ok(Self {
            delta: encoding.take(section, name, check)?,
            proof: Knowledge {
                s: encoding.take(section, name, check)?,
                x: encoding.take(section, name, check)?,
                y: encoding.take(section, name, check)?,
            },
            transcript: Hash::take(section)?,
            note: if encoding == Encoding::Montgomery {
                Note::take(section, number)?
            } else {
                Note::new("", None)
            },
        })
    }

    /// All of it but the note. Uncompressed, that is what hashes cover.
    pub fn bytes(&self, encoding: Encoding) -> Vec<u8> {
        let Self { delta, proof: Knowledge { s, x, y }, transcript, .. } = self;
        [encoding.of(delta), encoding.of(s), encoding.of(x), encoding.of(y), transcript.0.into()]
            .concat()
    }
}

/// A key's record of its ceremony.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transcript<E: Curve> {
    /// The hash of the initial key.
    pub circuit_hash: Hash,
    /// Oldest first.
    pub contributions: Vec<Contribution<E>>,
}

impl<E: Curve> Transcript<E> {
    pub(crate) fn of_zkey(mut section: Section) -> Result<Self> {
        let (circuit_hash, count) = (Hash::take(&mut section)?, section.take_count()?);
        let contributions = take_contributions(section, count, |section, number| {
            Contribution::take(section, number, Encoding::Montgomery)
        })?;
        Ok(Self { circuit_hash, contributions })
    }

    /// Whether the key came from a setup, unlike a development key.
    pub fn is_recorded(&self) -> bool {
        self.circuit_hash.0 != [0; 64]
    }

    /// δ in G1 after the last contribution.
    pub fn delta(&self) -> E::G1Affine {
        self.contributions.last().map_or(E::G1Affine::generator(), |last| last.delta)
    }

    fn zkey_bytes(&self) -> Vec<u8> {
        let records = self
            .contributions
            .iter()
            .flat_map(|one| [one.bytes(Encoding::Montgomery), one.note.bytes.clone()].concat());
        self.circuit_hash
            .0
            .into_iter()
            .chain((self.contributions.len() as u32).to_le_bytes())
            .chain(records)
            .collect()
    }
}

/// A key's arrays of points, or the places for them.
#[derive(Clone)]
pub struct Arrays<T> {
    /// IC, A, B1 and B2, which no contribution changes.
    pub fixed: [T; 4],
    /// The private wires' bases in πC.
    pub c: T,
    /// The quotient's bases. bellman has those of its n − 1 coefficients.
    pub h: T,
}

/// A key whose arrays are still in its file.
pub struct Phase2<'s, E: Curve> {
    /// Its single points.
    pub header: Header<E>,
    /// Its contributions.
    pub transcript: Transcript<E>,
    /// Its arrays.
    pub arrays: Arrays<PointArray<'s>>,
    /// Only a `.zkey` has the matrices.
    pub(super) matrices: Option<(Shape, Section<'s>)>,
}

const FIXED: [SectionId; 4] = [key_layout::IC, key_layout::A, key_layout::B_G1, key_layout::B_G2];

impl<'s, E: Curve> Phase2<'s, E> {
    /// The sizes of the sections have been checked against the shape.
    pub(crate) fn of_zkey(
        container: &'s Container,
        shape: Shape,
        header: Header<E>,
        transcript: Transcript<E>,
    ) -> Result<Self> {
        let array = |id| {
            let (section, form) = (
                container.section(id)?,
                Form::new(E::ID, id == key_layout::B_G2, Encoding::Montgomery),
            );
            PointArray::whole(section.clone(), form, section.len() as usize / form.size)
        };
        let arrays = Arrays {
            fixed: try_map(FIXED, array)?,
            c: array(key_layout::C)?,
            h: array(key_layout::H)?,
        };
        Ok(Self {
            header,
            transcript,
            arrays,
            matrices: Some((shape, container.section(key_layout::COEFFICIENTS)?)),
        })
    }

    /// Writes a `.zkey`'s header and transcript. It returns the room for C and H, and the work of copying the
    /// other sections, which may run meanwhile.
    ///
    /// # Panics
    /// If the key wasn't read from a `.zkey`.
    pub fn write_zkey<'d>(
        &'d self,
        draft: &'d Draft<'d>,
        order: Order,
    ) -> Result<([ArrayOut; 2], impl FnOnce() -> Result<()> + Send + 'd)> {
        let (shape, coefficients) = self.matrices.as_ref().expect("the key is a .zkey");
        let (mut cursor, mut copies, mut rooms) =
            (Cursor::container(draft, &key_layout::FORMAT, 10)?, Vec::new(), [None; 2]);
        let Arrays { fixed, c, h } = &self.arrays;
        for id in order.of_groth16() {
            match id {
                key_layout::PROTOCOL => {
                    cursor.section(id, &(Protocol::Groth16 as u32).to_le_bytes())?
                }
                key_layout::HEADER => cursor.section(
                    id,
                    &header_bytes(*shape, &self.header).map_err(|cause| draft.failure(&cause))?,
                )?,
                key_layout::CEREMONY => cursor.section(id, &self.transcript.zkey_bytes())?,
                key_layout::C => rooms[0] = Some(cursor.array(id, c.form, c.len())?),
                key_layout::H => rooms[1] = Some(cursor.array(id, h.form, h.len())?),
                _ => {
                    let from = FIXED
                        .iter()
                        .position(|&own| own == id)
                        .map_or(coefficients, |index| &fixed[index].section);
                    copies.push((from, cursor.room(id, from.len())?));
                }
            }
        }
        let copy =
            move || copies.into_iter().try_for_each(|(from, to)| draft.copy_section(from, to));
        Ok((rooms.map(|room| room.expect("every order has both")), copy))
    }
}

/// A `.zkey`'s header section.
pub(crate) fn header_bytes<E: Curve>(shape: Shape, points: &Header<E>) -> io::Result<Vec<u8>> {
    let mut header = Vec::new();
    push_modulus::<E::BaseField>(&mut header)?;
    push_modulus::<E::ScalarField>(&mut header)?;
    for count in [shape.wires, shape.public, shape.domain_size] {
        push_count(&mut header, count)?;
    }
    Ok([header, points.bytes(Encoding::Montgomery)].concat())
}
