//! The wires of bellperson's SHA-256 gadget, computed on words.
//!
//! The real gadget handles one bit at a time, as a constant, a wire or a wire's negation. An operation on
//! constants is folded, so which wires exist depends on which bits are constant, and what they hold depends on which
//! are negated. A [`Word`] tracks both with masks. The hash itself is that of FIPS 180-4.

use std::{array, ops::Not};

use ff::PrimeField;
use real::{
    ConstraintSystem, SynthesisError,
    gadgets::boolean::{AllocatedBit, Boolean},
};

/// The first 32 bits of the fractions of the n-th roots of the first primes.
const fn roots_of_primes<const COUNT: usize>(n: u32) -> [u32; COUNT] {
    let (mut roots, mut found, mut candidate) = ([0; COUNT], 0, 2u128);
    while found < COUNT {
        let mut divisor = 2;
        while candidate % divisor != 0 {
            divisor += 1;
        }
        if divisor == candidate {
            let (mut root, mut bit) = (0u128, 1 << 36);
            while bit > 0 {
                if (root | bit).pow(n) <= candidate << (32 * n) {
                    root |= bit;
                }
                bit >>= 1;
            }
            roots[found] = root as u32;
            found += 1;
        }
        candidate += 1;
    }
    roots
}

const INITIAL_STATE: [u32; 8] = roots_of_primes(2);
const ROUND_CONSTANTS: [u32; 64] = roots_of_primes(3);

/// 32 of the real gadget's `Boolean`s.
#[derive(Clone, Copy, Default)]
struct Word {
    value: u32,
    /// The bits that aren't constants.
    wired: u32,
    /// What their wires hold. It differs from `value` where a bit is negated, and is zero for constants.
    wires: u32,
}

impl Not for Word {
    type Output = Self;

    fn not(self) -> Self {
        Self { value: !self.value, ..self }
    }
}

impl Word {
    fn constant(value: u32) -> Self {
        Self { value, wired: 0, wires: 0 }
    }

    fn allocated(value: u32) -> Self {
        Self { value, wired: u32::MAX, wires: value }
    }

    /// From bits with values, the most significant first.
    fn of(bits: &[Boolean]) -> Self {
        bits.iter().fold(Self::default(), |word, bit| {
            let value = u32::from(bit.get_value() == Some(true));
            let wire = match bit {
                Boolean::Is(_) => value,
                Boolean::Not(_) => value ^ 1,
                Boolean::Constant(_) => 0,
            };
            Self {
                value: word.value << 1 | value,
                wired: word.wired << 1 | u32::from(!bit.is_constant()),
                wires: word.wires << 1 | wire,
            }
        })
    }

    fn map(self, change: impl Fn(u32) -> u32) -> Self {
        Self { value: change(self.value), wired: change(self.wired), wires: change(self.wires) }
    }

    fn rotated(self, by: u32) -> Self {
        self.map(|bits| bits.rotate_right(by))
    }

    /// The bits that are the constant 0.
    fn zeros(self) -> u32 {
        !self.wired & !self.value
    }

    /// The bits that are the constant 1.
    fn ones(self) -> u32 {
        !self.wired & self.value
    }

    /// These bits, with another word's in the places of the mask.
    fn with(self, mask: u32, other: Self) -> Self {
        let pick = |own: u32, theirs: u32| own & !mask | theirs & mask;
        Self {
            value: pick(self.value, other.value),
            wired: pick(self.wired, other.wired),
            wires: pick(self.wires, other.wires),
        }
    }

    /// The conjunction, which has a new wire where neither bit is constant.
    fn and(self, other: Self) -> Self {
        Self::allocated(self.value & other.value)
            .with(self.ones(), other)
            .with(other.ones(), self)
            .with(self.zeros() | other.zeros(), Self::constant(0))
    }
}

/// A rule that folds a function of three bits into a conjunction. It has the places where it applies, the two
/// operands, and whether the result is negated.
type Rule = (u32, Word, Word, bool);

