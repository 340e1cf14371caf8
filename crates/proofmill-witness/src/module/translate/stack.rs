//! The translator's symbolic stack, and the temporary registers that it refers to.

use super::Translator;
use crate::module::{
    ELEMENT_BYTES,
    op::{FIRST_TEMPORARY, FRAME, Integer, Op, Operand, Register, SIGNALS},
    require,
};

/// No instruction takes more temporaries than this, apart from settling the stack.
const MIN_FREE: usize = 24;

/// `base` + `index`·`scale` + `offset`, where the first two are registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sum {
    pub(super) base: Register,
    pub(super) index: Register,
    pub(super) scale: u32,
    pub(super) offset: u32,
}

impl Sum {
    pub(super) fn constant(offset: u32) -> Self {
        Self { base: 0, index: 0, scale: 0, offset }
    }

    pub(super) fn of(base: Register) -> Self {
        Self { base, ..Self::constant(0) }
    }

    pub(super) fn as_constant(self) -> Option<u32> {
        (self.base == 0 && self.index == 0).then_some(self.offset)
    }
}

/// A value on the stack that hasn't been computed yet.
#[derive(Clone, Copy)]
pub(super) enum Entry {
    Sum(Sum),
    /// Whether a cell's truth is this. Only the branch that follows at once can take it.
    Truth(Operand, bool),
    /// Whether a register is zero.
    IsZero(Register),
}

impl Entry {
    fn registers(self) -> [Register; 2] {
        match self {
            Self::Sum(sum) => [sum.base, sum.index],
            Self::Truth(cell, _) => [cell.base(), 0],
            Self::IsZero(register) => [register, 0],
        }
    }
}

