//! Filecoin's piece commitments and data trees.
//!
//! ```
//! use proofmill::{Engine, Options, filecoin::{Data, commp}};
//!
//! let piece = commp(&Engine::new(Options::default()), Data::from_reader("zeros", &[0; 2032][..]), None)?;
//! assert_eq!(piece.padded_size, 2048);
//! assert!(piece.root.cid_v1().starts_with("baga6ea4seaqpy7usqklokfx2vxuynmupslkeutzexe2uqurdg5v"));
//! # Ok::<(), proofmill::Error>(())
//! ```

mod data;
mod layout;
mod node;
mod piece;
mod pipeline;
mod tree_file;
mod treed;
mod writer;

pub use data::Data;
pub use layout::Layout;
pub use node::{InclusionProof, Node};
pub use piece::{Piece, comm_d, commp};
pub use tree_file::{Tree, TreeFile};
pub use treed::{build_treed, treed};

fn misfit(file: &str, message: impl std::fmt::Display) -> crate::Error {
    proofmill_formats::Error::new(proofmill_formats::ErrorKind::Mismatch, file, message).into()
}

/// The height of the tree over this many bytes of leaves, if that is a power of two from 64 to 2^62.
fn height_of(bytes: u64) -> Option<u32> {
    (bytes.is_power_of_two() && (64..=1 << 62).contains(&bytes)).then(|| bytes.ilog2() - 5)
}

/// The payload bytes that fill this many bytes of leaves: Fr32 padding turns 127 bytes into 128.
fn unpadded(bytes: u64) -> u64 {
    bytes / 128 * 127
}
