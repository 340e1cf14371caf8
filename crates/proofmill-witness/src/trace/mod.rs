//! Tracing a module with its inputs unknown, which leaves a [`Tape`].
//!
//! Most of a circuit's work is on loop counters and constants, and is done once, here. Where the input decides a
//! loop's end or an index, the tracer follows a *sample* input and leaves a *guard*: a check that fails for
//! inputs that would go another way. Those inputs are then left to the plain tier.

mod cells;
mod flow;
mod pieces;

use std::{path::PathBuf, rc::Rc};

use rustc_hash::{FxHashMap, FxHashSet};

use self::{
    cells::{Cell, Symbolic},
    pieces::Variant,
};
use crate::{
    Input,
    field::Wide,
    graph::{Id, Range},
    host::{self, Instance, Stop, names},
    interpreter::{
        Machine,
        plain::{Plain, Usage},
    },
    module::Module,
    tape::{InputClass, Piece, Tape, Workspace},
    watch::Watch,
};

/// The stack that a tracer's thread needs.
pub(crate) const STACK_BYTES: usize = 256 << 20;
/// Tracing takes no more than this, or than the limit on the module's memory.
const MAX_BYTES: usize = 1 << 30;
/// A node, its entries in the tables and its steps in the compiler come to about this.
const BYTES_PER_NODE: usize = 320;
/// Each attempt but the last has taught a lesson.
const MAX_ATTEMPTS: usize = 32;

/// Which templates and functions become pieces, of those that are called more than once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pieces {
    /// Those that are much more work than passing their arguments.
    Large,
    /// All, which lets small circuits test what large ones do.
    All,
}

/// What earlier samples and attempts have shown of a module.
#[derive(Clone, Default)]
pub(crate) struct Lessons {
    /// The most bits that each input has needed, by its name's hash.
    widths: FxHashMap<u64, u32>,
    /// The ops that have met a negative operand.
    signed_sites: FxHashSet<u32>,
    /// The branches whose arms can't be merged.
    pinned_branches: FxHashSet<u32>,
    /// The functions that can't be pieces.
    inlined: FxHashSet<u32>,
    avoids_pieces: bool,
}

impl Lessons {
    /// Makes later tapes take at least the inputs' widths that this one does.
    pub(crate) fn widen_to(&mut self, inputs: &[InputClass]) {
        for input in inputs {
            let width = self.widths.entry(input.hash).or_default();
            *width = input.width.max(*width);
        }
    }
}

/// Why tracing can't go on as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Obstacle {
    /// The module fails here, or would need a sample that comes this way.
    Failure,
    /// A log, or a change to a component, depends on the input.
    Effect,
    /// A piece logs, or reaches outside its frame and its component.
    Outside,
    /// A value is needed that wasn't kept.
    Forgotten,
    TooLarge,
}

struct Tracer<'a> {
    machine: Machine<'a>,
    cells: Symbolic<'a>,
    profile: &'a [Usage],
    /// The least mean number of operations for a template's piece, and for a function's.
    thresholds: [u64; 2],
    /// Whether each cell is a wire.
    is_wire: Vec<bool>,
    /// How many calls of each function are running, and which functions are being traced as pieces.
    active: Vec<u32>,
    tracing: Vec<u32>,
    /// How many calls and arms of branches are open.
    depth: usize,
    variants: FxHashMap<(u32, usize), Vec<Rc<Variant>>>,
    pieces: Vec<Piece>,
    tape_bytes: usize,
    max_tape_bytes: usize,
    workspace: Workspace,
    logged: Vec<Id>,
}

/// The class of an input's values, which is all that a tape says of them. Big integers come as arrays of
/// limbs with a width of the circuit's choice, and their products need that width to be exact.
fn width_class(values: &[Wide], full: u32) -> u32 {
    match values.iter().map(|value| value.bits()).max().unwrap_or(0) {
        0 | 1 => 1,
        bits @ 65..=128 if values.len() > 2 => bits,
        bits @ ..=128 => bits.next_power_of_two().max(8),
        _ => full,
    }
}

