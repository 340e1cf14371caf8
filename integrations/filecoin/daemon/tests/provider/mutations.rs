//! Seeded damage to each layer of a request: protobuf, JSON, base64 and bincode.

use std::process::Stdio;

use rand::{Rng, SeedableRng, rngs::StdRng};
use tonic::Code;

use crate::{
    client::{ANY_PORT, Daemon, Fields, command, keys_for},
    requests::*,
    sector::*,
};

const CASES_PER_LAYER: usize = 60;
/// Lengths that no machine can allocate: two of bincode's, and a varint of protobuf's.
const HUGE_LENGTHS: [&[u8]; 3] = [
    &(1u64 << 44).to_le_bytes(),
    &u64::MAX.to_le_bytes(),
    &[0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x01],
];
/// Within this many bytes, a PoSt's vanilla proof has a length of each of its nested lists.
const HEAD_BYTES: usize = 160;

fn overwritten(bytes: &[u8], at: usize, new: &[u8]) -> Vec<u8> {
    [&bytes[..at], new, bytes.get(at + new.len()..).unwrap_or_default()].concat()
}

/// Half of the damage falls on the head, where most of the structure is.
fn mutated(bytes: &[u8], rng: &mut StdRng) -> Vec<u8> {
    let span = if rng.r#gen() { HEAD_BYTES } else { bytes.len() };
    let at = rng.gen_range(0..span);
    match rng.gen_range(0..4) {
        0 => overwritten(bytes, at, &[bytes[at] ^ 1 << rng.gen_range(0..8)]),
        1 => overwritten(bytes, at, HUGE_LENGTHS[rng.gen_range(0..HUGE_LENGTHS.len())]),
        2 => [&bytes[..at], &bytes[at + 1..]].concat(),
        _ => bytes[..at].into(),
    }
}

/// Only WindowPoSt's key is there, so any other request that parses fails for want of its own.
#[tokio::test]
async fn a_damaged_request_fails_alone_or_gets_a_valid_proof() {
    let mut command = command(&keys_for("mutations", &[WINDOW]), ANY_PORT);
    let daemon = Daemon::start(command.stderr(Stdio::null()));
    let is_proved = |result: Fields| SECTOR.accepts_post(WINDOW, &result.proof());
    assert!(is_proved(daemon.prove(window()).await.unwrap()));

    let message = |request: Fields| Fields::default().with_bytes(1, request.0);
    let porep_of = |envelope: &[u8]| message(request(1, 5).with_bytes(10, envelope));
    let phase1 = serde_json::to_vec(&SECTOR.phase1).unwrap();
    type Wrap<'a> = &'a dyn Fn(&[u8]) -> Fields;
    let layers: [(&str, Vec<u8>, Wrap); 6] = [
        ("protobuf", message(window()).0, &|bytes| Fields(bytes.into())),
        ("the envelope", envelope(&phase1), &porep_of),
        ("Phase1Out", phase1, &|bytes| porep_of(&envelope(bytes))),
        ("bincode, SnapDeals", SECTOR.partitions[0].0.clone(), &|bytes| {
            message(snap_deals_of(bytes))
        }),
        ("bincode, WindowPoSt", SECTOR.vanilla(WINDOW), &|bytes| message(window_of(bytes))),
        ("bincode, WinningPoSt", SECTOR.vanilla(WINNING), &|bytes| message(winning_of(bytes))),
    ];
    let rng = &mut StdRng::seed_from_u64(1);
    for (layer, bytes, wrap) in layers {
        let mut cases = Vec::from_iter((0..CASES_PER_LAYER).map(|_| mutated(&bytes, rng)));
        if layer.starts_with("bincode") {
            cases.extend(
                (0..HEAD_BYTES).step_by(4).map(|at| overwritten(&bytes, at, HUGE_LENGTHS[0])),
            );
        }
        for (case, damaged) in cases.iter().enumerate() {
            let reply = daemon.client.call("Prove", tonic::Request::new(wrap(damaged))).await;
            let is_sound = match reply.as_ref().map(|reply| reply.inner(1)) {
                Ok(result) if result.number(2) == 1 => is_proved(result),
                Ok(result) => result.number(2) == 2 && !result.text(4).is_empty(),
                Err(status) => {
                    status.code() == Code::Internal && status.message().contains("decode")
                }
            };
            assert!(is_sound, "{layer}, case {case}: {reply:?}");
        }
    }
    assert!(is_proved(daemon.prove(window()).await.unwrap()));
    daemon.client.until("queue_bytes 0").await;
}