impl Translator<'_> {
    /// Finds the temporaries that nothing refers to any more, if few are known to be free.
    #[inline(always)]
    pub(super) fn replenish(&mut self) -> Option<()> {
        if self.free.len() < MIN_FREE { self.collect_temporaries() } else { Some(()) }
    }

    fn collect_temporaries(&mut self) -> Option<()> {
        let mut is_used = [false; 256];
        let results = self.blocks.iter().filter_map(|block| block.result);
        for register in self.stack.iter().flat_map(|entry| entry.registers()).chain(results) {
            is_used[usize::from(register)] = true;
        }
        // If a copy is fused with this op, the op that finds the copy's destination goes before it.
        if let Some(&mut Op::Arithmetic { out, a, b, .. }) = self.fusable() {
            [out, a, b].iter().for_each(|operand| is_used[usize::from(operand.base())] = true);
        }
        self.free.clear();
        self.free
            .extend((FIRST_TEMPORARY..=Register::MAX).filter(|&free| !is_used[usize::from(free)]));
        require(self.free.len() >= MIN_FREE)
    }

    pub(super) fn temporary(&mut self) -> Option<Register> {
        self.free.pop()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, sum: Sum) {
        self.stack.push(Entry::Sum(sum));
    }

    pub(super) fn push_temporary(&mut self) -> Option<Register> {
        self.temporary().inspect(|&register| self.push(Sum::of(register)))
    }

    #[inline(always)]
    pub(super) fn pop_entry(&mut self) -> Option<Entry> {
        require(self.stack.len() > self.blocks.last()?.height)?;
        self.stack.pop()
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Sum> {
        self.pop_entry().and_then(|entry| self.sum(entry))
    }

    #[inline(always)]
    pub(super) fn sum(&mut self, entry: Entry) -> Option<Sum> {
        match entry {
            Entry::Sum(sum) => Some(sum),
            Entry::Truth(..) => None,
            Entry::IsZero(a) => {
                let to = self.temporary()?;
                self.ops.push(Op::Integer { operator: Integer::Equal, to, a, b: 0 });
                Some(Sum::of(to))
            }
        }
    }

    pub(super) fn pop_register(&mut self) -> Option<Register> {
        self.pop().and_then(|sum| self.register(sum))
    }

    /// A register that holds a sum.
    pub(super) fn register(&mut self, sum: Sum) -> Option<Register> {
        if sum == Sum::of(sum.base) {
            return Some(sum.base);
        }
        self.temporary().inspect(|&to| self.move_to(to, sum))
    }

    pub(super) fn move_to(&mut self, to: Register, sum: Sum) {
        let Sum { base: a, index: b, scale, offset } = sum;
        // A load's temporary is used once, so the load can go straight to its destination. A plain register
        // may hold 64 bits, which only `Or` copies whole.
        match self.fusable() {
            Some(Op::Load { to: loaded, .. } | Op::LoadElement { to: loaded, .. })
                if sum == Sum::of(*loaded) && a >= FIRST_TEMPORARY =>
            {
                *loaded = to
            }
            _ if sum == Sum::of(a) => {
                self.ops.push(Op::Integer { operator: Integer::Or, to, a, b: 0 })
            }
            _ => self.ops.push(Op::Linear { to, a, b, scales: [1, scale], offset }),
        }
    }

    /// Computes the entries that depend on a local which is about to change.
    pub(super) fn settle(&mut self, may_change: impl Fn(Register) -> bool) -> Option<()> {
        let fixed = [Some(0), self.frame, self.signals];
        let is_affected =
            |register| register < FRAME && may_change(register) && !fixed.contains(&Some(register));
        for position in 0..self.stack.len() {
            let entry = self.stack[position];
            require(!matches!(entry, Entry::Truth(..)))?;
            if entry.registers().into_iter().any(is_affected) {
                let (sum, to) = (self.sum(entry)?, self.temporary()?);
                self.move_to(to, sum);
                self.stack[position] = Entry::Sum(Sum::of(to));
            }
        }
        Some(())
    }

    /// One term for two, each a register and its factor.
    #[inline(always)]
    fn join(&mut self, a: (Register, u32), b: (Register, u32)) -> Option<(Register, u32)> {
        if a.0 == 0 || b.0 == 0 {
            return Some(if a.0 == 0 { b } else { a });
        }
        let to = self.temporary()?;
        self.ops.push(Op::Linear { to, a: a.0, b: b.0, scales: [a.1, b.1], offset: 0 });
        Some((to, 1))
    }

    /// Adds the top entry, times 1 or −1, to the one below.
    #[inline(always)]
    pub(super) fn add(&mut self, sign: u32) -> Option<()> {
        let (b, a) = (self.pop()?, self.pop()?);
        let b = self.scaled(b, sign)?;
        let (base, _) = self.join((a.base, 1), (b.base, 1))?;
        let (index, scale) = self.join((a.index, a.scale), (b.index, b.scale))?;
        self.push(Sum { base, index, scale, offset: a.offset.wrapping_add(b.offset) });
        Some(())
    }

    #[inline(always)]
    fn scaled(&mut self, sum: Sum, factor: u32) -> Option<Sum> {
        if factor == 1 {
            return Some(sum);
        }
        let (index, scale) = self.join((sum.base, 1), (sum.index, sum.scale))?;
        let (scale, offset) = (scale.wrapping_mul(factor), sum.offset.wrapping_mul(factor));
        Some(Sum { base: 0, index, scale: if index == 0 { 0 } else { scale }, offset })
    }

    #[inline(always)]
    pub(super) fn multiply(&mut self) -> Option<()> {
        let (b, a) = (self.pop()?, self.pop()?);
        let product = match (a.as_constant(), b.as_constant()) {
            (_, Some(factor)) => self.scaled(a, factor)?,
            (Some(factor), _) => self.scaled(b, factor)?,
            _ => {
                let (a, b, index) = (self.register(a)?, self.register(b)?, self.temporary()?);
                self.ops.push(Op::Integer { operator: Integer::Mul, to: index, a, b });
                Sum { base: 0, index, scale: 1, offset: 0 }
            }
        };
        self.push(product);
        Some(())
    }

    pub(super) fn negate(&mut self) -> Option<()> {
        let negated = match self.pop_entry()? {
            Entry::Truth(cell, truth) => Entry::Truth(cell, !truth),
            other => Entry::IsZero(self.sum(other).and_then(|sum| self.register(sum))?),
        };
        self.stack.push(negated);
        Some(())
    }

    /// The cell at an address.
    pub(super) fn operand(&mut self, sum: Sum) -> Option<Operand> {
        let Sum { base, index, scale, offset } = sum;
        let relative = |first| {
            require(index == 0 && offset.is_multiple_of(ELEMENT_BYTES))?;
            Operand::new(first, (offset / ELEMENT_BYTES) as usize)
        };
        let fixed = match Some(base) {
            base if base == self.frame => relative(FRAME),
            base if base == self.signals => relative(SIGNALS),
            _ => {
                sum.as_constant().and_then(|address| Operand::new(0, self.layout.cell(address, 0)?))
            }
        };
        if fixed.is_some() {
            return fixed;
        }
        let to = self.temporary()?;
        match self.fusable() {
            Some(last @ &mut Op::Index { to: found, cell }) if found == index => {
                *last = Op::Element { to, base, index: cell, scale, offset };
            }
            _ => self.ops.push(Op::Cell { to, base, index, scale, offset }),
        }
        Operand::new(to, 0)
    }
}
