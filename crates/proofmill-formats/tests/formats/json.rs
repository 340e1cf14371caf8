use ark_bls12_381::Bls12_381;
use ark_bn254::{Bn254, Fq, Fr, G1Affine, G2Affine};
use ark_ec::AffineRepr;
use ark_ff::PrimeField;
use proofmill_formats::ErrorKind::{InvalidValue, Malformed, Mismatch};
use proofmill_formats::json::{self, Document};
use proofmill_formats::{Curve, CurveId, Groth16Proof, Groth16VerifyingKey, Result};
use serde_json::{Value, json};

use crate::support::*;

fn proof(text: impl AsRef<[u8]> + Send + Sync) -> Result<Groth16Proof<Bn254>> {
    document(text)?.groth16_proof()
}

fn verifying_key(text: &str) -> Result<Groth16VerifyingKey<Bn254>> {
    document(text)?.groth16_verifying_key()
}

fn signals(text: &str) -> Result<Vec<Fr>> {
    document(text)?.public_signals()
}

fn tiny_proof() -> Groth16Proof<Bn254> {
    proof(text(TINY, "proof.json")).unwrap()
}

/// A tiny fixture with the values at some JSON pointers replaced.
fn edited(file: &str, edits: &[(&str, Value)]) -> String {
    let mut root: Value = serde_json::from_str(&text(TINY, file)).unwrap();
    for (pointer, value) in edits {
        *root.pointer_mut(pointer).unwrap() = value.clone();
    }
    root.to_string()
}

#[test]
fn every_fixture_is_read_and_written_back_as_snarkjs_wrote_it() {
    fn check<E: Curve>(folder: &str) {
        let read = |file| Document::open(open(folder, file)).unwrap();
        assert_eq!(read("proof.json").curve(), Ok(Some(E::ID)));
        assert_eq!(read("public.json").curve(), Ok(None));

        let proof = read("proof.json").groth16_proof::<E>().unwrap();
        assert_eq!(json::groth16_proof(&proof), text(folder, "proof.json"));

        let verifying_key = read("verification_key.json").groth16_verifying_key().unwrap();
        assert_eq!(verifying_key, key::<E>(folder).verifying_key);
        assert_eq!(
            json::groth16_verifying_key(&verifying_key),
            text(folder, "verification_key.json")
        );

        let signals = read("public.json").public_signals::<E::ScalarField>().unwrap();
        assert_eq!(signals, witness(folder)[1..verifying_key.ic.len()]);
        assert_eq!(json::public_signals(&signals), text(folder, "public.json"));
    }
    for_each_groth16_fixture!(check);
}

#[test]
fn infinity_is_written_as_snarkjs_does_and_read_back() {
    let zeros = Groth16Proof { a: G1Affine::zero(), b: G2Affine::zero(), ..tiny_proof() };
    let text = json::groth16_proof(&zeros);
    let root: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(root["pi_a"], json!(["0", "1", "0"]));
    assert_eq!(root["pi_b"], json!([["0", "0"], ["1", "0"], ["0", "0"]]));
    assert_eq!(proof(text), Ok(zeros));
}

#[test]
fn files_are_read_however_they_were_saved() {
    let plain = text(TINY, "proof.json").replace('\n', "\r\n") + "\r\n";
    let marked = format!("\u{feff}{plain}");
    assert_eq!([proof(&plain), proof(&marked)], [Ok(tiny_proof()), Ok(tiny_proof())]);
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(order).collect();
        assert_eq!(proof(&utf16), Ok(tiny_proof()));
        assert_refused(proof(&utf16[2..]), Malformed, "UTF-16 needs its byte-order mark");
    }
    let escaped = plain.replace("\"pi_a\"", r#""note": "\ud83d\ude00 \"é\"\n", "pi_\u0061""#);
    assert_eq!(proof(escaped), Ok(tiny_proof()));
    assert_refused(proof(b"{\"\xe9\": 1}"), Malformed, "save it as UTF-8");
}

