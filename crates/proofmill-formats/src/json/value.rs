//! A view of valid JSON that builds no tree.
//!
//! A parse tree takes dozens of bytes for a two-byte value, and rounds long integers. Here a value is a slice
//! of the text, and serde_json parses its members again each time they are needed.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde_json::{Deserializer, value::RawValue};

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// The text of one value, which has passed [`syntax::check`](super::syntax::check).
#[derive(Clone, Copy, Debug)]
pub(super) struct Value<'d>(pub(super) &'d str);

/// A callback for each member of an array or an object. An array's members have no name.
type Visit<'a, 'd> = &'a mut dyn FnMut(Option<Value<'d>>, Value<'d>) -> Result<()>;

struct Members<'a, 'd> {
    visit: Visit<'a, 'd>,
    outcome: &'a mut Result<()>,
}

impl<'d> Members<'_, 'd> {
    fn take<E: de::Error>(
        &mut self,
        name: Option<&'d RawValue>,
        value: &'d RawValue,
    ) -> std::result::Result<(), E> {
        *self.outcome = (self.visit)(name.map(|name| Value(name.get())), Value(value.get()));
        self.outcome.as_ref().copied().map_err(E::custom)
    }
}

impl<'d> Visitor<'d> for Members<'_, 'd> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'d>>(mut self, mut items: A) -> std::result::Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.take(None, item)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'d>>(mut self, mut fields: A) -> std::result::Result<(), A::Error> {
        while let Some((name, value)) = fields.next_entry()? {
            self.take(Some(name), value)?;
        }
        Ok(())
    }
}

impl<'d> Value<'d> {
    pub(super) const NULL: Self = Self("null");

    pub(super) fn type_of(self) -> Type {
        match self.0.as_bytes()[0] {
            b'n' => Type::Null,
            b't' | b'f' => Type::Bool,
            b'"' => Type::String,
            b'[' => Type::Array,
            b'{' => Type::Object,
            _ => Type::Number,
        }
    }

    /// A string's contents, or any other value as it was written. A string with a lone surrogate keeps its
    /// escapes, so it matches no number and no known name.
    pub(super) fn text(self) -> Cow<'d, str> {
        match self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(escaped) if escaped.contains('\\') => {
                serde_json::from_str(self.0).map_or(escaped.into(), Cow::Owned)
            }
            plain => plain.unwrap_or(self.0).into(),
        }
    }

    /// Visits the members of an array or an object, until one fails. Other values have none.
    pub(super) fn members(
        self,
        mut visit: impl FnMut(Option<Self>, Self) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        if matches!(self.type_of(), Type::Array | Type::Object) {
            let members = Members { visit: &mut visit, outcome: &mut outcome };
            let parsed = Deserializer::from_str(self.0).deserialize_any(members);
            assert!(parsed.is_ok() || outcome.is_err(), "the syntax has been checked");
        }
        outcome
    }

    pub(super) fn fold<T: Copy>(
        self,
        mut state: T,
        step: impl Fn(T, Option<Self>, Self) -> T,
    ) -> T {
        let visited = self.members(|name, value| {
            state = step(state, name, value);
            Ok(())
        });
        visited.expect("no visit fails");
        state
    }

    pub(super) fn len(self) -> usize {
        self.fold(0, |count, _, _| count + 1)
    }

    /// An object's field.
    pub(super) fn get(self, wanted: &str) -> Option<Self> {
        self.fold(None, |found, name, value| {
            found.or(name.filter(|name| name.text() == wanted).map(|_| value))
        })
    }
}
