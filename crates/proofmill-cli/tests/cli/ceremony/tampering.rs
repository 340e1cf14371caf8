//! What the verifiers refuse.

use ark_bn254::{Fq2, G2Affine};

use super::*;

const VERIFY_KEY: &str = "zkv circuit.r1cs final.ptau bad.zkey";

/// Exchanges two of a section's points that differ, from this one on. Both stay in their subgroup.
fn exchange(points: &mut [u8], is_g2: bool, first: usize) {
    let ours = points[point(is_g2, first)].to_vec();
    let other = (first..)
        .map(|index| point(is_g2, index))
        .find(|other| points[other.clone()] != ours)
        .unwrap();
    points.copy_within(other.clone(), point(is_g2, first).start);
    points[other].copy_from_slice(&ours);
}

fn outside_subgroup() -> Vec<u8> {
    let point =
        (1..).find_map(|x| G2Affine::get_point_from_x_unchecked(Fq2::from(x), true)).unwrap();
    assert!(!point.is_in_correct_subgroup_assuming_on_curve());
    [point.x.c0, point.x.c1, point.y.c0, point.y.c1]
        .iter()
        .flat_map(|montgomery| montgomery.0.to_bytes_le())
        .collect()
}

fn changed_points_are_found(device: &str) {
    let folder = finished();
    folder.on(device, "ptv final.ptau --json").succeeds().assert_ran_on(device);
    for id in [2, 3, 4, 5, 12, 13, 14, 15] {
        folder.alter("final.ptau", "bad.ptau", |sections| {
            exchange(section(sections, id), id % 10 == 3, 7)
        });
        folder.on(device, "ptv bad.ptau").fails(1, &["bad.ptau", &format!("section {id} ")]);
    }
    for id in [3, 13] {
        folder.alter("final.ptau", "bad.ptau", |sections| {
            section(sections, id)[point(true, 9)].copy_from_slice(&outside_subgroup())
        });
        folder.on(device, "ptv bad.ptau").fails(1, &[&format!("section {id} "), "subgroup"]);
    }
    folder.on(device, "g16s circuit.r1cs bad.ptau new.zkey").fails(2, &["bad.ptau", "subgroup"]);

    folder.on(device, "zkv circuit.r1cs final.ptau 2.zkey --json").succeeds().assert_ran_on(device);
    for id in [3, 5, 6, 7, 8, 9] {
        folder.alter("2.zkey", "bad.zkey", |sections| exchange(section(sections, id), id == 7, 0));
        folder.on(device, VERIFY_KEY).fails(1, &["bad.zkey", &format!("section {id} ")]);
    }
}
on_every_device!(changed_points_are_found);

/// Where a `.ptau`'s first record has its parts, and where the next begins if this one's name has five bytes.
const KEY: usize = 4 + 3 * 64 + 2 * 128;
const PARTIAL_HASH: usize = KEY + 6 * 64 + 3 * 128;
const NEXT_CHALLENGE: usize = PARTIAL_HASH + 216;
const SECOND: usize = NEXT_CHALLENGE + 64 + 8 + 7;

type Change = fn(&mut Vec<u8>);

#[test]
fn changes_to_the_powers_records_are_found() {
    let cases: [(u32, Change, &str); 9] = [
        (7, |records| exchange(&mut records[KEY..], false, 0), "contribution 1 "),
        (7, |records| records.copy_within(KEY..KEY + 64, 4), "contribution 1 "),
        (7, |records| records[NEXT_CHALLENGE] ^= 1, "contribution 2 "),
        (
            7,
            |records| *records.last_mut().unwrap() ^= 1,
            "contribution 2 doesn't come from its beacon",
        ),
        (7, |records| records[SECOND - 4 + PARTIAL_HASH + 128] ^= 1, "hashes that contribution 2"),
        (7, |records| records[SECOND - 4 + NEXT_CHALLENGE] ^= 1, "hashes that contribution 2"),
        (
            7,
            |records| *records = [&[1, 0, 0, 0], &records[4..SECOND]].concat(),
            "what the last contribution left",
        ),
        (2, |points| points[64 * 5] ^= 1, "section 2 "),
        (6, |point| *point = outside_subgroup(), "section 6 "),
    ];
    let folder = finished();
    for (id, change, words) in cases {
        folder.alter("final.ptau", "bad.ptau", |sections| change(section(sections, id)));
        folder.proofmill("ptv bad.ptau").fails(1, &[words]);
    }
    folder.alter("final.ptau", "bad.ptau", |sections| drop(sections.pop()));
    folder.proofmill("ptv bad.ptau").fails(2, &["15"]);
    folder.alter("final.ptau", "bad.ptau", |sections| section(sections, 4).extend([0; 64]));
    folder.proofmill("ptv bad.ptau").fails(2, &["section 4 "]);
}

