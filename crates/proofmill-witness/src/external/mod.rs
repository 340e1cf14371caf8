//! Generators that are programs of their own.

pub(crate) mod program;
