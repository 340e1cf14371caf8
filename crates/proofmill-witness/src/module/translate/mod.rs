//! Translating circuit code from WebAssembly's stack machine to [`Op`]s, in one pass.
//!
//! Most instructions only add up an address, so they emit nothing: the stack holds sums that are still
//! symbolic, until a call of the library turns one into an operand.

mod calls;
mod control;
mod decode;
mod stack;

use wasmparser::{FunctionBody, MemArg, Operator as Wasm};

use self::{
    control::Block,
    decode::Decoder,
    stack::{Entry, Sum},
};
use super::{
    ELEMENT_BYTES, Function, Layout, Role, Sections, Signature,
    glue::InputStore,
    library,
    op::{FRAME, Integer, Op, Register, SIGNALS, mark_sequences},
    require,
};

/// Far beyond what circom emits. The stack is scanned often, so this keeps the translation's time linear.
const MAX_HEIGHT: usize = 1 << 12;

struct Translator<'a> {
    sections: &'a Sections<'a>,
    layout: &'a Layout,
    ops: &'a mut Vec<Op>,
    function: Function,
    stack: Vec<Entry>,
    blocks: Vec<Block>,
    free: Vec<Register>,
    /// The ops from here on follow each other with no jump between, so neighbours can be fused.
    straight_from: usize,
    /// Whether no branch or call of the library has come yet.
    is_prologue: bool,
    /// The locals that the prologue points at the frame, at its temporaries and at the signals.
    frame: Option<Register>,
    temporaries: Option<Register>,
    signals: Option<Register>,
    input_store: InputStore,
}

/// Translates every function after the library.
pub(super) fn all(
    sections: &Sections<'_>,
    layout: &Layout,
    input_store: InputStore,
) -> Option<(Vec<Op>, Vec<Function>)> {
    // An op comes from a dozen bytes or more, as a rule.
    let bytes: usize = sections.bodies.iter().map(|body| body.as_bytes().len()).sum();
    let (mut ops, mut functions) = (proofmill_host::reserved(bytes / 12).ok()?, Vec::new());
    let bodies = sections.bodies.iter().zip(&sections.signatures).skip(library::FUNCTIONS as usize);
    for (body, &signature) in bodies {
        let start = ops.len().try_into().ok()?;
        let mut translator = Translator {
            sections,
            layout,
            ops: &mut ops,
            function: Function { start, role: Role::Other, signature, locals: 0, variables: 0 },
            stack: Vec::new(),
            blocks: Vec::new(),
            free: Vec::new(),
            straight_from: start as usize,
            is_prologue: true,
            frame: None,
            temporaries: None,
            signals: None,
            input_store,
        };
        let (is_whole, mut function) = (translator.body(body).is_some(), translator.function);
        if !is_whole {
            // Some functions are never called, since the host does their work.
            ops.truncate(start as usize);
            ops.push(Op::Unsupported);
            function.role = Role::Other;
        }
        functions.push(function);
    }
    mark_sequences(&mut ops);
    Some((ops, functions))
}

