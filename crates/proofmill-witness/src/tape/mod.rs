//! The tape that tracing leaves: straight-line code, typed by its values' ranges, in reusable *pieces*.
//!
//! A piece's *head* computes what its caller needs. A template's piece also has a *tail*, which computes its
//! other wires and its checks. Nothing waits for a tail, so tails run last and on all cores. Wires go to a
//! *store*, in which each call of a piece has its own part, and are gathered from there into a packed witness.
//!
//! A tape never reports an error. If any check or guard fails, a lower tier runs the input.

mod file;
mod lower;
mod opcode;
mod run;
mod schedule;
mod split;
mod words;

use proofmill_cpu::{GROUP_LEN, PackedIntegers};
use zeroize::Zeroizing;

pub(crate) use self::{
    lower::{Call, Outline, from_slot, to_slot},
    run::{Workspace, evaluate},
    split::compile,
};
use self::{run::Store, words::Words};
use crate::{
    Input, Wires,
    field::{Field, Wide},
    graph::Range,
    host::{Item, Stop, Transcript, names},
    watch::Watch,
};

/// A piece calls only earlier ones, so this also bounds the depth of calls.
pub(crate) const MAX_PIECES: usize = 1 << 10;

/// How a value is kept, in a store and in the witness.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Bit,
    Word,
    Wide,
}

/// A value's place in a store: its class in the top two bits, and its index among the bits or the limbs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Source(u32);

impl Source {
    const INDEX_BITS: u32 = 30;

    fn class(self) -> Class {
        [Class::Bit, Class::Word, Class::Wide, Class::Wide][(self.0 >> Self::INDEX_BITS) as usize]
    }

    fn index(self) -> u32 {
        self.0 & ((1 << Self::INDEX_BITS) - 1)
    }

    /// The same place, for a piece whose part of the store starts after `base`.
    pub(crate) fn moved(self, base: StoreSize) -> Self {
        Self(self.0 + if self.class() == Class::Bit { base.bits } else { base.limbs })
    }
}

/// The size of a store, or of its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct StoreSize {
    bits: u32,
    limbs: u32,
}

impl StoreSize {
    /// `None` if a [`Source`] couldn't address it.
    pub(crate) fn plus(self, other: Self) -> Option<Self> {
        let add = |a: u32, b| a.checked_add(b).filter(|sum| sum >> Source::INDEX_BITS == 0);
        Some(Self { bits: add(self.bits, other.bits)?, limbs: add(self.limbs, other.limbs)? })
    }

    /// Makes room for one more value.
    fn take(&mut self, class: Class) -> Option<Source> {
        let (index, bits, limbs) = match class {
            Class::Bit => (self.bits, 1, 0),
            Class::Word => (self.limbs, 0, 1),
            Class::Wide => (self.limbs, 0, 4),
        };
        *self = self.plus(Self { bits, limbs })?;
        Some(Source((class as u32) << Source::INDEX_BITS | index))
    }

    fn bytes(self) -> usize {
        self.bits as usize + 8 * self.limbs as usize
    }
}

/// Straight-line code over a frame of slots, which are signed words or 256-bit integers.
#[derive(Default)]
struct Program {
    /// Runs of instructions with one [`Opcode`](opcode::Opcode).
    code: Words,
    /// The numbers of word slots and of wide ones.
    slots: [u32; 2],
    /// Slots, with [`WIDE_SLOT`](opcode::WIDE_SLOT) set in the wide ones.
    parameters: Vec<u32>,
    results: Vec<u32>,
}

pub(crate) struct Piece {
    head: Program,
    tail: Program,
    /// The store that one call takes, with its own calls.
    pub(crate) store: StoreSize,
}

impl Piece {
    pub(crate) fn bytes(&self) -> usize {
        4 * (self.head.code.len() + self.tail.code.len())
    }
}

/// What a tape requires of one input signal.
#[derive(Clone, Copy)]
pub(crate) struct InputClass {
    pub(crate) hash: u64,
    pub(crate) count: u32,
    /// The most bits that a value's residue may have.
    pub(crate) width: u32,
}

pub(crate) struct Tape {
    field: &'static Field,
    /// What the module took for the sample. Under a lower limit, the module must be left to fail.
    memory_bytes: usize,
    pub(crate) inputs: Vec<InputClass>,
    /// The last is the whole circuit, whose parameters are the inputs' values.
    pieces: Vec<Piece>,
    /// Each wire's [`Source`].
    wires: Words,
    /// How many limbs the packed witness has.
    limbs: usize,
    log: Vec<Item>,
    logged: Vec<Source>,
    workspace: Workspace,
}

