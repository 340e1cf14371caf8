//! Vanilla proofs of spacetime for sectors that don't exist. Each has random challenged leaves in a sparse tree, so
//! its wires are as varied as a real sector's.

use std::collections::BTreeMap;

use anyhow::Result;
use filecoin_hashers::{
    Domain, HashFunction,
    poseidon::{PoseidonDomain, PoseidonFunction, PoseidonHasher},
};
use filecoin_proofs_api::{
    FallbackPoStSectorProof, PublicReplicaInfo, RegisteredPoStProof, SectorId,
    post::generate_fallback_sector_challenges,
};
use rand::{SeedableRng, rngs::StdRng};
use rayon::prelude::*;
use storage_proofs_post::fallback::{Proof, SectorProof};

use crate::{PROVER_ID, RANDOMNESS, Shape, commitment, tree::SparseTree};

pub(crate) type Replicas = BTreeMap<SectorId, PublicReplicaInfo>;

/// A full partition: each sector's vanilla proof, and what a verifier knows of it.
pub(crate) fn vanilla<Tree: Shape>(kind: RegisteredPoStProof) -> Result<(Vec<Vec<u8>>, Replicas)> {
    let sectors = Vec::from_iter((0..kind.sector_count() as u64).map(SectorId::from));
    let challenges = generate_fallback_sector_challenges(kind, &RANDOMNESS, &sectors, PROVER_ID)?;
    let nodes = u64::from(kind.sector_size()) as usize / 32;
    let prove = |sector_id: SectorId| {
        let rng = &mut StdRng::seed_from_u64(sector_id.into());
        let leaves = challenges[&sector_id].iter().map(|&leaf| leaf as usize);
        let others = leaves.clone().map(|leaf| (leaf, PoseidonDomain::random(rng))).collect();
        let tree = SparseTree::<PoseidonHasher>::new(nodes, 8, PoseidonDomain::random(rng), others);
        let (comm_c, comm_r_last) = (PoseidonDomain::random(rng), tree.root());
        let comm_r = PoseidonFunction::hash2(&comm_c, &comm_r_last);
        let inclusion_proofs = leaves.map(|leaf| tree.proof(leaf)).collect();
        let vanilla_proof =
            Proof { sectors: vec![SectorProof { inclusion_proofs, comm_c, comm_r_last }] };
        let proof = FallbackPoStSectorProof::<Tree> { sector_id, comm_r, vanilla_proof };
        Ok((
            bincode::serialize(&proof)?,
            (sector_id, PublicReplicaInfo::new(kind, commitment(comm_r))),
        ))
    };
    sectors.into_par_iter().map(prove).collect()
}
