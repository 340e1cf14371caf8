//! What the service and its prover say to each other. Both are the same program, so there is no version.
//!
//! Orders go over a packet socket, which can carry a witness's descriptor. Reports can be long, and
//! come back as lines on a pipe.

use std::{
    ffi::OsString,
    io,
    os::fd::{AsFd, OwnedFd},
};

use proofmill_host::os;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{failure::Failure, payload::Payload};

/// A path has at most 4096 bytes, and JSON takes up to four for each.
const MAX_ORDER_BYTES: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Prove(Task),
    Cancel(u64),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    pub(super) id: u64,
    pub(super) circuit: String,
    pub(super) key: OsString,
    pub(super) priority: usize,
    /// Whether the service computed the witness, and sends it packed.
    pub(super) is_packed: bool,
}

/// A verified proof. The queue stores this.
#[derive(Clone, Serialize, Deserialize)]
pub struct VerifiedProof {
    pub proof: Value,
    pub public: Value,
    pub device: String,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ProofError {
    Failed(Failure),
    /// The key's file is of no use until it changes.
    BadKey(Failure),
    /// The process can prove no more, for this cause.
    Poisoned(String),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Status {
    /// The circuits whose keys are resident.
    pub(crate) warm: Vec<String>,
    pub(crate) key_bytes: u64,
    pub(crate) gpu_bytes: u64,
    pub(crate) resident_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// How many jobs its GPUs can take apart from each other, which is 0 for the CPU.
    Started(Result<usize, Failure>),
    Status(Status),
    Done(u64, Result<VerifiedProof, ProofError>),
}

impl Order {
    /// Fails with `WouldBlock` if the socket is full.
    pub(super) fn send(&self, socket: impl AsFd, witness: Option<&Payload>) -> io::Result<()> {
        os::send_packet(socket, &serde_json::to_vec(self)?, witness.map(AsFd::as_fd))
    }

    /// Fails once the service has gone.
    pub(super) fn receive(socket: impl AsFd) -> io::Result<(Self, Option<OwnedFd>)> {
        let mut text = vec![0; MAX_ORDER_BYTES];
        let (len, file) = os::receive_packet(socket, &mut text)?;
        Ok((serde_json::from_slice(&text[..len])?, file))
    }
}
