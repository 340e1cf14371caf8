//! Reading numbers and points out of a JSON tree, with errors that name their place in it.
//!
//! A value is read in two steps, its form and then its validity. A caller that takes the first
//! step for a whole file before any second one never calls a malformed file well formed.

use std::fmt::Display;

use ark_ec::CurveGroup;
use ark_ec::short_weierstrass::{Affine, Projective, SWCurveConfig};
use ark_ff::{Field as _, PrimeField};
use num_bigint::BigUint;

use super::value::Value;
use crate::encoding::{Flaw, PointCheck};
use crate::{Error, ErrorKind, Result};

/// More significant digits than any modulus has. Longer numbers are out of range unconverted.
const MAX_DIGITS: usize = 256;

/// A place in a document.
pub(super) struct Field<'d> {
    file: &'d str,
    /// Such as `pi_b[0][1]`.
    path: String,
    value: &'d Value,
}

impl<'d> Field<'d> {
    pub(super) fn new(file: &'d str, path: &str, value: &'d Value) -> Self {
        Self { file, path: path.to_owned(), value }
    }

    pub(super) fn error(&self, kind: ErrorKind, predicate: impl Display) -> Error {
        let message = format!("{} {predicate}; correct the file or make it again", self.path);
        Error::new(kind, self.file, message)
    }

    fn wrong_type(&self, needed: &str) -> Error {
        let found = match self.value {
            Value::Null => "null".to_owned(),
            Value::Bool(value) => value.to_string(),
            Value::Number(_) => "a number".to_owned(),
            Value::String(_) => "a string".to_owned(),
            Value::Array(items) => format!("an array of {}", items.len()),
            Value::Object(_) => "an object".to_owned(),
        };
        self.error(ErrorKind::Malformed, format_args!("must be {needed}, but is {found}"))
    }

    pub(super) fn text(&self) -> Result<&'d str> {
        match self.value {
            Value::String(text) => Ok(text.trim()),
            _ => Err(self.wrong_type("a string")),
        }
    }

    pub(super) fn items(&self) -> Result<impl ExactSizeIterator<Item = Self>> {
        let Value::Array(items) = self.value else { return Err(self.wrong_type("an array")) };
        Ok(items.iter().enumerate().map(|(index, value)| Self {
            file: self.file,
            path: format!("{}[{index}]", self.path),
            value,
        }))
    }

    /// A decimal or `0x` integer, quoted or not. It is `None` if it doesn't fit in a `T`.
    pub(super) fn integer<T: TryFrom<BigUint>>(&self) -> Result<Option<T>> {
        let (Value::Number(text) | Value::String(text)) = self.value else {
            return Err(self.wrong_type("an integer"));
        };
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
        let components: Vec<_> = match (F::extension_degree() as usize, self.value) {
            (1, _) => vec![self.element()?],
            (degree, Value::Array(items)) if items.len() == degree => {
                self.items()?.map(|item| item.element()).collect::<Result<_>>()?
            }
            (degree, _) => return Err(self.wrong_type(&format!("an array of {degree} integers"))),
        };
        let components: Option<Vec<_>> = components.into_iter().collect();
        Ok(components.and_then(F::from_base_prime_field_elems))
    }

    /// Jacobian coordinates `[x, y, z]`, where z is usually 1 and may then be left out.
    pub(super) fn point<P: SWCurveConfig>(self) -> Result<Unchecked<'d, Affine<P>>> {
        if !matches!(self.value, Value::Array(items) if (2..=3).contains(&items.len())) {
            return Err(self.wrong_type("a point [x, y, z]"));
        }
        let mut coordinates = [Some(P::BaseField::ONE); 3];
        for (coordinate, item) in coordinates.iter_mut().zip(self.items()?) {
            *coordinate = item.coordinate()?;
        }
        let value = match coordinates {
            [Some(x), Some(y), Some(z)] => Ok(Projective::new_unchecked(x, y, z).into_affine()),
            _ => Err(Flaw::UnreducedCoordinate),
        };
        Ok(Unchecked { field: self, value })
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

/// A value whose form is right.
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