/// Applies, in each place, the first rule that applies there. Where none does, the result is a new wire with the
/// function's `value`. Also returns the places that have a new wire, and those where no rule applies.
#[inline(always)]
fn fold<const N: usize>(value: u32, rules: [Rule; N]) -> (Word, u32, u32) {
    let (mut left, mut right) = (Word::allocated(value), Word::allocated(value));
    let (mut negated, mut rest) = (0, u32::MAX);
    for (places, a, b, negates) in rules {
        let places = places & rest;
        (left, right) = (left.with(places, a), right.with(places, b));
        negated |= if negates { places } else { 0 };
        rest &= !places;
    }
    let both = left.and(right);
    (Word { value: both.value ^ negated, ..both }, left.wired & right.wired, rest)
}

/// Words that the real gadget adds in one step.
#[derive(Clone, Copy, Default)]
struct Sum {
    total: u64,
    operands: u64,
    is_wired: bool,
}

impl Sum {
    fn of(words: &[Word]) -> Self {
        words.iter().fold(Self::default(), |sum, &word| sum.plus(word))
    }

    fn plus(self, word: Word) -> Self {
        Self {
            total: self.total + u64::from(word.value),
            operands: self.operands + 1,
            is_wired: self.is_wired || word.wired != 0,
        }
    }

    /// Its wires, from the lowest: one for each bit of the largest possible total, unless it is constant.
    fn bits(self) -> impl Iterator<Item = bool> {
        let count = (self.operands * u64::from(u32::MAX)).ilog2() + 1;
        (0..if self.is_wired { count } else { 0 }).map(move |place| self.total >> place & 1 == 1)
    }
}

/// Wires that are yet to go to the constraint system. Each operation appends its own, from the lowest bit.
struct Wires<F>(Vec<F>);

impl<F: PrimeField> Wires<F> {
    #[inline]
    fn push(&mut self, bit: u32) {
        self.0.push([F::ZERO, F::ONE][bit as usize & 1]);
    }

    fn push_places(&mut self, bits: u32, mut places: u32) {
        while places != 0 {
            self.push(bits >> places.trailing_zeros());
            places &= places - 1;
        }
    }

    fn flush(&mut self, system: &mut impl ConstraintSystem<F>) {
        system.extend_aux(&self.0);
        self.0.clear();
    }

    fn xor(&mut self, a: Word, b: Word) -> Word {
        let wires = a.wires ^ b.wires;
        self.push_places(wires, a.wired & b.wired);
        Word { value: a.value ^ b.value, wired: a.wired | b.wired, wires }
    }

    /// The XOR of two rotations of a word, and then of `third`.
    fn sigma(&mut self, word: Word, rotations: [u32; 2], third: Word) -> Word {
        let two = self.xor(word.rotated(rotations[0]), word.rotated(rotations[1]));
        self.xor(two, third)
    }

    fn choose(&mut self, a: Word, b: Word, c: Word) -> Word {
        let rules = [
            (a.zeros() | b.zeros(), !a, c, false),
            (c.zeros(), a, b, false),
            (c.ones(), a, !b, true),
            (b.ones(), !a, !c, true),
        ];
        let (chosen, new, _) = fold(a.value & b.value | !a.value & c.value, rules);
        self.push_places(chosen.wires, new);
        chosen
    }

    /// Where no bit is constant, the result's wire is followed by one for b ∧ c.
    fn majority(&mut self, a: Word, b: Word, c: Word) -> Word {
        let rules = [
            (a.zeros(), b, c, false),
            (b.zeros(), a, c, false),
            (c.zeros(), a, b, false),
            (c.ones(), !a, !b, true),
            (b.ones(), !a, !c, true),
            (a.ones(), !b, !c, true),
        ];
        let both = b.value & c.value;
        let (most, new, general) = fold(a.value & (b.value | c.value) | both, rules);
        for place in (0..32).filter(|place| new >> place & 1 == 1) {
            self.push(most.wires >> place);
            if general >> place & 1 == 1 {
                self.push(both >> place);
            }
        }
        most
    }

