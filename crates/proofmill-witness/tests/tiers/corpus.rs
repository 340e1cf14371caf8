//! Real circuits, with seeded changes to their inputs.

use std::process::Command;

use ark_std::rand::{Rng, SeedableRng, rngs::StdRng};
use num_bigint::BigUint;
use proofmill_witness::Pieces;
use serde_json::Value;

use crate::support::*;

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

/// The input with one value changed: by a bit, or to something that its circuit may not expect.
fn changed(json: &str, seed: u64) -> String {
    let (mut input, rng) = (serde_json::from_str(json).unwrap(), &mut StdRng::seed_from_u64(seed));
    let mut leaves = leaves(&mut input);
    let leaf = leaves.swap_remove(rng.gen_range(0..leaves.len()));
    let old: BigUint = leaf.to_string().trim_matches('"').parse().unwrap();
    *leaf = match seed % 4 {
        0 => ["-1", "2", "256"][rng.gen_range(0..3)].into(),
        _ => (BigUint::from(1u8) << rng.gen_range(0..old.bits().max(1)) ^ old).to_string().into(),
    };
    input.to_string()
}

fn check(name: &str, changes: u64, more: &[&str]) -> Tally {
    let module = built(&fixture(&format!("{name}.circom")), &format!("{name}.wasm"), |folder| {
        let mut script = Command::new(checkout().join("scripts/corpus.sh"));
        script.arg(folder).arg(name);
        script
    });
    let (json, mut tally) = (fixture(&format!("{name}.json")), Tally::default());
    let mut inputs = vec![json.clone()];
    inputs.extend(more.iter().map(|name| fixture(name)));
    inputs.extend(
        (0..if is_thorough() { 5 * changes } else { changes }).map(|seed| changed(&json, seed)),
    );
    compare(&module, &inputs, 1 + more.len(), &[Pieces::Large, Pieces::All], &mut tally);
    assert_eq!((tally.irregular, tally.tapes), (0, 2 + 2 * more.len()), "{tally:?}");
    tally
}

#[test]
fn semaphore() {
    let tally = check("semaphore", 16, &[]);
    assert!(tally.hits > 20, "{tally:?}");
}

/// It accepts inputs that aren't bits, which fail the first tape's guards.
#[test]
fn sha256() {
    let tally = check("sha256", 8, &["sha256-nonbit.json"]);
    assert!(tally.hits > 20 && tally.hits < tally.tries, "{tally:?}");
}

/// Every change breaks the signature, so a lost assertion would show.
#[test]
fn rsa() {
    let tally = check("rsa", 4, &[]);
    assert_eq!((tally.accepted, tally.hits), (1, 2), "{tally:?}");
}

#[test]
#[ignore = "slow, and run by scripts/test.sh --all"]
fn larger_circuits() {
    assert!(check("regex", 8, &[]).hits > 20);
    assert!(check("email", 2, &[]).refused > 0);
}
