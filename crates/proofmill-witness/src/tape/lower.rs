//! From a graph's nodes to typed steps. Each node is computed in the cheapest form that its range allows, and
//! converted where another is wanted.

use std::ops::Range as Span;

use super::{
    Class, StoreSize,
    opcode::{DOT_LEN, OTHERS, Opcode},
};
use crate::{
    field::{Field, Wide},
    graph::{Graph, Id, Kind, Range},
};

/// A call of a piece.
pub(crate) struct Call {
    pub(crate) piece: u32,
    /// Where its part of the store starts, within the caller's.
    pub(crate) base: StoreSize,
    /// Each with its parameter's range.
    pub(crate) arguments: Vec<(Id, Option<Range>)>,
    /// Whether it failed, and then its results.
    pub(crate) results: Vec<Id>,
    pub(crate) has_tail: bool,
}

/// What a piece is to do.
pub(crate) struct Outline<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) parameters: &'a [Id],
    pub(crate) calls: &'a [Call],
    pub(crate) results: &'a [Id],
    /// The nodes that are wires.
    pub(crate) stored: &'a [Id],
    /// What its calls have taken.
    pub(crate) store: StoreSize,
    pub(crate) has_tail: bool,
}

/// A number for each thing that a step computes.
pub(super) type Value = u32;
const NONE: Value = Value::MAX;

#[derive(Clone)]
pub(super) struct Step {
    pub(super) opcode: Opcode,
    pub(super) immediates: Vec<u32>,
    pub(super) inputs: Vec<Value>,
    pub(super) outputs: Span<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Word,
    /// A wide integer in two's complement.
    Signed,
    Residue,
    Montgomery,
}

impl Form {
    /// The form in which a value is passed to a piece, or back.
    fn of(range: Option<Range>) -> Self {
        range.map_or(Self::Residue, |range| if range.is_word() { Self::Word } else { Self::Signed })
    }
}

/// A residue as a piece takes it, for a parameter with this range.
pub(crate) fn to_slot(field: &Field, residue: Wide, range: Option<Range>) -> Wide {
    if range.is_some() { field.signed(residue) } else { residue }
}

/// The residue of a piece's result with this range.
pub(crate) fn from_slot(field: &Field, slot: Wide, range: Option<Range>) -> Wide {
    if range.is_some() { field.residue(slot) } else { slot }
}

/// A piece's steps, in an order in which each follows those that compute its inputs.
#[derive(Default)]
pub(super) struct Steps {
    pub(super) steps: Vec<Step>,
    pub(super) classes: Vec<Class>,
    pub(super) parameters: Vec<Value>,
    pub(super) results: Vec<Value>,
    pub(super) stored: Vec<Value>,
    /// The steps that are needed for their own sake: checks, and calls that have a tail.
    pub(super) effects: Vec<usize>,
}

struct Lowering<'a> {
    graph: &'a Graph,
    out: Steps,
    /// Each node's value in each form, and the form that it was computed in.
    values: Vec<([Value; 4], Form)>,
    /// How many live nodes use each node, and whether one of them isn't a sum of words.
    uses: Vec<(u32, bool)>,
    words: rustc_hash::FxHashMap<i64, Value>,
}

fn inputs(kind: Kind, calls: &[Call]) -> Vec<Id> {
    match kind {
        Kind::Constant | Kind::Parameter(_) => vec![],
        Kind::Call(call) => calls[call as usize].arguments.iter().map(|&(id, _)| id).collect(),
        Kind::Result { call: a }
        | Kind::Inverse(a)
        | Kind::IsNegative(a)
        | Kind::IsNonZero(a)
        | Kind::Bits { of: a, .. } => vec![a],
        Kind::Add(a, b) | Kind::Sub(a, b) | Kind::Mul(a, b) | Kind::Other(_, a, b) => vec![a, b],
        Kind::Lookup { inputs, .. } => inputs.into(),
        Kind::Select(bit, a, b) => vec![bit, a, b],
    }
}

