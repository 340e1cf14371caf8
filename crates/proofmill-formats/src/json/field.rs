//! Reading numbers and points out of JSON, with errors that name their place in it.
//!
//! A value is read in two steps: its syntax, then its validity (range, curve, subgroup). Callers finish the
//! first step for the whole file before the second, so `InvalidValue` implies a well-formed file.

use std::borrow::Cow;
use std::fmt::Display;

use ark_ec::CurveGroup;
use ark_ec::short_weierstrass::{Affine, Projective, SWCurveConfig};
use ark_ff::{Field as _, PrimeField};
use num_bigint::BigUint;

use super::value::{Type, Value};
use crate::encoding::{Flaw, PointCheck};
use crate::{Error, ErrorKind, Result, memory};

/// More significant digits than any modulus has. Longer numbers are rejected without being parsed.
const MAX_DIGITS: usize = 256;

/// A place in a document.
pub(super) struct Field<'d> {
    file: &'d str,
    /// Such as `pi_b[0][1]`.
    path: String,
    value: Value<'d>,
}

impl<'d> Field<'d> {
    pub(super) fn new(file: &'d str, path: &str, value: Value<'d>) -> Self {
        Self { file, path: path.to_owned(), value }
    }

    pub(super) fn error(&self, kind: ErrorKind, predicate: impl Display) -> Error {
        let message = format!("{} {predicate}; correct the file or make it again", self.path);
        Error::new(kind, self.file, message)
    }

    fn wrong_type(&self, needed: &str) -> Error {
        let found = match self.value.type_of() {
            Type::Null | Type::Bool => self.value.0,
            Type::Number => "a number",
            Type::String => "a string",
            Type::Array => &format!("an array of {}", self.value.len()),
            Type::Object => "an object",
        };
        self.error(ErrorKind::Malformed, format_args!("must be {needed}, but is {found}"))
    }