impl Translator<'_> {
    fn body(&mut self, body: &FunctionBody<'_>) -> Option<()> {
        let Signature { parameters, has_result } = self.function.signature;
        let mut groups = body.get_locals_reader().ok()?.into_iter();
        let locals =
            groups.try_fold(u32::from(parameters), |sum, group| sum.checked_add(group.ok()?.0))?;
        require(locals < FRAME.into() && parameters <= 3)?;
        self.function.locals = locals as u8;
        self.open_function(has_result)?;
        let mut reader = body.get_binary_reader_for_operators().ok()?;
        while !self.blocks.is_empty() {
            if self.stack.is_empty()
                && let Some(rest) = self.constant_store(reader.clone())
            {
                reader = rest;
                continue;
            }
            require(self.stack.len() < MAX_HEIGHT)?;
            self.replenish()?;
            if reader.original_position() == self.input_store.position {
                (0..self.input_store.operators)
                    .try_for_each(|_| reader.visit_operator(&mut Decoder).ok().map(drop))?;
                self.store_input()?;
            } else {
                self.instruction(reader.visit_operator(&mut Decoder).ok()?)?;
            }
        }
        self.function.role = match (parameters, self.temporaries, self.signals) {
            (1, Some(_), Some(_)) => Role::Template,
            (2, Some(_), None) => Role::Function,
            _ => Role::Other,
        };
        require(reader.eof())
    }

    #[inline(always)]
    fn instruction(&mut self, instruction: Wasm<'_>) -> Option<()> {
        match instruction {
            Wasm::I32Const { value } => self.push(Sum::constant(value as u32)),
            Wasm::I64Const { value } => self.push(Sum::constant(value.try_into().ok()?)),
            Wasm::LocalGet { local_index } => self.get_local(local_index)?,
            Wasm::LocalSet { local_index } => self.set_local(local_index)?,
            Wasm::LocalTee { local_index } => {
                self.set_local(local_index).and_then(|()| self.get_local(local_index))?
            }
            Wasm::Drop => drop(self.pop_entry()?),
            Wasm::I32Add => self.add(1)?,
            Wasm::I32Sub => self.add(u32::MAX)?,
            Wasm::I32Mul => self.multiply()?,
            Wasm::I32Eqz | Wasm::I64Eqz => self.negate()?,
            Wasm::I32DivU => self.integer(Integer::Div, false)?,
            Wasm::I32RemU => self.integer(Integer::Rem, false)?,
            Wasm::I32And => self.integer(Integer::And, false)?,
            Wasm::I64Or => self.integer(Integer::Or, false)?,
            Wasm::I32Shl => self.integer(Integer::Shl, false)?,
            Wasm::I64Shl => self.integer(Integer::Shl64, false)?,
            Wasm::I32ShrU => self.integer(Integer::Shr, false)?,
            Wasm::I32Eq | Wasm::I64Eq => self.integer(Integer::Equal, false)?,
            Wasm::I32LtU => self.integer(Integer::Less, false)?,
            Wasm::I32GtU => self.integer(Integer::Less, true)?,
            Wasm::I32LeU => self.integer(Integer::LessOrEqual, false)?,
            Wasm::I32GeU => self.integer(Integer::LessOrEqual, true)?,
            Wasm::I64ExtendI32U | Wasm::I32WrapI64 => {
                let (a, to) = (self.pop_register()?, self.push_temporary()?);
                self.ops.push(Op::Linear { to, a, b: 0, scales: [1, 0], offset: 0 });
            }
            Wasm::I32Load8U { memarg } => self.load(1, memarg)?,
            Wasm::I32Load { memarg } => self.load(4, memarg)?,
            Wasm::I64Load { memarg } => self.load(8, memarg)?,
            Wasm::I32Store8 { memarg } => self.store(1, memarg)?,
            Wasm::I32Store { memarg } => self.store(4, memarg)?,
            Wasm::MemorySize { .. } => {
                let to = self.push_temporary()?;
                self.ops.push(Op::MemorySize { to });
            }
            Wasm::MemoryGrow { .. } => {
                let (pages, to) = (self.pop_register()?, self.push_temporary()?);
                self.ops.push(Op::MemoryGrow { to, pages });
            }
            Wasm::Call { function_index } => self.call(function_index)?,
            Wasm::CallIndirect { type_index, .. } => self.call_indirect(type_index)?,
            other => self.control(other)?,
        }
        Some(())
    }

    fn local(&self, index: u32) -> Option<Register> {
        (index < self.function.locals.into()).then(|| index as Register + 1)
    }

    fn get_local(&mut self, index: u32) -> Option<()> {
        let local = self.local(index)?;
        self.push(match self.frame.filter(|_| self.temporaries == Some(local)) {
            Some(frame) => {
                Sum { offset: self.function.variables * ELEMENT_BYTES, ..Sum::of(frame) }
            }
            None => Sum::of(local),
        });
        Some(())
    }

    fn set_local(&mut self, index: u32) -> Option<()> {
        let (local, sum) = (self.local(index)?, self.pop()?);
        require(![self.frame, self.temporaries, self.signals].contains(&Some(local)))?;
        self.settle(|register| register == local)?;
        let loaded = match self.fusable() {
            Some(&mut Op::Load { to, bytes: 4, base, offset }) if sum == Sum::of(to) => {
                Some((base, offset))
            }
            _ => None,
        };
        self.move_to(local, sum);
        if !self.is_prologue {
            return Some(());
        }
        // The word at 0 is the top of the stack, and a component's second word is its first signal's address.
        if loaded == Some((0, 0)) && self.frame.is_none() {
            self.frame = Some(local);
            self.ops.push(Op::Frame { to: FRAME, from: local });
        } else if loaded == Some((1, 4)) && self.temporaries.is_some() && self.signals.is_none() {
            self.signals = Some(local);
            self.ops.push(Op::Frame { to: SIGNALS, from: local });
        } else if self.temporaries.is_none()
            && (Some(sum.base), sum.index) == (self.frame, 0)
            && sum.offset.is_multiple_of(ELEMENT_BYTES)
        {
            (self.temporaries, self.function.variables) = (Some(local), sum.offset / ELEMENT_BYTES);
        }
        Some(())
    }

    /// The last op, if control can reach the next one from nowhere else.
    fn fusable(&mut self) -> Option<&mut Op> {
        self.ops[self.straight_from..].last_mut()
    }

    fn integer(&mut self, operator: Integer, is_swapped: bool) -> Option<()> {
        let (right, left, to) =
            (self.pop_register()?, self.pop_register()?, self.push_temporary()?);
        let (a, b) = if is_swapped { (right, left) } else { (left, right) };
        self.ops.push(Op::Integer { operator, to, a, b });
        Some(())
    }

    fn pop_address(&mut self, memarg: MemArg) -> Option<(Register, u32)> {
        let sum = self.pop()?;
        let base = self.register(Sum { offset: 0, ..sum })?;
        Some((base, sum.offset.wrapping_add(memarg.offset.try_into().ok()?)))
    }

    fn load(&mut self, bytes: u8, memarg: MemArg) -> Option<()> {
        if let (4, Some(&Entry::Sum(Sum { base, index, scale, offset }))) =
            (bytes, self.stack.last())
            && let Some(&mut Op::Index { to, cell }) = self.fusable()
            && to == index
        {
            let offset = offset.wrapping_add(memarg.offset.try_into().ok()?);
            self.pop_entry()?;
            self.push(Sum::of(to));
            *self.ops.last_mut()? = Op::LoadElement { to, base, index: cell, scale, offset };
            return Some(());
        }
        let ((base, offset), to) = (self.pop_address(memarg)?, self.push_temporary()?);
        self.ops.push(Op::Load { to, bytes, base, offset });
        Some(())
    }

    fn store(&mut self, bytes: u8, memarg: MemArg) -> Option<()> {
        let (from, (base, offset)) = (self.pop_register()?, self.pop_address(memarg)?);
        self.ops.push(Op::Store { from, bytes, base, offset });
        Some(())
    }
}
