//! The arguments of snarkjs's Solidity verifiers, spelled as snarkjs prints them.

use ark_ec::AffineRepr;
use ark_ff::{AdditiveGroup, Field, PrimeField};
use num_bigint::BigUint;

use crate::{Curve, FflonkProof, Groth16Proof, PlonkProof};

fn word<F: PrimeField>(element: F) -> String {
    format!("\"0x{:064x}\"", Into::<BigUint>::into(element))
}

fn words<F: PrimeField>(elements: &[F]) -> String {
    Vec::from_iter(elements.iter().copied().map(word)).join(",")
}

/// The point at infinity is (0, 1), as in snarkjs's JSON.
fn coordinates<A: AffineRepr>(point: &A) -> [A::BaseField; 2] {
    point.xy().unwrap_or((A::BaseField::ZERO, A::BaseField::ONE)).into()
}

/// The EVM takes an element of Fq2 with c1 first.
pub fn groth16<E: Curve>(proof: &Groth16Proof<E>, public: &[E::ScalarField]) -> String {
    let [a, c] = [proof.a, proof.c].map(|point| coordinates(&point).map(word).join(", "));
    let [x, y] = coordinates(&proof.b).map(|coordinate| {
        let mut components = Vec::from_iter(coordinate.to_base_prime_field_elements().map(word));
        components.reverse();
        components.join(", ")
    });
    format!("[{a}],[[{x}],[{y}]],[{c}],[{}]", words(public))
}

/// The 24 words of a proof, then the signals, with no comma between the lists.
pub fn plonk<E: Curve>(proof: &PlonkProof<E>, public: &[E::ScalarField]) -> String {
    let points =
        Vec::from_iter(proof.commitments.iter().chain(&proof.openings).flat_map(coordinates));
    format!(
        "[{}, {},{}][{}]",
        word(points[0]),
        words(&points[1..]),
        words(&proof.evaluations),
        words(public)
    )
}

/// The 24 words of a proof, then the signals. Unlike the others, these words have no quotes.
pub fn fflonk<E: Curve>(proof: &FflonkProof<E>, public: &[E::ScalarField]) -> String {
    let points = Vec::from_iter(proof.commitments.iter().flat_map(coordinates));
    let (first, values, inverse) =
        (word(points[0]), words(&proof.evaluations), word(proof.inverse));
    format!("[{first}, {},{values},{inverse}],[{}]", words(&points[1..]), words(public))
        .replace('"', "")
}
