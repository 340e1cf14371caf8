//! Control flow that depends on the input.
//!
//! Both arms of an `if` are run, each under its own *path condition*, and the cells that they write are merged
//! by selection. An arm that returns is merged at the function's end. An arm that fails, or that can't be
//! traced, becomes a check that its path isn't taken.

use rustc_hash::FxHashMap;

use super::{
    Obstacle, Tracer,
    cells::{Cell, Site},
};
use crate::{
    field::Operator,
    graph::{Graph, Id},
    host::Stop,
    interpreter::{Event, Registers},
    module::{
        BUFFER_CELL, Role,
        op::{Import, NO_JOIN, Op, Register},
    },
};

/// The tracer recurses for each call and for each arm of a branch. This many levels fit its
/// [stack](super::STACK_BYTES), even in a debug build.
const MAX_DEPTH: usize = 1 << 14;
/// What a register holds after arms that left it different. It is no address or cell.
const UNKNOWN: u64 = 0xffff_fff1;

/// How a stretch of code ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Joined,
    /// Every path has returned or failed.
    Ended,
}

/// A call that is running.
struct Activation {
    function: u32,
    site: Site,
    path: Id,
    /// Each path that has returned, with the result's cells.
    returns: Vec<(Id, Vec<Cell>)>,
    value: u64,
    /// Whether an arm has returned and been undone, so that the cells aren't as that return left them.
    has_undone_return: bool,
}

/// The machine at a branch.
struct Fork {
    registers: Box<Registers>,
    stack_top: [u8; 4],
    outer_journal: Option<Vec<(usize, Cell)>>,
}

/// An arm that has reached the join.
struct Arm {
    path: Id,
    registers: Box<Registers>,
    writes: FxHashMap<usize, Cell>,
}

