//! Cells that hold constants or nodes.
//!
//! Each piece is traced in a scope of its own, with its own graph and cells. What it finds in a cell that it
//! hasn't written is its caller's, and stays a mere reference until something is computed from it. Only then
//! does the piece come to assume something: that it is a given constant, or a parameter in a given range.

use rustc_hash::FxHashMap;

use super::{Lessons, Obstacle};
use crate::{
    field::{Operator, Wide},
    graph::{Graph, Id, Kind, Range},
    host::Stop,
    interpreter::Values,
    module::{BUFFER_CELL, Module},
    tape::{Call, Source, StoreSize},
};

/// No real array is this long. A larger index is negative or wraps, and could leave its frame.
const MAX_INDEX: u32 = 1 << 24;

/// A cell, counted from the first signal of a piece's component or from the start of its frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Signal(u32),
    Stack(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cell {
    /// Not written in this scope.
    Unset,
    Small(i32),
    /// One of the module's constants, by its cell.
    Constant(u32),
    Node(Id),
    /// What the caller has in this place.
    Outer(Place),
    /// A signal inside a piece. Only the witness needs it.
    Stored(Source),
    /// A value that the tracer hasn't kept, such as a dead frame's. It can be copied, but not used.
    Forgotten,
}

/// What a piece needs to find in its caller's cell.
#[derive(Clone, Copy)]
pub(super) enum Assumption {
    Constant(Wide),
    Parameter(Option<Range>),
}

/// Where a call's cells are.
#[derive(Clone)]
pub(super) struct Site {
    pub(super) signals: usize,
    pub(super) stack: usize,
    /// A function's result.
    pub(super) result: std::ops::Range<usize>,
}

impl Site {
    pub(super) fn cell(&self, place: Place) -> usize {
        match place {
            Place::Signal(offset) => self.signals + offset as usize,
            Place::Stack(offset) => self.stack + offset as usize,
        }
    }
}

/// The whole circuit, or a piece that is being traced.
pub(super) struct Scope {
    pub(super) graph: Graph,
    pub(super) site: Site,
    pub(super) signals: Vec<Cell>,
    pub(super) result: Vec<Cell>,
    stack: Vec<Cell>,
    /// The stack's cells between its length and this have been forgotten.
    pub(super) stack_reach: usize,
    pub(super) assumptions: Vec<(Place, Assumption)>,
    imported: FxHashMap<Place, Id>,
    pub(super) parameters: Vec<Id>,
    pub(super) calls: Vec<Call>,
    /// The part of the store that its calls have taken.
    pub(super) store: StoreSize,
    /// The bit that says whether control is here, and the branches that it comes from.
    pub(super) path: Id,
    pub(super) branches: Vec<u32>,
    /// While an arm of a branch is open, each cell that is written and what it held.
    pub(super) journal: Option<Vec<(usize, Cell)>>,
}

impl Scope {
    pub(super) fn new(module: &Module, site: Site) -> Self {
        Self {
            graph: Graph::new(module.field),
            signals: Vec::new(),
            result: vec![Cell::Forgotten; site.result.len()],
            site,
            stack: Vec::new(),
            stack_reach: 0,
            assumptions: Vec::new(),
            imported: FxHashMap::default(),
            parameters: Vec::new(),
            calls: Vec::new(),
            store: StoreSize::default(),
            path: Graph::TRUE,
            branches: Vec::new(),
            journal: None,
        }
    }

    /// Whether the sample input comes this way.
    pub(super) fn is_taken(&self) -> bool {
        !self.graph[self.path].sample.is_zero()
    }

    pub(super) fn parameter(&mut self, sample: Wide, range: Option<Range>) -> Id {
        let id = self.graph.push(Kind::Parameter(self.parameters.len() as u32), sample, range);
        self.parameters.push(id);
        id
    }

    /// Checks that a bit is 0 wherever control is here.
    pub(super) fn forbid(&mut self, bit: Id) {
        let violation = self.graph.logic(Operator::And, self.path, bit);
        self.graph.forbid(violation);
    }

    /// Forgets the stack from a cell up, and at least as far as `reach` cells above it.
    pub(super) fn forget_stack(&mut self, first: usize, reach: usize) {
        let kept = first.saturating_sub(self.site.stack);
        if self.stack.len() < kept {
            self.extend_stack(kept);
        }
        self.stack_reach = self.stack_reach.max(self.stack.len()).max(kept + reach);
        self.stack.truncate(kept);
    }

    fn extend_stack(&mut self, len: usize) {
        self.stack.resize(self.stack_reach.clamp(self.stack.len(), len), Cell::Forgotten);
        self.stack.resize(len, Cell::Unset);
    }

    pub(super) fn cell_of(&self, id: Id) -> Cell {
        let word =
            self.graph.value(id).and_then(|residue| self.graph.field.signed(residue).to_word());
        word.and_then(|word| word.try_into().ok()).map_or(Cell::Node(id), Cell::Small)
    }
}

pub(super) struct Symbolic<'a> {
    module: &'a Module,
    pub(super) lessons: &'a mut Lessons,
    /// The whole circuit's, and then one for each piece that is being traced.
    pub(super) scopes: Vec<Scope>,
    pub(super) buffer: Cell,
    pub(super) obstacle: Option<Obstacle>,
    cells: usize,
    /// The most nodes that a graph may have.
    max_nodes: usize,
}