pub(super) fn lower(outline: &Outline<'_>) -> Steps {
    let &Outline { graph, parameters, calls, results, stored, .. } = outline;
    let (len, words) = (graph.nodes.len(), Default::default());
    let (values, uses) = (vec![([NONE; 4], Form::Word); len], vec![(0, false); len]);
    let mut this = Lowering { graph, out: Steps::default(), values, uses, words };
    let with_tails = calls.iter().filter(|call| call.has_tail).map(|call| &call.results[0]);
    for &root in results.iter().chain(stored).chain(&graph.checks).chain(with_tails) {
        this.uses[root as usize] = (2, true);
    }
    for id in (0..len as Id).rev() {
        if this.uses[id as usize].0 > 0 {
            let is_sum = this.is_word_sum(id);
            for input in inputs(graph[id].kind, calls) {
                let (count, is_shown) = &mut this.uses[input as usize];
                (*count, *is_shown) = (*count + 1, *is_shown || !is_sum);
            }
        }
    }
    this.out.parameters = parameters.iter().map(|&id| this.receive(id)).collect();
    for id in 0..len as Id {
        match graph[id].kind {
            _ if this.uses[id as usize].0 == 0 || this.is_absorbed(id) => {}
            Kind::Call(call) => this.call(&calls[call as usize]),
            _ => this.compute(id),
        }
    }
    for &id in &graph.checks {
        let (opcode, value) = this.for_zero_test(id, [Opcode::CheckWord, Opcode::CheckWide]);
        this.out.effects.push(this.out.steps.len());
        this.out.steps.push(Step {
            opcode,
            immediates: Vec::new(),
            inputs: vec![value],
            outputs: 0..0,
        });
    }
    this.out.results = results.iter().map(|&id| this.get(id, Form::of(graph[id].range))).collect();
    let is_limb =
        |id: Id| graph[id].range.is_some_and(|range| range.is_natural() && range.bits() <= 64);
    this.out.stored = stored
        .iter()
        .map(|&id| this.get(id, if is_limb(id) { Form::Word } else { Form::Residue }))
        .collect();
    this.out
}