    fn add(&mut self, sum: Sum) -> Word {
        sum.bits().for_each(|bit| self.push(bit.into()));
        if sum.is_wired {
            Word::allocated(sum.total as u32)
        } else {
            Word::constant(sum.total as u32)
        }
    }

    /// One block, up to the eight sums that are the next state.
    ///
    /// As in the real gadget, a round's new e and a are added only when the next round needs them.
    fn compress(
        &mut self,
        system: &mut impl ConstraintSystem<F>,
        state: [Word; 8],
        block: &[Boolean],
    ) -> [Sum; 8] {
        let mut w = Vec::from_iter(block.chunks(32).map(Word::of));
        for t in 16..64 {
            let low = self.sigma(w[t - 15], [7, 18], w[t - 15].map(|bits| bits >> 3));
            let high = self.sigma(w[t - 2], [17, 19], w[t - 2].map(|bits| bits >> 10));
            w.push(self.add(Sum::of(&[w[t - 16], low, w[t - 7], high])));
            self.flush(system);
        }
        let [mut a, mut b, mut c, mut d, mut e, mut f, mut g, mut h] = state;
        let (mut next_a, mut next_e) = (None, None);
        for (word, constant) in w.into_iter().zip(ROUND_CONSTANTS) {
            e = next_e.map_or(e, |sum| self.add(sum));
            let (mixed, chosen) = (self.sigma(e, [6, 11], e.rotated(25)), self.choose(e, f, g));
            let shared = Sum::of(&[h, mixed, chosen, Word::constant(constant), word]);
            a = next_a.map_or(a, |sum| self.add(sum));
            let (mixed, most) = (self.sigma(a, [2, 13], a.rotated(22)), self.majority(a, b, c));
            (next_a, next_e) = (Some(shared.plus(mixed).plus(most)), Some(shared.plus(d)));
            (h, g, f, d, c, b) = (g, f, e, c, b, a);
            self.flush(system);
        }
        let alone = |word| Some(Sum::of(&[word]));
        let last = [next_a, alone(b), alone(c), alone(d), next_e, alone(f), alone(g), alone(h)];
        array::from_fn(|index| last[index].unwrap_or_default().plus(state[index]))
    }
}

/// The SHA-256 of a whole number of bytes, each with its most significant bit first.
///
/// A witness generator gets the real gadget's wires, computed on words. Any other system gets that gadget itself.
pub fn sha256<F: PrimeField, CS: ConstraintSystem<F>>(
    mut system: CS,
    input: &[Boolean],
) -> Result<Vec<Boolean>, SynthesisError> {
    let is_known = || input.iter().all(|bit| bit.get_value().is_some());
    if !(system.is_witness_generator() && input.len().is_multiple_of(8) && is_known()) {
        return real::gadgets::sha256::sha256(system, input);
    }
    let mut padded = [input, &[Boolean::Constant(true)]].concat();
    padded.resize((padded.len() + 64).next_multiple_of(512) - 64, Boolean::Constant(false));
    let length = (0..64).rev().map(|place| input.len() as u64 >> place & 1 == 1);
    padded.extend(length.map(Boolean::Constant));

    let mut wires = Wires(Vec::new());
    let mut sums = INITIAL_STATE.map(|value| Sum::of(&[Word::constant(value)]));
    for block in padded.chunks(512) {
        let state = sums.map(|sum| wires.add(sum));
        sums = wires.compress(&mut system, state, block);
    }
    // Only the system can name a wire, so it allocates the last sums' bits one by one.
    let mut digest = Vec::with_capacity(256);
    for sum in sums {
        let bits = sum.bits().map(|bit| AllocatedBit::alloc(&mut system, Some(bit)));
        let bits = bits.collect::<Result<Vec<_>, _>>()?;
        digest.extend((0..32).rev().map(|place| match bits.get(place) {
            Some(bit) => Boolean::Is(bit.clone()),
            None => Boolean::Constant(sum.total >> place & 1 == 1),
        }));
    }
    Ok(digest)
}
