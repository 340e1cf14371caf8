//! From a request to the call of filecoin-proofs-api that proves it.

use std::{fs, panic, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use filecoin_proofs::DefaultTreeHasher;
use filecoin_proofs_api::{
    PartitionProofBytes, PoStType, ProverId, RegisteredPoStProof as PoSt,
    RegisteredUpdateProof as Update, post, seal, update,
};
use proofmill::Priority;
use serde::Deserialize;
use storage_proofs_core::parameter_cache::parameter_cache_dir;
use storage_proofs_porep::stacked::generate_replica_id;

use crate::messages::{MAX_VANILLA_PROOFS, ProofRequest};

/// A PoSt's vanilla proof has about 2.5 KB for each challenge in the largest sectors. It needs a limit of its own,
/// since filecoin-proofs fills a partition with copies of it before any check.
const MAX_BYTES_PER_CHALLENGE: usize = 4 << 10;

/// In the order of the chain's numbers, as are the sizes in each family.
const POSTS: [PoSt; 15] = [
    PoSt::StackedDrgWinning2KiBV1,
    PoSt::StackedDrgWinning8MiBV1,
    PoSt::StackedDrgWinning512MiBV1,
    PoSt::StackedDrgWinning32GiBV1,
    PoSt::StackedDrgWinning64GiBV1,
    PoSt::StackedDrgWindow2KiBV1,
    PoSt::StackedDrgWindow8MiBV1,
    PoSt::StackedDrgWindow512MiBV1,
    PoSt::StackedDrgWindow32GiBV1,
    PoSt::StackedDrgWindow64GiBV1,
    PoSt::StackedDrgWindow2KiBV1_2,
    PoSt::StackedDrgWindow8MiBV1_2,
    PoSt::StackedDrgWindow512MiBV1_2,
    PoSt::StackedDrgWindow32GiBV1_2,
    PoSt::StackedDrgWindow64GiBV1_2,
];
const UPDATES: [Update; 5] = [
    Update::StackedDrg2KiBV1,
    Update::StackedDrg8MiBV1,
    Update::StackedDrg512MiBV1,
    Update::StackedDrg32GiBV1,
    Update::StackedDrg64GiBV1,
];

/// A kind of proof, with its number in the protocol.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    PoRep = 1,
    SnapDeals = 2,
    WindowPoSt = 3,
    WinningPoSt = 4,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::PoRep, Self::SnapDeals, Self::WindowPoSt, Self::WinningPoSt];

    pub fn name(self) -> &'static str {
        ["porep", "snap_deals", "window_post", "winning_post"][self as usize - 1]
    }
}

/// A request's kind, and its priority or else the kind's.
pub fn classify(request: &ProofRequest) -> Result<(Kind, Priority)> {
    ensure!(
        request.vanilla_proofs.len() <= MAX_VANILLA_PROOFS,
        "vanilla_proofs has over {MAX_VANILLA_PROOFS} items; give one for each sector or partition"
    );
    let number = request.proof_kind;
    let kind = Kind::ALL.into_iter().find(|&kind| kind as i32 == number);
    let kind = kind.with_context(|| format!("proof_kind is {number}; give one from 1 to 4"))?;
    let priority = match (request.priority, kind) {
        (1, _) => Priority::Background,
        (2, _) | (0, Kind::PoRep | Kind::SnapDeals) => Priority::Normal,
        (3, _) | (0, Kind::WindowPoSt) => Priority::Urgent,
        (4, _) | (0, Kind::WinningPoSt) => Priority::Critical,
        (other, _) => bail!("priority is {other}; give one from 0 to 4"),
    };
    Ok((kind, priority))
}

/// Reads filecoin-proofs' settings, where a bad one would otherwise fail every job, and warns if they lead to no keys.
pub fn check_settings() -> Result<()> {
    // It reports a bad setting only by a panic, which prints the cause.
    let folder = panic::catch_unwind(parameter_cache_dir).ok();
    let folder =
        folder.context("a FIL_PROOFS_ setting is invalid; correct the one that is named above")?;
    let mut files = fs::read_dir(&folder).into_iter().flatten().flatten();
    if !files.any(|file| file.path().extension().is_some_and(|ending| ending == "params")) {
        log::warn!(
            "no .params file can be found in {}; fetch them, or set FIL_PROOFS_PARAMETER_CACHE",
            folder.display()
        );
    }
    Ok(())
}

/// The files of WinningPoSt's keys that are present.
pub fn winning_keys() -> impl Iterator<Item = PathBuf> {
    let kinds = POSTS.into_iter().filter(|kind| kind.typ() == PoStType::Winning);
    kinds.filter_map(|kind| kind.cache_params_path().ok()).filter(|path| path.is_file())
}

/// The proof, which has been verified.
pub fn prove(kind: Kind, request: ProofRequest) -> Result<Vec<u8>> {
    let proof = match kind {
        Kind::PoRep => porep(request),
        Kind::SnapDeals => snap_deals(request),
        Kind::WindowPoSt => spacetime(PoStType::Window, &request),
        Kind::WinningPoSt => spacetime(PoStType::Winning, &request),
    };
    // bincode's errors don't say what was being read.
    proof.map_err(|error| match error.is::<bincode::Error>() {
        true => error.context("a vanilla proof is damaged, or is for another sector size"),
        false => error,
    })
}

