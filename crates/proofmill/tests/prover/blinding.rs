//! What hides a Groth16 witness: the factors t and s, and that no point comes out without them.

use ark_ec::CurveGroup;
use ark_ff::BigInteger;
use proofmill::{Engine, ErrorKind, PreparedKey, Source};
use serde_json::Value;

use crate::support::{Fixture, g1, on_every_backend, points};

on_every_backend!(
    each_factor_changes_the_proof,
    no_unblinded_point_comes_out,
    a_key_that_would_cancel_the_blinding_is_refused
);

fn each_factor_changes_the_proof(engine: &Engine, _: &str) {
    let fixture = Fixture::new("bn128-tiny");
    let (key, witness) = (fixture.key(engine), fixture.witness());
    let fixed = |t, s| points(&key.prove_with_blinding(&witness, t, s).unwrap().proof);
    let changed = |a: [Value; 3], b: [Value; 3]| [0, 1, 2].map(|i| a[i] != b[i]);
    assert_eq!(changed(fixed(5, 6), fixed(5, 6)), [false; 3]);
    assert_eq!(changed(fixed(5, 6), fixed(7, 6)), [true, true, false]);
    assert_eq!(changed(fixed(5, 6), fixed(5, 7)), [false, true, true]);
    assert!(key.prove_with_blinding(&witness, 0, 6).is_err());
}

/// With t = 1 and s = 0 a proof is the bare sums.
fn no_unblinded_point_comes_out(engine: &Engine, _: &str) {
    for fixture in ["bn128-tiny", "bls12381-tiny"].map(Fixture::new) {
        let (key, witness) = (fixture.key(engine), fixture.witness());
        let bare = key.prove_with_blinding(&witness, 1, 0);
        let batch = key.try_batch(&[&witness; 3]).into_iter().map(Option::unwrap);
        let alone = [bare, key.prove(&witness), key.prove(&witness)].map(Result::unwrap);
        let mut seen = Vec::new();
        for point in batch.chain(alone).flat_map(|proved| points(&proved.proof)) {
            assert!(!seen.contains(&point), "{point}");
            seen.push(point);
        }
    }
}

/// Whoever made the key and guessed the witness could choose α so that A₀ is infinite. Then πC is bare.
fn a_key_that_would_cancel_the_blinding_is_refused(engine: &Engine, _: &str) {
    let fixture = Fixture::new("bn128-tiny");
    let witness = fixture.witness();
    let a0 =
        g1(&points(&fixture.key(engine).prove_with_blinding(&witness, 1, 0).unwrap().proof)[0]);
    let verifying_key: Value =
        serde_json::from_slice(&fixture.bytes("verification_key.json")).unwrap();
    let alpha = g1(&verifying_key["vk_alpha_1"]);
    let [old, new] = [alpha, (alpha - a0).into_affine()]
        .map(|point| [point.x.0.to_bytes_le(), point.y.0.to_bytes_le()].concat());
    let mut bytes = fixture.bytes("circuit.zkey");
    let start = bytes.windows(old.len()).position(|bytes| bytes == old).unwrap();
    bytes[start..][..new.len()].copy_from_slice(&new);

    let key = PreparedKey::load(engine, Source::from_bytes("chosen.zkey", bytes)).unwrap();
    for error in key.prove_batch(&[&witness; 2]).into_iter().map(Result::unwrap_err) {
        let text = error.to_string();
        assert!(
            text.contains("chosen.zkey") && text.contains("wouldn't hide the witness"),
            "{text}"
        );
        assert_eq!(error.kind(), ErrorKind::BadInput);
    }
}
