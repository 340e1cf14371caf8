//! Filecoin's piece commitments and sector trees.
