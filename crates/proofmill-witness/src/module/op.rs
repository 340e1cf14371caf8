//! The instructions of the interpreter, which is a register machine.

use super::{ELEMENT_BYTES, Signature};
use crate::field::Operator;

/// One of a frame's registers. Register 0 is always zero.
pub(crate) type Register = u8;

/// These registers follow the locals. They hold the numbers of the frame's first cell and of the
/// component's first signal.
pub(super) const FRAME: Register = 64;
pub(super) const SIGNALS: Register = 65;
/// Each of the rest is written once for each time that it is read.
pub(super) const FIRST_TEMPORARY: Register = 66;

/// The cell whose number is a register's value plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Operand(u32);

impl Operand {
    pub(super) fn new(base: Register, offset: usize) -> Option<Self> {
        (offset < 1 << 24).then_some(Self((offset as u32) << 8 | u32::from(base)))
    }

    pub(super) fn base(self) -> Register {
        self.0 as Register
    }

    /// Whether this is so many cells after another operand.
    pub(super) fn follows(self, first: Self, cells: u32) -> bool {
        u64::from(self.0) == u64::from(first.0) + (u64::from(cells) << 8)
    }

    #[inline(always)]
    pub(crate) fn cell(self, registers: &[u64; 256]) -> usize {
        registers[usize::from(self.base())] as u32 as usize + (self.0 >> 8) as usize
    }
}

/// A function of the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Import {
    Exception,
    ErrorMessage,
    LogMessage,
    LogValue,
}

impl Import {
    pub(crate) const ALL: [(&str, Self); 4] = [
        ("exceptionHandler", Self::Exception),
        ("printErrorMessage", Self::ErrorMessage),
        ("writeBufferMessage", Self::LogMessage),
        ("showSharedRWMemory", Self::LogValue),
    ];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(known, _)| *known == name).map(|&(_, import)| import)
    }

    pub(super) fn signature(self) -> Signature {
        Signature { parameters: (self == Self::Exception).into(), has_result: false }
    }
}

/// WebAssembly's integer instructions, other than those that [`Op::Linear`] covers. An `i32` is kept with
/// its upper half zero, so equality and disjunction serve both widths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum Integer {
    Mul, Div, Rem, And, Or, Shl, Shl64, Shr, Equal, Less, LessOrEqual,
}

impl Integer {
    /// `None` is a trap.
    #[inline(always)]
    pub(crate) fn apply(self, a: u64, b: u64) -> Option<u64> {
        Some(match self {
            Self::Mul => (a as u32).wrapping_mul(b as u32).into(),
            Self::Div => a.checked_div(b)?,
            Self::Rem => a.checked_rem(b)?,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Shl => (a as u32).wrapping_shl(b as u32).into(),
            Self::Shl64 => a.wrapping_shl(b as u32),
            Self::Shr => (a as u32).wrapping_shr(b as u32).into(),
            Self::Equal => (a == b).into(),
            Self::Less => (a < b).into(),
            Self::LessOrEqual => (a <= b).into(),
        })
    }
}

/// A branch has this for its join if it leaves a loop.
pub(crate) const NO_JOIN: u32 = u32::MAX;

