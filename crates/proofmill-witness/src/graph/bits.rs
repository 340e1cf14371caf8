//! The operators that act on residues: shifts, masks and integer division.
//!
//! Those with a constant power of two become fields of bits. Adjacent fields add back up to one, so the sum that
//! `Num2Bits` asserts is usually its own input, and the assertion vanishes.

use super::{
    Graph, Id, Kind,
    range::{MAX_BITS, Range},
};
use crate::field::{Operator, Wide};

impl Graph {
    /// The most bits that a node's residue can have.
    fn length(&self, id: Id) -> u32 {
        self.natural(id).map_or(self.field.bits, Range::bits)
    }

    /// ⌊residue / 2^shift⌋ mod 2^width.
    fn bits(&mut self, of: Id, shift: u32, width: u32) -> Id {
        let length = self.length(of);
        let width = width.min(length.saturating_sub(shift));
        if width == 0 || width == length {
            return if width == 0 { Self::FALSE } else { of };
        } else if let Kind::Bits { of: whole, shift: first, width: had } = self[of].kind {
            return self.bits(whole, first + shift, width.min(had.saturating_sub(shift)));
        }
        let shifted = self
            .natural(of)
            .map(|Range { low, high }| Range { low: low >> shift, high: high >> shift });
        let range = shifted.filter(|range| range.bits() <= width).or(Range::of_bits(width));
        let field = |[a, ..]: [i64; 3]| {
            (a >= 0).then(|| a.unbounded_shr(shift) & !(-1i64).unbounded_shl(width))
        };
        self.tabulated(Kind::Bits { of, shift, width }, range, [of; 3], field)
    }

    /// low + high, if they are a field of some node's bits and the next field moved to its place.
    pub(super) fn join_fields(&mut self, low: Id, high: Id) -> Option<Id> {
        let (Kind::Bits { of, shift, width }, Kind::Mul(a, b)) = (self[low].kind, self[high].kind)
        else {
            return None;
        };
        let (next, factor) = if self.value(a).is_some() { (b, a) } else { (a, b) };
        match self[next].kind {
            Kind::Bits { of: same, shift: start, width: more }
                if (same, start) == (of, shift + width)
                    && self.value(factor)?.exact_log() == Some(width) =>
            {
                Some(self.bits(of, shift, width + more))
            }
            _ => None,
        }
    }

    pub(super) fn on_residues(&mut self, operator: Operator, a: Id, b: Id) -> Id {
        let commutes = matches!(operator, Operator::BitAnd | Operator::BitOr | Operator::BitXor);
        let (a, b) = if commutes && self.value(a).is_some() { (b, a) } else { (a, b) };
        if let Some(simpler) =
            self.value(b).and_then(|constant| self.with_constant(operator, a, constant))
        {
            return simpler;
        }
        let up_to = |high| Range { low: Wide::ZERO, high };
        let (x, y) = (self.natural(a), self.natural(b));
        let lower = |x: Option<Wide>, y: Option<Wide>| x.into_iter().chain(y).min().map(up_to);
        let range = match operator {
            Operator::BitAnd => lower(x.map(|x| x.high), y.map(|y| y.high)),
            Operator::BitOr | Operator::BitXor => {
                Range::of_bits(self.length(a).max(self.length(b)))
            }
            Operator::Quotient => {
                x.map(|x| up_to(x.high.div_rem(y.map_or(Wide::ONE, |y| y.low.max(Wide::ONE))).0))
            }
            Operator::Remainder => {
                lower(x.map(|x| x.high), y.map(|y| y.high.max(Wide::ONE) - Wide::ONE))
            }
            Operator::ShiftRight => y.and(x).map(|x| up_to(x.high)),
            Operator::ShiftLeft => {
                let amount = y.filter(|y| y.bits() <= 8).map(|y| y.high.0[0] as u32);
                amount.and_then(|amount| Range::of_bits(self.length(a) + amount))
            }
            _ => None,
        };
        self.tabulated(Kind::Other(operator, a, b), range, [a, b, b], |[a, b, _]| {
            operator.on_words(a, b)
        })
    }

    fn with_constant(&mut self, operator: Operator, a: Id, constant: Wide) -> Option<Id> {
        let amount = || (constant.bits() < 32).then_some(constant.0[0] as u32);
        Some(match operator {
            Operator::ShiftRight => self.bits(a, amount()?, u32::MAX),
            Operator::Quotient => self.bits(a, constant.exact_log()?, u32::MAX),
            Operator::Remainder => self.bits(a, 0, constant.exact_log()?),
            Operator::BitAnd => self.bits(a, 0, (constant + Wide::ONE).exact_log()?),
            Operator::BitOr | Operator::BitXor if constant.is_zero() => a,
            Operator::ShiftLeft if self.length(a) + amount()? <= MAX_BITS => {
                let factor = self.constant(Wide::ONE << amount()?);
                self.mul(a, factor)
            }
            _ => return None,
        })
    }
}