impl<'a> Symbolic<'a> {
    pub(super) fn new(
        module: &'a Module,
        lessons: &'a mut Lessons,
        pages: u32,
        max_nodes: usize,
    ) -> Self {
        let signals = module.layout.signal_cells();
        let mut root =
            Scope::new(module, Site { signals: signals.start, stack: signals.end, result: 0..0 });
        let one = root.graph.constant(module.first_cells[signals.start]);
        root.signals.push(root.cell_of(one));
        let cells = module.layout.cells(pages);
        Self {
            module,
            lessons,
            scopes: vec![root],
            buffer: Cell::Small(0),
            obstacle: None,
            cells,
            max_nodes,
        }
    }

    pub(super) fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the whole circuit has a scope")
    }

    pub(super) fn stop<T>(&mut self, obstacle: Obstacle) -> Result<T, Stop> {
        self.obstacle = Some(obstacle);
        Err(Stop::Obstacle)
    }

    /// Where a scope keeps a signal or a cell of the stack.
    #[inline(always)]
    fn place(&mut self, level: usize, cell: usize) -> Result<Place, Stop> {
        let Site { signals, stack, .. } = self.scopes[level].site;
        if cell >= self.cells {
            Err(Stop::Irregular)
        } else if cell >= stack {
            Ok(Place::Stack((cell - stack) as u32))
        } else if (signals..self.module.layout.signal_cells().end).contains(&cell) {
            Ok(Place::Signal((cell - signals) as u32))
        } else {
            self.stop(Obstacle::Outside)
        }
    }

    #[inline(always)]
    fn get_at(&mut self, level: usize, cell: usize) -> Result<Cell, Stop> {
        let scope = &self.scopes[level];
        if cell < self.module.layout.signal_cells().start {
            let word =
                self.module.first_cells[cell].to_word().and_then(|word| word.try_into().ok());
            return Ok(if cell == BUFFER_CELL {
                self.buffer
            } else {
                word.map_or(Cell::Constant(cell as u32), Cell::Small)
            });
        } else if scope.site.result.contains(&cell) {
            return Ok(scope.result[cell - scope.site.result.start]);
        }
        let (place, scope) = (self.place(level, cell)?, &self.scopes[level]);
        let found = match place {
            Place::Signal(offset) => scope.signals.get(offset as usize),
            Place::Stack(offset) => {
                let is_forgotten = (offset as usize) < scope.stack_reach;
                scope.stack.get(offset as usize).or(is_forgotten.then_some(&Cell::Forgotten))
            }
        };
        Ok(match found {
            None | Some(Cell::Unset) if level == 0 => Cell::Small(0),
            None | Some(Cell::Unset) => Cell::Outer(place),
            Some(&found) => found,
        })
    }

    #[inline(always)]
    pub(super) fn get(&mut self, cell: usize) -> Result<Cell, Stop> {
        self.get_at(self.scopes.len() - 1, cell)
    }

    #[inline(always)]
    pub(super) fn set(&mut self, cell: usize, value: Cell) -> Result<(), Stop> {
        let old = if cell == BUFFER_CELL {
            std::mem::replace(&mut self.buffer, value)
        } else if let Scope { site, result, .. } = self.scope()
            && site.result.contains(&cell)
        {
            std::mem::replace(&mut result[cell - site.result.start], value)
        } else {
            let (place, scope) = (self.place(self.scopes.len() - 1, cell)?, self.scope());
            let slot = match place {
                Place::Signal(offset) => {
                    scope.signals.resize(scope.signals.len().max(offset as usize + 1), Cell::Unset);
                    &mut scope.signals[offset as usize]
                }
                Place::Stack(offset) => {
                    if scope.stack.len() <= offset as usize {
                        scope.extend_stack(offset as usize + 1);
                    }
                    &mut scope.stack[offset as usize]
                }
            };
            std::mem::replace(slot, value)
        };
        let limit = 8 * self.max_nodes;
        match &mut self.scope().journal {
            Some(journal) if journal.len() > limit => return self.stop(Obstacle::TooLarge),
            Some(journal) => journal.push((cell, old)),
            None => {}
        }
        Ok(())
    }

    fn node_at(&mut self, level: usize, value: Cell) -> Result<Id, Stop> {
        let scope = &mut self.scopes[level];
        let id = match value {
            Cell::Small(word) => scope.graph.word(word.into()),
            Cell::Constant(cell) => scope.graph.constant(self.module.first_cells[cell as usize]),
            Cell::Node(id) => id,
            Cell::Outer(place) => match scope.imported.get(&place) {
                Some(&id) => id,
                None => self.import(level, place)?,
            },
            Cell::Unset | Cell::Stored(_) | Cell::Forgotten => {
                return self.stop(Obstacle::Forgotten);
            }
        };
        Ok(self.scopes[level].graph.resolve(id))
    }

    /// A value as a node of the present scope.
    pub(super) fn node(&mut self, value: Cell) -> Result<Id, Stop> {
        self.node_at(self.scopes.len() - 1, value)
    }

    pub(super) fn node_in(&mut self, cell: usize) -> Result<Id, Stop> {
        self.get(cell).and_then(|value| self.node(value))
    }

    fn import(&mut self, level: usize, place: Place) -> Result<Id, Stop> {
        let outer = self.get_at(level - 1, self.scopes[level].site.cell(place))?;
        let outer = self.node_at(level - 1, outer)?;
        let [caller, scope] = &mut self.scopes[level - 1..=level] else {
            unreachable!("they are two")
        };
        let (id, assumption) = match caller.graph.value(outer) {
            Some(value) => (scope.graph.constant(value), Assumption::Constant(value)),
            None => {
                let range = caller.graph[outer].range.map(Range::class);
                (scope.parameter(caller.graph[outer].sample, range), Assumption::Parameter(range))
            }
        };
        scope.assumptions.push((place, assumption));
        scope.imported.insert(place, id);
        Ok(id)
    }

    /// Follows the sample where a value decides a loop or an address, and leaves a guard that fails for inputs
    /// that would go another way. There is nothing to follow on a path that the sample doesn't take.
    pub(super) fn pin(&mut self, id: Id) -> Result<Wide, Stop> {
        let scope = self.scope();
        let sample = scope.graph[id].sample;
        if scope.graph.value(id).is_none() {
            if !scope.is_taken() {
                return self.stop(Obstacle::Failure);
            }
            let constant = scope.graph.constant(sample);
            let differs = scope.graph.apply(Operator::NotEqual, id, constant);
            scope.forbid(differs);
        }
        Ok(sample)
    }

    /// A small negative number has a huge residue. So where a range allows one and the sample has none, a
    /// guard keeps the operands of a shift or a division small.
    fn assume_natural(&mut self, id: Id, site: u32) -> Id {
        let scope = self.scopes.last_mut().expect("the whole circuit has a scope");
        let is_doubtful = |range: Range| !range.is_natural() && !range.high.is_negative();
        if !scope.graph[id].range.is_some_and(is_doubtful)
            || self.lessons.signed_sites.contains(&site)
        {
            return id;
        }
        let is_negative = scope.graph.apply(Operator::Less, id, Graph::FALSE);
        if scope.is_taken() && !scope.graph[is_negative].sample.is_zero() {
            self.lessons.signed_sites.insert(site);
            return id;
        }
        let natural = scope.graph.select(is_negative, Graph::FALSE, id);
        scope.forbid(is_negative);
        natural
    }

    #[inline(never)]
    fn symbolic(&mut self, operator: Operator, a: Cell, b: Cell, site: u32) -> Result<Cell, Stop> {
        use Operator::{BitAnd, BitOr, BitXor, Quotient, Remainder, ShiftLeft, ShiftRight};
        let (mut a, mut b) = (self.node(a)?, self.node(b)?);
        if matches!(
            operator,
            BitAnd | BitOr | BitXor | Quotient | Remainder | ShiftLeft | ShiftRight
        ) {
            (a, b) = (self.assume_natural(a, site), self.assume_natural(b, site));
        }
        if operator.is_integer_division() {
            let is_zero = self.scope().graph.apply(Operator::Not, b, b);
            self.scope().forbid(is_zero);
        }
        if self.scopes.iter().map(|scope| scope.graph.nodes.len()).sum::<usize>() > self.max_nodes {
            return self.stop(Obstacle::TooLarge);
        }
        let scope = self.scope();
        let result = scope.graph.apply(operator, a, b);
        Ok(scope.cell_of(result))
    }
}

