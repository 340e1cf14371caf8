//! The sections of a key, shared by the reader and the writer.

use crate::container::Format;
use crate::encoding::SCALAR_BYTES;
use crate::file_kind;
use crate::section::SectionId;

pub(super) const FORMAT: Format =
    Format { kind: file_kind::ZKEY, magic: b"zkey", version_written: 1, newest_version: 2 };

pub(super) const PROTOCOL: SectionId = SectionId::new(1, "protocol");
pub(super) const HEADER: SectionId = SectionId::new(2, "header");
pub(super) const IC: SectionId = SectionId::new(3, "IC");
pub(super) const COEFFICIENTS: SectionId = SectionId::new(4, "coefficients");
pub(super) const A: SectionId = SectionId::new(5, "A");
pub(super) const B_G1: SectionId = SectionId::new(6, "B1");
pub(super) const B_G2: SectionId = SectionId::new(7, "B2");
pub(super) const C: SectionId = SectionId::new(8, "C");
pub(super) const H: SectionId = SectionId::new(9, "H");
pub(super) const CEREMONY: SectionId = SectionId::new(10, "ceremony");

/// An entry of [`COEFFICIENTS`] is a `u32` matrix (0 for A, 1 for B), row and wire, then a value.
pub(super) const ENTRY_INDEX_BYTES: usize = 12;
pub(super) const ENTRY_BYTES: usize = ENTRY_INDEX_BYTES + SCALAR_BYTES;

/// The proof system that a key is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Groth16.
    Groth16 = 1,
    /// PLONK.
    Plonk = 2,
    /// fflonk.
    Fflonk = 10,
}

impl std::fmt::Display for Protocol {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Groth16 => "Groth16",
            Self::Plonk => "PLONK",
            Self::Fflonk => "fflonk",
        })
    }
}

/// The sizes of a Groth16 key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Groth16Shape {
    /// The length of a witness, the constant 1 included.
    pub wires: usize,
    /// The number of public signals, which is below `wires`.
    pub public: usize,
    /// n, a power of two. The scalar field has an n-th root of unity, but a 2n-th only if n is
    /// below the largest size possible.
    pub domain_size: usize,
}
