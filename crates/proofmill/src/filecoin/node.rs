//! Merkle tree nodes, their CIDs, and inclusion proofs.

use std::{fmt, iter::successors, sync::LazyLock};

use cid::{Cid, multihash::Multihash};
use proofmill_compute::tree::{NODE_BYTES, hash_row};

/// A leaf, or the hash of two nodes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Node(pub [u8; NODE_BYTES]);

/// The text of a version 1 CID. The codes are those of the multicodec table.
pub(super) fn cid(codec: u64, hash_code: u64, digest: &[u8]) -> String {
    Cid::new_v1(codec, Multihash::wrap(hash_code, digest).expect("a digest is within 64 bytes"))
        .to_string()
}

impl Node {
    /// SHA-256 of `left` then `right`, with the top two bits of the digest's last byte cleared.
    pub fn parent(left: Self, right: Self) -> Self {
        let mut node = Self::default();
        hash_row(&mut node.0, [left.0, right.0].as_flattened());
        node
    }

    /// The root of 2^`height` leaves that are zero.
    pub(super) fn zero(height: u32) -> Self {
        static ZEROS: LazyLock<Vec<Node>> = LazyLock::new(|| {
            successors(Some(Node::default()), |&node| Some(Node::parent(node, node)))
                .take(64)
                .collect()
        });
        ZEROS[height as usize]
    }

    /// The `baga…` form of a CommP or a CommD.
    pub fn cid_v1(&self) -> String {
        const FIL_COMMITMENT_UNSEALED: u64 = 0xf101;
        const SHA2_256_TRUNC254_PADDED: u64 = 0x1012;
        cid(FIL_COMMITMENT_UNSEALED, SHA2_256_TRUNC254_PADDED, &self.0)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Node({self})")
    }
}

/// The Merkle path from a node to the root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InclusionProof {
    /// The node's number in its row. Bit k is set if sibling k is on the left.
    pub index: u64,
    /// The siblings, lowest first.
    pub siblings: Vec<Node>,
}

impl InclusionProof {
    /// Whether `node`, the root of `size` bytes of leaves, is at this index in a tree over `container_size`
    /// bytes. A leaf's size is 32, and a piece's is its padded size.
    pub fn verifies(&self, node: Node, size: u64, root: Node, container_size: u64) -> bool {
        let width = u32::try_from(self.siblings.len()).ok().and_then(|len| 1u64.checked_shl(len));
        let fits = size.is_power_of_two()
            && size >= NODE_BYTES as u64
            && width.is_some_and(|width| {
                self.index < width && width.checked_mul(size) == Some(container_size)
            });
        let climb = |node, (bit, &sibling): (usize, &Node)| match self.index >> bit & 1 {
            0 => Node::parent(node, sibling),
            _ => Node::parent(sibling, node),
        };
        fits && self.siblings.iter().enumerate().fold(node, climb) == root
    }
}
