//! Recognising circom's field library, which has been the same since 2.0.0.

use proofmill_formats::CurveId;
use sha2::{Digest, Sha256};
use wasmparser::Operator as Wasm;

use super::Sections;
use crate::field::Operator;

/// The library is the module's first so many bodies.
pub(super) const FUNCTIONS: u32 = 81;

/// The element through which the host passes values.
pub(super) const BUFFER_ADDRESS: u32 = 1984;

/// The limbs of the modulus, among the library's constants.
pub(super) const MODULUS_ADDRESS: u32 = 1952;

const DIGESTS: [(&str, CurveId); 2] = [
    ("03858fe480b1fa9c1864be4bfa2e51d0bd1dd66ec3b596477a13ce3002def5b0", CurveId::Bn254),
    ("fbb6154296c17ab3f485b42555468684151555f0adfda1a1028453d82a8e933b", CurveId::Bls12_381),
];

/// The library's functions that circuit code calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Routine {
    Binary(Operator),
    Unary(Operator),
    Copy,
    IsTrue,
    ToInt,
    /// Converts an element to the long form in place, which keeps its value.
    ToLongNormal,
    /// Copies the 32 bytes of a long element.
    CopyLimbs,
    /// Two that only `setInputSignal` calls, to find out whether an input has a short form.
    ZeroLimbs,
    AreEqual,
}

impl Routine {
    pub(super) fn at(position: u32) -> Option<Self> {
        Some(match position {
            0 => Self::CopyLimbs,
            1 => Self::ZeroLimbs,
            33 => Self::Copy,
            35 => Self::IsTrue,
            39 => Self::ToLongNormal,
            41 => Self::Unary(Operator::Negate),
            43 => Self::ToInt,
            44 => Self::Binary(Operator::Add),
            45 => Self::Binary(Operator::Sub),
            46 => Self::AreEqual,
            48 => Self::Binary(Operator::Equal),
            49 => Self::Binary(Operator::NotEqual),
            50 => Self::Binary(Operator::Greater),
            51 => Self::Binary(Operator::GreaterOrEqual),
            52 => Self::Binary(Operator::Less),
            53 => Self::Binary(Operator::LessOrEqual),
            54 => Self::Binary(Operator::Mul),
            55 => Self::Binary(Operator::Quotient),
            56 => Self::Binary(Operator::Remainder),
            58 => Self::Binary(Operator::Div),
            59 => Self::Binary(Operator::Pow),
            68 => Self::Binary(Operator::ShiftLeft),
            69 => Self::Binary(Operator::ShiftRight),
            71 => Self::Binary(Operator::BitAnd),
            73 => Self::Binary(Operator::BitOr),
            75 => Self::Binary(Operator::BitXor),
            77 => Self::Unary(Operator::BitNot),
            78 => Self::Binary(Operator::And),
            79 => Self::Binary(Operator::Or),
            80 => Self::Unary(Operator::Not),
            _ => return None,
        })
    }
}

/// The curve whose library the module has. The digest covers the library's code and constants. Calls are
/// hashed by position, since their indices shift with the number of imports.
pub(super) fn recognise(sections: &Sections<'_>) -> Option<CurveId> {
    let mut digest = Sha256::new();
    for body in sections.bodies.get(..FUNCTIONS as usize)? {
        let (bytes, origin) = (body.as_bytes(), body.range().start);
        let (mut operators, mut hashed) = (body.get_operators_reader().ok()?, 0);
        while !operators.eof() {
            if let (Wasm::Call { function_index }, start) = operators.read_with_offset().ok()? {
                digest.update(&bytes[hashed..=start - origin]);
                digest.update(
                    function_index.checked_sub(sections.imports.len() as u32)?.to_le_bytes(),
                );
                hashed = operators.original_position() - origin;
            }
        }
        digest.update(&bytes[hashed..]);
    }
    // The word at 0 is the top of the stack.
    let is_library = |&&(address, bytes): &&(u32, &[u8])| {
        address < BUFFER_ADDRESS && (address, bytes.len()) != (0, 4)
    };
    for (address, bytes) in sections.data.iter().filter(is_library) {
        digest.update([*address, bytes.len() as u32].map(u32::to_le_bytes).as_flattened());
        digest.update(bytes);
    }
    let digest = format!("{:x}", digest.finalize());
    DIGESTS.iter().find(|(known, _)| *known == digest).map(|&(_, curve)| curve)
}
