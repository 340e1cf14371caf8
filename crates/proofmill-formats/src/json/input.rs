//! A circuit's `input.json`, as people write it.
//!
//! The values are secret, so no error or warning shows one.

use ark_ff::PrimeField;
use num_bigint::BigUint;
use zeroize::Zeroizing;

use super::{
    Document,
    field::why_not_an_integer,
    value::{Type, Value},
};
use crate::{Error, ErrorKind, Result, memory};

/// With more digits than this, even a binary number is beyond every modulus.
const MAX_DIGITS_BELOW_A_MODULUS: usize = 512;

/// Each signal's full path is stored, so these limits keep a small file from taking much memory.
const MAX_NAME_BYTES: usize = 512;
const MAX_BYTES_OF_NAMES: usize = 64 << 20;

/// An array of numbers is one signal, and each field of each bus another.
const MAX_SIGNALS: usize = 1 << 20;

const MIXES_BUSES: &str = "mixes buses with other values";

/// An integer as it was written.
struct Literal<'a> {
    is_negative: bool,
    radix: u32,
    digits: &'a str,
}

impl<'a> Literal<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (radix, digits) = match unsigned.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => (16, digits),
            Some(("0o" | "0O", digits)) => (8, digits),
            Some(("0b" | "0B", digits)) => (2, digits),
            _ => (10, unsigned),
        };
        let is_whole = !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix));
        let digits = digits.trim_start_matches('0');
        is_whole.then_some(Self { is_negative: text.starts_with('-'), radix, digits })
    }

    /// Horner's rule in the field, which takes linear time however long the number is.
    fn element<F: PrimeField>(&self) -> F {
        let radix = u64::from(self.radix);
        let size = self.digits.as_bytes().chunks(15).fold(F::ZERO, |size, digits| {
            let values = digits.iter().filter_map(|&digit| char::from(digit).to_digit(self.radix));
            let low = values.fold(0, |low, digit| low * radix + u64::from(digit));
            size * F::from(radix.pow(digits.len() as u32)) + F::from(low)
        });
        if self.is_negative { -size } else { size }
    }

    fn is_beyond<F: PrimeField>(&self) -> bool {
        // No digit has over four bits.
        let is_short = 4 * self.digits.len() < F::MODULUS_BIT_SIZE as usize;
        let size = || BigUint::parse_bytes(self.digits.as_bytes(), self.radix);
        self.digits.len() > MAX_DIGITS_BELOW_A_MODULUS
            || (!is_short && size().is_some_and(|size| size >= F::MODULUS.into()))
    }
}

/// All of an input's signals, kept as text so that they take little more memory than the file.
#[derive(Clone)]
pub struct Signals {
    /// A line for each signal.
    names: String,
    /// A line for each signal, with a comma after each of its literals.
    values: Zeroizing<String>,
}

impl Signals {
    /// The signals, in the file's order.
    pub fn iter(&self) -> impl Iterator<Item = Signal<'_>> {
        let lines = self.names.split_terminator('\n').zip(self.values.split_terminator('\n'));
        lines.map(|(name, values)| Signal { name, values })
    }
}

/// One input signal, or one field of a bus, with its arrays flattened.
#[derive(Clone, Copy)]
pub struct Signal<'a> {
    name: &'a str,
    values: &'a str,
}

impl<'a> Signal<'a> {
    /// Such as `x`, or `points[1].x` in a bus.
    pub fn name(self) -> &'a str {
        self.name
    }

    fn literals(self) -> impl Iterator<Item = Literal<'a>> {
        self.values
            .split_terminator(',')
            .map(|text| Literal::parse(text).expect("it has been parsed before"))
    }

    /// How many values it has.
    pub fn count(self) -> usize {
        self.values.matches(',').count()
    }

    /// Its values, modulo the field's order.
    pub fn values<F: PrimeField>(self) -> impl Iterator<Item = F> {
        self.literals().map(|literal| literal.element())
    }

    /// Whether any value's magnitude is at least the modulus.
    pub fn is_beyond<F: PrimeField>(self) -> bool {
        self.literals().any(|literal| literal.is_beyond::<F>())
    }
}

struct Reader<'d> {
    file: &'d str,
    signals: Signals,
    count: usize,
}

/// Whether a value is a bus, or an array that begins with one at any depth.
fn begins_with_bus(value: Value<'_>) -> bool {
    value.0.trim_start_matches(['[', ' ', '\t', '\n', '\r']).starts_with('{')
}

