//! The rows of a Merkle tree's lowest subtrees, and hashing them on one of the host's threads.

use std::sync::Once;

/// The size of a leaf, and of any other node.
pub const NODE_BYTES: usize = 32;
/// The height of a subtree's root above its leaves.
pub const SUBTREE_HEIGHT: u32 = 8;
/// The size of a subtree's leaves.
pub const SUBTREE_BYTES: usize = NODE_BYTES << SUBTREE_HEIGHT;

/// Hashes each pair of nodes on this thread, with the best instructions that the processor has.
///
/// # Panics
/// Unless there are two children for each parent.
pub fn hash_row(parents: &mut [u8], children: &[u8]) {
    static CHOSEN: Once = Once::new();
    assert!(parents.len().is_multiple_of(NODE_BYTES) && children.len() == 2 * parents.len());
    CHOSEN.call_once(|| _ = hashtree_rs::init());
    if !parents.is_empty() {
        hashtree_rs::hash(parents, children, parents.len() / NODE_BYTES);
    }
    parents.chunks_exact_mut(NODE_BYTES).for_each(|node| node[NODE_BYTES - 1] &= 0x3f);
}

/// Some rows of consecutive subtrees, up to that of their roots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubtreeRows {
    pub(crate) lowest: u32,
    pub(crate) rows: Vec<Vec<u8>>,
}

impl SubtreeRows {
    /// Room for the rows from height `lowest` up, over this many bytes of leaves.
    pub fn new(lowest: u32, leaf_bytes: usize) -> Self {
        let lowest = lowest.clamp(1, SUBTREE_HEIGHT);
        Self {
            lowest,
            rows: (lowest..=SUBTREE_HEIGHT).map(|height| vec![0; leaf_bytes >> height]).collect(),
        }
    }

    /// Each row's height and nodes, from the lowest.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &[u8])> {
        (self.lowest..).zip(self.rows.iter().map(Vec::as_slice))
    }

    pub(crate) fn leaf_bytes(&self) -> usize {
        self.rows[0].len() << self.lowest
    }

    /// A few subtrees at a time, which stay in the cache.
    pub(crate) fn hash(&mut self, leaves: &[u8]) {
        const STEP: usize = 4 * SUBTREE_BYTES;
        let (mut row, mut below) = (&mut [0; STEP / 2], &mut [0; STEP / 2]);
        for (start, leaves) in (0..).step_by(STEP).zip(leaves.chunks(STEP)) {
            for height in 1..=SUBTREE_HEIGHT {
                let len = leaves.len() >> height;
                hash_row(&mut row[..len], if height == 1 { leaves } else { &below[..2 * len] });
                if let Some(kept) = height.checked_sub(self.lowest) {
                    self.rows[kept as usize][start >> height..][..len].copy_from_slice(&row[..len]);
                }
                (row, below) = (below, row);
            }
        }
    }
}
