//! circom's operators, on the scalar field of either curve.
//!
//! A *residue* is an element's representative in [0, p). Comparisons are signed: a residue above (p − 1)/2
//! is negative. Integer division and the bit operators act on residues.

mod wide;

use std::sync::{LazyLock, OnceLock};

use ark_ec::pairing::Pairing;
use ark_ff::PrimeField;
use proofmill_cpu::ScalarField;
use proofmill_formats::{CurveId, with_curve};
pub(crate) use wide::Wide;

/// `IsZero` mostly inverts differences of indices or bytes, so inverses up to this are kept in a table.
const SMALL_INVERSES: usize = 1 << 10;

/// An operator of the language. A unary one ignores its second operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[rustfmt::skip]
pub(crate) enum Operator {
    Add, Sub, Mul, Div, Pow, Quotient, Remainder, ShiftLeft, ShiftRight, BitAnd, BitOr, BitXor,
    Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual, And, Or, Negate, Not, BitNot,
}

impl Operator {
    /// Whether a second operand of zero makes the module trap.
    pub(crate) fn is_integer_division(self) -> bool {
        matches!(self, Self::Quotient | Self::Remainder)
    }

    /// The result for two signed words, if that is quick to find and is itself a word other than `i64::MIN`.
    #[inline(always)]
    pub(crate) fn on_words(self, a: i64, b: i64) -> Option<i64> {
        let are_natural = (a | b) >= 0;
        let result = match self {
            Self::Add => a.checked_add(b)?,
            Self::Sub => a.checked_sub(b)?,
            Self::Mul => a.checked_mul(b)?,
            Self::Div if b.unsigned_abs() <= 1 => a.checked_mul(b)?,
            Self::Pow => a.checked_pow(b.try_into().ok()?)?,
            Self::Quotient if are_natural => a.checked_div(b)?,
            Self::Remainder if are_natural => a.checked_rem(b)?,
            Self::ShiftLeft if are_natural && b < a.leading_zeros().into() => a << b,
            Self::ShiftRight if are_natural => a >> b.min(63),
            Self::BitAnd if are_natural => a & b,
            Self::BitOr if are_natural => a | b,
            Self::BitXor if are_natural => a ^ b,
            Self::Equal => (a == b).into(),
            Self::NotEqual => (a != b).into(),
            Self::Less => (a < b).into(),
            Self::LessOrEqual => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::GreaterOrEqual => (a >= b).into(),
            Self::And => (a != 0 && b != 0).into(),
            Self::Or => (a != 0 || b != 0).into(),
            Self::Negate => a.checked_neg()?,
            Self::Not => (a == 0).into(),
            _ => return None,
        };
        (result != i64::MIN).then_some(result)
    }
}

/// A curve's scalar field.
pub(crate) struct Field {
    pub(crate) curve: CurveId,
    pub(crate) modulus: Wide,
    /// The length of the modulus.
    pub(crate) bits: u32,
    /// Arithmetic in Montgomery form.
    pub(crate) montgomery: ScalarField,
    half: Wide,
    r_squared: Wide,
    small_inverses: OnceLock<Vec<Wide>>,
}

