//! Nodes, their CIDs, and the paths between them.

use std::{fmt, iter::successors, sync::LazyLock};

use proofmill_compute::tree::{NODE_BYTES, hash_row};

/// A leaf, or the hash of two nodes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Node(pub [u8; NODE_BYTES]);

/// `b`, then unpadded base32 in lower case.
pub(super) fn cid(bytes: &[u8]) -> String {
    let bit = |index: usize| bytes.get(index / 8).map_or(0, |byte| byte >> (7 - index % 8) & 1);
    let digits = (0..8 * bytes.len())
        .step_by(5)
        .map(|first| (first..first + 5).fold(0, |digit, index| 2 * digit + bit(index)));
    ['b']
        .into_iter()
        .chain(
            digits.map(|digit| char::from(b"abcdefghijklmnopqrstuvwxyz234567"[usize::from(digit)])),
        )
        .collect()
}

impl Node {
    /// SHA-256 of both, with the top two bits of its last byte cleared.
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
        cid(&[&[0x01, 0x81, 0xe2, 0x03, 0x92, 0x20, 0x20], &self.0[..]].concat())
    }
}

/// Its bytes in hexadecimal.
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

/// The path from a node to the root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InclusionProof {
    /// The node's number in its row. Bit k is set if sibling k is on the left.
    pub index: u64,
    /// The siblings, lowest first.
    pub siblings: Vec<Node>,
}

impl InclusionProof {
    /// Whether a node, which stands for `size` bytes of leaves, is at this index in a tree over
    /// `container_size` bytes. A leaf's size is 32, and a piece's is its padded size.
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