impl Tape {
    pub(crate) fn new(
        field: &'static Field,
        memory_bytes: usize,
        inputs: Vec<InputClass>,
        pieces: Vec<Piece>,
        wires: Vec<Source>,
        log: (Vec<Item>, Vec<Source>),
    ) -> Self {
        let wires = Vec::from_iter(wires.into_iter().map(|source| source.0)).into();
        Self::from_parts(field, memory_bytes, inputs, pieces, wires, log)
    }

    fn from_parts(
        field: &'static Field,
        memory_bytes: usize,
        inputs: Vec<InputClass>,
        pieces: Vec<Piece>,
        wires: Words,
        (log, logged): (Vec<Item>, Vec<Source>),
    ) -> Self {
        let limbs = wires.iter().map(|&source| [0, 1, 4][Source(source).class() as usize]).sum();
        Self {
            field,
            memory_bytes,
            inputs,
            pieces,
            wires,
            limbs,
            log,
            logged,
            workspace: Workspace::default(),
        }
    }

    /// Its size in memory, and about its size in a file.
    pub(crate) fn bytes(&self) -> usize {
        self.pieces.iter().map(Piece::bytes).sum::<usize>() + 4 * self.wires.len()
    }

    /// The input's values in the tape's order, if they have the classes that it requires.
    fn arguments(&self, input: &Input) -> Option<Zeroizing<Vec<Wide>>> {
        let given = input.signals.iter().filter(|signal| signal.count() > 0);
        let mut given = Vec::from_iter(given.map(|signal| (names::hash(signal.name()), signal)));
        given.sort_unstable_by_key(|&(hash, _)| hash);
        let total: usize = given.iter().map(|(_, signal)| signal.count()).sum();
        let required: usize = self.inputs.iter().map(|class| class.count as usize).sum();
        // A value takes far more memory here than in its file, so an oversized input must not be converted.
        if (given.len(), total) != (self.inputs.len(), required) {
            return None;
        }
        let mut arguments = Zeroizing::new(Vec::with_capacity(total));
        for &InputClass { hash, count, width } in &self.inputs {
            let (_, signal) = given[given.binary_search_by_key(&hash, |&(hash, _)| hash).ok()?];
            let values = Input::residues(signal, self.field.curve);
            let fits =
                values.len() == count as usize && values.iter().all(|value| value.bits() <= width);
            fits.then(|| {
                arguments.extend(
                    values.iter().map(|&value| to_slot(self.field, value, Range::of_bits(width))),
                )
            })?;
        }
        Some(arguments)
    }

    /// Computes a witness and logs what the module would, unless the input needs a lower tier.
    pub(crate) fn run(&self, input: &Input, watch: &Watch) -> Result<Option<Wires>, Stop> {
        let Some(arguments) =
            self.arguments(input).filter(|_| self.memory_bytes <= watch.limits.memory)
        else {
            return Ok(None);
        };
        run::with_store(
            self.field,
            &self.pieces,
            &arguments,
            &self.workspace,
            watch,
            |store, _, has_passed| {
                let wires = has_passed.then(|| self.gather(store)).transpose()?;
                let wires = wires.and_then(|packed| Wires::from_packed(self.field.curve, packed));
                Ok(wires.inspect(|_| self.replay_log(store, watch)))
            },
        )
    }

    fn gather(&self, store: &Store) -> Result<PackedIntegers, Stop> {
        let mut packed = PackedIntegers::with_capacity(self.wires.len(), self.limbs)?;
        for group in self.wires.chunks(GROUP_LEN) {
            if group.len() == GROUP_LEN
                && Source(group.iter().fold(0, |all, source| all | source)).class() == Class::Bit
            {
                packed.push_group(
                    group
                        .iter()
                        .rev()
                        .fold(0, |bits, &source| 2 * bits + store.bit(source as usize)),
                );
                continue;
            }
            for source in group.iter().copied().map(Source) {
                let index = source.index() as usize;
                match source.class() {
                    Class::Bit => packed.push_bit(store.bit(index) == 1),
                    Class::Word => packed.push_word(store.limb(index)),
                    Class::Wide => packed.push_wide(store.wide(index).0),
                }
            }
        }
        Ok(packed)
    }

    fn replay_log(&self, store: &Store, watch: &Watch) {
        let (mut transcript, mut values) = (Transcript::new(watch.clone()), self.logged.iter());
        for item in &self.log {
            match item {
                Item::Text(text) => transcript.log_text(text),
                Item::Value => transcript
                    .log_value(values.next().map_or(Wide::ZERO, |&source| store.get(source))),
            }
        }
    }
}
