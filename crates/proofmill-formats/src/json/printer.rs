//! Printing JSON piece by piece, as snarkjs lays it out: indented by one space, with a line break even in an
//! empty list or object, and with no newline at the end.

use std::io::{self, Write};

use serde_json::Value;

/// A JSON text on its way out. The errors of a file that it is read from are [passed on](crate::Error) as
/// [`io::Error`]s.
pub struct Printer<'w> {
    out: &'w mut dyn Write,
    depth: usize,
    place: Place,
}

/// What the next value follows.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Key,
    Bracket,
    Value,
}

impl<'w> Printer<'w> {
    /// A printer of one value.
    pub fn new(out: &'w mut dyn Write) -> Self {
        Self { out, depth: 0, place: Place::Key }
    }

    /// Separates what comes next from what came before.
    fn begin(&mut self, next: Place) -> io::Result<()> {
        match std::mem::replace(&mut self.place, next) {
            Place::Key => Ok(()),
            Place::Bracket => write!(self.out, "\n{:1$}", "", self.depth),
            Place::Value => write!(self.out, ",\n{:1$}", "", self.depth),
        }
    }

    fn nested(
        &mut self,
        [open, close]: [char; 2],
        fill: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.begin(Place::Bracket)?;
        write!(self.out, "{open}")?;
        self.depth += 1;
        fill(self)?;
        (self.depth, self.place) = (self.depth - 1, Place::Value);
        write!(self.out, "\n{:1$}{close}", "", self.depth)
    }

    pub(crate) fn list(
        &mut self,
        fill: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.nested(['[', ']'], fill)
    }

    pub(crate) fn object(
        &mut self,
        fill: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.nested(['{', '}'], fill)
    }

    pub(crate) fn key(&mut self, name: &str) -> io::Result<&mut Self> {
        self.begin(Place::Key)?;
        write!(self.out, "{}: ", Value::from(name)).map(|()| self)
    }

    pub(crate) fn members(
        &mut self,
        all: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> io::Result<()> {
        all.into_iter().try_for_each(|(name, value)| self.key(name)?.value(&value))
    }

    pub(crate) fn value(&mut self, value: &Value) -> io::Result<()> {
        match value {
            Value::Array(items) => {
                self.list(|printer| items.iter().try_for_each(|item| printer.value(item)))
            }
            Value::Object(members) => self.object(|printer| {
                members.iter().try_for_each(|(name, value)| printer.key(name)?.value(value))
            }),
            _ => self.begin(Place::Value).and_then(|()| write!(self.out, "{value}")),
        }
    }
}
