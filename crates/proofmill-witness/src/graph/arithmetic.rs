//! Sums, products, comparisons and selections.

use super::{
    Graph, Id, Kind,
    range::{Range, max, min},
};
use crate::field::{Operator, Wide};

/// Two sums are compared by opening at most this many of their additions.
const MAX_OPENED: usize = 16;

impl Graph {
    fn ranges(&self, a: Id, b: Id) -> Option<(Range, Range)> {
        self[a].range.zip(self[b].range)
    }

    pub(super) fn add(&mut self, a: Id, b: Id) -> Id {
        if a == Self::FALSE || b == Self::FALSE {
            return a.max(b);
        } else if let Some(joined) = self.join_fields(a, b).or_else(|| self.join_fields(b, a)) {
            return joined;
        }
        let range = self.ranges(a, b).and_then(|(a, b)| a.plus(b));
        self.tabulated(Kind::Add(a.min(b), a.max(b)), range, [a, b, b], |[a, b, _]| {
            a.checked_add(b)
        })
    }

    pub(super) fn sub(&mut self, a: Id, b: Id) -> Id {
        if b == Self::FALSE || a == b {
            return if a == b { Self::FALSE } else { a };
        }
        let range = self.ranges(a, b).and_then(|(a, b)| a.plus(b.negated()));
        self.tabulated(Kind::Sub(a, b), range, [a, b, b], |[a, b, _]| a.checked_sub(b))
    }

    pub(super) fn mul(&mut self, a: Id, b: Id) -> Id {
        match (a.min(b), a.max(b)) {
            (Self::FALSE, _) => Self::FALSE,
            (Self::TRUE, other) => other,
            (a, b) => self.cancel(a, b).or_else(|| self.cancel(b, a)).unwrap_or_else(|| {
                let range = self.ranges(a, b).and_then(|(a, b)| a.times(b));
                self.tabulated(Kind::Mul(a, b), range, [a, b, b], |[a, b, _]| a.checked_mul(b))
            }),
        }
    }

    /// The products in circomlib's `IsZero`: ±x·(1/x) is ±(x ≠ 0), and x·(x = 0) is 0.
    fn cancel(&mut self, a: Id, b: Id) -> Option<Id> {
        match self[b].kind {
            Kind::Inverse(x) if a == x => Some(self.is_non_zero(x)),
            Kind::Inverse(x) if self[a].kind == Kind::Sub(Self::FALSE, x) => {
                let bit = self.is_non_zero(x);
                Some(self.sub(Self::FALSE, bit))
            }
            _ => (self[self.negation_of(b)?].kind == Kind::IsNonZero(a)).then_some(Self::FALSE),
        }
    }

    pub(super) fn inverse(&mut self, a: Id) -> Id {
        match self.value(a) {
            Some(value) => self.constant(self.field.apply(Operator::Div, Wide::ONE, value)),
            None if self.is_bit(a) => a,
            None => self.node(Kind::Inverse(a), None),
        }
    }

    pub(super) fn power(&mut self, base: Id, exponent: Id) -> Id {
        let Some(exponent) = self.value(exponent) else {
            return self.node(Kind::Other(Operator::Pow, base, exponent), None);
        };
        (0..exponent.bits()).rev().fold(Self::TRUE, |power, bit| {
            let square = self.mul(power, power);
            if exponent.word_at(bit) & 1 == 1 { self.mul(square, base) } else { square }
        })
    }

    pub(crate) fn is_non_zero(&mut self, a: Id) -> Id {
        let excludes_zero = |range| !Range { low: Wide::ZERO, high: Wide::ZERO }.is_within(range);
        if self.is_bit(a) {
            return a;
        } else if self.value(a).is_some() || self[a].range.is_some_and(excludes_zero) {
            return Self::TRUE;
        }
        self.tabulated(Kind::IsNonZero(a), Some(Range::BIT), [a; 3], |[a, ..]| {
            Some((a != 0).into())
        })
    }

    pub(super) fn is_less(&mut self, a: Id, b: Id) -> Id {
        let difference = self.ranges(a, b).map(|_| self.sub(a, b));
        match difference.and_then(|difference| Some((difference, self[difference].range?))) {
            Some((_, range)) if range.is_natural() => Self::FALSE,
            Some((_, range)) if range.high.is_negative() => Self::TRUE,
            Some((d, _)) => {
                self.tabulated(Kind::IsNegative(d), Some(Range::BIT), [d; 3], |[d, ..]| {
                    Some((d < 0).into())
                })
            }
            None => self.node(Kind::Other(Operator::Less, a, b), Some(Range::BIT)),
        }
    }

    /// `a` if the bit is 1, and otherwise `b`.
    pub(crate) fn select(&mut self, bit: Id, a: Id, b: Id) -> Id {
        if bit == Self::TRUE || a == b {
            return a;
        } else if bit == Self::FALSE {
            return b;
        } else if let Some(opposite) = self.negation_of(bit) {
            return self.select(opposite, b, a);
        } else if let (Kind::Inverse(x), Self::FALSE) = (self[a].kind, b)
            && self.is_non_zero(x) == bit
        {
            return a;
        }
        let range =
            self.range_if(bit, true, a).zip(self.range_if(bit, false, b)).map(|(a, b)| a.union(b));
        self.tabulated(Kind::Select(bit, a, b), range, [bit, a, b], |[bit, a, b]| {
            Some(if bit == 1 { a } else { b })
        })
    }

    /// A node's range where a bit has some value. A comparison bounds whatever differs from its own difference
    /// by a constant. That keeps the limbs of a big subtraction, which branches on each borrow, in their range.
    fn range_if(&self, bit: Id, is_set: bool, id: Id) -> Option<Range> {
        let range = self[id].range?;
        let Kind::IsNegative(difference) = self[bit].kind else { return Some(range) };
        let Range { low, high } = self[difference].range?;
        let known =
            if is_set { Range { low, high: -Wide::ONE } } else { Range { low: Wide::ZERO, high } };
        let bound = [(1, known), (-1, known.negated())].into_iter().find_map(|(sign, known)| {
            let offset = self.field.signed(self.constant_sum(vec![(id, 1), (difference, -sign)])?);
            known.plus(Range::new(offset, offset)?)
        });
        let both = bound.map(|bound| Range {
            low: max(range.low, bound.low),
            high: min(range.high, bound.high),
        });
        Some(both.filter(|both| !(both.high - both.low).is_negative()).unwrap_or(range))
    }

    /// The residue of a sum of multiples of nodes, if all but its constants cancel.
    fn constant_sum(&self, mut terms: Vec<(Id, i64)>) -> Option<Wide> {
        let (field, mut total) = (self.field, Wide::ZERO);
        for _ in 0..MAX_OPENED {
            let Some(latest) = terms.iter().map(|&(id, _)| id).max() else { return Some(total) };
            let factor: i64 =
                terms.extract_if(.., |(id, _)| *id == latest).map(|(_, factor)| factor).sum();
            match self[latest].kind {
                _ if factor == 0 => {}
                Kind::Add(a, b) => terms.extend([(a, factor), (b, factor)]),
                Kind::Sub(a, b) => terms.extend([(a, factor), (b, -factor)]),
                Kind::Constant => {
                    let term = field.apply(
                        Operator::Mul,
                        self[latest].sample,
                        field.residue(factor.into()),
                    );
                    total = field.apply(Operator::Add, total, term);
                }
                _ => return None,
            }
        }
        None
    }
}
