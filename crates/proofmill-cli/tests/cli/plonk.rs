//! `plonk`.
