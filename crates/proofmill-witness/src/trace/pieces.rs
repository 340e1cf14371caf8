//! Tracing a template or a function once, and calling that piece wherever its assumptions hold.

use super::{
    Obstacle, Tracer,
    cells::{Assumption, Cell, Place, Scope, Site},
};
use crate::{
    field::Wide,
    graph::{Graph, Id, Kind, Range},
    host::Stop,
    module::Role,
    tape::{self, Call, Outline, Source},
};

/// A callee that has needed this many pieces is traced inline from then on.
const MAX_VARIANTS: usize = 16;

#[derive(Clone, Copy)]
enum Output {
    Constant(Wide),
    Computed(Option<Range>),
}

/// A piece, and how to use it in place of a call.
pub(super) struct Variant {
    piece: u32,
    assumptions: Vec<(Place, Assumption)>,
    outputs: Vec<Output>,
    /// What it leaves in a function's result, or in a component's signals. A node here is an output's number.
    cells: Vec<Cell>,
    stack_reach: usize,
}

impl Tracer<'_> {
    fn is_worth_a_piece(&mut self, function: u32, site: &Site) -> bool {
        let (usage, lessons) = (self.profile[function as usize], &self.cells.lessons);
        let is_allowed =
            !lessons.avoids_pieces && !lessons.inlined.contains(&function) && usage.calls > 1;
        let min_operations = match self.machine.module.functions[function as usize].role {
            Role::Template
                if site.signals != usize::MAX && self.cells.scope().path == Graph::TRUE =>
            {
                self.thresholds[0]
            }
            Role::Function if !site.result.is_empty() && self.active[function as usize] == 0 => {
                self.thresholds[1]
            }
            _ => return false,
        };
        is_allowed && usage.operations / usage.calls >= min_operations
    }

    /// Does a call's work with a piece, and returns whether it could.
    pub(super) fn call_piece(
        &mut self,
        function: u32,
        arguments: [u64; 3],
        site: &Site,
    ) -> Result<bool, Stop> {
        if !self.is_worth_a_piece(function, site) {
            return Ok(false);
        }
        let key = (function, site.result.len());
        let known = self.variants.get(&key).cloned().unwrap_or_default();
        for variant in &known {
            if self.apply(variant, site)? {
                return Ok(true);
            }
        }
        if known.len() >= MAX_VARIANTS || !self.cells.scope().is_taken() {
            return Ok(false);
        }
        let variant = self.trace_variant(function, arguments, site)?.into();
        self.variants.entry(key).or_default().push(std::rc::Rc::clone(&variant));
        if self.apply(&variant, site)? { Ok(true) } else { self.cells.stop(Obstacle::Failure) }
    }

    fn trace_variant(
        &mut self,
        function: u32,
        arguments: [u64; 3],
        site: &Site,
    ) -> Result<Variant, Stop> {
        // circom puts a component's outputs before its inputs, which the caller has set.
        let caller = self.cells.scope();
        let before_inputs =
            caller.signals.iter().skip(site.signals.wrapping_sub(caller.site.signals));
        let outputs = before_inputs.take_while(|&&cell| cell == Cell::Unset).count();
        let outputs =
            if site.signals.saturating_add(outputs) < caller.site.signals + caller.signals.len() {
                outputs
            } else {
                usize::MAX
            };

        self.cells.scopes.push(Scope::new(self.machine.module, site.clone()));
        self.tracing.push(function);
        self.call_inline(function, arguments, 0, site.clone())?;
        self.tracing.pop();
        let mut scope = self.cells.scopes.pop().expect("it was pushed");
        scope.forget_stack(site.stack, 0);

        let is_template = site.result.is_empty();
        let mut cells =
            std::mem::take(if is_template { &mut scope.signals } else { &mut scope.result });
        let visible = if is_template { outputs.min(cells.len()) } else { cells.len() };
        let (results, inner) = cells.split_at_mut(visible);
        let (mut outputs, mut computed, graph) = (Vec::new(), Vec::new(), &scope.graph);
        for cell in results {
            if let Cell::Node(id) = *cell {
                let id = graph.resolve(id);
                *cell = Cell::Node(outputs.len() as Id);
                outputs.push(
                    graph.value(id).map_or(Output::Computed(graph[id].range), Output::Constant),
                );
                computed.extend(graph.value(id).is_none().then_some(id));
            }
        }
        let node =
            |cell: &Cell| if let Cell::Node(id) = *cell { Some(graph.resolve(id)) } else { None };
        let is_wire = self.is_wire.iter().skip(site.signals.saturating_add(visible));
        let wires = inner.iter().zip(is_wire).filter(|(_, is_wire)| **is_wire);
        let stored = Vec::from_iter(wires.filter_map(|(cell, _)| node(cell)));
        let (piece, sources) = self.compile(&scope, &computed, &stored, is_template)?;
        let sources = rustc_hash::FxHashMap::from_iter(stored.into_iter().zip(sources));
        for cell in inner {
            if let Some(id) = node(cell) {
                *cell = sources.get(&id).map_or(Cell::Forgotten, |&source| Cell::Stored(source));
            }
        }
        Ok(Variant {
            piece,
            assumptions: scope.assumptions,
            outputs,
            cells,
            stack_reach: scope.stack_reach,
        })
    }

    /// Adds a scope's piece to the tape. Returns its number, and where it stores each of the `stored` nodes.
    pub(super) fn compile(
        &mut self,
        scope: &Scope,
        results: &[Id],
        stored: &[Id],
        has_tail: bool,
    ) -> Result<(u32, Vec<Source>), Stop> {
        let Scope { graph, parameters, calls, store, .. } = scope;
        let outline =
            Outline { graph, parameters, calls, results, stored, store: *store, has_tail };
        let Some((piece, sources)) = tape::compile(&outline) else {
            return self.cells.stop(Obstacle::TooLarge);
        };
        self.tape_bytes += piece.bytes();
        self.pieces.push(piece);
        if self.tape_bytes > self.max_tape_bytes || self.pieces.len() > tape::MAX_PIECES {
            return self.cells.stop(Obstacle::TooLarge);
        }
        Ok((self.pieces.len() as u32 - 1, sources))
    }

    /// The arguments for a piece and their ranges, if its assumptions hold at a site.
    fn arguments(&mut self, variant: &Variant, site: &Site) -> Option<Vec<(Id, Option<Range>)>> {
        let mut arguments = Vec::new();
        for &(place, assumption) in &variant.assumptions {
            let (id, graph) =
                (self.cells.node_in(site.cell(place)).ok()?, &self.cells.scope().graph);
            match assumption {
                Assumption::Constant(value) if graph.value(id) == Some(value) => {}
                Assumption::Parameter(range)
                    if range.is_none_or(|range| {
                        graph[id].range.is_some_and(|own| own.is_within(range))
                    }) =>
                {
                    arguments.push((id, range));
                }
                _ => return None,
            }
        }
        Some(arguments)
    }

    /// Calls a piece at a site, and returns whether it suits that.
    fn apply(&mut self, variant: &Variant, site: &Site) -> Result<bool, Stop> {
        let is_template = site.result.is_empty();
        let mut signals = variant.cells.iter().zip(self.is_wire.iter().skip(site.signals));
        if signals.any(|(&cell, &is_wire)| is_wire && cell == Cell::Forgotten) {
            return Ok(false);
        }
        let Some(arguments) = self.arguments(variant, site) else { return Ok(false) };
        let (field, scope) = (self.machine.module.field, self.cells.scope());
        let samples = Vec::from_iter(
            arguments
                .iter()
                .map(|&(id, range)| tape::to_slot(field, scope.graph[id].sample, range)),
        );
        let pieces = &self.pieces[..=variant.piece as usize];
        let (samples, has_passed) =
            tape::evaluate(field, pieces, &samples, &self.workspace, self.machine.watch)?;
        if !has_passed && scope.is_taken() {
            return Ok(false);
        }

        let base = scope.store;
        let Some(store) = base.plus(pieces[variant.piece as usize].store) else {
            return self.cells.stop(Obstacle::TooLarge);
        };
        let (graph, mut samples) = (&mut scope.graph, samples.into_iter());
        let call = graph.push(Kind::Call(scope.calls.len() as u32), Wide::ZERO, None);
        let failure =
            graph.push(Kind::Result { call }, i64::from(!has_passed).into(), Some(Range::BIT));
        let mut results = vec![failure];
        let outputs = Vec::from_iter(variant.outputs.iter().map(|&output| match output {
            Output::Constant(value) => graph.constant(value),
            Output::Computed(range) => {
                let sample = tape::from_slot(field, samples.next().unwrap_or_default(), range);
                results.push(graph.push(Kind::Result { call }, sample, range));
                results[results.len() - 1]
            }
        }));
        scope.calls.push(Call {
            piece: variant.piece,
            base,
            arguments,
            results,
            has_tail: is_template,
        });
        scope.store = store;
        if !is_template {
            scope.forbid(failure);
        }

        // What it passes through is read before anything is overwritten.
        let mut written = Vec::with_capacity(variant.cells.len());
        for &cell in &variant.cells {
            written.push(match cell {
                Cell::Node(output) => Cell::Node(outputs[output as usize]),
                Cell::Outer(place) => self.cells.get(site.cell(place))?,
                Cell::Stored(source) => Cell::Stored(source.moved(base)),
                other => other,
            });
        }
        let cells = (if is_template { site.signals } else { site.result.start }..).zip(written);
        cells
            .filter(|&(_, value)| value != Cell::Unset)
            .try_for_each(|(cell, value)| self.cells.set(cell, value))?;
        self.cells.scope().forget_stack(site.stack, variant.stack_reach);
        Ok(true)
    }
}
