//! The lowest rows of Merkle trees whose nodes are SHA-256 of their children, less two bits.
//!
//! Nearly all of a tree's work is in subtrees of 256 leaves, which a [`Hasher`] does on any back end.

pub use crate::rows::{NODE_BYTES, Rows, SUBTREE_BYTES, SUBTREE_HEIGHT, hash_row};
use crate::{Cpu, Gpu, Result, error::require};

/// Hashes subtrees for several threads at once, each of which keeps to a lane.
pub struct Hasher {
    lanes: usize,
    /// The GPUs, and how many bytes of leaves a lane has on one at a time.
    gpu: Option<(Gpu, usize)>,
}

impl Cpu {
    /// A lane for each of rayon's threads, up to `most_lanes`.
    #[doc(hidden)]
    pub fn tree_hasher(&self, most_lanes: usize) -> Result<Hasher> {
        Ok(Hasher { lanes: rayon::current_num_threads().min(most_lanes).max(1), gpu: None })
    }
}

impl Gpu {
    /// Up to `most_lanes` lanes, which take the GPUs in turn and fit what memory those have.
    #[doc(hidden)]
    pub fn tree_hasher(&self, most_lanes: usize) -> Result<Hasher> {
        let (lanes, piece) = self.tree_lanes(most_lanes)?;
        Ok(Hasher { lanes, gpu: Some((self.clone(), piece)) })
    }
}

impl Hasher {
    /// How many threads should use it.
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    /// Fills rows from whole subtrees' leaves, and waits. It returns false if a GPU's rows fail their
    /// check, and they are then not to be used.
    pub fn hash(&self, lane: usize, leaves: &[u8], rows: &mut Rows) -> Result<bool> {
        require!(
            leaves.len().is_multiple_of(SUBTREE_BYTES) && leaves.len() == rows.leaf_bytes(),
            "{} bytes aren't the whole subtrees that the rows were made for",
            leaves.len()
        );
        let Some((gpu, piece)) = &self.gpu else {
            rows.hash(leaves);
            return Ok(true);
        };
        gpu.hash_subtrees(lane, leaves, *piece, rows)
    }

    /// Gives the GPUs up if another job needs them, and waits for them again. Hashing does so too; this
    /// is for when every lane may be waiting for its input.
    pub fn give_way(&self) -> Result<()> {
        self.gpu.as_ref().map_or(Ok(()), |(gpu, _)| gpu.give_way())
    }
}
