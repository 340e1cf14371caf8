//! The messages of the service `cuzk.v1.ProvingEngine`, with the fields that this daemon reads or fills.

use prost::{
    DecodeError, Message,
    bytes::{Buf, BufMut},
    encoding::{DecodeContext, WireType},
};

/// The largest partition of a WindowPoSt has 2,349 sectors.
pub const MAX_VANILLA_PROOFS: usize = 4096;

#[derive(Clone, PartialEq, Message)]
pub struct ProveRequest {
    #[prost(message, optional, tag = "1")]
    pub submit: Option<Bounded>,
}

/// A request whose decoding ends at the first vanilla proof past the limit. An empty one takes 2 bytes in a message
/// and 24 in memory, where the queue's bound wouldn't count it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bounded(pub ProofRequest);

impl Message for Bounded {
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        self.0.merge_field(tag, wire_type, buffer, context)?;
        if self.0.vanilla_proofs.len() > MAX_VANILLA_PROOFS {
            buffer.advance(buffer.remaining());
        }
        Ok(())
    }

    fn encode_raw(&self, buffer: &mut impl BufMut) {
        self.0.encode_raw(buffer);
    }

    fn encoded_len(&self) -> usize {
        self.0.encoded_len()
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct ProofRequest {
    /// It repeats on retries, so it is only logged.
    #[prost(string, tag = "1")]
    pub request_id: String,
    #[prost(int32, tag = "2")]
    pub proof_kind: i32,
    /// It may be 0.
    #[prost(uint64, tag = "3")]
    pub sector_size: u64,
    /// The chain's number for the type of proof.
    #[prost(uint64, tag = "4")]
    pub registered_proof: u64,
    #[prost(int32, tag = "5")]
    pub priority: i32,
    /// A PoRep's.
    #[prost(bytes = "vec", tag = "10")]
    pub vanilla_proof: Vec<u8>,
    /// One for each sector of a PoSt, or partition of a SnapDeals proof.
    #[prost(bytes = "vec", repeated, tag = "11")]
    pub vanilla_proofs: Vec<Vec<u8>>,
    #[prost(uint64, tag = "20")]
    pub sector_number: u64,
    #[prost(uint64, tag = "21")]
    pub miner_id: u64,
    #[prost(bytes = "vec", tag = "22")]
    pub randomness: Vec<u8>,
    #[prost(uint32, tag = "23")]
    pub partition_index: u32,
    #[prost(bytes = "vec", tag = "30")]
    pub comm_r_old: Vec<u8>,
    #[prost(bytes = "vec", tag = "31")]
    pub comm_r_new: Vec<u8>,
    #[prost(bytes = "vec", tag = "32")]
    pub comm_d_new: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ProveResponse {
    #[prost(message, optional, tag = "1")]
    pub result: Option<ProofResult>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ProofResult {
    #[prost(string, tag = "1")]
    pub job_id: String,
    /// An [`Ending`].
    #[prost(int32, tag = "2")]
    pub status: i32,
    #[prost(bytes = "vec", tag = "3")]
    pub proof: Vec<u8>,
    #[prost(string, tag = "4")]
    pub error_message: String,
    #[prost(uint64, tag = "10")]
    pub queue_wait_ms: u64,
    #[prost(uint64, tag = "11")]
    pub srs_load_ms: u64,
    #[prost(uint64, tag = "12")]
    pub synthesis_ms: u64,
    #[prost(uint64, tag = "13")]
    pub gpu_compute_ms: u64,
    #[prost(uint64, tag = "14")]
    pub total_ms: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct StatusResponse {
    #[prost(message, repeated, tag = "1")]
    pub gpus: Vec<GpuStatus>,
    #[prost(message, repeated, tag = "2")]
    pub loaded_srs: Vec<KeyStatus>,
    #[prost(message, repeated, tag = "3")]
    pub queues: Vec<QueueStatus>,
    #[prost(uint64, tag = "4")]
    pub total_proofs_completed: u64,
    #[prost(uint64, tag = "5")]
    pub total_proofs_failed: u64,
    #[prost(uint64, tag = "6")]
    pub uptime_seconds: u64,
    /// What the keys count for, pinned or not.
    #[prost(uint64, tag = "7")]
    pub pinned_memory_bytes: u64,
    #[prost(uint64, tag = "8")]
    pub pinned_memory_limit_bytes: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct GpuStatus {
    #[prost(uint32, tag = "1")]
    pub ordinal: u32,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(uint64, tag = "3")]
    pub vram_total_bytes: u64,
}

/// Its tier is left at 0, which means that it is in memory.
#[derive(Clone, PartialEq, Message)]
pub struct KeyStatus {
    #[prost(string, tag = "1")]
    pub circuit_id: String,
    #[prost(uint64, tag = "3")]
    pub size_bytes: u64,
    #[prost(uint32, tag = "4")]
    pub ref_count: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct QueueStatus {
    #[prost(string, tag = "1")]
    pub proof_kind: String,
    #[prost(uint32, tag = "2")]
    pub pending: u32,
    #[prost(uint32, tag = "3")]
    pub in_progress: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct MetricsResponse {
    #[prost(string, tag = "1")]
    pub prometheus_text: String,
}

/// How a job ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Completed = 1,
    Failed = 2,
    Cancelled = 3,
    TimedOut = 4,
}

impl Ending {
    pub fn name(self) -> &'static str {
        ["completed", "failed", "cancelled", "timed_out"][self as usize - 1]
    }
}
