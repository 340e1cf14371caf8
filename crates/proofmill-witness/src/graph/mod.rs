//! The graph of operations that tracing leaves. Equal nodes are shared, and each is simplified as it is made.
//!
//! Every node has its value for the sample input, and perhaps a [`Range`]. A range holds for every input, even
//! one that fails a check, so no operation of a tape ever meets a value that its type can't hold.

mod arithmetic;
mod bits;
mod range;
mod tables;

use rustc_hash::FxHashMap;

pub(crate) use self::range::Range;
use self::tables::Table;
use crate::field::{Field, Operator, Wide};

/// A node's number. A node's inputs all come before it.
pub(crate) type Id = u32;

/// What a node computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// Its sample.
    Constant,
    Parameter(u32),
    /// The call with this number. Its results are the nodes that follow it.
    Call(u32),
    Result {
        call: Id,
    },
    Add(Id, Id),
    Sub(Id, Id),
    Mul(Id, Id),
    /// Zero for zero.
    Inverse(Id),
    /// Whether a node that has a range is negative.
    IsNegative(Id),
    IsNonZero(Id),
    /// A field of a residue's bits.
    Bits {
        of: Id,
        shift: u32,
        width: u32,
    },
    /// Bit a + 2b + 4c of the table, for the bits a, b and c.
    Lookup {
        table: u8,
        inputs: [Id; 3],
    },
    /// The second if the bit is 1, and otherwise the third.
    Select(Id, Id, Id),
    Other(Operator, Id, Id),
}

pub(crate) struct Node {
    pub(crate) kind: Kind,
    /// Its residue for the sample input.
    pub(crate) sample: Wide,
    pub(crate) range: Option<Range>,
    /// A simpler node that equals this one wherever the checks pass, or else this one.
    replacement: Id,
    table: Option<Box<Table>>,
}

pub(crate) struct Graph {
    pub(crate) field: &'static Field,
    pub(crate) nodes: Vec<Node>,
    /// The nodes that must be zero.
    pub(crate) checks: Vec<Id>,
    shared: FxHashMap<Kind, Id>,
    constants: FxHashMap<Wide, Id>,
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id as usize]
    }
}

impl Graph {
    /// The first two nodes.
    pub(crate) const FALSE: Id = 0;
    pub(crate) const TRUE: Id = 1;

    pub(crate) fn new(field: &'static Field) -> Self {
        let (shared, constants) = Default::default();
        let mut graph = Self { field, nodes: Vec::new(), checks: Vec::new(), shared, constants };
        assert_eq!([graph.word(0), graph.word(1)], [Self::FALSE, Self::TRUE]);
        graph
    }

    /// Adds a node that is shared with no other.
    pub(crate) fn push(&mut self, kind: Kind, sample: Wide, range: Option<Range>) -> Id {
        let id = self.nodes.len() as Id;
        self.nodes.push(Node { kind, sample, range, replacement: id, table: None });
        id
    }

    pub(crate) fn constant(&mut self, residue: Wide) -> Id {
        self.constants.get(&residue).copied().unwrap_or_else(|| {
            let value = self.field.signed(residue);
            let id = self.push(Kind::Constant, residue, Range::new(value, value));
            self.constants.insert(residue, id);
            id
        })
    }

    pub(crate) fn word(&mut self, word: i64) -> Id {
        self.constant(self.field.residue(word.into()))
    }

    /// A constant's residue.
    pub(crate) fn value(&self, id: Id) -> Option<Wide> {
        (self[id].kind == Kind::Constant).then_some(self[id].sample)
    }

    /// The simplest node that the checks so far show to be equal.
    pub(crate) fn resolve(&self, mut id: Id) -> Id {
        while self[id].replacement != id {
            id = self[id].replacement;
        }
        id
    }

    fn is_bit(&self, id: Id) -> bool {
        self[id].range.is_some_and(|range| range.is_within(Range::BIT))
    }

    /// The node's range, if that has no negative number.
    fn natural(&self, id: Id) -> Option<Range> {
        self[id].range.filter(|range| range.is_natural())
    }

    /// The node of this kind, which has this range.
    fn node(&mut self, kind: Kind, range: Option<Range>) -> Id {
        if let Some(&known) = self.shared.get(&kind) {
            return self.resolve(known);
        }
        let sample = self.evaluate(kind);
        debug_assert!(range.is_none_or(|range| {
            let value = self.field.signed(sample);
            Range { low: value, high: value }.is_within(range)
        }));
        let is_known = range.is_some_and(|range| range.low == range.high);
        let id = if is_known { self.constant(sample) } else { self.push(kind, sample, range) };
        self.shared.insert(kind, id);
        id
    }

