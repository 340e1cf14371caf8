//! The ways in which a ceremony's files and hashes hold a point.

use std::fmt::Display;

use ark_ec::AffineRepr;
use ark_ec::short_weierstrass::{Affine, SWCurveConfig};
use ark_ff::PrimeField;
use rayon::prelude::*;

use crate::encoding::{
    Flaw, Montgomery, PointCheck, read_point, read_reduced, write_integer, write_point,
};
use crate::section::Section;
use crate::{Result, memory};

const HIGH: u8 = 0x80;
const INFINITY: u8 = 0x40;
const MAX_COORDINATE_BYTES: usize = 96;

/// A group whose points files can hold.
pub trait Stored: SWCurveConfig<BaseField: Montgomery> {}

impl<G: SWCurveConfig<BaseField: Montgomery>> Stored for G {}

/// How a point is written. Plain coordinates are big-endian, and in an extension c1 comes first. The flags
/// are in the first byte, and on BLS12-381 they aren't Zcash's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// x and y as a `.zkey` has them.
    Montgomery,
    /// Plain x and y. Infinity is all zeros, or is read from the flag 0x40.
    Uncompressed,
    /// As `Uncompressed`, but infinity has the flag, as in snarkjs before May 2023.
    Flagged,
    /// Plain x, with the flag 0x80 if y is the larger of its two values. Infinity is the flag 0x40.
    Compressed,
}

fn write_plain<F: Montgomery>(coordinate: &F, out: &mut [u8]) {
    let parts = out.chunks_exact_mut(F::STORED_BYTES / F::extension_degree() as usize);
    coordinate
        .to_base_prime_field_elements()
        .zip(parts)
        .for_each(|(part, out)| write_integer(&part.into_bigint(), out));
    out.reverse();
}

/// `flags` are taken off its first byte.
fn read_plain<F: Montgomery>(bytes: &[u8], flags: u8) -> std::result::Result<F, Flaw> {
    let little = &mut [0; MAX_COORDINATE_BYTES][..F::STORED_BYTES];
    little.copy_from_slice(bytes);
    little[0] &= !flags;
    little.reverse();
    let parts = little.chunks_exact(F::STORED_BYTES / F::extension_degree() as usize);
    let parts = parts.map_while(|part| {
        read_reduced::<F::BasePrimeField>(part).and_then(PrimeField::from_bigint)
    });
    F::from_base_prime_field_elems(parts).ok_or(Flaw::UnreducedCoordinate)
}

impl Encoding {
    pub(crate) fn coordinates(self) -> usize {
        if self == Self::Compressed { 1 } else { 2 }
    }

    pub(crate) fn size<G: Stored>(self) -> usize {
        self.coordinates() * G::BaseField::STORED_BYTES
    }

    /// Writes over zeros.
    fn write<G: Stored>(self, point: &Affine<G>, out: &mut [u8]) {
        let (first, second) = out.split_at_mut(G::BaseField::STORED_BYTES);
        match (self, point.xy()) {
            (Self::Montgomery, _) => write_point(point, out),
            (Self::Uncompressed, None) => {}
            (_, None) => first[0] = INFINITY,
            (Self::Compressed, Some((x, y))) => {
                write_plain(&x, first);
                first[0] |= if y > -y { HIGH } else { 0 };
            }
            (_, Some((x, y))) => {
                write_plain(&x, first);
                write_plain(&y, second);
            }
        }
    }

    /// A point that is read is at least on the curve.
    pub(crate) fn read<G: Stored>(
        self,
        bytes: &[u8],
        check: PointCheck,
    ) -> std::result::Result<Affine<G>, Flaw> {
        let (first, second) = bytes.split_at(G::BaseField::STORED_BYTES);
        let is_blank = bytes[1..].iter().all(|&byte| byte == 0);
        check.apply(match self {
            Self::Montgomery => read_point(bytes, PointCheck::InRange)?,
            _ if is_blank
                && (bytes[0] == INFINITY || (bytes[0] == 0 && self != Self::Compressed)) =>
            {
                Affine::identity()
            }
            _ if bytes[0] & INFINITY != 0 => return Err(Flaw::FlaggedInfinity),
            Self::Compressed => {
                Affine::get_point_from_x_unchecked(read_plain(first, HIGH)?, bytes[0] & HIGH != 0)
                    .ok_or(Flaw::OffCurve)?
            }
            _ => Affine::new_unchecked(read_plain(first, 0)?, read_plain(second, 0)?),
        })
    }

    /// Takes the next point of a header or a record. `name` is what an error calls it.
    pub(crate) fn take<G: Stored>(
        self,
        section: &mut Section,
        name: impl Display,
        check: PointCheck,
    ) -> Result<Affine<G>> {
        self.read(&section.take(self.size::<G>())?, check)
            .map_err(|flaw| section.invalid(name, flaw))
    }

    /// The bytes of one point.
    pub fn of<G: Stored>(self, point: &Affine<G>) -> Vec<u8> {
        let mut bytes = vec![0; self.size::<G>()];
        self.write(point, &mut bytes);
        bytes
    }

    /// The bytes of many, which all cores encode.
    pub fn of_all<G: Stored>(self, points: &[Affine<G>]) -> Result<Vec<u8>> {
        let mut bytes = memory::zeroed("the points", points.len() * self.size::<G>())?;
        let pairs = bytes.par_chunks_exact_mut(self.size::<G>()).zip(points);
        pairs.with_min_len(1 << 10).for_each(|(out, point)| self.write(point, out));
        Ok(bytes)
    }
}
