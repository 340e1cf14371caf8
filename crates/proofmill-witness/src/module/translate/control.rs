//! Translating structured control flow into jumps.

use wasmparser::{BlockType, Operator as Wasm};

use super::{
    Translator,
    stack::{Entry, Sum},
};
use crate::module::{
    op::{NO_JOIN, Op, Register},
    require,
};

/// Far beyond what circom emits. Open blocks are scanned often, so this keeps the translation's time linear.
const MAX_NESTING: usize = 1 << 12;

/// A `block`, `loop` or `if` that is open, or the function itself.
pub(super) struct Block {
    /// The stack's height at its start.
    pub(super) height: usize,
    pub(super) result: Option<Register>,
    /// A loop's first op.
    repeat: Option<u32>,
    /// An `if`'s branch, and whether that still waits for its target.
    branch: Option<(usize, bool)>,
    /// The jumps to its end.
    exits: Vec<usize>,
    /// Whether control can't reach the present point.
    is_unreachable: bool,
}

impl Translator<'_> {
    pub(super) fn open_function(&mut self, has_result: bool) -> Option<()> {
        self.replenish()?;
        self.open(has_result, None, None)
    }

    fn open(&mut self, has_result: bool, repeat: Option<u32>, branch: Option<usize>) -> Option<()> {
        let (height, branch) = (self.stack.len(), branch.map(|branch| (branch, true)));
        require(self.blocks.len() < MAX_NESTING)?;
        let result = if has_result { Some(self.temporary()?) } else { None };
        self.blocks.push(Block {
            height,
            result,
            repeat,
            branch,
            exits: Vec::new(),
            is_unreachable: false,
        });
        Some(())
    }

    pub(super) fn control(&mut self, instruction: Wasm<'_>) -> Option<()> {
        self.is_prologue = false;
        let has_result = |kind| match kind {
            BlockType::FuncType(_) => None,
            kind => Some(kind != BlockType::Empty),
        };
        match instruction {
            Wasm::Block { blockty: BlockType::Empty } => {
                self.settle(|_| true)?;
                self.open(false, None, None)?;
            }
            Wasm::Loop { blockty: BlockType::Empty } => {
                self.settle(|_| true)?;
                let start = self.label();
                self.open(false, Some(start), None)?;
            }
            Wasm::If { blockty } => {
                let condition = self.pop_entry()?;
                self.settle(|_| true)?;
                let branch = self.branch(condition, false)?;
                self.open(has_result(blockty)?, None, Some(branch))?;
            }
            Wasm::Else => {
                self.leave_arm()?;
                self.ops.push(Op::Jump { target: 0 });
                let (jump, here) = (self.ops.len() - 1, self.label());
                let block = self.blocks.last_mut()?;
                let (branch, true) = block.branch? else { return None };
                (block.branch, block.is_unreachable) = (Some((branch, false)), false);
                block.exits.push(jump);
                self.aim(branch, here);
            }
            Wasm::End => self.close()?,
            Wasm::Br { relative_depth } => {
                self.ops.push(Op::Jump { target: 0 });
                self.exit(self.ops.len() - 1, relative_depth)?;
                self.blocks.last_mut()?.is_unreachable = true;
            }
            Wasm::BrIf { relative_depth } => {
                let jump = self.pop_entry().and_then(|condition| self.branch(condition, true))?;
                self.exit(jump, relative_depth)?;
            }
            Wasm::Return => {
                let from =
                    if self.function.signature.has_result { self.pop_register()? } else { 0 };
                self.ops.push(Op::Return { from });
                self.blocks.last_mut()?.is_unreachable = true;
            }
            _ => return None,
        }
        self.straight_from = self.ops.len();
        Some(())
    }

    /// The index of the next op, as a jump's target.
    fn label(&mut self) -> u32 {
        self.straight_from = self.ops.len();
        self.ops.len() as u32
    }

    /// Emits a jump for when the condition is `when`, and returns its index.
    fn branch(&mut self, condition: Entry, when: bool) -> Option<usize> {
        let op = match condition {
            Entry::Truth(cell, truth) => {
                Op::Branch { cell, when: when == truth, target: 0, join: NO_JOIN }
            }
            Entry::IsZero(register) => Op::JumpIf { register, when: !when, target: 0 },
            Entry::Sum(sum) => Op::JumpIf { register: self.register(sum)?, when, target: 0 },
        };
        self.ops.push(op);
        Some(self.ops.len() - 1)
    }

    fn aim(&mut self, jump: usize, at: u32) {
        if let Op::Jump { target } | Op::JumpIf { target, .. } | Op::Branch { target, .. } =
            &mut self.ops[jump]
        {
            *target = at;
        }
    }

    fn exit(&mut self, jump: usize, depth: u32) -> Option<()> {
        let block = self.blocks.iter_mut().rev().nth(depth as usize)?;
        require(block.result.is_none())?;
        match block.repeat {
            Some(start) => self.aim(jump, start),
            None => block.exits.push(jump),
        }
        Some(())
    }

    /// Moves any result to its block's register, and checks that nothing else is left.
    fn leave_arm(&mut self) -> Option<()> {
        let &Block { height, result, is_unreachable, .. } = self.blocks.last()?;
        if is_unreachable {
            self.stack.truncate(height);
        } else if let Some(result) = result {
            let sum = self.pop()?;
            self.move_to(result, sum);
        }
        require(self.stack.len() == height)
    }

    fn close(&mut self) -> Option<()> {
        self.leave_arm()?;
        let (Block { result, branch, exits, .. }, end) = (self.blocks.pop()?, self.label());
        exits.into_iter().for_each(|jump| self.aim(jump, end));
        if let Some((branch, is_waiting)) = branch {
            require(!is_waiting || result.is_none())?;
            if is_waiting {
                self.aim(branch, end);
            }
            if let Op::Branch { join, .. } = &mut self.ops[branch] {
                *join = end;
            }
        }
        if self.blocks.is_empty() {
            self.ops.push(Op::Return { from: result.unwrap_or(0) });
        } else {
            self.stack.extend(result.map(|result| Entry::Sum(Sum::of(result))));
        }
        Some(())
    }
}
