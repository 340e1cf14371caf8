//! The lowest rows of Merkle trees whose nodes are SHA-256 of their children, less two bits.
//!
//! Nearly all of a tree's work is in subtrees of 256 leaves, which a [`Hasher`] does on any back end.

pub use crate::rows::{NODE_BYTES, SUBTREE_BYTES, SUBTREE_HEIGHT, SubtreeRows, hash_row};
use crate::{Cpu, Gpu, Program, Result, error::require, gpu};

/// Hashes subtrees for several threads at once. Each thread uses its own lane number.
pub struct Hasher {
    lanes: usize,
    /// The GPUs, and how many bytes of leaves a lane has on one at a time.
    gpu: Option<(Gpu, usize)>,
}

/// The kernels that hash subtrees.
pub fn program() -> Program {
    crate::gpu::tree::program()
}

/// A back end that can hash subtrees.
pub trait TreeBackend {
    /// A hasher with at most `max_lanes` lanes.
    fn tree_hasher(&self, max_lanes: usize) -> Result<Hasher>;
}

/// It has a lane for each of rayon's threads.
impl TreeBackend for Cpu {
    fn tree_hasher(&self, max_lanes: usize) -> Result<Hasher> {
        Ok(Hasher { lanes: rayon::current_num_threads().min(max_lanes).max(1), gpu: None })
    }
}

/// Lanes are assigned to the GPUs round-robin, and sized to fit their memory.
impl TreeBackend for Gpu {
    fn tree_hasher(&self, max_lanes: usize) -> Result<Hasher> {
        let (lanes, piece) = gpu::tree::lanes(self, max_lanes)?;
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
    pub fn hash(&self, lane: usize, leaves: &[u8], rows: &mut SubtreeRows) -> Result<bool> {
        require!(
            leaves.len().is_multiple_of(SUBTREE_BYTES) && leaves.len() == rows.leaf_bytes(),
            "{} bytes aren't the whole subtrees that the rows were made for",
            leaves.len()
        );
        let Some((gpu, piece)) = &self.gpu else {
            rows.hash(leaves);
            return Ok(true);
        };
        gpu::tree::hash(gpu, lane, leaves, *piece, rows)
    }

    /// Yields the GPUs if another job needs them, and waits to get them back. [`hash`](Self::hash)
    /// does so too; call this while every lane may be waiting for its input.
    pub fn give_way(&self) -> Result<()> {
        self.gpu.as_ref().map_or(Ok(()), |(gpu, _)| gpu.checkpoint())
    }
}