    fn evaluate(&self, kind: Kind) -> Wide {
        let apply =
            |operator, a: Id, b: Id| self.field.apply(operator, self[a].sample, self[b].sample);
        match kind {
            Kind::Add(a, b) => apply(Operator::Add, a, b),
            Kind::Sub(a, b) => apply(Operator::Sub, a, b),
            Kind::Mul(a, b) => apply(Operator::Mul, a, b),
            Kind::Inverse(a) => apply(Operator::Div, Self::TRUE, a),
            Kind::IsNegative(a) => apply(Operator::Less, a, Self::FALSE),
            Kind::IsNonZero(a) => apply(Operator::NotEqual, a, Self::FALSE),
            Kind::Bits { of, shift, width } => (self[of].sample >> shift) & Wide::mask(width),
            Kind::Lookup { table, inputs } => {
                let [a, b, c] = inputs.map(|input| self[input].sample.0[0]);
                i64::from(table >> (a + 2 * b + 4 * c) & 1).into()
            }
            Kind::Select(bit, a, b) => self[if self[bit].sample.is_zero() { b } else { a }].sample,
            Kind::Other(operator, a, b) => apply(operator, a, b),
            Kind::Constant | Kind::Parameter(_) | Kind::Call(_) | Kind::Result { .. } => {
                unreachable!("these are pushed with their samples")
            }
        }
    }

    /// a ∘ b. A division by zero gives zero.
    pub(crate) fn apply(&mut self, operator: Operator, a: Id, b: Id) -> Id {
        if let (Some(a), Some(b)) = (self.value(a), self.value(b)) {
            return self.constant(self.field.apply(operator, a, b));
        }
        match operator {
            Operator::Add => self.add(a, b),
            Operator::Sub => self.sub(a, b),
            Operator::Mul => self.mul(a, b),
            Operator::Negate => self.sub(Self::FALSE, a),
            Operator::Div => {
                let inverse = self.inverse(b);
                self.mul(a, inverse)
            }
            Operator::Pow => self.power(a, b),
            Operator::NotEqual => {
                let difference = self.sub(a, b);
                self.is_non_zero(difference)
            }
            Operator::Less => self.is_less(a, b),
            Operator::Greater => self.is_less(b, a),
            Operator::Equal => self.opposite(Operator::NotEqual, a, b),
            Operator::LessOrEqual => self.opposite(Operator::Greater, a, b),
            Operator::GreaterOrEqual => self.opposite(Operator::Less, a, b),
            Operator::Not => self.opposite(Operator::NotEqual, a, Self::FALSE),
            Operator::And | Operator::Or => {
                let bits = [a, b].map(|operand| self.is_non_zero(operand));
                self.logic(operator, bits[0], bits[1])
            }
            _ => self.on_residues(operator, a, b),
        }
    }

    fn opposite(&mut self, operator: Operator, a: Id, b: Id) -> Id {
        let bit = self.apply(operator, a, b);
        self.not(bit)
    }

    /// Checks that a bit is 0. What that proves is used from here on.
    pub(crate) fn forbid(&mut self, bit: Id) {
        let bit = self.resolve(bit);
        if bit == Self::FALSE {
            return;
        }
        let Kind::IsNonZero(difference) = self[bit].kind else {
            self.checks.push(bit);
            self.negation_of(bit)
                .into_iter()
                .for_each(|opposite| self.replace(opposite, Self::TRUE));
            return self.replace(bit, Self::FALSE);
        };
        self.checks.push(difference);
        self.replace(bit, Self::FALSE);
        // Of two sides that are equal, the narrower can stand for both.
        if let Kind::Sub(a, b) = self[difference].kind {
            let [a, b] = [a, b].map(|side| self.resolve(side));
            let is_narrower = |a: Id, b: Id| match (self[a].range, self[b].range) {
                (Some(a), Some(b)) => a != b && a.is_within(b),
                (a, _) => a.is_some(),
            };
            if is_narrower(a, b) {
                self.replace(b, a);
            } else if is_narrower(b, a) {
                self.replace(a, b);
            }
        }
    }

    fn replace(&mut self, id: Id, by: Id) {
        if self.value(id).is_none() {
            self.nodes[id as usize].replacement = by;
        }
    }
}