impl Lowering<'_> {
    fn form(&self, id: Id) -> Form {
        Form::of(self.graph[id].range)
    }

    fn is_natural(&self, id: Id) -> bool {
        self.graph[id].range.is_some_and(Range::is_natural)
    }

    fn is_bit(&self, id: Id) -> bool {
        self.graph[id].range.is_some_and(|range| range.is_within(Range::BIT))
    }

    fn is_word_sum(&self, id: Id) -> bool {
        matches!(self.graph[id].kind, Kind::Add(..) | Kind::Sub(..)) && self.form(id) == Form::Word
    }

    /// Whether it is a sum of words that only one larger sum uses.
    fn is_absorbed(&self, id: Id) -> bool {
        self.is_word_sum(id) && self.uses[id as usize] == (1, false)
    }

    fn value(&mut self, class: Class) -> Value {
        self.out.classes.push(class);
        self.out.classes.len() as Value - 1
    }

    fn emit(&mut self, opcode: Opcode, immediates: &[u32], inputs: &[Value], form: Form) -> Value {
        let value = self.value(if form == Form::Word { Class::Word } else { Class::Wide });
        self.out.steps.push(Step {
            opcode,
            immediates: immediates.into(),
            inputs: inputs.into(),
            outputs: value..value + 1,
        });
        value
    }

    fn keep(&mut self, id: Id, form: Form, value: Value) -> Value {
        self.values[id as usize].0[form as usize] = value;
        if form == Form::Word && self.is_bit(id) {
            self.out.classes[value as usize] = Class::Bit;
        }
        value
    }

    /// A value for a parameter, or for a call's result.
    fn receive(&mut self, id: Id) -> Value {
        let form = self.form(id);
        self.values[id as usize].1 = form;
        let value = self.value(if form == Form::Word { Class::Word } else { Class::Wide });
        self.keep(id, form, value)
    }

    fn word(&mut self, word: i64) -> Value {
        self.words.get(&word).copied().unwrap_or_else(|| {
            let value = self.emit(
                Opcode::WordConstant,
                &[word as u32, (word >> 32) as u32],
                &[],
                Form::Word,
            );
            self.words.insert(word, value);
            value
        })
    }

    fn constant(&mut self, residue: Wide, form: Form) -> Value {
        let field = self.graph.field;
        let Wide(limbs) = match form {
            Form::Word => return self.word(field.signed(residue).0[0] as i64),
            Form::Signed => field.signed(residue),
            Form::Residue => residue,
            Form::Montgomery => field.to_montgomery(residue),
        };
        self.emit(
            Opcode::WideConstant,
            limbs.map(|limb| [limb as u32, (limb >> 32) as u32]).as_flattened(),
            &[],
            form,
        )
    }

    /// A node's value in some form. The word of a node that doesn't fit one is its low 64 bits.
    fn get(&mut self, id: Id, form: Form) -> Value {
        let (known, own) = self.values[id as usize];
        if known[form as usize] != NONE {
            return known[form as usize];
        } else if let Some(residue) = self.graph.value(id) {
            let value = self.constant(residue, form);
            return self.keep(id, form, value);
        }
        let (opcode, from) = match (form, own) {
            (Form::Word, _) => (Opcode::Truncate, Form::Signed),
            (Form::Signed, Form::Word) => (Opcode::Widen, Form::Word),
            (Form::Signed, _) => (Opcode::Center, Form::Residue),
            (Form::Residue, Form::Montgomery) => (Opcode::FromMontgomery, Form::Montgomery),
            (Form::Residue, _) => (Opcode::Reduce, Form::Signed),
            (Form::Montgomery, _) => (Opcode::ToMontgomery, Form::Residue),
        };
        let mut value = self.get(id, from);
        if !(matches!(opcode, Opcode::Center | Opcode::Reduce) && self.is_natural(id)) {
            value = self.emit(opcode, &[], &[value], form);
        }
        self.keep(id, form, value)
    }

    /// A node's value in a form that shows whether it is zero, and the opcode for a word or for a wide integer.
    fn for_zero_test(&mut self, id: Id, [for_word, for_wide]: [Opcode; 2]) -> (Opcode, Value) {
        let form =
            if self.graph.value(id).is_some() { self.form(id) } else { self.values[id as usize].1 };
        (if form == Form::Word { for_word } else { for_wide }, self.get(id, form))
    }

    fn call(&mut self, call: &Call) {
        let inputs =
            call.arguments.iter().map(|&(id, range)| self.get(id, Form::of(range))).collect();
        let first = self.out.classes.len() as Value;
        let outputs = first..call.results.iter().fold(first, |_, &id| self.receive(id) + 1);
        self.out.effects.extend(call.has_tail.then_some(self.out.steps.len()));
        let immediates = vec![call.piece, call.base.bits, call.base.limbs];
        self.out.steps.push(Step { opcode: Opcode::Call, immediates, inputs, outputs });
    }

    /// Sums and selections work in either form of a field element, so they follow their operands.
    fn linear_form(&self, id: Id, operands: [Id; 2]) -> Form {
        let is_montgomery =
            operands.iter().any(|&operand| self.values[operand as usize].1 == Form::Montgomery);
        if self.graph[id].range.is_none() && is_montgomery {
            Form::Montgomery
        } else {
            self.form(id)
        }
    }

    fn step(
        &mut self,
        opcode: Opcode,
        immediates: &[u32],
        operands: &[Id],
        [from, to]: [Form; 2],
    ) -> (Value, Form) {
        let inputs = Vec::from_iter(operands.iter().map(|&operand| self.get(operand, from)));
        (self.emit(opcode, immediates, &inputs, to), to)
    }

    fn select(&mut self, id: Id, bit: Id, [a, b]: [Id; 2]) -> (Value, Form) {
        let form = self.linear_form(id, [a, b]);
        let inputs = [self.get(bit, Form::Word), self.get(a, form), self.get(b, form)];
        (
            self.emit(
                if form == Form::Word { Opcode::WordSelect } else { Opcode::WideSelect },
                &[],
                &inputs,
                form,
            ),
            form,
        )
    }

    fn compute(&mut self, id: Id) {
        use Form::{Montgomery, Residue, Signed, Word};
        let (kind, form) = (self.graph[id].kind, self.form(id));
        let is_limb = |this: &Self, id| this.form(id) == Word && this.is_natural(id);
        let (value, form) = match kind {
            Kind::Constant | Kind::Parameter(_) | Kind::Call(_) | Kind::Result { .. } => return,
            Kind::Add(..) | Kind::Sub(..) | Kind::Mul(..) if form == Word => {
                (self.dot_product(id), Word)
            }
            Kind::Add(a, b) | Kind::Sub(a, b) => {
                let form = self.linear_form(id, [a, b]);
                let opcodes = if form == Signed {
                    [Opcode::WideAdd, Opcode::WideSub]
                } else {
                    [Opcode::FieldAdd, Opcode::FieldSub]
                };
                self.step(
                    opcodes[usize::from(matches!(kind, Kind::Sub(..)))],
                    &[],
                    &[a, b],
                    [form; 2],
                )
            }
            Kind::Mul(bit, other) if self.is_bit(bit) => {
                self.select(id, bit, [other, Graph::FALSE])
            }
            Kind::Mul(other, bit) if self.is_bit(bit) => {
                self.select(id, bit, [other, Graph::FALSE])
            }
            Kind::Mul(a, b) if form == Signed => {
                self.step(Opcode::WideMul, &[], &[a, b], [Signed; 2])
            }
            Kind::Mul(a, b) => self.step(Opcode::FieldMul, &[], &[a, b], [Montgomery; 2]),
            Kind::Inverse(a) if self.form(a) == Word => {
                self.step(Opcode::WordInvert, &[], &[a], [Word, Residue])
            }
            Kind::Inverse(a) => self.step(Opcode::FieldInvert, &[], &[a], [Montgomery; 2]),
            Kind::IsNegative(a) if self.form(a) == Word => {
                self.step(Opcode::WordBits, &[63, 1], &[a], [Word; 2])
            }
            Kind::IsNegative(a) => {
                self.step(Opcode::WideBitsToWord, &[255, 1], &[a], [Signed, Word])
            }
            Kind::IsNonZero(a) => {
                let (opcode, value) =
                    self.for_zero_test(a, [Opcode::WordIsNonZero, Opcode::WideIsNonZero]);
                (self.emit(opcode, &[], &[value], Word), Word)
            }
            Kind::Bits { of, shift, width } if is_limb(self, of) => {
                self.step(Opcode::WordBits, &[shift, width], &[of], [Word; 2])
            }
            Kind::Bits { of, shift, width } if form == Word => {
                self.step(Opcode::WideBitsToWord, &[shift, width], &[of], [Residue, Word])
            }
            Kind::Bits { of, shift, width } => {
                self.step(Opcode::WideBits, &[shift, width], &[of], [Residue; 2])
            }
            Kind::Lookup { table, inputs } => {
                self.step(Opcode::Lookup, &[table.into()], &inputs, [Word; 2])
            }
            Kind::Select(bit, a, b) => self.select(id, bit, [a, b]),
            Kind::Other(operator, a, b) => {
                let index = OTHERS
                    .iter()
                    .position(|&known| known == operator)
                    .expect("the graph has no other");
                let are_words = [id, a, b].into_iter().all(|id| is_limb(self, id));
                let (opcode, form) = if are_words {
                    (Opcode::WordOther, Word)
                } else {
                    (Opcode::WideOther, Residue)
                };
                self.step(opcode, &[index as u32], &[a, b], [form; 2])
            }
        };
        self.values[id as usize].1 = form;
        self.keep(id, form, value);
    }

    /// A sum of words, with the sums and products that only it uses, as one dot product modulo 2^64.
    fn dot_product(&mut self, root: Id) -> Value {
        let (graph, mut pending) = (self.graph, vec![(root, 1i64)]);
        let word = |id| graph.value(id).map(|residue| graph.field.signed(residue).0[0] as i64);
        let (mut addend, mut first, mut products) = (0i64, None, Vec::new());
        while let Some((id, sign)) = pending.pop() {
            let (is_open, is_word) =
                (id == root || self.is_absorbed(id), self.form(id) == Form::Word);
            let (a, b) = match graph[id].kind {
                Kind::Add(a, b) | Kind::Sub(a, b) if is_open => {
                    pending.extend([
                        (b, if graph[id].kind == Kind::Sub(a, b) { -sign } else { sign }),
                        (a, sign),
                    ]);
                    continue;
                }
                Kind::Constant => {
                    addend = addend.wrapping_add(word(id).unwrap_or(0).wrapping_mul(sign));
                    continue;
                }
                Kind::Mul(a, b) if is_word && let Some(factor) = word(a) => {
                    (b, self.word(factor.wrapping_mul(sign)))
                }
                Kind::Mul(a, b) if is_word && let Some(factor) = word(b) => {
                    (a, self.word(factor.wrapping_mul(sign)))
                }
                Kind::Mul(a, b)
                    if id == root || (is_word && sign == 1 && self.uses[id as usize].0 == 1) =>
                {
                    (a, self.get(b, Form::Word))
                }
                _ if sign == 1 && first.is_none() => {
                    first = Some(self.get(id, Form::Word));
                    continue;
                }
                _ => (id, self.word(sign)),
            };
            products.push([self.get(a, Form::Word), b]);
        }
        if addend != 0 && first.is_some() || products.is_empty() {
            products.push([self.word(addend), self.word(first.is_some().into())]);
        }
        let (blocks, rest) = products.as_chunks::<DOT_LEN>();
        let sum = first.unwrap_or_else(|| self.word(addend));
        let sum = blocks.iter().fold(sum, |sum, block| {
            self.emit(Opcode::Dot, &[], &[&[sum], block.as_flattened()].concat(), Form::Word)
        });
        rest.iter()
            .fold(sum, |sum, &[a, b]| self.emit(Opcode::MulAdd, &[], &[a, b, sum], Form::Word))
    }
}
