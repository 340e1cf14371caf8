//! `commp` and `treed`.
