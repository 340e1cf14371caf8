//! Groth16 for bellperson's circuits and `.params` files. It needs the `bellperson` feature.
//!
//! The `create_` functions have bellperson's shapes, and for the same r and s give its bytes. Unlike
//! it, they refuse an unsatisfied circuit, and verify each proof.
//!
//! ```
//! use bellpepper_core::{Circuit, ConstraintSystem, SynthesisError};
//! use blstrs::Scalar;
//! use proofmill::{Engine, Options, bellperson::Parameters};
//!
//! /// Knows a square root of its public input.
//! struct Root(Scalar);
//!
//! impl Circuit<Scalar> for Root {
//!     fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
//!         let x = cs.alloc(|| "x", || Ok(self.0))?;
//!         let y = cs.alloc_input(|| "y", || Ok(self.0 * self.0))?;
//!         cs.enforce(|| "x·x = y", |a| a + x, |b| b + x, |c| c + y);
//!         Ok(())
//!     }
//! }
//!
//! let engine = Engine::new(Options::default());
//! // With a ceremony's file, this is `Parameters::load(&engine, Source::open(path)?)`.
//! let parameters = Parameters::dev(&engine, Root(0.into()))?;
//! let bytes: [u8; 192] = parameters.prove(Root(3.into()))?.to_bytes();
//! # Ok::<(), proofmill::Error>(())
//! ```

mod assignment;
mod batch;
mod cache;
mod calls;
mod compact;
mod packed;
mod parameters;
mod prepared;
mod rows;
mod system;
mod terms;
mod watch;

use std::io::{self, Write};

use ark_bls12_381::{Bls12_381, Fr};
pub use assignment::Assignment;
use bellpepper_core::SynthesisError;
use blstrs::Scalar;
pub use calls::*;
pub use compact::CompactParameters;
pub use parameters::Parameters;
use proofmill_formats::params::proof_bytes;

use crate::{Error, Proved};

type Key = crate::protocols::groth16::Key<Bls12_381>;

/// Both libraries keep x·2^256 in four little-endian limbs.
#[inline]
fn to_arkworks(scalar: Scalar) -> Fr {
    Fr::new_unchecked(ark_ff::BigInt(blst::blst_fr::from(scalar).l))
}

/// A verified proof, which `bellperson::groth16::Proof::read` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proof([u8; 192]);

impl Proof {
    fn new(proved: &Proved) -> Self {
        Self(proof_bytes(proved.proof.points::<Key>()))
    }

    /// πA, πB and πC, compressed.
    pub fn to_bytes(&self) -> [u8; 192] {
        self.0
    }

    /// Writes those bytes.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        out.write_all(&self.0)
    }
}

impl AsRef<[u8]> for Proof {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// So that `?` still works where bellperson was called. The error is kept whole, inside `IoError`.
impl From<Error> for SynthesisError {
    fn from(error: Error) -> Self {
        Self::IoError(io::Error::other(error))
    }
}