/// Makes a tape from a sample input, which the module must accept. There is none if the module can't be
/// traced within the limits, or if the tape doesn't give the sample's witness.
pub(crate) fn trace(
    module: &Module,
    (sample, symbols): (&Input, &[PathBuf]),
    lessons: &mut Lessons,
    pieces: Pieces,
    watch: &Watch,
) -> Result<Option<Tape>, Stop> {
    let (field, mut plain) = (module.field, Plain::new(module, watch)?);
    plain.transcript().items = Some(Vec::new());
    let expected = host::calculate(&mut plain, sample, symbols)?;
    let (profile, memory_bytes) = (plain.profile().to_vec(), plain.memory_bytes());
    let Some(log) = plain.transcript().items.take() else { return Ok(None) };
    drop(plain);

    let signals = Vec::from_iter(sample.signals.iter().filter(|signal| signal.count() > 0));
    let values = Vec::from_iter(signals.iter().map(|&signal| Input::residues(signal, field.curve)));
    let mut inputs =
        Vec::from_iter(signals.iter().zip(&values).map(|(signal, values)| InputClass {
            hash: names::hash(signal.name()),
            count: values.len() as u32,
            width: width_class(values, field.bits),
        }));
    lessons.widen_to(&inputs);
    inputs.iter_mut().for_each(|input| input.width = lessons.widths[&input.hash]);

    let budget = MAX_BYTES.min(watch.limits.memory);
    for _ in 0..MAX_ATTEMPTS {
        let mut machine = Machine::new(module, watch)?;
        machine.pages = (memory_bytes >> 16) as u32;
        let (wires, mut is_wire) = (
            Vec::from_iter(machine.wire_cells(expected.count())?),
            vec![false; module.layout.signal_cells().end],
        );
        wires.iter().for_each(|&cell| is_wire[cell] = true);
        let mut tracer = Tracer {
            cells: Symbolic::new(module, lessons, machine.pages, budget / BYTES_PER_NODE),
            machine,
            profile: &profile,
            thresholds: if pieces == Pieces::Large { [20_000, 2_000] } else { [0, 0] },
            is_wire,
            active: vec![0; profile.len()],
            tracing: Vec::new(),
            depth: 0,
            variants: FxHashMap::default(),
            pieces: Vec::new(),
            tape_bytes: 0,
            max_tape_bytes: budget / 4,
            workspace: Workspace::default(),
            logged: Vec::new(),
        };
        match tracer.whole(&inputs, &values, &wires) {
            Ok(mut sources) => {
                let (logged, pieces) = (sources.split_off(wires.len()), tracer.pieces);
                let tape = Tape::new(field, memory_bytes, inputs, pieces, sources, (log, logged));
                let is_right = tape.run(sample, watch)?.is_some_and(|wires| wires == expected);
                return Ok(is_right.then_some(tape));
            }
            Err(Stop::Obstacle) if tracer.learn() => {}
            Err(Stop::Obstacle | Stop::Irregular) => break,
            Err(stop) => return Err(stop),
        }
    }
    Ok(None)
}

impl Tracer<'_> {
    fn export(&mut self, name: &str, arguments: [u64; 3]) -> Result<(), Stop> {
        let function = *self.machine.module.exports.get(name).ok_or(Stop::Irregular)?;
        if self.call(function, arguments, 0)? { Ok(()) } else { Err(Stop::Irregular) }
    }

    /// Traces the circuit as the last piece. Returns where it stores each wire, and then each logged value.
    fn whole(
        &mut self,
        inputs: &[InputClass],
        values: &[zeroize::Zeroizing<Vec<Wide>>],
        wires: &[usize],
    ) -> Result<Vec<crate::tape::Source>, Stop> {
        self.export("init", [0; 3])?;
        for (input, values) in inputs.iter().zip(values) {
            for (index, &value) in (0..).zip(values.iter()) {
                self.cells.buffer =
                    Cell::Node(self.cells.scope().parameter(value, Range::of_bits(input.width)));
                self.export("setInputSignal", [input.hash >> 32, input.hash & 0xffff_ffff, index])?;
            }
        }
        let (mut sources, mut stored) = (Vec::with_capacity(wires.len()), Vec::new());
        for &cell in wires {
            sources.push(match self.cells.get(cell)? {
                Cell::Stored(source) => Some(source),
                value => self.cells.node(value).map(|id| stored.push(id)).map(|()| None)?,
            });
        }
        sources.extend(self.logged.iter().map(|_| None));
        stored.append(&mut self.logged);
        let scope = self.cells.scopes.pop().expect("the whole circuit has a scope");
        let mut own = self.compile(&scope, &[], &stored, false)?.1.into_iter();
        Ok(sources.into_iter().filter_map(|source| source.or_else(|| own.next())).collect())
    }

    /// Notes how to avoid the obstacle, and returns whether that is new.
    fn learn(&mut self) -> bool {
        let Symbolic { lessons, scopes, obstacle, .. } = &mut self.cells;
        let add = |set: &mut FxHashSet<u32>, items: &[u32]| {
            let before = set.len();
            set.extend(items);
            set.len() > before
        };
        match (obstacle, scopes.last()) {
            (Some(Obstacle::Effect), Some(scope)) => {
                add(&mut lessons.pinned_branches, &scope.branches)
            }
            (Some(Obstacle::Outside), _) => add(&mut lessons.inlined, &self.tracing),
            (Some(Obstacle::Forgotten | Obstacle::Failure), _) => {
                !std::mem::replace(&mut lessons.avoids_pieces, true)
            }
            _ => false,
        }
    }
}
