//! Merkle trees of any size in which all but a few leaves are equal.

use std::collections::HashMap;

use filecoin_hashers::{Hasher, PoseidonArity};
use merkletree::hash::Algorithm;
use storage_proofs_core::merkle::MerkleProof;

/// A row's usual node, and those that differ.
struct Row<D> {
    usual: D,
    others: HashMap<usize, D>,
}

impl<D: Copy> Row<D> {
    fn get(&self, index: usize) -> D {
        *self.others.get(&index).unwrap_or(&self.usual)
    }
}

pub(crate) struct SparseTree<H: Hasher> {
    arity: usize,
    /// From the leaves to the root.
    rows: Vec<Row<H::Domain>>,
}

impl<H: Hasher> SparseTree<H> {
    /// The number of leaves is a power of the arity.
    pub(crate) fn new(
        leaves: usize,
        arity: usize,
        usual: H::Domain,
        others: HashMap<usize, H::Domain>,
    ) -> Self {
        let mut rows = vec![Row { usual, others }];
        for height in 0..leaves.ilog(arity) as usize {
            let below = &rows[height];
            let hash = |children: Vec<_>| H::Function::default().multi_node(&children, height);
            let node =
                |index| hash((index * arity..).take(arity).map(|at| below.get(at)).collect());
            let others = below.others.keys().map(|child| (child / arity, node(child / arity)));
            rows.push(Row { usual: hash(vec![below.usual; arity]), others: others.collect() });
        }
        Self { arity, rows }
    }

    pub(crate) fn root(&self) -> H::Domain {
        self.rows[self.rows.len() - 1].get(0)
    }

    pub(crate) fn proof<A: PoseidonArity, B: PoseidonArity, C: PoseidonArity>(
        &self,
        leaf: usize,
    ) -> MerkleProof<H, A, B, C> {
        let path = (0..).zip(&self.rows[..self.rows.len() - 1]).map(|(height, row)| {
            let own = leaf / self.arity.pow(height);
            let family = (own - own % self.arity..).take(self.arity);
            (family.filter(|&at| at != own).map(|at| row.get(at)).collect(), own % self.arity)
        });
        MerkleProof::from_parts(self.rows[0].get(leaf), self.root(), path.collect())
    }
}
