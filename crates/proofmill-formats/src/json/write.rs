//! Writing proofs, verification keys and public signals.

use ark_ec::AffineRepr;
use ark_ff::{AdditiveGroup, Field, PrimeField};
use serde_json::Value;

use super::Printer;
use crate::plonk::{COMMITMENTS, EVALUATIONS, OPENINGS};
use crate::{
    Curve, FflonkProof, Groth16Proof, Groth16VerifyingKey, PlonkProof, PlonkVerifyingKey, fflonk,
};

/// The text of `proof.json`.
pub fn groth16_proof<E: Curve>(proof: &Groth16Proof<E>) -> String {
    object([
        ("pi_a", point(&proof.a)),
        ("pi_b", point(&proof.b)),
        ("pi_c", point(&proof.c)),
        ("protocol", string("groth16")),
        ("curve", string(E::ID.snarkjs_name())),
    ])
}

/// The text of `verification_key.json`. It costs a pairing, for `vk_alphabeta_12`.
pub fn groth16_verifying_key<E: Curve>(key: &Groth16VerifyingKey<E>) -> String {
    object([
        ("protocol", string("groth16")),
        ("curve", string(E::ID.snarkjs_name())),
        ("nPublic", key.ic.len().saturating_sub(1).into()),
        ("vk_alpha_1", point(&key.alpha_g1)),
        ("vk_beta_2", point(&key.beta_g2)),
        ("vk_gamma_2", point(&key.gamma_g2)),
        ("vk_delta_2", point(&key.delta_g2)),
        ("vk_alphabeta_12", element(&E::pairing(key.alpha_g1, key.beta_g2).0)),
        ("IC", Value::Array(key.ic.iter().map(point).collect())),
    ])
}

/// The text of a PLONK `proof.json`.
pub fn plonk_proof<E: Curve>(proof: &PlonkProof<E>) -> String {
    let points = proof.commitments.iter().chain(&proof.openings).map(point);
    let values = points.chain(proof.evaluations.iter().map(element));
    let members = COMMITMENTS.into_iter().chain(OPENINGS).chain(EVALUATIONS).zip(values);
    object(members.chain([("protocol", string("plonk")), ("curve", string(E::ID.snarkjs_name()))]))
}

/// The text of an fflonk `proof.json`.
pub fn fflonk_proof<E: Curve>(proof: &FflonkProof<E>) -> String {
    let points = fflonk::COMMITMENTS.into_iter().zip(proof.commitments.iter().map(point));
    let values = fflonk::EVALUATIONS.into_iter().zip(proof.evaluations.iter().map(element));
    object([
        ("polynomials", points.collect()),
        ("evaluations", values.chain([("inv", element(&proof.inverse))]).collect()),
        ("protocol", string("fflonk")),
        ("curve", string(E::ID.snarkjs_name())),
    ])
}

/// The text of a PLONK or fflonk `verification_key.json`.
pub fn plonk_verifying_key<E: Curve, const N: usize>(key: &PlonkVerifyingKey<E, N>) -> String {
    let layout = PlonkVerifyingKey::<E, N>::LAYOUT;
    let mut members = vec![
        ("protocol", string(layout.protocol.snarkjs_name())),
        ("curve", string(E::ID.snarkjs_name())),
        ("nPublic", key.public.into()),
        ("power", key.log_n.into()),
        ("k1", element(&key.shifts[0])),
        ("k2", element(&key.shifts[1])),
    ];
    let fixed = PlonkVerifyingKey::<E, N>::names().into_iter().zip(key.fixed.iter().map(point));
    let (tau, root) = (("X_2", point(&key.tau_g2)), ("w", element(&key.root())));
    if layout.is_fflonk() {
        let roots = fflonk::roots::<E>(key.log_n).map(|(name, root)| (name, element(&root)));
        members.extend([root].into_iter().chain(roots).chain([tau]).chain(fixed));
    } else {
        members.extend(fixed.chain([tau, root]));
    }
    object(members)
}

/// The text of `public.json`.
pub fn public_signals<F: PrimeField>(signals: &[F]) -> String {
    print(&signals.iter().map(element).collect())
}

fn print(value: &Value) -> String {
    let mut text = Vec::new();
    Printer::new(&mut text).value(value).expect("a vector can be written");
    String::from_utf8(text).expect("JSON is UTF-8")
}

pub(crate) fn string(text: impl ToString) -> Value {
    Value::String(text.to_string())
}

fn object(members: impl IntoIterator<Item = (&'static str, Value)>) -> String {
    print(&Value::from_iter(members))
}

pub(crate) fn point<A: AffineRepr>(point: &A) -> Value {
    let (zero, one) = (A::BaseField::ZERO, A::BaseField::ONE);
    let coordinates = point.xy().map_or([zero, one, zero], |(x, y)| [x, y, one]);
    Value::Array(coordinates.iter().map(element).collect())
}

pub(crate) fn element<F: Field>(element: &F) -> Value {
    tower(&element.to_base_prime_field_elements().collect::<Vec<_>>())
}

/// Nests components as the fields are built: Fq12 is two Fq6, each three Fq2, each two Fq.
fn tower<F: PrimeField>(components: &[F]) -> Value {
    let part_len = match components {
        [single] => return string(single.into_bigint()),
        [_, _, _, _, _, _] => 2,
        _ => components.len() / 2,
    };
    Value::Array(components.chunks(part_len).map(tower).collect())
}
