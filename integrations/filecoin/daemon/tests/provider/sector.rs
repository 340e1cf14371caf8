//! Development keys, and a sector that is really sealed and then updated.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use filecoin_proofs::{DefaultPieceHasher, SectorShape2KiB as Tree, parameters};
use filecoin_proofs_api::{
    Commitment, PartitionProofBytes, PieceInfo, PrivateReplicaInfo, ProverId, PublicReplicaInfo,
    RegisteredPoStProof as PoSt, RegisteredSealProof, RegisteredUpdateProof, SectorId,
    UnpaddedBytesAmount, post, seal, update,
};
use rand::{
    RngCore, SeedableRng,
    rngs::{OsRng, StdRng},
};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_porep::stacked::StackedCompound;
use storage_proofs_post::fallback::FallbackPoStCompound;
use storage_proofs_update::{EmptySectorUpdateCompound, PublicParams};

pub const SEAL: RegisteredSealProof = RegisteredSealProof::StackedDrg2KiBV1_1;
pub const UPDATE: RegisteredUpdateProof = RegisteredUpdateProof::StackedDrg2KiBV1;
pub const WINNING: PoSt = PoSt::StackedDrgWinning2KiBV1;
pub const WINDOW: PoSt = PoSt::StackedDrgWindow2KiBV1_2;
pub const NUMBER: u64 = 12;
pub const MINER: u64 = 1000;
/// 1000 in LEB128.
pub const PROVER: ProverId = {
    let mut id = [0; 32];
    (id[0], id[1]) = (0xe8, 0x07);
    id
};
pub const RANDOMNESS: [u8; 32] = [5; 32];

/// The tests' folder. Whatever uses Filecoin's code or the stand-in asks for it first.
pub static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("provider");
    let _ = fs::remove_dir_all(&folder);
    for variable in [
        "FIL_PROOFS_PARAMETER_CACHE",
        "FIL_PROOFS_PARENT_CACHE",
        "PROOFMILL_CACHE_DIR",
        "PROOFMILL_LOCK_DIR",
    ] {
        fs::create_dir_all(folder.join(variable)).unwrap();
        // SAFETY: every other test is waiting for this folder, or hasn't begun.
        #[allow(unsafe_code)]
        unsafe {
            env::set_var(variable, folder.join(variable))
        };
    }
    folder
});

/// Has Filecoin's code make a circuit's `.params` and `.vk` files.
macro_rules! generate {
    ($compound:ty, $public:expr) => {
        LazyLock::force(&FOLDER);
        <$compound>::groth_params(Some(&mut OsRng), &$public).unwrap();
        <$compound>::verifying_key(Some(&mut OsRng), &$public).unwrap();
    };
}

pub static POST_KEYS: LazyLock<()> = LazyLock::new(|| {
    generate!(
        FallbackPoStCompound<Tree>,
        parameters::winning_post_public_params::<Tree>(&WINNING.as_v1_config()).unwrap()
    );
    generate!(
        FallbackPoStCompound<Tree>,
        parameters::window_post_public_params::<Tree>(&WINDOW.as_v1_config()).unwrap()
    );
});

pub static SEALING_KEYS: LazyLock<()> = LazyLock::new(|| {
    generate!(StackedCompound<Tree, DefaultPieceHasher>, parameters::public_params::<Tree>(&SEAL.as_v1_config()).unwrap());
    generate!(EmptySectorUpdateCompound<Tree>, PublicParams::from_sector_size(2048));
});

pub struct Sector {
    pub phase1: seal::SealCommitPhase1Output,
    cache: PathBuf,
    sealed: PathBuf,
    /// The old CommR, the new CommR and the new CommD.
    pub update: [Commitment; 3],
    pub partitions: Vec<PartitionProofBytes>,
}

/// Makes a sector's staged file, an empty replica and its cache folder.
fn stage(name: &str, seed: u64) -> ([PieceInfo; 1], [PathBuf; 3]) {
    let paths @ [staged, replica, cache] =
        &["staged", "replica", "cache"].map(|part| FOLDER.join(format!("{name}-{part}")));
    let mut payload = [0; 2032];
    StdRng::seed_from_u64(seed).fill_bytes(&mut payload);
    let file = fs::File::create_new(staged).unwrap();
    let (piece, _) =
        seal::add_piece(SEAL, &payload[..], file, UnpaddedBytesAmount(2032), &[]).unwrap();
    fs::write(replica, [0; 2048]).and_then(|()| fs::create_dir(cache)).unwrap();
    ([piece], paths.clone())
}

pub static SECTOR: LazyLock<Sector> = LazyLock::new(|| {
    let ((pieces, [staged, sealed, cache]), id) = (stage("old", 1), NUMBER.into());
    let (ticket, seed) = ([2; 32], [3; 32]);
    let labels =
        seal::seal_pre_commit_phase1(SEAL, &cache, staged, &sealed, PROVER, id, ticket, &pieces);
    let trees = seal::seal_pre_commit_phase2(labels.unwrap(), &cache, &sealed).unwrap();
    let phase1 =
        seal::seal_commit_phase1(&cache, &sealed, PROVER, id, ticket, seed, trees, &pieces)
            .unwrap();

    let (pieces, [staged, replica, its_cache]) = stage("new", 2);
    let encoded = update::empty_sector_update_encode_into(
        UPDATE, &replica, &its_cache, &sealed, &cache, staged, &pieces,
    )
    .unwrap();
    let update @ [old, new, data] = [phase1.comm_r, encoded.comm_r_new, encoded.comm_d_new];
    let partitions = update::generate_partition_proofs(
        UPDATE, old, new, data, &sealed, &cache, replica, its_cache,
    )
    .unwrap();
    Sector { phase1, cache, sealed, update, partitions }
});

impl Sector {
    pub fn private(&self, kind: PoSt) -> BTreeMap<SectorId, PrivateReplicaInfo> {
        let replica = PrivateReplicaInfo::new(
            kind,
            self.phase1.comm_r,
            self.cache.clone(),
            self.sealed.clone(),
        );
        [(NUMBER.into(), replica)].into()
    }

    pub fn vanilla(&self, kind: PoSt) -> Vec<u8> {
        let id = NUMBER.into();
        let challenges =
            post::generate_fallback_sector_challenges(kind, &RANDOMNESS, &[id], PROVER).unwrap();
        post::generate_single_vanilla_proof(kind, id, &self.private(kind)[&id], &challenges[&id])
            .unwrap()
    }

    // Filecoin's verifiers call the real bellperson's, to which the stand-in only passes the proof.

    pub fn accepts_porep(&self, proof: &[u8]) -> bool {
        let seal::SealCommitPhase1Output { comm_r, comm_d, ticket, seed, .. } = self.phase1;
        seal::verify_seal(SEAL, comm_r, comm_d, PROVER, NUMBER.into(), ticket, seed, proof).unwrap()
    }

    pub fn accepts_update(&self, proof: &[u8]) -> bool {
        let [old, new, data] = self.update;
        update::verify_empty_sector_update_proof(UPDATE, proof, old, new, data).unwrap()
    }

    pub fn accepts_post(&self, kind: PoSt, proof: &[u8]) -> bool {
        let replicas = [(NUMBER.into(), PublicReplicaInfo::new(kind, self.phase1.comm_r))].into();
        match kind {
            WINNING => post::verify_winning_post(&RANDOMNESS, proof, &replicas, PROVER),
            _ => post::verify_window_post(&RANDOMNESS, &[(kind, proof)], &replicas, PROVER),
        }
        .unwrap()
    }
}