impl Reader<'_> {
    fn error(&self, path: &str, predicate: &str) -> Error {
        Error::new(
            ErrorKind::Malformed,
            self.file,
            format_args!("the signal {path:.200} {predicate}; correct the file"),
        )
    }

    /// Visits each member of an array or a bus, with `path` extended to name it.
    fn descend(
        &mut self,
        path: &mut String,
        value: Value<'_>,
        visit: fn(&mut Self, &mut String, Value<'_>) -> Result<()>,
    ) -> Result<()> {
        let (len, mut index) = (path.len(), 0);
        value.members(|name, member| {
            let dot = if len == 0 { "" } else { "." };
            // 1024 characters are enough to detect that a name is too long.
            let step = name
                .map_or_else(|| format!("[{index}]"), |name| format!("{dot}{:.1024}", name.text()));
            path.push_str(&step);
            visit(self, path, member)?;
            path.truncate(len);
            index += 1;
            Ok(())
        })
    }

    fn flatten(&mut self, path: &mut String, value: Value<'_>) -> Result<()> {
        let text = value.text();
        let literal = match (value.type_of(), text.trim()) {
            (Type::Array, _) => return self.descend(path, value, Self::flatten),
            (Type::Object, _) => return Err(self.error(path, MIXES_BUSES)),
            (Type::Null, _) => {
                return Err(self.error(path, "is null, but must be an integer"));
            }
            (Type::Bool, "true") => "1",
            // snarkjs takes an empty string for zero.
            (Type::Bool, _) | (_, "") => "0",
            (_, text) => text,
        };
        if Literal::parse(literal).is_none() {
            return Err(self.error(path, why_not_an_integer(literal.trim_start_matches('-'))));
        }
        self.signals.values.extend([literal, ","]);
        Ok(())
    }

    fn collect(&mut self, path: &mut String, value: Value<'_>) -> Result<()> {
        if path.len() > MAX_NAME_BYTES {
            return Err(self.error(path, "has a name of over 512 bytes"));
        } else if path.contains('\n') {
            return Err(self.error(path, "has a line break in its name"));
        } else if self.count == MAX_SIGNALS || self.signals.names.len() > MAX_BYTES_OF_NAMES {
            return Err(
                self.error(path, "is past the limit of 2^20 signals, or of 64 MiB for their names")
            );
        }
        if !begins_with_bus(value) {
            self.flatten(path, value)?;
            self.signals.values.push('\n');
            self.count += 1;
            return memory::append(self.file, &mut self.signals.names, &format!("{path}\n"));
        }
        if value.type_of() == Type::Array
            && !value.fold(true, |all, _, item| all && begins_with_bus(item))
        {
            return Err(self.error(path, MIXES_BUSES));
        }
        self.descend(path, value, Self::collect)
    }

    /// Refuses a signal given twice, including as a bus and as one of its fields, which circom's WASM misses.
    fn refuse_repeats(&self) -> Result<()> {
        let mut names = memory::reserved(self.file, self.count)?;
        names.extend(self.signals.iter().map(Signal::name));
        names.sort_unstable();
        let is_part = |name: &&str| {
            name.match_indices(['.', '['])
                .any(|(end, _)| names.binary_search(&&name[..end]).is_ok())
        };
        let repeated = names.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
        match repeated.or_else(|| names.iter().copied().find(is_part)) {
            Some(name) => Err(self.error(name, "is given twice")),
            None => Ok(()),
        }
    }
}

impl Document {
    /// Reads a circuit's input. Values are booleans, or integers of any length and sign: decimal, or strings
    /// in decimal or after `0x`, `0o` or `0b`. Objects are buses.
    pub fn circuit_input(&self) -> Result<Signals> {
        let (file, root) = (self.name(), self.root());
        if root.type_of() != Type::Object {
            let message = "an input must be an object with a field for each signal, such as {\"x\": 3}; check the path";
            return Err(Error::new(ErrorKind::Mismatch, file, message));
        }
        // No value is longer here than in the file, so the buffer never reallocates and leaks a copy of them.
        let buffer = String::from_utf8(memory::reserved(file, root.0.len())?).expect("it is empty");
        let signals = Signals { names: String::new(), values: buffer.into() };
        let mut reader = Reader { file, signals, count: 0 };
        reader.collect(&mut String::new(), root)?;
        reader.refuse_repeats().map(|()| reader.signals)
    }
}
