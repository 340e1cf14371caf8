//! `wtns`.