fn prover_id(request: &ProofRequest) -> Result<ProverId> {
    let mut id = ProverId::default();
    leb128::write::unsigned(&mut &mut id[..], request.miner_id)?;
    Ok(id)
}

fn node(field: &str, bytes: &[u8]) -> Result<[u8; 32]> {
    bytes.try_into().ok().with_context(|| format!("{field} has {} bytes; give 32", bytes.len()))
}

fn registered<T: Copy>(request: &ProofRequest, types: &[T]) -> Result<T> {
    let number = request.registered_proof;
    let found = usize::try_from(number).ok().and_then(|index| types.get(index).copied());
    found.with_context(|| format!("registered_proof is {number}; give one below {}", types.len()))
}

fn check_size(request: &ProofRequest, size: impl Into<u64>) -> Result<()> {
    let (given, size) = (request.sector_size, size.into());
    ensure!(
        [0, size].contains(&given),
        "sector_size is {given}, but the proof is for {size} bytes; give that or 0"
    );
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Envelope {
    sector_num: u64,
    phase1_out: String,
}

fn porep(mut request: ProofRequest) -> Result<Vec<u8>> {
    let Envelope { sector_num, phase1_out } =
        serde_json::from_slice(&std::mem::take(&mut request.vanilla_proof))
            .context("vanilla_proof must be JSON with SectorNum and Phase1Out")?;
    let json = BASE64_STANDARD.decode(phase1_out).context("Phase1Out must be base64")?;
    let vanilla: seal::SealCommitPhase1Output =
        serde_json::from_slice(&json).context("Phase1Out must be the output of Commit1")?;
    drop(json);
    let number = request.sector_number;
    ensure!(
        number == sector_num,
        "sector_number is {number}, but SectorNum is {sector_num}; give both the same"
    );
    check_size(&request, vanilla.registered_proof.sector_size())?;
    // filecoin-proofs would notice another sector's identity only when it verifies the finished proof.
    let (prover, porep_id) =
        (prover_id(&request)?, vanilla.registered_proof.as_v1_config().porep_id);
    let replica_id = generate_replica_id::<DefaultTreeHasher, _>(
        &prover,
        number,
        &vanilla.ticket,
        vanilla.comm_d,
        &porep_id,
    );
    ensure!(
        replica_id == vanilla.replica_id,
        "Phase1Out isn't that of miner {}'s sector {number}; check miner_id and sector_number",
        request.miner_id
    );
    Ok(seal::seal_commit_phase2(vanilla, prover, number.into())?.proof)
}

fn snap_deals(request: ProofRequest) -> Result<Vec<u8>> {
    let kind = registered(&request, &UPDATES)?;
    check_size(&request, kind.sector_size())?;
    let (old, new) =
        (node("comm_r_old", &request.comm_r_old)?, node("comm_r_new", &request.comm_r_new)?);
    let data = node("comm_d_new", &request.comm_d_new)?;
    let given = request.vanilla_proofs.len();
    let needed = filecoin_proofs::SectorUpdateConfig::from_porep_config(&kind.as_v1_config())
        .update_partitions;
    let needed = usize::from(needed);
    ensure!(given == needed, "vanilla_proofs has {given} partitions; give all {needed}");
    let vanilla = request.vanilla_proofs.into_iter().map(PartitionProofBytes).collect();
    let proof =
        update::generate_empty_sector_update_proof_with_vanilla(kind, vanilla, old, new, data)?.0;
    let is_valid = update::verify_empty_sector_update_proof(kind, &proof, old, new, data)?;
    ensure!(
        is_valid,
        "the proof doesn't verify; check that the .vk file belongs to the .params file"
    );
    Ok(proof)
}

/// filecoin-proofs checks the vanilla proofs against the randomness, which fixes the circuit's public inputs.
fn spacetime(wanted: PoStType, request: &ProofRequest) -> Result<Vec<u8>> {
    let (kind, vanilla) = (registered(request, &POSTS)?, &request.vanilla_proofs);
    ensure!(kind.typ() == wanted, "registered_proof is {kind:?}; give one that suits proof_kind");
    check_size(request, kind.sector_size())?;
    let (given, most) = (vanilla.len(), kind.sector_count());
    ensure!(
        (1..=most).contains(&given),
        "vanilla_proofs has {given} sectors; give from 1 to {most}"
    );
    let max_bytes = kind.as_v1_config().challenge_count * MAX_BYTES_PER_CHALLENGE;
    ensure!(
        vanilla.iter().all(|proof| proof.len() <= max_bytes),
        "a vanilla proof has over {max_bytes} bytes; give one for each sector, of this kind of PoSt"
    );
    let (randomness, prover) = (node("randomness", &request.randomness)?, prover_id(request)?);
    Ok(match wanted {
        PoStType::Window => {
            let partition = request.partition_index as usize;
            post::generate_single_window_post_with_vanilla(
                kind,
                &randomness,
                prover,
                vanilla,
                partition,
            )?
            .0
        }
        PoStType::Winning => {
            let proofs =
                post::generate_winning_post_with_vanilla(kind, &randomness, prover, vanilla)?;
            proofs.into_iter().flat_map(|(_, proof)| proof).collect()
        }
    })
}