    pub(super) fn text(&self) -> Result<Cow<'d, str>> {
        match self.value.type_of() {
            Type::String => Ok(self.value.text()),
            _ => Err(self.wrong_type("a string")),
        }
    }

    /// An array's length.
    pub(super) fn len(&self) -> Result<usize> {
        match self.value.type_of() {
            Type::Array => Ok(self.value.len()),
            _ => Err(self.wrong_type("an array")),
        }
    }

    /// An object's member.
    pub(super) fn member(&self, key: &str) -> Result<Self> {
        if self.value.type_of() != Type::Object {
            return Err(self.wrong_type("an object"));
        }
        let (path, value) = (format!("{}.{key}", self.path), self.value.get(key));
        let field = Self { file: self.file, path, value: value.unwrap_or(Value::NULL) };
        if value.is_some() {
            Ok(field)
        } else {
            Err(field.error(ErrorKind::Malformed, "is missing"))
        }
    }

    fn item(&self, index: usize, value: Value<'d>) -> Self {
        Self { file: self.file, path: format!("{}[{index}]", self.path), value }
    }

    /// Reads each item of an array. An item that is malformed is reported before any that is invalid.
    pub(super) fn items<T>(&self, read: impl Fn(Self) -> Result<T>) -> Result<Vec<T>> {
        let (mut items, mut invalid) = (memory::reserved(self.file, self.len()?)?, None);
        let mut indices = 0..;
        self.value.members(|_, value| {
            match read(self.item(indices.next().expect("it is endless"), value)) {
                Ok(item) => items.push(item),
                Err(error) if error.kind() == ErrorKind::InvalidValue => {
                    _ = invalid.get_or_insert(error)
                }
                Err(error) => return Err(error),
            }
            Ok(())
        })?;
        invalid.map_or(Ok(items), Err)
    }

    /// A decimal or `0x` integer, quoted or not. Returns `None` if it doesn't fit in a `T`.
    pub(super) fn integer<T: TryFrom<BigUint>>(&self) -> Result<Option<T>> {
        if !matches!(self.value.type_of(), Type::Number | Type::String) {
            return Err(self.wrong_type("an integer"));
        }
        let text = self.value.text();
        let text = text.trim();
        let (digits, radix) = match text.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => (digits, 16),
            _ => (text, 10),
        };
        if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
            return Err(self.error(ErrorKind::Malformed, why_not_an_integer(text)));
        }
        let digits = digits.trim_start_matches('0');
        if digits.len() > MAX_DIGITS {
            return Ok(None);
        }
        // Only zero has no digits left, and so fails to parse.
        Ok(BigUint::parse_bytes(digits.as_bytes(), radix).unwrap_or_default().try_into().ok())
    }

    fn element<F: PrimeField>(&self) -> Result<Option<F>> {
        Ok(self.integer()?.and_then(F::from_bigint))
    }

    pub(super) fn scalar<F: PrimeField>(self) -> Result<Unchecked<'d, F>> {
        Ok(Unchecked { value: self.element()?.ok_or(Flaw::Unreduced), field: self })
    }

    /// An element of Fq, or an array of Fq2's two components.
    fn coordinate<F: ark_ff::Field>(&self) -> Result<Option<F>> {
        let components = match F::extension_degree() as usize {
            1 => vec![self.element()?],
            degree if self.len() == Ok(degree) => self.items(|item| item.element())?,
            degree => return Err(self.wrong_type(&format!("an array of {degree} integers"))),
        };
        let components: Option<Vec<_>> = components.into_iter().collect();
        Ok(components.and_then(F::from_base_prime_field_elems))
    }

    /// Jacobian coordinates `[x, y, z]`, where z is usually 1 and may then be left out.
    pub(super) fn point<P: SWCurveConfig>(self) -> Result<Unchecked<'d, Affine<P>>> {
        if !matches!(self.len(), Ok(2 | 3)) {
            return Err(self.wrong_type("a point [x, y, z]"));
        }
        let value = match self.items(|item| item.coordinate())?[..] {
            [Some(x), Some(y)] => {
                Ok(Projective::new_unchecked(x, y, P::BaseField::ONE).into_affine())
            }
            [Some(x), Some(y), Some(z)] => Ok(Projective::new_unchecked(x, y, z).into_affine()),
            _ => Err(Flaw::UnreducedCoordinate),
        };
        Ok(Unchecked { field: self, value })
    }

    /// The error for an item of an array of points that fails its check.
    pub(super) fn invalid_item(&self, index: usize, flaw: Flaw) -> Error {
        self.item(index, Value::NULL).error(ErrorKind::InvalidValue, flaw)
    }
}

/// The text isn't quoted back, because a file given by mistake may hold secrets.
pub(super) fn why_not_an_integer(text: &str) -> &'static str {
    let looks_like_a_number =
        text.parse::<f64>().is_ok() && text.contains(|character: char| character.is_ascii_digit());
    if text.is_empty() {
        "is empty, but must be an integer"
    } else if text.starts_with('-') {
        "is negative, but must be from 0 to the modulus less 1"
    } else if looks_like_a_number && text.contains(['e', 'E']) {
        "has an exponent, so it may have been rounded, and must be written in full"
    } else if looks_like_a_number && text.contains('.') {
        "has a decimal point, but must be an integer"
    } else {
        "must be an integer, in decimal or after 0x in hexadecimal"
    }
}

/// A well-formed value whose validity hasn't been checked yet.
pub(super) struct Unchecked<'d, T> {
    field: Field<'d>,
    value: std::result::Result<T, Flaw>,
}

impl<T> Unchecked<'_, T> {
    pub(super) fn in_range(self) -> Result<T> {
        self.value.map_err(|flaw| self.field.error(ErrorKind::InvalidValue, flaw))
    }
}

impl<P: SWCurveConfig> Unchecked<'_, Affine<P>> {
    pub(super) fn check(self, check: PointCheck) -> Result<Affine<P>> {
        Self { value: self.value.and_then(|point| check.apply(point)), ..self }.in_range()
    }
}