impl Field {
    pub(crate) fn of(curve: CurveId) -> &'static Self {
        static FIELDS: LazyLock<Vec<Field>> =
            LazyLock::new(|| CurveId::ALL.iter().map(|&curve| Field::new(curve)).collect());
        FIELDS.iter().find(|field| field.curve == curve).expect("every curve has a field")
    }

    fn new(curve: CurveId) -> Self {
        let modulus = Wide(with_curve!(curve, E => <E as Pairing>::ScalarField::MODULUS.0));
        let montgomery = ScalarField::new(&modulus.0);
        let r_squared = Wide((0..512).fold(Wide::ONE.0, |x, _| montgomery.add(x, x)));
        let (bits, half) = (modulus.bits(), modulus >> 1);
        Self { curve, modulus, bits, montgomery, half, r_squared, small_inverses: OnceLock::new() }
    }

    /// The residue of a signed integer that lies within ±p.
    #[inline(always)]
    pub(crate) fn residue(&self, signed: Wide) -> Wide {
        signed + (self.modulus & Wide::from(signed.0[3] as i64 >> 63))
    }

    /// The signed integer that a residue stands for in comparisons.
    #[inline(always)]
    pub(crate) fn signed(&self, residue: Wide) -> Wide {
        residue - (self.modulus & Wide::from((self.half - residue).0[3] as i64 >> 63))
    }

    /// a·b/R.
    #[inline(always)]
    pub(crate) fn product(&self, a: Wide, b: Wide) -> Wide {
        Wide(self.montgomery.mul(a.0, b.0))
    }

    #[inline(always)]
    pub(crate) fn to_montgomery(&self, residue: Wide) -> Wide {
        self.product(residue, self.r_squared)
    }

    #[inline(always)]
    pub(crate) fn to_residue(&self, montgomery: Wide) -> Wide {
        Wide(self.montgomery.divide_by_radix(montgomery.0))
    }

    /// Inverts elements in Montgomery form with one inversion, by Montgomery's trick. Zeros stay zero.
    pub(crate) fn invert_all(&self, elements: &mut [Wide]) {
        if elements.len() <= 1 {
            return elements
                .iter_mut()
                .for_each(|only| *only = Wide(self.montgomery.invert(only.0)));
        }
        let mut prefixes = zeroize::Zeroizing::new(Vec::with_capacity(elements.len()));
        let mut total = self.to_montgomery(Wide::ONE);
        for element in elements.iter().filter(|element| !element.is_zero()) {
            prefixes.push(total);
            total = self.product(total, *element);
        }
        let mut inverse = Wide(self.montgomery.invert(total.0));
        let others = elements.iter_mut().rev().filter(|element| !element.is_zero());
        for (element, &prefix) in others.zip(prefixes.iter().rev()) {
            (*element, inverse) = (self.product(inverse, prefix), self.product(inverse, *element));
        }
    }

    /// The residue of 1/word, if the table has it.
    #[inline]
    pub(crate) fn small_inverse(&self, word: i64) -> Option<Wide> {
        let table = self.small_inverses.get_or_init(|| {
            let naturals = (0..=SMALL_INVERSES as i64).map(|word| self.to_montgomery(word.into()));
            let mut table = Vec::from_iter(naturals);
            self.invert_all(&mut table);
            table.into_iter().map(|inverse| self.to_residue(inverse)).collect()
        });
        let inverse = *table.get(word.unsigned_abs() as usize)?;
        Some(if word < 0 { self.modulus - inverse } else { inverse })
    }

    fn inverse(&self, residue: Wide) -> Wide {
        let small = self.signed(residue).to_word().and_then(|word| self.small_inverse(word));
        small.unwrap_or_else(|| {
            self.to_residue(Wide(self.montgomery.invert(self.to_montgomery(residue).0)))
        })
    }

    #[inline]
    fn multiply(&self, a: Wide, b: Wide) -> Wide {
        if a.bits() + b.bits() < self.bits { a * b } else { self.product(self.to_montgomery(a), b) }
    }

    fn power(&self, base: Wide, exponent: Wide) -> Wide {
        let base = self.to_montgomery(base);
        let step = |power, bit| {
            let square = self.product(power, power);
            if exponent.word_at(bit) & 1 == 1 { self.product(square, base) } else { square }
        };
        self.to_residue((0..exponent.bits()).rev().fold(self.to_montgomery(Wide::ONE), step))
    }

    /// A bit operator's result is cut to the modulus's length, and then reduced.
    fn cut(&self, bits: Wide) -> Wide {
        let bits = bits & Wide::mask(self.bits);
        if bits >= self.modulus { bits - self.modulus } else { bits }
    }

    /// A negative amount shifts the other way.
    fn shift(&self, a: Wide, amount: Wide, is_left: bool) -> Wide {
        let amount = self.signed(amount).to_word().unwrap_or(i64::MAX);
        let bits = amount.unsigned_abs().min(256) as u32;
        if is_left == (amount >= 0) { self.cut(a << bits) } else { a >> bits }
    }

    /// The result for two residues. Every division by zero gives zero.
    pub(crate) fn apply(&self, operator: Operator, a: Wide, b: Wide) -> Wide {
        let bit = |is_true: bool| Wide::from(i64::from(is_true));
        let is_less = |a, b| self.signed(a).signed_key() < self.signed(b).signed_key();
        match operator {
            Operator::Add => Wide(self.montgomery.add(a.0, b.0)),
            Operator::Sub => self.residue(a - b),
            Operator::Mul => self.multiply(a, b),
            Operator::Div => self.multiply(a, self.inverse(b)),
            Operator::Pow => self.power(a, b),
            Operator::Quotient => a.div_rem(b).0,
            Operator::Remainder => a.div_rem(b).1,
            Operator::ShiftLeft => self.shift(a, b, true),
            Operator::ShiftRight => self.shift(a, b, false),
            Operator::BitAnd => a & b,
            Operator::BitOr => self.cut(a | b),
            Operator::BitXor => self.cut(a ^ b),
            Operator::Equal => bit(a == b),
            Operator::NotEqual => bit(a != b),
            Operator::Less => bit(is_less(a, b)),
            Operator::LessOrEqual => bit(!is_less(b, a)),
            Operator::Greater => bit(is_less(b, a)),
            Operator::GreaterOrEqual => bit(!is_less(a, b)),
            Operator::And => bit(!a.is_zero() && !b.is_zero()),
            Operator::Or => bit(!a.is_zero() || !b.is_zero()),
            Operator::Negate => self.residue(-a),
            Operator::Not => bit(a.is_zero()),
            Operator::BitNot => self.cut(!a),
        }
    }

    /// An element as an array index: the low 32 bits of its signed value.
    pub(crate) fn index(&self, residue: Wide) -> u32 {
        self.signed(residue).0[0] as u32
    }
}