#[test]
fn rapidsnarks_forms_are_read() {
    let compact = edited("proof.json", &[]).replace(",\"curve\":\"bn128\"", "");
    assert_eq!(document(&compact).unwrap().curve(), Ok(None));
    assert_eq!(proof(compact), Ok(tiny_proof()));
    assert_eq!(signals("null"), Ok(Vec::new()));
}

#[test]
fn integers_are_read_exactly_in_every_spelling() {
    let largest = -Fr::from(1);
    let padded = "0".repeat(5000) + "7";
    let text = format!(r#"[{largest}, "0x1F", "0X1f", " 12 ", "{padded}", 0, "0x0"]"#);
    let small = [31, 31, 12, 7, 0, 0].map(Fr::from);
    assert_eq!(signals(&text), Ok([&[largest], &small[..]].concat()));
}

#[test]
fn other_numbers_are_refused_by_name() {
    for (number, words) in [
        ("-1", "is negative"),
        ("\"-1\"", "is negative"),
        ("1.5", "has a decimal point"),
        ("2.1e+76", "has an exponent"),
        ("\"\"", "is empty"),
        ("\"0x\"", "must be an integer"),
        ("\"1_000\"", "must be an integer"),
        ("\"1é\"", "must be an integer"),
        ("null", "must be an integer, but is null"),
        ("[1]", "must be an integer, but is an array of 1"),
    ] {
        let words = format!("public signal [1] {words}");
        assert_refused(signals(&format!("[1, {number}]")), Malformed, &words);
    }
    for number in [Fr::MODULUS.to_string(), "9".repeat(100), "9".repeat(1 << 22)] {
        let words = "public signal [1] is not below the field's modulus";
        assert_refused(signals(&format!("[1, {number}]")), InvalidValue, words);
    }
}

#[test]
fn points_may_be_jacobian_or_affine() {
    let Groth16Proof { a, c, .. } = tiny_proof();
    let jacobian = [a.x * Fq::from(9), a.y * Fq::from(27), Fq::from(3)].map(|x| x.to_string());
    let affine = [c.x, c.y].map(|x| x.to_string());
    let text = edited("proof.json", &[("/pi_a", json!(jacobian)), ("/pi_c", json!(affine))]);
    assert_eq!(proof(text), Ok(tiny_proof()));
}

#[test]
fn bad_points_are_refused_by_name() {
    for (pointer, value, kind, words) in [
        ("/pi_a/0", json!("5"), InvalidValue, "pi_a is not on the curve"),
        ("/pi_b/1/1", json!("5"), InvalidValue, "pi_b is not on the curve"),
        ("/pi_c/1", json!(Fq::MODULUS.to_string()), InvalidValue, "pi_c has a coordinate that"),
        ("/pi_b/1/0", json!(true), Malformed, "pi_b[1][0] must be an integer"),
        ("/pi_b/0", json!("1"), Malformed, "pi_b[0] must be an array of 2 integers"),
        ("/pi_a", json!([1, 2, 1, 1]), Malformed, "pi_a must be a point"),
        ("/pi_c", Value::Null, Malformed, "pi_c is missing"),
    ] {
        assert_refused(proof(edited("proof.json", &[(pointer, value)])), kind, words);
    }

    let text = json::groth16_proof(&Groth16Proof { b: outside_subgroup(), ..tiny_proof() });
    assert_refused(proof(text), InvalidValue, "pi_b is not in the prime-order subgroup");
    let read = |file| document(file)?.groth16_proof::<Bls12_381>();
    let bls = read(bytes(BLS_TINY, "proof.json")).unwrap();
    let outside = outside_subgroup();
    for bad in [Groth16Proof { a: outside, ..bls }, Groth16Proof { c: outside, ..bls }] {
        assert_refused(read(json::groth16_proof(&bad).into()), InvalidValue, "subgroup");
    }
}

#[test]
fn a_malformed_file_is_never_said_to_have_only_a_bad_value() {
    let text = edited("proof.json", &[("/pi_a/0", json!("5")), ("/pi_c/0", json!("x"))]);
    assert_refused(proof(text), Malformed, "pi_c[0]");
    assert_refused(signals(&format!("[{}, -1]", Fr::MODULUS)), Malformed, "[1] is negative");
}

#[test]
fn verification_keys_must_be_consistent() {
    let infinity = json!([[0, 0], [1, 0], [0, 0]]);
    for (pointer, value, kind, words) in [
        ("/nPublic", json!(3), Malformed, "nPublic must be 2"),
        ("/nPublic", json!("9".repeat(30)), Malformed, "nPublic must be 2"),
        ("/IC", json!([]), Malformed, "IC must have at least one point"),
        ("/IC/2/0", json!(5), InvalidValue, "IC[2] is not on the curve"),
        ("/vk_gamma_2", infinity.clone(), InvalidValue, "vk_gamma_2 is the point at infinity"),
        ("/vk_delta_2", infinity, InvalidValue, "vk_delta_2 is the point at infinity"),
    ] {
        let text = edited("verification_key.json", &[(pointer, value)]);
        assert_refused(verifying_key(&text), kind, words);
    }
}

#[test]
fn swapped_files_and_other_protocols_and_curves_are_named() {
    let [proof_text, key_text, public_text] =
        ["proof.json", "verification_key.json", "public.json"].map(|file| text(TINY, file));
    assert_refused(proof(&key_text), Mismatch, "seems to be a verification key");
    assert_refused(proof(&public_text), Mismatch, "seems to be a list of public signals");
    assert_refused(verifying_key(&proof_text), Mismatch, "seems to be a proof");
    assert_refused(signals(&proof_text), Mismatch, "seems to be a proof");
    assert_refused(signals(&text(TINY, "input.json")), Mismatch, "some other JSON");

    let plonk = |file| text("plonk-bn128-tiny", file);
    assert_refused(proof(plonk("proof.json")), Mismatch, "the protocol is \"plonk\"");
    assert_refused(verifying_key(&plonk("verification_key.json")), Mismatch, "\"plonk\"");
    assert_refused(proof(text(BLS_TINY, "proof.json")), Mismatch, "BLS12-381, but BN254");
    let pallas = edited("proof.json", &[("/curve", json!("pallas"))]);
    assert_refused(proof(pallas), Mismatch, "the curve \"pallas\" isn't supported");
}

#[test]
fn syntax_errors_give_their_place() {
    for (text, words) in [
        (
            "{\"a\": 1,\n \"\\u0061\": 2}",
            "the field \"a\" appears twice, the second time at line 2",
        ),
        ("[[{\"b\": {\"a\": 1, \"a\": 1}}]]", "the field \"a\" appears twice"),
        ("[1,\n2,]", "line 2 column 3, and JSON allows no comma before"),
        ("[,1]", "expected value at line 1 column 2"),
        ("[0x1f]", "needs quotes"),
        ("```json\n[]\n```", "Markdown's backticks"),
        ("[NaN]", "no NaN or Infinity"),
        ("[1 2]", "expected `,` or `]`"),
        ("[\"1", "truncated"),
        ("[1] [2]", "trailing characters"),
        ("[1 // one\n]", "JSON has no comments"),
        ("{'a': 1}", "quotes are straight and double"),
        ("[\"\\q\"]", "invalid escape"),
        (&"[".repeat(1 << 20), "deeper than 64 levels"),
    ] {
        assert_refused(document(text), Malformed, words);
    }
}

#[test]
fn curves_are_known_by_all_their_names() {
    for &curve in CurveId::ALL {
        assert_eq!(curve.to_string().parse(), Ok(curve));
        assert_eq!(curve.snarkjs_name().to_uppercase().parse(), Ok(curve));
    }
    assert!("bls12-377".parse::<CurveId>().is_err());
}
