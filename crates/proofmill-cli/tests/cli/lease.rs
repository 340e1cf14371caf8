//! `lease run`.
