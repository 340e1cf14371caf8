//! Input that is refused before any work.

use super::*;

#[test]
fn each_error_has_its_cause_and_a_way_out() {
    let folder = finished();
    for line in
        ["ptt final.ptau", "ptn bls12381 4 other.ptau", "ptec 1.ptau", "ptcc bn128 challenge"]
    {
        folder.proofmill(line).succeeds();
    }
    let whole = folder.read("final.ptau");
    folder.write("short.ptau", &whole[..whole.len() - 1]);
    folder.write(
        "repeat.r1cs",
        r1cs("bn128", 3, 0, &vec![[vec![(1, 1), (1, 2)], vec![(1, 1)], vec![(2, 1)]]]),
    );
    // A beacon's record ends with its exponent, a tag, a length and, here, two bytes.
    for (from, id, to) in [("2.ptau", 7, "slow.ptau"), ("2.zkey", 10, "slow.zkey")] {
        folder.alter(from, to, |sections| {
            section(sections, id).last_chunk_mut::<5>().unwrap()[0] = 60
        });
    }
    for (line, words) in [
        (
            "g16s circuit.r1cs final_02.ptau new",
            &["final_02.ptau", "needs 3", "power 3 or more"][..],
        ),
        ("pks circuit.r1cs final_02.ptau new", &["final_02.ptau", "or more"]),
        ("g16s circuit.r1cs 2.ptau new", &["2.ptau", "prepare phase2"]),
        ("ffs circuit.r1cs final.ptau new", &["final.ptau", "power 7 or more"]),
        ("pks circuit.r1cs 2.ptau new", &["2.ptau", "prepare phase2"]),
        ("ptt 2.ptau", &["2.ptau", "prepare phase2"]),
        ("g16s circuit.r1cs short.ptau new", &["short.ptau", "truncated"]),
        ("ptv short.ptau", &["short.ptau", "truncated"]),
        ("g16s circuit.r1cs other.ptau new", &["other.ptau", "BLS12-381", "same curve"]),
        ("g16s final.ptau circuit.r1cs new", &["final.ptau"]),
        ("pks repeat.r1cs final.ptau new", &["repeat.r1cs", "wire 1 twice", "merge"]),
        ("ptn bn128 29", &["from 1 to 28"]),
        ("ptb 1.ptau new 01 9", &["from 10 to 63"]),
        ("zkb 1.zkey new 01 64", &["from 10 to 63"]),
        ("zkb 1.zkey new 01 40", &["--long-beacons"]),
        ("ptb 1.ptau new 0x01 10", &["without 0x"]),
        (&format!("ptb 1.ptau new {} 10", "ab".repeat(256)), &["from 1 to 255"]),
        ("ptv slow.ptau", &["slow.ptau", "contribution 2", "--long-beacons"]),
        (
            "zkv circuit.r1cs final.ptau slow.zkey",
            &["slow.zkey", "contribution 2", "--long-beacons"],
        ),
        ("ptv final.ptau --expect 12", &["128 hexadecimal digits"]),
        ("ptc final_03.ptau new", &["final_03.ptau", "truncated", "whole file"]),
        ("ptir 2.ptau challenge.response new", &["challenge.response"]),
        ("ptcc bls12381 challenge new", &["challenge"]),
        ("zkvi 1.zkey final.ptau 2.zkey", &["1.zkey", "initial key"]),
        ("ptc 1.ptau -", &["no stream"]),
        ("ptc 1.ptau 1.ptau", &["1.ptau"]),
        ("ptc 1.ptau 2.zkey", &["2.zkey", "--force"]),
        ("ptc 1.ptau new --trace new", &["new"]),
    ] {
        folder.proofmill(line).fails(2, words);
    }
}
