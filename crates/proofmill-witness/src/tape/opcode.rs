//! A tape's instructions.
//!
//! Code is a series of runs. A run's first word has an opcode in its low byte and a count in the rest, and that
//! many instructions follow. Each has its immediates, then its inputs' slots, then its outputs'.

use crate::field::Operator;

/// Marks a wide slot in a list that has both kinds.
pub(super) const WIDE_SLOT: u32 = 1 << 31;
/// The products in a [`Opcode::Dot`].
pub(super) const DOT_LEN: usize = 8;

/// The operators that [`Opcode::WordOther`] and [`Opcode::WideOther`] name by their index here.
pub(super) const OTHERS: [Operator; 10] = {
    use Operator::*;
    [BitAnd, BitOr, BitXor, Quotient, Remainder, ShiftLeft, ShiftRight, BitNot, Less, Pow]
};

macro_rules! opcodes {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        /// Words and wide integers wrap, since the ranges show that the true results fit.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Opcode {
            $($(#[$doc])* $name,)+
        }

        impl Opcode {
            pub(super) const ALL: &[Self] = &[$(Self::$name,)+];
        }
    };
}

opcodes! {
    /// Two immediates.
    WordConstant,
    /// a·b + c.
    MulAdd,
    /// c + Σ a_i·b_i, with c first.
    Dot,
    /// The immediates are a shift and a width.
    WordBits,
    /// The immediate is a truth table of the three inputs.
    Lookup,
    WordSelect,
    WordIsNonZero,
    WordOther,
    /// Eight immediates.
    WideConstant,
    /// Extends a word's sign.
    Widen,
    Truncate,
    /// From a signed integer to its residue.
    Reduce,
    /// From a residue to its signed integer.
    Center,
    ToMontgomery,
    FromMontgomery,
    WideAdd,
    WideSub,
    WideMul,
    WideBits,
    /// The same, to a word.
    WideBitsToWord,
    WideSelect,
    WideIsNonZero,
    /// On residues.
    WideOther,
    FieldAdd,
    FieldSub,
    FieldMul,
    /// A run of either shares one inversion. This one is in Montgomery form.
    FieldInvert,
    /// From a word to a residue.
    WordInvert,
    /// The input must be zero.
    CheckWord,
    CheckWide,
    /// The immediate of these six is an index in the piece's part of the store.
    StoreBit,
    StoreWord,
    StoreWide,
    LoadBit,
    LoadWord,
    LoadWide,
    /// Stores adjacent bits of the input. The immediates are an index, a shift, and a count of up to 64.
    StoreWordBits,
    StoreWideBits,
    /// The immediates are a piece and the start of its part of the store. The first output is whether a check
    /// of its head failed.
    Call,
}

impl Opcode {
    /// Whether it has no output, so that nothing waits for it.
    pub(super) fn is_sink(self) -> bool {
        use Opcode::*;
        matches!(
            self,
            CheckWord
                | CheckWide
                | StoreBit
                | StoreWord
                | StoreWide
                | StoreWordBits
                | StoreWideBits
        )
    }

    /// Whether a run reads all of its inputs before it writes any output.
    pub(super) fn is_batched(self) -> bool {
        matches!(self, Self::FieldInvert | Self::WordInvert)
    }
}