impl Tracer<'_> {
    /// Where a call's cells are, if it is a template's or a function's.
    fn site(&mut self, function: u32, arguments: [u64; 3]) -> Result<Site, Stop> {
        let (layout, first) = (&self.machine.module.layout, arguments[0] as u32);
        let cell = |address| layout.cell(address, 0).ok_or(Stop::Irregular);
        let mut site =
            Site { signals: usize::MAX, stack: cell(self.machine.word(0)?)?, result: 0..0 };
        match self.machine.module.functions[function as usize].role {
            // A component with no signals may be just past the last one.
            Role::Template => {
                site.signals = cell(self.machine.word(first.wrapping_add(4))?).unwrap_or(usize::MAX)
            }
            Role::Function if arguments[1] > 0 => {
                site.result = cell(first).map(|start| start..start + arguments[1] as usize)?
            }
            _ => {}
        }
        if site.result.end.max(site.stack) > layout.cells(self.machine.pages) {
            Err(Stop::Irregular)
        } else {
            Ok(site)
        }
    }

    /// Traces a call, and returns whether any path comes back from it.
    pub(super) fn call(
        &mut self,
        function: u32,
        arguments: [u64; 3],
        to: Register,
    ) -> Result<bool, Stop> {
        let site = self.site(function, arguments)?;
        if !self.cells.scope().is_taken() && self.active[function as usize] > 0 {
            // Nothing would end a recursion that the sample doesn't make.
            return self.cells.stop(Obstacle::Failure);
        } else if self.call_piece(function, arguments, &site)? {
            if to != 0 {
                self.machine.registers()[usize::from(to)] = 0;
            }
            return Ok(true);
        }
        self.call_inline(function, arguments, to, site)
    }

    pub(super) fn call_inline(
        &mut self,
        function: u32,
        arguments: [u64; 3],
        to: Register,
        site: Site,
    ) -> Result<bool, Stop> {
        let scope = self.cells.scope();
        let (path, branches) = (scope.path, scope.branches.len());
        let mut call = Activation {
            function,
            site,
            path,
            returns: Vec::new(),
            value: 0,
            has_undone_return: false,
        };
        let stack_top = self.stack_top();
        self.machine.enter(function, arguments, to)?;
        self.active[function as usize] += 1;
        self.run(&mut call, NO_JOIN)?;
        self.active[function as usize] -= 1;
        self.machine.leave(call.value);
        let scope = self.cells.scope();
        scope.path = path;
        scope.branches.truncate(branches);
        if call.returns.len() == 1 && !call.has_undone_return {
            return Ok(true);
        }
        // The cells and the stack are as the last path left them, which may have failed.
        self.machine.integers[..4].copy_from_slice(&stack_top);
        self.cells.scope().forget_stack(call.site.stack, 0);
        let Some((_, mut result)) = call.returns.pop() else { return Ok(false) };
        for (path, earlier) in call.returns.into_iter().rev() {
            for (cell, earlier) in result.iter_mut().zip(earlier) {
                *cell = self.select(path, earlier, *cell)?;
            }
        }
        call.site
            .result
            .zip(result)
            .try_for_each(|(cell, value)| self.cells.set(cell, value))
            .map(|()| true)
    }

    fn stack_top(&self) -> [u8; 4] {
        self.machine.integers.as_chunks().0[0]
    }

    fn select(&mut self, bit: Id, a: Cell, b: Cell) -> Result<Cell, Stop> {
        if a == b {
            return Ok(a);
        }
        let (Ok(a), Ok(b)) = (self.cells.node(a), self.cells.node(b)) else {
            return Ok(Cell::Forgotten);
        };
        let scope = self.cells.scope();
        let selected = scope.graph.select(scope.graph.resolve(bit), a, b);
        Ok(scope.cell_of(selected))
    }

    /// Runs to an op, or until every path has ended.
    fn run(&mut self, call: &mut Activation, join: u32) -> Result<Flow, Stop> {
        if self.depth == MAX_DEPTH {
            return self.cells.stop(Obstacle::TooLarge);
        }
        self.depth += 1;
        let flow = self.run_events(call, join);
        self.depth -= 1;
        flow
    }

    fn run_events(&mut self, call: &mut Activation, join: u32) -> Result<Flow, Stop> {
        let depth = self.machine.depth();
        loop {
            let flow = self
                .machine
                .run(&mut self.cells, depth, join)
                .and_then(|event| self.step(call, event));
            let is_fatal = |tracer: &Self, stop: &Stop| {
                matches!(stop, Stop::Error(_)) || tracer.cells.obstacle == Some(Obstacle::TooLarge)
            };
            match flow {
                Ok(None) => {}
                Ok(Some(flow)) => return Ok(flow),
                Err(stop) if is_fatal(self, &stop) || self.cells.scope().is_taken() => {
                    return Err(stop);
                }
                Err(_) => {
                    self.cells.scope().forbid(Graph::TRUE);
                    return Ok(Flow::Ended);
                }
            }
        }
    }

    fn step(&mut self, call: &mut Activation, event: Event) -> Result<Option<Flow>, Stop> {
        match event {
            Event::Join => Ok(Some(Flow::Joined)),
            Event::Branch => self.branch(call),
            Event::Call { function, arguments, to } => {
                Ok((!self.call(function, arguments, to)?).then_some(Flow::Ended))
            }
            Event::Return(value) => {
                let (path, role) = (
                    self.cells.scope().path,
                    self.machine.module.functions[call.function as usize].role,
                );
                if path != call.path && role != Role::Function {
                    return self.cells.stop(Obstacle::Effect);
                }
                let result = call
                    .site
                    .result
                    .clone()
                    .map(|cell| self.cells.get(cell))
                    .collect::<Result<_, _>>()?;
                call.returns.push((path, result));
                call.value = value;
                Ok(Some(Flow::Ended))
            }
            Event::Import(Import::Exception | Import::ErrorMessage, _) => {
                self.cells.stop(Obstacle::Failure)
            }
            Event::Import(..) if self.cells.scope().path != Graph::TRUE => {
                self.cells.stop(Obstacle::Effect)
            }
            Event::Import(..) if self.cells.scopes.len() > 1 => self.cells.stop(Obstacle::Outside),
            // With logs on one path only, their text is the sample's.
            Event::Import(Import::LogMessage, _) => Ok(None),
            Event::Import(Import::LogValue, _) => {
                self.logged.push(self.cells.node_in(BUFFER_CELL)?);
                Ok(None)
            }
        }
    }

    fn branch(&mut self, call: &mut Activation) -> Result<Option<Flow>, Stop> {
        let here = self.machine.next;
        let Op::Branch { cell, when, target, join } = self.machine.module.ops[here as usize] else {
            unreachable!("the machine pauses at the branch");
        };
        let condition = self.cells.node_in(cell.cell(self.machine.registers()))?;
        let graph = &mut self.cells.scope().graph;
        let condition = graph.is_non_zero(condition);
        let (truth, opposite) = (!graph[condition].sample.is_zero(), graph.not(condition));
        // The sample's way, and the other.
        let (usual, unusual) = if truth { (condition, opposite) } else { (opposite, condition) };
        let (usual_start, unusual_start) =
            if truth == when { (target, here + 1) } else { (here + 1, target) };
        if join == NO_JOIN || self.cells.lessons.pinned_branches.contains(&here) {
            self.cells.pin(condition)?;
            self.machine.next = usual_start;
            return Ok(None);
        }

        let scope = self.cells.scope();
        let (outer, branches, returns) = (scope.path, scope.branches.len(), call.returns.len());
        let [usual_path, unusual_path] =
            [usual, unusual].map(|bit| scope.graph.logic(Operator::And, outer, bit));
        scope.branches.push(here);
        let (fork, flow) = self.try_arm(call, unusual_path, unusual_start, join)?;
        let other = self.undo(fork, flow)?;
        self.cells.scope().branches.truncate(branches + 1);
        let Some(other) = other else {
            // With nothing to merge, the sample's way simply goes on.
            let scope = self.cells.scope();
            scope.path = if call.returns.len() > returns { usual_path } else { outer };
            scope.branches.truncate(branches + usize::from(call.returns.len() > returns));
            self.machine.next = usual_start;
            return Ok(None);
        };
        let (fork, flow) = self.try_arm(call, usual_path, usual_start, join)?;
        let own = self.undo(fork, flow)?;
        let joined = match own {
            Some(own) => {
                let scope = self.cells.scope();
                let is_whole = (own.path, other.path) == (usual_path, unusual_path);
                let path = if is_whole {
                    outer
                } else {
                    scope.graph.logic(Operator::Or, own.path, other.path)
                };
                scope.branches.truncate(if is_whole { branches } else { usize::MAX });
                self.merge(call, usual, own, other, path)?
            }
            None => other,
        };
        (self.cells.scope().path, self.machine.next) = (joined.path, join);
        *self.machine.registers() = *joined.registers;
        joined.writes.into_iter().try_for_each(|(cell, value)| self.cells.set(cell, value))?;
        Ok(None)
    }

    fn try_arm(
        &mut self,
        call: &mut Activation,
        path: Id,
        start: u32,
        join: u32,
    ) -> Result<(Fork, Flow), Stop> {
        let (registers, stack_top) = (Box::new(*self.machine.registers()), self.stack_top());
        let scope = self.cells.scope();
        let outer_journal = scope.journal.replace(Vec::new());
        (scope.path, self.machine.next) = (path, start);
        let returns = call.returns.len();
        let flow = self.run(call, join)?;
        call.has_undone_return |= call.returns.len() > returns;
        Ok((Fork { registers, stack_top, outer_journal }, flow))
    }

    /// Goes back to a fork, and returns what the arm did if it reached the join.
    fn undo(&mut self, fork: Fork, flow: Flow) -> Result<Option<Arm>, Stop> {
        let journal = self.cells.scope().journal.take().unwrap_or_default();
        let mut writes = FxHashMap::default();
        if flow == Flow::Joined {
            for &(cell, _) in &journal {
                writes.insert(cell, self.cells.get(cell)?);
            }
        }
        journal.into_iter().rev().try_for_each(|(cell, old)| self.cells.set(cell, old))?;
        self.cells.scope().journal = fork.outer_journal;
        self.machine.integers[..4].copy_from_slice(&fork.stack_top);
        let registers = Box::new(std::mem::replace(self.machine.registers(), *fork.registers));
        Ok((flow == Flow::Joined).then(|| Arm { path: self.cells.scope().path, registers, writes }))
    }

    /// One arm that does as `a` where the bit is 1, and otherwise as `b`.
    fn merge(
        &mut self,
        call: &Activation,
        bit: Id,
        mut a: Arm,
        b: Arm,
        path: Id,
    ) -> Result<Arm, Stop> {
        // No statement of circom's leaves anything for the next in a temporary, or in a register that it wrote.
        let temporaries = call.site.stack
            + self.machine.module.functions[call.function as usize].variables as usize;
        a.registers
            .iter_mut()
            .zip(*b.registers)
            .filter(|(a, b)| **a != *b)
            .for_each(|(a, _)| *a = UNKNOWN);
        let mut cells = Vec::from_iter(a.writes.keys().chain(b.writes.keys()).copied());
        cells.sort_unstable();
        cells.dedup();
        for cell in cells {
            let before = self.cells.get(cell)?;
            let [x, y] = [&a, &b].map(|arm| arm.writes.get(&cell).copied().unwrap_or(before));
            a.writes.insert(
                cell,
                if cell < temporaries || x == y {
                    self.select(bit, x, y)?
                } else {
                    Cell::Forgotten
                },
            );
        }
        Ok(Arm { path, ..a })
    }
}
