//! Curio's requests for the tests' sector.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::{client::Fields, sector::*};

pub fn request(kind: u64, registered_proof: u64) -> Fields {
    let fields = Fields::default().with_bytes(1, "a request").with(2, kind);
    fields.with(3, 2048).with(4, registered_proof).with(20, NUMBER).with(21, MINER)
}

/// The JSON around the output of Commit1.
pub fn envelope(phase1: &[u8]) -> Vec<u8> {
    let inner = BASE64_STANDARD.encode(phase1);
    json!({ "SectorNum": NUMBER, "Phase1Out": inner, "SectorSize": 2048 }).to_string().into()
}

pub fn porep() -> Fields {
    request(1, 5).with_bytes(10, envelope(&serde_json::to_vec(&SECTOR.phase1).unwrap()))
}

/// A sector of 2 KiB has one partition.
pub fn snap_deals_of(partition: &[u8]) -> Fields {
    let fields = request(2, 0).with_bytes(11, partition);
    (30..).zip(SECTOR.update).fold(fields, |fields, (field, node)| fields.with_bytes(field, node))
}

pub fn snap_deals() -> Fields {
    snap_deals_of(&SECTOR.partitions[0].0)
}

pub fn window_of(vanilla: &[u8]) -> Fields {
    request(3, 10).with_bytes(11, vanilla).with_bytes(22, RANDOMNESS)
}

pub fn window() -> Fields {
    window_of(&SECTOR.vanilla(WINDOW))
}

pub fn winning_of(vanilla: &[u8]) -> Fields {
    request(4, 0).with_bytes(11, vanilla).with_bytes(22, RANDOMNESS)
}

pub fn winning() -> Fields {
    winning_of(&SECTOR.vanilla(WINNING))
}
