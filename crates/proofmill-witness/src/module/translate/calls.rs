//! Translating calls: of the host, of the field library, and of circuit code.

use super::{
    Translator,
    stack::{Entry, Sum},
};
use crate::{
    field::Operator,
    module::{
        Signature,
        library::{BUFFER_ADDRESS, Routine},
        op::{Op, Operand, Register},
        require,
    },
};

impl Translator<'_> {
    pub(super) fn call(&mut self, index: u32) -> Option<()> {
        require(!matches!(self.stack.last(), Some(Entry::Truth(..))))?;
        if let Some(&import) = self.sections.imports.get(index as usize) {
            let [argument, ..] = self.pop_arguments(import.signature())?;
            self.ops.push(Op::Import { import, argument });
            return Some(());
        }
        let position = index - self.sections.imports.len() as u32;
        let Some(function) = self.sections.own(index) else {
            self.is_prologue = false;
            return self.routine(Routine::at(position)?);
        };
        let signature = self.sections.signatures[position as usize];
        let (arguments, to) = (self.pop_arguments(signature)?, self.result(signature)?);
        self.ops.push(Op::Call { function, arguments, to });
        Some(())
    }

    pub(super) fn call_indirect(&mut self, type_index: u32) -> Option<()> {
        let (signature, index) =
            (*self.sections.types.get(type_index as usize)?, self.pop_register()?);
        let (arguments, to) = (self.pop_arguments(signature)?, self.result(signature)?);
        self.ops.push(Op::CallIndirect { index, signature, arguments, to });
        Some(())
    }

    fn pop_arguments(&mut self, signature: Signature) -> Option<[Register; 3]> {
        let mut arguments = [0; 3];
        for argument in arguments.get_mut(..signature.parameters.into())?.iter_mut().rev() {
            *argument = self.pop_register()?;
        }
        Some(arguments)
    }

    fn result(&mut self, signature: Signature) -> Option<Register> {
        if signature.has_result { self.push_temporary() } else { self.temporary() }
    }

    fn pop_operand(&mut self) -> Option<Operand> {
        self.pop().and_then(|sum| self.operand(sum))
    }

    fn routine(&mut self, routine: Routine) -> Option<()> {
        match routine {
            Routine::Binary(operator) => {
                let (b, a, out) = (self.pop_operand()?, self.pop_operand()?, self.pop_operand()?);
                // The library writes parts of some results before it has read all of the operands.
                require(out != a && out != b)?;
                self.arithmetic(operator, out, a, b);
            }
            Routine::Unary(operator) => {
                let (a, out) = (self.pop_operand()?, self.pop_operand()?);
                self.arithmetic(operator, out, a, a);
            }
            Routine::Copy => {
                let (from, to) = (self.pop_operand()?, self.pop()?);
                self.copy(to, from)?;
            }
            Routine::IsTrue => {
                let cell = self.pop_operand()?;
                self.stack.push(Entry::Truth(cell, true));
            }
            Routine::ZeroLimbs | Routine::AreEqual => return None,
            Routine::ToInt => {
                let (cell, index) = (self.pop_operand()?, self.temporary()?);
                self.ops.push(Op::Index { to: index, cell });
                self.push(Sum { base: 0, index, scale: 1, offset: 0 });
            }
            Routine::ToLongNormal => drop(self.pop()?),
            // Older modules log a value by making it long and copying its limbs to the buffer's.
            Routine::CopyLimbs => {
                let (to, from) = (self.pop()?, self.pop()?);
                require(to.as_constant() == Some(BUFFER_ADDRESS + 8))?;
                let from = self.operand(Sum { offset: from.offset.wrapping_sub(8), ..from })?;
                self.copy(Sum::constant(BUFFER_ADDRESS), from)?;
            }
        }
        Some(())
    }

    /// A cell has only one form, so `setInputSignal`'s search for a short one comes to a copy.
    pub(super) fn store_input(&mut self) -> Option<()> {
        self.get_local(self.input_store.signal)?;
        self.push(Sum::constant(BUFFER_ADDRESS));
        self.is_prologue = false;
        self.routine(Routine::Copy)
    }

    fn arithmetic(&mut self, operator: Operator, out: Operand, a: Operand, b: Operand) {
        self.ops.push(Op::Arithmetic { operator, out, a, b, copy: out });
    }

    /// Nearly every result is copied from a temporary to a variable or a signal, so one op does both.
    fn copy(&mut self, address: Sum, from: Operand) -> Option<()> {
        let last = self.fusable().copied();
        let fused = last.filter(
            |last| matches!(*last, Op::Arithmetic { out, copy, .. } if [out, copy] == [from; 2]),
        );
        // Finding the destination's cell reads only registers, so it can go before the arithmetic.
        self.ops.truncate(self.ops.len() - usize::from(fused.is_some()));
        let to = self.operand(address)?;
        match fused {
            Some(Op::Arithmetic { operator, out, a, b, .. }) => {
                self.ops.push(Op::Arithmetic { operator, out, a, b, copy: to })
            }
            _ => self.push_copy(to, from),
        }
        Some(())
    }

    /// An array is initialised one element at a time, so a copy often extends the last op.
    pub(super) fn push_copy(&mut self, next_to: Operand, next_from: Operand) {
        if let Some(last) = self.fusable()
            && let Some((to, from, count, advances)) = match *last {
                Op::Copy { to, from } => Some((to, from, 1, next_from != from)),
                Op::Copies { to, from, count, advances } => Some((to, from, count, advances)),
                _ => None,
            }
            && next_to.follows(to, count)
            && next_from.follows(from, if advances { count } else { 0 })
        {
            *last = Op::Copies { to, from, count: count + 1, advances };
        } else {
            self.ops.push(Op::Copy { to: next_to, from: next_from });
        }
    }
}
