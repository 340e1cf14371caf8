//! MSM and NTT on the host's cores, through rayon's current thread pool.
//!
//! A field is its modulus, given at run time, so the code is compiled once, here. Everything is
//! 64-bit limbs, the least significant first. With N limbs and R = 2^(64N), a field element x is
//! x·R mod p. An element of a quadratic extension is c0, then c1. A point is x, then y, and all
//! zeros for infinity.
//!
//! This serves proofmill's other crates, and is not a stable API.

mod field;
mod instructions;
mod membership;
mod msm;
mod ntt;
mod packed;

pub use field::{fixed::FixedField, scalar::ScalarField};
pub use instructions::Instructions;
pub use membership::all_on_curve;
pub use msm::{Add, Bases, Curve, NO_TERM, Term, Terms};
pub use ntt::Ntt;
pub use packed::{GROUP_LEN, PackedIntegers, PackedSlice};
use proofmill_host::scratch;
pub use proofmill_host::scratch::{OutOfMemory, Scratch};
