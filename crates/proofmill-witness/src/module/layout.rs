//! Where a module keeps its elements, and which cell stands for each.
//!
//! Memory holds, in order: the library's own data, a buffer of one element, the inputs' table, the map from
//! wires to signals, the signals, the components and messages, the constants, and the stack. The cells are the
//! buffer, the constants, the signals, and then the stack, which can grow.

use std::ops::Range;

use wasmparser::Operator as Wasm;

use super::{Sections, glue::Glue, library::BUFFER_ADDRESS, require};

pub(crate) const ELEMENT_BYTES: u32 = 40;
pub(crate) const BUFFER_CELL: usize = 0;

/// The regions' addresses.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// A signal's number for each wire.
    pub(crate) wire_map: u32,
    signals: Range<u32>,
    constants_start: u32,
    pub(super) stack_start: u32,
    first_signal_cell: usize,
    first_stack_cell: usize,
}

/// How many whole elements some bytes are, or 2^32/40 or more if they aren't whole (Granlund and
/// Montgomery, "Division by invariant integers using multiplication", section 9).
#[inline(always)]
fn exact_elements(bytes: u32) -> usize {
    const INVERSE_OF_FIVE: u32 = 0xcccc_cccd;
    bytes.wrapping_mul(INVERSE_OF_FIVE).rotate_right(3) as usize
}

impl Layout {
    pub(super) fn find(sections: &Sections<'_>, glue: &Glue) -> Option<Self> {
        let (&Glue { wire_map, signals_start, .. }, (init, _)) =
            (glue, sections.operators("init")?);
        // `init` makes the word after the signals point to the one after that, where components begin.
        let signals_end = init.windows(3).rev().find_map(|window| match *window {
            [Wasm::I32Const { value: word }, Wasm::I32Const { value }, Wasm::I32Store { .. }] => {
                (value == word.wrapping_add(4)).then_some(word as u32)
            }
            _ => None,
        })?;
        let top = sections.data.iter().find(|(address, _)| *address == 0)?.1;
        let stack_start = u32::from_le_bytes(top.try_into().ok()?);
        let &(constants_start, constants) = sections.data.last()?;
        let order =
            [BUFFER_ADDRESS + ELEMENT_BYTES, wire_map, signals_start, signals_end, constants_start];
        require(order.is_sorted() && signals_start < signals_end)?;
        require(u64::from(constants_start) + constants.len() as u64 == u64::from(stack_start))?;
        let count = |bytes: u32| bytes.is_multiple_of(ELEMENT_BYTES).then(|| exact_elements(bytes));
        let first_signal_cell = 1 + count(stack_start - constants_start)?;
        let first_stack_cell = first_signal_cell + count(signals_end - signals_start)?;
        let signals = signals_start..signals_end;
        Some(Self {
            wire_map,
            signals,
            constants_start,
            stack_start,
            first_signal_cell,
            first_stack_cell,
        })
    }

    pub(crate) fn signal_cells(&self) -> Range<usize> {
        self.first_signal_cell..self.first_stack_cell
    }

    /// The number of cells in a memory of so many pages.
    pub(crate) fn cells(&self, pages: u32) -> usize {
        self.first_stack_cell + (((pages << 16) - self.stack_start) / ELEMENT_BYTES) as usize
    }

    /// The cell at `origin + offset`, if that is an element's address in the same region as `origin`. A
    /// stack cell may be beyond the memory's end.
    #[inline(always)]
    pub(crate) fn cell(&self, origin: u32, offset: u32) -> Option<usize> {
        let (start, first, end) = if origin >= self.stack_start {
            (self.stack_start, self.first_stack_cell, u32::MAX)
        } else if origin < self.signals.end && origin >= self.signals.start {
            (self.signals.start, self.first_signal_cell, self.signals.end)
        } else if origin >= self.constants_start {
            (self.constants_start, 1, self.stack_start)
        } else {
            (BUFFER_ADDRESS, BUFFER_CELL, BUFFER_ADDRESS + ELEMENT_BYTES)
        };
        let element = exact_elements(origin.wrapping_add(offset).wrapping_sub(start));
        (element < ((end - start) / ELEMENT_BYTES) as usize).then_some(first + element)
    }

    /// The size of the memory that holds integers, which is all but the signals, constants and stack.
    pub(crate) fn integer_bytes(&self) -> usize {
        self.constants_start as usize - self.signals.len()
    }

    /// Where the `len` bytes at an address are in that memory.
    #[inline(always)]
    pub(crate) fn integer_offset(&self, address: u32, len: usize) -> Option<usize> {
        if address >= self.signals.end {
            return Some(address as usize - self.signals.len());
        }
        let (start, end) = (address as usize, address as usize + len);
        let buffer = BUFFER_ADDRESS as usize..(BUFFER_ADDRESS + ELEMENT_BYTES) as usize;
        (end <= buffer.start || (start >= buffer.end && end <= self.signals.start as usize))
            .then_some(start)
    }

    pub(super) fn holds_integers(&self, span: Range<u32>) -> bool {
        span.end <= self.constants_start && self.integer_offset(span.start, span.len()).is_some()
    }
}
