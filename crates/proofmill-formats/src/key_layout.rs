//! The sections of a `.zkey`, shared by its readers, its writers and its ceremony.

use crate::container::Format;
use crate::encoding::SCALAR_BYTES;
use crate::file_kind;
use crate::protocol::Protocol;
use crate::section::SectionId;

pub(crate) const FORMAT: Format =
    Format { kind: file_kind::ZKEY, magic: b"zkey", version_written: 1, newest_version: 2 };

pub(crate) const PROTOCOL: SectionId = SectionId::new(1, "protocol");
pub(crate) const HEADER: SectionId = SectionId::new(2, "header");
pub(crate) const IC: SectionId = SectionId::new(3, "IC");
pub(crate) const COEFFICIENTS: SectionId = SectionId::new(4, "coefficients");
pub(crate) const A: SectionId = SectionId::new(5, "A");
pub(crate) const B_G1: SectionId = SectionId::new(6, "B1");
pub(crate) const B_G2: SectionId = SectionId::new(7, "B2");
pub(crate) const C: SectionId = SectionId::new(8, "C");
pub(crate) const H: SectionId = SectionId::new(9, "H");
pub(crate) const CEREMONY: SectionId = SectionId::new(10, "ceremony");

pub(crate) const ADDITIONS: SectionId = SectionId::new(3, "additions");
pub(crate) const COLUMNS: [SectionId; 3] =
    [SectionId::new(4, "column a"), SectionId::new(5, "column b"), SectionId::new(6, "column c")];
pub(crate) const C0: SectionId = SectionId::new(17, "c0");

/// What differs between the keys of PLONK and of fflonk.
#[derive(Clone, Copy)]
pub struct GateLayout {
    /// Which of the two it is.
    pub protocol: Protocol,
    /// The last rows, which hold blinding factors and no gates.
    pub spare_rows: usize,
    /// The powers of τ for each row, and how many more there are.
    power_counts: [usize; 2],
    /// Each section of fixed polynomials, with their places in a [key](crate::PlonkKey::fixed).
    pub(crate) fixed: &'static [(SectionId, &'static [usize])],
    pub(crate) lagrange: SectionId,
    pub(crate) tau: SectionId,
}

impl GateLayout {
    /// PLONK's.
    pub const PLONK: Self = Self {
        protocol: Protocol::Plonk,
        spare_rows: 0,
        power_counts: [1, 6],
        fixed: &[
            (SectionId::new(7, "qM"), &[0]),
            (SectionId::new(8, "qL"), &[1]),
            (SectionId::new(9, "qR"), &[2]),
            (SectionId::new(10, "qO"), &[3]),
            (SectionId::new(11, "qC"), &[4]),
            (SectionId::new(12, "permutation"), &[5, 6, 7]),
        ],
        lagrange: SectionId::new(13, "Lagrange"),
        tau: SectionId::new(14, "powers of tau"),
    };

    /// fflonk's.
    pub const FFLONK: Self = Self {
        protocol: Protocol::Fflonk,
        spare_rows: 2,
        power_counts: [9, 18],
        fixed: &[
            (SectionId::new(7, "qL"), &[1]),
            (SectionId::new(8, "qR"), &[2]),
            (SectionId::new(9, "qM"), &[0]),
            (SectionId::new(10, "qO"), &[3]),
            (SectionId::new(11, "qC"), &[4]),
            (SectionId::new(12, "s1"), &[5]),
            (SectionId::new(13, "s2"), &[6]),
            (SectionId::new(14, "s3"), &[7]),
        ],
        lagrange: SectionId::new(15, "Lagrange"),
        tau: SectionId::new(16, "powers of tau"),
    };

    /// The number of powers of τ in a key of this many rows.
    pub fn powers(self, domain_size: usize) -> usize {
        self.power_counts[0] * domain_size + self.power_counts[1]
    }

    /// Whether it is fflonk's.
    pub fn is_fflonk(self) -> bool {
        self.protocol == Protocol::Fflonk
    }
}

/// An addition is two `u32` wires, then two factors.
pub(crate) const ADDITION_BYTES: usize = 8 + 2 * SCALAR_BYTES;
/// A PLONK polynomial is stored as 5n scalars: n coefficients, then 4n evaluations.
pub(crate) const BLOCK_ROWS: usize = 5;

/// An entry of [`COEFFICIENTS`] is a `u32` matrix (0 for A, 1 for B), row and wire, then a value.
pub(crate) const ENTRY_INDEX_BYTES: usize = 12;
pub(crate) const ENTRY_BYTES: usize = ENTRY_INDEX_BYTES + SCALAR_BYTES;

/// The order of a key's sections. Readers take any, but equal bytes need the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// By their numbers.
    Numbered,
    /// That of snarkjs's `setup`.
    Setup,
    /// That of its `zkey import bellman`.
    Import,
}

impl Order {
    pub(crate) fn of_groth16(self) -> [SectionId; 10] {
        match self {
            Self::Numbered => [PROTOCOL, HEADER, IC, COEFFICIENTS, A, B_G1, B_G2, C, H, CEREMONY],
            Self::Setup => [PROTOCOL, HEADER, COEFFICIENTS, IC, H, C, A, B_G1, B_G2, CEREMONY],
            Self::Import => [PROTOCOL, HEADER, IC, COEFFICIENTS, H, C, A, B_G1, B_G2, CEREMONY],
        }
    }
}

/// The sizes of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The length of a witness, the constant 1 included.
    pub wires: usize,
    /// The number of public signals, which is below `wires`.
    pub public: usize,
    /// n, a power of two. The scalar field has an n-th root of unity, but a 2n-th only if n is
    /// below the largest size possible.
    pub domain_size: usize,
}

pub(crate) fn require_consistent(is_consistent: bool) -> std::io::Result<()> {
    let message = "the lengths of the key's parts disagree";
    is_consistent
        .then_some(())
        .ok_or_else(|| std::io::Error::new(std::io::ErrorKind::InvalidInput, message))
}