#[test]
fn changes_to_a_keys_records_are_found() {
    let cases: [(u32, Change, &str); 6] = [
        (10, |transcript| transcript[0] ^= 1, "contribution 1 "),
        (10, |transcript| exchange(&mut transcript[68..], false, 1), "contribution 1 "),
        (10, |transcript| transcript.copy_within(132..196, 68), "contribution 1 "),
        (
            10,
            |transcript| *transcript.last_mut().unwrap() ^= 1,
            "contribution 2 doesn't come from its beacon",
        ),
        (4, |coefficients| coefficients[16] ^= 1, "section 4 "),
        (2, |header| header.copy_within(84..148, 84 + 2 * 64 + 2 * 128), "δ in section 2"),
    ];
    let folder = finished();
    for (id, change, words) in cases {
        folder.alter("2.zkey", "bad.zkey", |sections| change(section(sections, id)));
        folder.proofmill(VERIFY_KEY).fails(1, &[words]);
    }
    folder.proofmill("pt2 1.ptau other.ptau").succeeds();
    folder.proofmill("zkv circuit.r1cs other.ptau 2.zkey").fails(1, &["isn't that of a key from"]);
    folder.proofmill("zkv circuit.r1cs final.ptau circuit.zkey").fails(1, &["circuit.zkey"]);
}

#[test]
fn an_earlier_hash_is_recomputed_from_its_record() {
    let folder = finished();
    let hash =
        folder.proofmill("inspect 1.ptau --json").succeeds().json()["contributions"][0]["hash"]
            .take();
    let line = format!("ptv bad.ptau --expect {}", hash.as_str().unwrap());
    folder.alter("2.ptau", "bad.ptau", |_| ());
    folder.proofmill(&line).succeeds();
    folder.alter("2.ptau", "bad.ptau", |sections| section(sections, 7)[PARTIAL_HASH + 128] ^= 1);
    folder.proofmill(&line).fails(1, &["no contribution has the expected hash"]);
    folder
        .proofmill(&line.replace("ptv bad.ptau", "zkv circuit.r1cs final.ptau 2.zkey"))
        .fails(1, &["expected hash"]);
}

#[test]
fn public_secrets_fail_verification_but_serve_development() {
    let (folder, forge) = (finished(), "anyone can forge proofs");
    let warns =
        |line: &str| assert_says(&folder.proofmill(line).succeeds().stderr, &["warning: ", forge]);
    for line in [
        "ptb 0.ptau beacon.ptau 01 10",
        "pt2 beacon.ptau public.ptau",
        "zkb 0.zkey beacon.zkey 01 10",
    ] {
        folder.proofmill(line).succeeds();
    }
    folder.proofmill("ptv 0.ptau").fails(1, &["no contribution", forge]);
    folder.proofmill("ptv public.ptau").fails(1, &["only beacons", forge]);
    folder.proofmill("zkv circuit.r1cs final.ptau 0.zkey").fails(1, &["no contribution", forge]);
    folder.proofmill("zkvi 0.zkey final.ptau beacon.zkey").fails(1, &["only beacons", forge]);
    for line in [
        "g16s circuit.r1cs public.ptau a.zkey",
        "pks circuit.r1cs public.ptau b.zkey",
        "zkev beacon.zkey",
        "zkeb 0.zkey",
    ] {
        warns(line);
    }
    assert_eq!(folder.proofmill("zkev 2.zkey").succeeds().stderr, "");
    folder.proofmill("zkc a.zkey c.zkey").succeeds();
    folder.proofmill("zkv circuit.r1cs public.ptau c.zkey").fails(1, &["public.ptau", forge]);
    folder.alter("public.ptau", "bad.ptau", |sections| exchange(section(sections, 4), false, 2));
    folder.proofmill("ptv bad.ptau").fails(1, &["section 4 "]);
}
