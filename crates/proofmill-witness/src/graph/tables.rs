//! Truth tables, which turn arithmetic on bits into look-ups.
//!
//! Circuits write XOR, majority and choice as polynomials. So a node that depends on at most three bits keeps
//! its value for each of their eight settings, and one whose values are all 0 or 1 becomes a single look-up.
//! Finding those three bits is the search for a cut, as in mapping logic to an FPGA's look-up tables.

use super::{Graph, Id, Kind, Range};
use crate::field::Operator;

/// The search for a cut opens at most this many look-ups, and gives up at a wider frontier than this.
const MAX_OPENED: usize = 4;
const MAX_FRONTIER: usize = 5;

/// A node's value for each setting of three bits. Bits that aren't needed are [`Graph::FALSE`].
#[derive(Clone, Copy)]
pub(super) struct Table {
    inputs: [Id; 3],
    values: [i64; 8],
}

impl Table {
    fn is_boolean(&self) -> bool {
        self.values.iter().all(|value| matches!(value, 0 | 1))
    }

    fn width(&self) -> usize {
        self.inputs.iter().filter(|&&input| input != Graph::FALSE).count()
    }

    /// The same function, of only the bits that it depends on.
    fn reduced(self) -> Self {
        let matters =
            |&place: &usize| (0..8).any(|row| self.values[row] != self.values[row ^ 1 << place]);
        let places = Vec::from_iter((0..3).filter(matters));
        let old_row = |row: usize| {
            places.iter().enumerate().map(|(new, old)| (row >> new & 1) << old).sum::<usize>()
        };
        Self {
            inputs: std::array::from_fn(|new| {
                places.get(new).map_or(Graph::FALSE, |&old| self.inputs[old])
            }),
            values: std::array::from_fn(|row| self.values[old_row(row)]),
        }
    }
}

impl Graph {
    /// The bit that this one negates, if it is made so.
    pub(super) fn negation_of(&self, id: Id) -> Option<Id> {
        match self[id].kind {
            Kind::Lookup { table: 0x55, inputs: [bit, ..] } => Some(bit),
            _ => None,
        }
    }

    pub(crate) fn not(&mut self, bit: Id) -> Id {
        self.logic(Operator::Not, bit, bit)
    }

    /// A logical operator, on bits.
    pub(crate) fn logic(&mut self, operator: Operator, a: Id, b: Id) -> Id {
        let table = self.find_table([a, b, b], |[a, b, _]| operator.on_words(a, b));
        self.lookup(table.expect("two bits have a table"))
    }

    /// A node as a function of bits. A look-up counts as a bit of its own, unless it only negates one.
    fn table(&self, id: Id) -> Option<Table> {
        let (inputs, values) = match self[id].kind {
            Kind::Constant => (Self::FALSE, [self[id].range?.low.to_word()?; 8]),
            _ if self.is_bit(id) => match self.negation_of(id) {
                Some(bit) => (bit, [1, 0, 1, 0, 1, 0, 1, 0]),
                None => (id, [0, 1, 0, 1, 0, 1, 0, 1]),
            },
            _ => return self[id].table.as_deref().copied(),
        };
        Some(Table { inputs: [inputs, Self::FALSE, Self::FALSE], values })
    }

    /// The row of a table that the bits of a cut select. Every path from its inputs passes through the cut.
    fn row(&self, inputs: [Id; 3], cut: &[Id], setting: usize) -> usize {
        let bit = |id| match (cut.iter().position(|&member| member == id), self[id].kind) {
            (Some(place), _) => setting >> place & 1,
            (None, Kind::Lookup { table, inputs }) => {
                usize::from(table) >> self.row(inputs, cut, setting) & 1
            }
            _ => 0,
        };
        bit(inputs[0]) + 2 * bit(inputs[1]) + 4 * bit(inputs[2])
    }

    /// The table of a function of three nodes. If its values aren't bits, the latest look-up among its inputs is
    /// replaced by that one's own inputs, since those may rule out the settings that give the other values.
    fn find_table(
        &self,
        operands: [Id; 3],
        function: impl Fn([i64; 3]) -> Option<i64>,
    ) -> Option<Table> {
        let tables = [self.table(operands[0])?, self.table(operands[1])?, self.table(operands[2])?];
        let (mut cut, mut best) =
            (Vec::from_iter(tables.iter().flat_map(|table| table.inputs)), None::<Table>);
        for _ in 0..=MAX_OPENED {
            cut.retain(|&id| id != Self::FALSE);
            cut.sort_unstable();
            cut.dedup();
            if cut.len() <= 3 {
                let mut values = [0; 8];
                for (setting, value) in values.iter_mut().enumerate() {
                    *value = function(
                        tables.map(|table| table.values[self.row(table.inputs, &cut, setting)]),
                    )?;
                }
                let inputs =
                    std::array::from_fn(|place| cut.get(place).copied().unwrap_or(Self::FALSE));
                let table = Table { inputs, values }.reduced();
                if table.is_boolean() || table.width() <= 1 {
                    return Some(table);
                }
                best = best.filter(|best| best.width() <= table.width()).or(Some(table));
            }
            let opened =
                cut.iter().enumerate().rev().find_map(|(place, &id)| match self[id].kind {
                    Kind::Lookup { inputs, .. } if cut.len() <= MAX_FRONTIER => {
                        Some((place, inputs))
                    }
                    _ => None,
                });
            let Some((place, inputs)) = opened else { break };
            cut.splice(place..=place, inputs);
        }
        best
    }

    /// The bit with a table whose values are bits.
    fn lookup(&mut self, Table { inputs, values }: Table) -> Id {
        match values.iter().rev().fold(0, |table, &value| table << 1 | value as u8) {
            0x00 => Self::FALSE,
            0xff => Self::TRUE,
            0xaa => self.resolve(inputs[0]),
            table => self.node(Kind::Lookup { table, inputs }, Some(Range::BIT)),
        }
    }

    /// The node of a kind, which is this function of three operands. It is a look-up if it can be.
    pub(super) fn tabulated(
        &mut self,
        kind: Kind,
        range: Option<Range>,
        operands: [Id; 3],
        function: impl Fn([i64; 3]) -> Option<i64>,
    ) -> Id {
        let Some(table) = self.find_table(operands, function) else {
            return self.node(kind, range);
        };
        if table.is_boolean() {
            return self.lookup(table);
        }
        let (low, high) = table
            .values
            .iter()
            .fold((i64::MAX, i64::MIN), |(low, high), &v| (low.min(v), high.max(v)));
        let (first_new, id) =
            (self.nodes.len() as Id, self.node(kind, Range::new(low.into(), high.into())));
        if id >= first_new {
            self.nodes[id as usize].table = Some(table.into());
        }
        id
    }
}
