//! Filecoin's real circuits at real sizes, with vanilla proofs that are made without sealing.
//!
//! Proofs go through filecoin-proofs-api, as a provider's do, and so through whichever bellperson the workspace has.

mod porep;
mod post;
mod tree;

use std::{
    path::PathBuf,
    str::FromStr,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use bellpepper_core::Circuit;
use blstrs::Scalar;
use filecoin_hashers::{poseidon::PoseidonHasher, sha256::Sha256Hasher};
use filecoin_proofs::{PoStType, SectorShapeBase, SectorShapeSub8, parameters};
use filecoin_proofs_api::{
    MerkleTreeTrait, RegisteredPoStProof as PoSt, RegisteredSealProof as Seal, post as api, seal,
    seal::VanillaSealProof,
};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_porep::stacked::StackedCompound;
use storage_proofs_post::fallback::FallbackPoStCompound;

const PROVER_ID: [u8; 32] = [1; 32];
const RANDOMNESS: [u8; 32] = [7; 32];
const SECTOR: u64 = 9;

/// The tree of a sector size. Both that are used here have the arity 8 throughout.
trait Shape: MerkleTreeTrait<Hasher = PoseidonHasher> + 'static {}

impl<Tree: MerkleTreeTrait<Hasher = PoseidonHasher> + 'static> Shape for Tree {}

fn commitment(node: impl AsRef<[u8]>) -> [u8; 32] {
    node.as_ref().try_into().expect("a node has 32 bytes")
}

/// One of the circuits, at one sector size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// All partitions of an interactive PoRep.
    PoRep(Seal),
    /// A WinningPoSt, or a full partition of a WindowPoSt.
    PoSt(PoSt),
}

impl FromStr for Work {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "porep-512MiB" => Self::PoRep(Seal::StackedDrg512MiBV1_1),
            "porep-32GiB" => Self::PoRep(Seal::StackedDrg32GiBV1_1),
            "window-512MiB" => Self::PoSt(PoSt::StackedDrgWindow512MiBV1_2),
            "window-32GiB" => Self::PoSt(PoSt::StackedDrgWindow32GiBV1_2),
            "winning-512MiB" => Self::PoSt(PoSt::StackedDrgWinning512MiBV1),
            "winning-32GiB" => Self::PoSt(PoSt::StackedDrgWinning32GiBV1),
            _ => bail!("give porep, window or winning, and then -512MiB or -32GiB"),
        })
    }
}

/// Something that can be made from any blank circuit, such as a key.
pub trait FromBlank: Sized {
    /// Makes it.
    fn from_blank(circuit: impl Circuit<Scalar>) -> Result<Self>;
}

/// Makes a proof from the vanilla proofs, and has Filecoin's code verify it. Only the making is timed, although
/// filecoin-proofs verifies a PoRep within that.
pub type Trial = Box<dyn Fn() -> Result<Duration> + Send + Sync>;

impl Work {
    /// Whether its sectors have 32 GiB.
    fn is_full_size(self) -> bool {
        let size = match self {
            Self::PoRep(kind) => kind.sector_size(),
            Self::PoSt(kind) => kind.sector_size(),
        };
        u64::from(size) == 32 << 30
    }

    /// Whether its key has tens of gibibytes.
    pub fn is_large(self) -> bool {
        self.is_full_size() && !matches!(self, Self::PoSt(kind) if kind.typ() == PoStType::Winning)
    }

    /// Where Filecoin looks for its `.params` and `.vk` files.
    pub fn files(self) -> Result<[PathBuf; 2]> {
        Ok(match self {
            Self::PoRep(kind) => [kind.cache_params_path()?, kind.cache_verifying_key_path()?],
            Self::PoSt(kind) => [kind.cache_params_path()?, kind.cache_verifying_key_path()?],
        })
    }

    /// Makes something from its circuit.
    pub fn blank<T: FromBlank>(self) -> Result<T> {
        if self.is_full_size() {
            self.blank_of::<SectorShapeSub8, T>()
        } else {
            self.blank_of::<SectorShapeBase, T>()
        }
    }

    fn blank_of<Tree: Shape, T: FromBlank>(self) -> Result<T> {
        match self {
            Self::PoRep(kind) => {
                let public = parameters::public_params::<Tree>(&kind.as_v1_config())?;
                T::from_blank(StackedCompound::<Tree, Sha256Hasher>::blank_circuit(&public))
            }
            Self::PoSt(kind) => {
                let public = match kind.typ() {
                    PoStType::Winning => parameters::winning_post_public_params::<Tree>,
                    PoStType::Window => parameters::window_post_public_params::<Tree>,
                };
                T::from_blank(FallbackPoStCompound::<Tree>::blank_circuit(&public(
                    &kind.as_v1_config(),
                )?))
            }
        }
    }

    /// Makes its vanilla proofs.
    pub fn trial(self) -> Result<Trial> {
        Ok(match (self, self.is_full_size()) {
            (Self::PoRep(kind), true) => {
                porep_trial(porep::vanilla(kind, VanillaSealProof::StackedDrg32GiBV1)?)
            }
            (Self::PoRep(kind), false) => {
                porep_trial(porep::vanilla(kind, VanillaSealProof::StackedDrg512MiBV1)?)
            }
            (Self::PoSt(kind), true) => post_trial(kind, post::vanilla::<SectorShapeSub8>(kind)?),
            (Self::PoSt(kind), false) => post_trial(kind, post::vanilla::<SectorShapeBase>(kind)?),
        })
    }
}

fn porep_trial(vanilla: seal::SealCommitPhase1Output) -> Trial {
    Box::new(move || {
        let seal::SealCommitPhase1Output { registered_proof, comm_r, comm_d, ticket, seed, .. } =
            vanilla;
        let (copy, started) = (vanilla.clone(), Instant::now());
        let proof = seal::seal_commit_phase2(copy, PROVER_ID, SECTOR.into())?.proof;
        let time = started.elapsed();
        let is_valid = seal::verify_seal(
            registered_proof,
            comm_r,
            comm_d,
            PROVER_ID,
            SECTOR.into(),
            ticket,
            seed,
            &proof,
        )?;
        ensure!(is_valid, "Filecoin refuses the PoRep");
        Ok(time)
    })
}

fn post_trial(kind: PoSt, (vanilla, replicas): (Vec<Vec<u8>>, post::Replicas)) -> Trial {
    Box::new(move || {
        let started = Instant::now();
        let (time, is_valid) = if kind.typ() == PoStType::Winning {
            let proofs =
                api::generate_winning_post_with_vanilla(kind, &RANDOMNESS, PROVER_ID, &vanilla)?;
            (
                started.elapsed(),
                api::verify_winning_post(&RANDOMNESS, &proofs[0].1, &replicas, PROVER_ID)?,
            )
        } else {
            let proof = api::generate_single_window_post_with_vanilla(
                kind,
                &RANDOMNESS,
                PROVER_ID,
                &vanilla,
                0,
            )?;
            (
                started.elapsed(),
                api::verify_window_post(&RANDOMNESS, &[(kind, &proof.0)], &replicas, PROVER_ID)?,
            )
        };
        ensure!(is_valid, "Filecoin refuses the PoSt");
        Ok(time)
    })
}

/// Describes some times, in seconds.
pub fn summary(mut times: Vec<Duration>) -> String {
    times.sort();
    let [least, median, most] =
        [0, times.len() / 2, times.len() - 1].map(|rank| times[rank].as_secs_f64());
    format!("median {median:.3} s of {}, from {least:.3} to {most:.3}; all verified", times.len())
}