/// An instruction. Addresses are 32 bits and wrap, and targets are indices of ops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    /// `out` = `a` ∘ `b`, which is then copied to `copy`.
    Arithmetic {
        operator: Operator,
        out: Operand,
        a: Operand,
        b: Operand,
        copy: Operand,
    },
    /// The next three are the commonest ops, marked so that the plain tier runs them and their successors with
    /// one dispatch. This is a `Less` with no copy, before a `Branch`.
    Test {
        out: Operand,
        a: Operand,
        b: Operand,
    },
    /// An `Add` before a `Jump`.
    Step {
        out: Operand,
        a: Operand,
        b: Operand,
        copy: Operand,
    },
    /// The load of a component's count of missing inputs, before four ops that decrement it and jump unless it is 0.
    CountDown {
        to: Register,
        base: Register,
        offset: u32,
        target: u32,
    },
    Copy {
        to: Operand,
        from: Operand,
    },
    /// Copies to `count` cells in ascending order, from as many cells if `advances` and otherwise from one.
    Copies {
        to: Operand,
        from: Operand,
        count: u32,
        advances: bool,
    },
    /// The `JumpIf` that begins a loop which copies an array. The registers hold two addresses and a count.
    CopyLoop {
        to: Register,
        from: Register,
        counter: Register,
        exit: u32,
    },
    /// Jumps if the cell's truth is `when`. The two ways of an `if` meet again at `join`.
    Branch {
        cell: Operand,
        when: bool,
        target: u32,
        join: u32,
    },
    /// `to` = the cell as an index.
    Index {
        to: Register,
        cell: Operand,
    },
    /// `to` = the number of the cell at `base` + `offset` + `index`·`scale`.
    Cell {
        to: Register,
        base: Register,
        index: Register,
        scale: u32,
        offset: u32,
    },
    /// The same, with the index taken from a cell.
    Element {
        to: Register,
        base: Register,
        index: Operand,
        scale: u32,
        offset: u32,
    },
    /// `to` = the number of the cell at `from`, or one that no access accepts.
    Frame {
        to: Register,
        from: Register,
    },
    /// `to` = `a`·`scales[0]` + `b`·`scales[1]` + `offset`.
    Linear {
        to: Register,
        a: Register,
        b: Register,
        scales: [u32; 2],
        offset: u32,
    },
    Integer {
        operator: Integer,
        to: Register,
        a: Register,
        b: Register,
    },
    Load {
        to: Register,
        bytes: u8,
        base: Register,
        offset: u32,
    },
    /// `to` = the word at `base` + `offset` + `index`·`scale`, with the index taken from a cell.
    LoadElement {
        to: Register,
        base: Register,
        index: Operand,
        scale: u32,
        offset: u32,
    },
    Store {
        from: Register,
        bytes: u8,
        base: Register,
        offset: u32,
    },
    Jump {
        target: u32,
    },
    /// Jumps if whether the register is non-zero is `when`.
    JumpIf {
        register: Register,
        when: bool,
        target: u32,
    },
    Call {
        function: u32,
        arguments: [Register; 3],
        to: Register,
    },
    /// Calls the function that a register finds in the table.
    CallIndirect {
        index: Register,
        signature: Signature,
        arguments: [Register; 3],
        to: Register,
    },
    Return {
        from: Register,
    },
    Import {
        import: Import,
        argument: Register,
    },
    MemorySize {
        to: Register,
    },
    MemoryGrow {
        to: Register,
        pages: Register,
    },
    /// The body of a function that couldn't be translated.
    Unsupported,
}

/// Marks the ops that begin one of the common sequences.
pub(super) fn mark_sequences(ops: &mut [Op]) {
    for first in 0..ops.len() {
        ops[first] = match ops[first..] {
            [
                Op::Arithmetic { operator: Operator::Less, out, a, b, copy },
                Op::Branch { .. },
                ..,
            ] if copy == out => Op::Test { out, a, b },
            [Op::Arithmetic { operator: Operator::Add, out, a, b, copy }, Op::Jump { .. }, ..] => {
                Op::Step { out, a, b, copy }
            }
            [
                Op::Load { to, bytes: 4, base, offset },
                decrement @ Op::Linear { to: less, .. },
                store,
                reload,
                Op::JumpIf { register, when: true, target },
                ..,
            ] if decrement
                == (Op::Linear { to: less, a: to, b: 0, scales: [1, 0], offset: u32::MAX })
                && store == (Op::Store { from: less, bytes: 4, base, offset })
                && reload == (Op::Load { to: register, bytes: 4, base, offset })
                && [to, less, register]
                    .iter()
                    .all(|&register| register >= FIRST_TEMPORARY && register != base) =>
            {
                Op::CountDown { to, base, offset, target }
            }
            [
                Op::JumpIf { register: counter, when: false, target: exit },
                Op::Cell { to: source, base: from, index: 0, offset: 0, .. },
                Op::Cell { to: destination, base: to, index: 0, offset: 0, .. },
                Op::Copy { to: written, from: read },
                count,
                advance_to,
                advance_from,
                Op::Jump { target },
                ..,
            ] if target as usize == first
                && [Some(written), Some(read)]
                    == [destination, source].map(|base| Operand::new(base, 0))
                && [count, advance_to, advance_from]
                    == [(counter, u32::MAX), (to, ELEMENT_BYTES), (from, ELEMENT_BYTES)].map(
                        |(to, offset)| Op::Linear { to, a: to, b: 0, scales: [1, 0], offset },
                    )
                && source != destination
                && counter != to
                && counter != from
                && to != from
                && [counter, to, from].iter().all(|&register| register < FRAME) =>
            {
                Op::CopyLoop { to, from, counter, exit }
            }
            _ => continue,
        };
    }
}
