//! The vanilla proof of a sector of zeros that was never sealed.
//!
//! A verifier sees only the challenged columns and their parents. So every column holds the same labels, but for the
//! challenged ones, whose labels are computed from their parents. Interactive challenges don't depend on CommR.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use blstrs::Scalar;
use filecoin_hashers::{
    Domain, HashFunction,
    poseidon::{PoseidonDomain, PoseidonFunction, PoseidonHasher},
    sha256::Sha256Hasher,
};
use filecoin_proofs::{PoRepConfig, parameters::public_params};
use filecoin_proofs_api::{
    RegisteredSealProof,
    seal::{SealCommitPhase1Output, VanillaSealProof},
};
use rand::{SeedableRng, rngs::StdRng};
use sha2::{Digest, Sha256};
use storage_proofs_core::drgraph::{BASE_DEGREE, Graph};
use storage_proofs_porep::stacked::{
    Column, ColumnProof, EncodingProof, LabelingProof, Proof, PublicInputs, ReplicaColumnProof,
    TOTAL_PARENTS, generate_replica_id,
};

use crate::{PROVER_ID, RANDOMNESS, SECTOR, Shape, commitment, tree::SparseTree};

type Label = PoseidonDomain;
type Partition<Tree> = Vec<Proof<Tree, Sha256Hasher>>;

/// Each challenged node's parents and labels, and the labels of all other nodes.
struct Columns {
    challenged: BTreeMap<usize, (Vec<u32>, Vec<Label>)>,
    usual: Vec<Label>,
}

impl Columns {
    fn labels(&self, node: usize) -> &[Label] {
        self.challenged.get(&node).map_or(&self.usual, |(_, labels)| labels)
    }

    /// What a label is hashed from: its base parents in its own layer and the others in the one before, repeated.
    fn inputs(&self, node: usize, layer: usize) -> Vec<Label> {
        let (base, expanded) = self.challenged[&node].0.split_at(BASE_DEGREE);
        let earlier = layer.checked_sub(1).into_iter();
        let parents = (base.iter().map(move |&parent| (parent, layer)))
            .chain(earlier.flat_map(|layer| expanded.iter().map(move |&parent| (parent, layer))));
        let labels = parents.map(|(parent, layer)| self.labels(parent as usize)[layer]);
        labels.cycle().take(TOTAL_PARENTS).collect()
    }

    /// Base parents come before their node, so labels are computed layer by layer in rising order.
    fn label(&mut self, replica_id: Label) -> Result<()> {
        let nodes = Vec::from_iter(self.challenged.keys().copied());
        for layer in 0..self.usual.len() {
            for &node in &nodes {
                let mut hasher = Sha256::new_with_prefix(replica_id);
                hasher.update((layer as u32 + 1).to_be_bytes());
                hasher.update((node as u64).to_be_bytes());
                hasher.update([0; 20]);
                self.inputs(node, layer).iter().for_each(|label| hasher.update(label));
                let mut digest = hasher.finalize();
                digest[31] &= 0x3f;
                let label = Label::try_from_bytes(&digest)?;
                self.challenged.entry(node).and_modify(|(_, labels)| labels.push(label));
            }
        }
        Ok(())
    }
}

/// `wrap` is the variant for this sector size.
pub(crate) fn vanilla<Tree: Shape>(
    registered_proof: RegisteredSealProof,
    wrap: fn(Vec<Partition<Tree>>) -> VanillaSealProof,
) -> Result<SealCommitPhase1Output> {
    let config: PoRepConfig = registered_proof.as_v1_config();
    let (parameters, rng) = (public_params::<Tree>(&config)?, &mut StdRng::seed_from_u64(1));
    let (nodes, layers) = (parameters.graph.size(), parameters.num_layers);
    let tree_d = SparseTree::<Sha256Hasher>::new(nodes, 2, Default::default(), HashMap::new());
    let (comm_d, ticket, seed) = (commitment(tree_d.root()), RANDOMNESS, RANDOMNESS);
    let replica_id = generate_replica_id::<PoseidonHasher, _>(
        &PROVER_ID,
        SECTOR,
        &ticket,
        comm_d,
        &config.porep_id,
    );

    let public = PublicInputs::<_, Label> { replica_id, seed: Some(seed), tau: None, k: None };
    let partitions = (0..config.partitions.into()).map(Some);
    let challenges =
        Vec::from_iter(partitions.map(|k| public.challenges(&parameters.challenges, nodes, k)));
    let usual = Vec::from_iter((0..layers).map(|_| Label::random(rng)));
    let mut columns = Columns { challenged: BTreeMap::new(), usual };
    for &node in challenges.iter().flatten() {
        let mut parents = vec![0; parameters.graph.degree()];
        parameters.graph.parents(node, &mut parents)?;
        columns.challenged.insert(node, (parents, Vec::new()));
    }
    columns.label(replica_id)?;

    let tree = |leaf: &dyn Fn(&[Label]) -> Label| {
        let others = columns.challenged.iter().map(|(&node, (_, labels))| (node, leaf(labels)));
        SparseTree::<PoseidonHasher>::new(nodes, 8, leaf(&columns.usual), others.collect())
    };
    let hash = |labels: &[Label]| -> Scalar {
        Column::<PoseidonHasher>::new(0, labels.into()).expect("any labels are a column").hash()
    };
    // With zeros for data, the replica is the last layer.
    let (tree_c, tree_r) =
        (tree(&|labels| hash(labels).into()), tree(&|labels| labels[layers - 1]));
    let opened = |&node: &u32| {
        ColumnProof::new(node, columns.labels(node as usize).into(), tree_c.proof(node as usize))
    };
    let prove = |&node: &usize| {
        let (base, expanded) = columns.challenged[&node].0.split_at(BASE_DEGREE);
        let inputs = |layer| columns.inputs(node, layer - 1);
        let labeling = |layer| LabelingProof::new(layer as u32, node as u64, inputs(layer));
        Proof {
            comm_d_proofs: tree_d.proof(node),
            comm_r_last_proof: tree_r.proof(node),
            replica_column_proofs: ReplicaColumnProof {
                c_x: opened(&(node as u32)),
                drg_parents: base.iter().map(opened).collect(),
                exp_parents: expanded.iter().map(opened).collect(),
            },
            labeling_proofs: (1..=layers).map(labeling).collect(),
            encoding_proof: EncodingProof::new(layers as u32, node as u64, inputs(layers)),
        }
    };
    let vanilla_proofs =
        wrap(challenges.iter().map(|own| own.iter().map(prove).collect()).collect());
    let comm_r = commitment(PoseidonFunction::hash2(&tree_c.root(), &tree_r.root()));
    Ok(SealCommitPhase1Output {
        registered_proof,
        vanilla_proofs,
        comm_r,
        comm_d,
        replica_id,
        seed,
        ticket,
    })
}
