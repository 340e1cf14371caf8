//! The files that people bring.
