//! snarkjs's PLONK.
