//! The record of a contribution to the powers of tau.

use ark_ec::AffineRepr;

use super::{Encoding, Hash, Note, PointArray};
use crate::encoding::PointCheck::OnCurve;
use crate::section::Section;
use crate::{Curve, Result};

/// BLAKE2b's block buffer, its eight chaining words, and three counts.
pub const PARTIAL_HASH_BYTES: usize = 216;

/// The limit on a file's contributions, in either phase.
const MAX_CONTRIBUTIONS: usize = 1 << 18;

/// A proof of knowledge of a secret x: a random point S, x·S, and x times a point hashed from those two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Knowledge<E: Curve> {
    /// S.
    pub s: E::G1Affine,
    /// x·S.
    pub x: E::G1Affine,
    /// The multiple of the hashed point.
    pub y: E::G2Affine,
}

/// The points of the powers that show τ, α and β.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heads<E: Curve> {
    /// τ, α and β in G1.
    pub g1: [E::G1Affine; 3],
    /// τ and β in G2.
    pub g2: [E::G2Affine; 2],
}

impl<E: Curve> Heads<E> {
    /// Those before any contribution.
    pub fn generators() -> Self {
        Self { g1: [E::G1Affine::generator(); 3], g2: [E::G2Affine::generator(); 2] }
    }

    /// Those of a file's five arrays.
    pub fn of([tau_g1, tau_g2, alpha, beta_g1, beta_g2]: &[PointArray; 5]) -> Result<Self> {
        Ok(Self {
            g1: [tau_g1.get(1)?, alpha.get(0)?, beta_g1.get(0)?],
            g2: [tau_g2.get(1)?, beta_g2.get(0)?],
        })
    }
}

/// One contribution.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record<E: Curve> {
    /// As it left them.
    pub heads: Heads<E>,
    /// For its factors of τ, α and β.
    pub key: [Knowledge<E>; 3],
    /// The state of its response's hash, just before the key.
    pub partial_hash: [u8; PARTIAL_HASH_BYTES],
    /// The hash of the challenge that follows it.
    pub next_challenge: Hash,
    /// Its name and kind.
    pub note: Note,
}

/// A contribution's key has its points of G1 first.
pub fn key_bytes<E: Curve>(key: &[Knowledge<E>; 3], encoding: Encoding) -> Vec<u8> {
    let firsts =
        key.iter().flat_map(|proof| [&proof.s, &proof.x]).flat_map(|point| encoding.of(point));
    firsts.chain(key.iter().flat_map(|proof| encoding.of(&proof.y))).collect()
}

/// Takes the `count` contributions that a section ends with. `take` is given each one's number, from 1.
pub(super) fn take_contributions<T>(
    mut section: Section,
    count: usize,
    take: impl Fn(&mut Section, usize) -> Result<T>,
) -> Result<Vec<T>> {
    if count > MAX_CONTRIBUTIONS {
        return Err(section.malformed(format_args!(
            "declares {count} contributions, and the limit is {MAX_CONTRIBUTIONS}"
        )));
    }
    let all = (1..=count).map(|number| take(&mut section, number)).collect::<Result<_>>()?;
    section.finish().map(|()| all)
}

pub(super) fn take_key<E: Curve>(
    section: &mut Section,
    encoding: Encoding,
    name: &str,
) -> Result<[Knowledge<E>; 3]> {
    let mut key =
        [Knowledge::<E> { s: AffineRepr::zero(), x: AffineRepr::zero(), y: AffineRepr::zero() }; 3];
    for point in key.iter_mut().flat_map(|proof| [&mut proof.s, &mut proof.x]) {
        *point = encoding.take(section, name, OnCurve)?;
    }
    for proof in &mut key {
        proof.y = encoding.take(section, name, OnCurve)?;
    }
    Ok(key)
}

impl<E: Curve> Record<E> {
    pub(super) fn take(section: &mut Section, number: usize) -> Result<Self> {
        let (name, stored) = (&format!("a point of contribution {number}"), Encoding::Montgomery);
        let (tau_g1, tau_g2) =
            (stored.take(section, name, OnCurve)?, stored.take(section, name, OnCurve)?);
        let g1 =
            [tau_g1, stored.take(section, name, OnCurve)?, stored.take(section, name, OnCurve)?];
        Ok(Self {
            heads: Heads { g1, g2: [tau_g2, stored.take(section, name, OnCurve)?] },
            key: take_key(section, stored, name)?,
            partial_hash: section
                .take(PARTIAL_HASH_BYTES)?
                .try_into()
                .expect("that many were taken"),
            next_challenge: Hash::take(section)?,
            note: Note::take(section, number)?,
        })
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        let (Heads { g1, g2 }, stored) = (&self.heads, Encoding::Montgomery);
        let heads = [
            stored.of(&g1[0]),
            stored.of(&g2[0]),
            stored.of(&g1[1]),
            stored.of(&g1[2]),
            stored.of(&g2[1]),
        ];
        [
            &heads.concat()[..],
            &key_bytes(&self.key, stored),
            &self.partial_hash,
            &self.next_challenge.0,
            &self.note.bytes,
        ]
        .concat()
    }
}
