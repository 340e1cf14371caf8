//! The files of snarkjs's ceremonies: powers of tau (`.ptau`), the transcripts in Groth16 keys, and the
//! challenges, responses and bellman parameters that go to other tools.
//!
//! They reach hundreds of gigabytes, so their arrays are read and written a range at a time.

mod arrays;
pub mod bellman;
mod draft;
mod encoding;
pub mod exchange;
mod hash;
mod json;
mod note;
mod phase2;
pub mod ptau;
mod record;

pub use arrays::{ArrayOut, Piece, PointArray};
pub use draft::Draft;
pub use encoding::{Encoding, Stored};
pub use hash::{Hash, NotAHash};
pub use note::{Beacon, Note};
pub(crate) use phase2::header_bytes;
pub use phase2::{Arrays, Contribution, Header, Phase2, Transcript};
pub use record::{Heads, Knowledge, PARTIAL_HASH_BYTES, Record, key_bytes};
