//! The prover of Gabizon, Williamson and Ciobotaru's "PlonK" (IACR ePrint 2019/953), as snarkjs has it, for
//! any back end.

use std::sync::LazyLock;

use ark_ff::Field;
use proofmill_compute::{Backend, Formula, Order::BitReversed, Scalars, Secrecy::Secret, Toolkit};
use proofmill_formats::{PlonkProof, PlonkVerifyingKey};

use super::{
    circuit::{Fixed, Resident},
    each,
    formulas::{factors, gates},
    rounds::{Polynomial, Rounds},
    transcript::{Challenges, Combination},
};
use crate::{
    Result,
    curve::Curve,
    witness::{Wires, public_signals},
};

/// (gate constraint + α·permutation constraint)/Z_H on a coset of H, the rows' domain, where Z_H is constant.
/// There X is the coset's shift times a point of H, and the shift is folded into the weights.
pub(super) static QUOTIENT: LazyLock<Formula> = LazyLock::new(|| {
    Formula::new(|terms| {
        let (wires, [z, points], selectors) = (terms.inputs(), terms.inputs(), terms.inputs());
        let (weights, [beta, gamma, alpha, over_vanishing]) =
            (terms.constants(), terms.constants());
        let gates = gates(wires, selectors);
        let before = factors(wires, [points; 3], weights, gamma) * z;
        let after = factors(wires, terms.inputs(), [beta; 3], gamma) * z.rotated(1);
        (gates + alpha * (before - after)) * over_vanishing
    })
});

pub(super) fn prove<B: Backend, E: Curve>(
    rounds: &Rounds<'_, B, E>,
    key: &PlonkVerifyingKey<E>,
    witness: &Wires,
    blinding: &[E::ScalarField],
    progress: impl Fn(f64),
) -> Result<PlonkProof<E>> {
    let Rounds { backend, circuit, resident: Resident { wired, fixed, powers, .. } } = *rounds;
    let public = public_signals::<E>(witness, key.public);

    // Round 1: commit to the wire polynomials a, b and c.
    progress(0.0);
    let columns = circuit.wiring.columns(backend, wired, witness)?;
    let [a, b, c] = each([0, 1, 2], |j| {
        rounds.blinded(["a", "b", "c"][j], &columns[j], &blinding[2 * j..][..2])
    })?;
    let wires @ [of_a, of_b, of_c] = backend.commit(powers, [&a, &b, &c])?;
    let mut challenges = Challenges::after_wires(key, &public, &wires);

    // Round 2: commit to the permutation's grand product z.
    progress(0.3);
    let z = rounds.blinded(
        "z",
        &rounds.grand_product(columns, [challenges.beta, challenges.gamma])?,
        &blinding[6..9],
    )?;
    let [of_z] = backend.commit(powers, [&z])?;
    challenges.after_product(of_z);

    // Round 3: commit to the quotient t, in three parts.
    progress(0.4);
    let t =
        split(rounds, quotient(rounds, [&a, &b, &c, &z], &public, &challenges)?, &blinding[9..])?;
    let parts @ [of_t1, of_t2, of_t3] = backend.commit(powers, t.each_ref())?;
    challenges.after_quotient(&parts);

    // Round 4: evaluate at ξ, and z at ξω.
    progress(0.8);
    let (xi, next_xi) = (challenges.xi, challenges.xi * circuit.rows.root());
    let opened = [
        backend.evaluate(&[&a, &b, &c, &fixed[Fixed::S1], &fixed[Fixed::S2]], xi)?,
        backend.evaluate(&[&z], next_xi)?,
    ];
    let evaluations = opened.concat().try_into().expect("there are six");
    challenges.after_evaluations(&opened.concat());

    // Round 5: commit to the opening proofs W_ξ and W_ξω. The linearisation's constant terms change
    // only the remainders of the divisions, which are dropped, so they are left out.
    let Combination { fixed: of_fixed, committed, .. } =
        challenges.combination(key, &public, evaluations);
    let polynomials = fixed.iter().chain([&a, &b, &c, &z]).chain(&t);
    let sum = backend.vector("combination", t[2].len(), Secret)?;
    backend.add_multiples(
        &sum,
        &Vec::from_iter(of_fixed.into_iter().chain(committed).zip(polynomials)),
    )?;
    let (at_xi, at_next) =
        (backend.divide_by_linear(&sum, xi)?.0, backend.divide_by_linear(&z, next_xi)?.0);
    let openings = backend.commit(powers, [&at_xi, &at_next])?;
    Ok(PlonkProof {
        commitments: [of_a, of_b, of_c, of_z, of_t1, of_t2, of_t3],
        openings,
        evaluations,
    })
}

/// The coefficients of the quotient t. Only the first 3n + 6 are valid.
fn quotient<B: Backend, E: Curve>(
    rounds @ &Rounds { backend, circuit, resident }: &Rounds<'_, B, E>,
    polynomials: [&Polynomial<E>; 4],
    public: &[E::ScalarField],
    &Challenges { beta, gamma, alpha, .. }: &Challenges<E>,
) -> Result<Polynomial<E>> {
    let size = circuit.rows.size();
    let t = backend.vector("t", 4 * size, Secret)?;
    for (out, quarter) in t.split(4)?.iter().zip(&resident.quarters) {
        let values = each(polynomials, |polynomial| {
            Ok(backend.values_on("coset", &quarter.evaluate, polynomial)?)
        })?;
        let inputs = Vec::from_iter(values.iter().chain([&resident.points]).chain(&quarter.fixed));
        let (shift, constants) =
            (quarter.evaluate.domain().shift(), [beta, gamma, alpha, quarter.over_vanishing()]);
        backend.apply(
            &QUOTIENT,
            out,
            BitReversed,
            &inputs,
            &[&rounds.weights(beta, shift)[..], &constants].concat(),
        )?;
    }
    backend.ntt(&resident.interpolate_wide, &t)?;
    rounds.add_constants(&t, circuit.wide.shift_power(), public)?;
    let weight = alpha.square() / E::ScalarField::from(size as u64);
    backend.add_multiples(&t, &[(weight, &rounds.boundary(polynomials[3])?)])?;
    Ok(t)
}

/// Splits t = t1 + X^n·t2 + X^2n·t3, and blinds the parts with secrets that cancel in that sum.
fn split<B: Backend, E: Curve>(
    rounds: &Rounds<'_, B, E>,
    t: Polynomial<E>,
    blinding: &[E::ScalarField],
) -> Result<[Polynomial<E>; 3]> {
    let (backend, size, one) = (rounds.backend, rounds.circuit.rows.size(), E::ScalarField::ONE);
    let parts = each(
        [(0, size, size + 1), (size, size, size + 1), (2 * size, size + 6, size + 6)],
        |(start, len, room)| Ok(backend.resized("t", &t.part(start..start + len)?, room)?),
    )?;
    let secrets = backend.vector_of("blinding", Scalars::Elements(blinding), Secret)?;
    for j in 0..2 {
        let secret = secrets.part(j..j + 1)?;
        backend.add_multiples(&parts[j].part(size..size + 1)?, &[(one, &secret)])?;
        backend.add_multiples(&parts[j + 1], &[(-one, &secret)])?;
    }
    Ok(parts)
}
