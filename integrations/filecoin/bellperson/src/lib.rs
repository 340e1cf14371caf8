//! A stand-in for the `bellperson` crate, which proves with proofmill.
//!
//! With one `[patch]` entry, filecoin-proofs 19 and filecoin-ffi use it unmodified. Proving, keys and the SHA-256
//! gadget are its own, and all else is the real crate's. `docs/providers.md` is its manual.

pub mod groth16;
mod keys;
mod sha256;
pub mod stand_in;

pub use real::*;

/// The real crate's gadgets, with a faster SHA-256.
pub mod gadgets {
    pub use real::gadgets::*;

    /// Circuits for SHA-256.
    pub mod sha256 {
        pub use real::gadgets::sha256::*;

        pub use crate::sha256::sha256;
    }
}