impl Values for Symbolic<'_> {
    const IS_TRACING: bool = true;

    #[inline]
    fn arithmetic(
        &mut self,
        operator: Operator,
        outputs: [usize; 2],
        inputs: [usize; 2],
        site: u32,
    ) -> Result<(), Stop> {
        let (a, b) = (self.get(inputs[0])?, self.get(inputs[1])?);
        let small = match (a, b) {
            (Cell::Small(a), Cell::Small(b)) => operator.on_words(a.into(), b.into()),
            _ => None,
        };
        let result = match small.and_then(|word| word.try_into().ok()) {
            Some(word) => Cell::Small(word),
            None => self.symbolic(operator, a, b, site)?,
        };
        outputs.into_iter().try_for_each(|cell| self.set(cell, result))
    }

    #[inline]
    fn copy(&mut self, to: usize, from: usize) -> Result<(), Stop> {
        self.get(from).and_then(|value| self.set(to, value))
    }

    #[inline]
    fn truth(&mut self, cell: usize) -> Result<Option<bool>, Stop> {
        if let Cell::Small(word) = self.get(cell)? {
            return Ok(Some(word != 0));
        }
        let (id, graph) = (self.node_in(cell)?, &mut self.scope().graph);
        let bit = graph.is_non_zero(id);
        Ok(graph.value(bit).map(|value| !value.is_zero()))
    }

    #[inline]
    fn index(&mut self, cell: usize) -> Result<u32, Stop> {
        let index = match self.get(cell)? {
            Cell::Small(word) => word as u32,
            value => self
                .node(value)
                .and_then(|id| self.pin(id))
                .map(|index| self.module.field.index(index))?,
        };
        if index < MAX_INDEX { Ok(index) } else { Err(Stop::Irregular) }
    }

    fn grow(&mut self, _: usize) -> Result<(), Stop> {
        Ok(())
    }

    /// Only the top of the stack, at address 0, may change where control depends on the input.
    fn before_store(&mut self, address: u32) -> Result<(), Stop> {
        let scope = self.scope();
        if address != 0 && scope.graph.resolve(scope.path) != Graph::TRUE {
            self.stop(Obstacle::Effect)
        } else {
            Ok(())
        }
    }
}
