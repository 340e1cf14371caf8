//! The prover of Gabizon and Williamson's "fflonK" (IACR ePrint 2021/1167), as snarkjs has it, for any back end.
//!
//! It has PLONK's polynomials, but commits to them in groups: ⟨p_0, …, p_(k−1)⟩ = Σ X^j·p_j(X^k). Dividing that
//! by X^k − ξ is dividing each p_j by X − ξ, so the groups are interleaved only to be committed to.

use std::sync::LazyLock;

use ark_bn254::{Bn254, Fr};
use ark_ff::Field;
use proofmill_compute::{
    Backend, Formula, Order::BitReversed, Pointwise, Scalars, Secrecy::Secret, Toolkit, Transform,
    Vector,
};
use proofmill_formats::{FflonkProof, FflonkVerifyingKey, fflonk::PARTS_OF_C0};

use super::transcript::Challenges;
use crate::{
    Result,
    protocols::plonk::{
        circuit::{Fixed::*, Resident},
        each,
        formulas::{factors, gates},
        rounds::Rounds,
        transcript::Lagrange,
    },
    witness::{Wires, public_signals},
};

/// The gate constraint over Z_H, on a coset of H, the rows' domain, where Z_H is constant.
pub(super) static GATES: LazyLock<Formula> = LazyLock::new(|| {
    Formula::new(|terms| gates(terms.inputs(), terms.inputs()) * terms.constants::<1>()[0])
});

/// Likewise the permutation constraint. X is the coset's shift times a point of H, and the shift is folded into
/// the weights.
pub(super) static COPIES: LazyLock<Formula> = LazyLock::new(|| {
    Formula::new(|terms| {
        let (wires, [z, points], labels) = (terms.inputs(), terms.inputs(), terms.inputs());
        let (weights, [beta, gamma, over_vanishing]) = (terms.constants(), terms.constants());
        let before = factors(wires, [points; 3], weights, gamma) * z;
        (before - factors(wires, labels, [beta; 3], gamma) * z.rotated(1)) * over_vanishing
    })
});

pub(super) struct Prover<'a, B> {
    pub(super) rounds: Rounds<'a, B, Bn254>,
    pub(super) key: &'a FflonkVerifyingKey<Bn254>,
    /// The inverse transform on the first two quarters of the wide coset.
    pub(super) interpolate_half: &'a Transform<Fr>,
}

impl<B: Backend> Prover<'_, B> {
    pub(super) fn prove(
        &self,
        witness: &Wires,
        blinding: &[Fr],
        progress: impl Fn(f64),
    ) -> Result<FflonkProof<Bn254>> {
        let Self { rounds: rounds @ Rounds { backend, circuit, resident }, key, .. } = self;
        let (Resident { wired, fixed, powers, interpolate, .. }, size) =
            (resident, circuit.rows.size());
        let (public, root) = (public_signals::<Bn254>(witness, key.public), circuit.rows.root());
        let longest = || backend.vector("group", 9 * size, Secret);
        let commit = |parts: &[&Vector<Fr>], len| -> Result<_> {
            let group = longest()?.part(0..len)?;
            backend.add_interleaved(&group, Fr::ONE, parts)?;
            Ok(backend.commit(powers, [&group])?[0])
        };

        // Round 1: commit to c1 = ⟨a, b, c, t0⟩. The last two rows, here bit-reversed, hold the blinding.
        progress(0.0);
        let columns = circuit.wiring.columns(*backend, wired, witness)?;
        let secrets = backend.vector_of("blinding", Scalars::Elements(&blinding[..6]), Secret)?;
        for (index, secret) in secrets.split(6)?.iter().enumerate() {
            let end = [size / 2, size][index % 2];
            backend.pointwise(&columns[index / 2].part(end - 1..end)?, Pointwise::Copy(secret))?;
        }
        let [a, b, c] = each([0, 1, 2], |j| {
            Ok(backend.interpolate(["a", "b", "c"][j], interpolate, &columns[j], 0)?)
        })?;
        let t0 = self.gate_quotient([&a, &b, &c], &public)?;
        let c1 = [&a, &b, &c, &t0];
        let of_c1 = commit(&c1, 8 * size)?;
        let mut challenges = Challenges::after_c1(key, &public, of_c1);

        // Round 2: commit to c2 = ⟨z, t1, t2⟩.
        progress(0.2);
        let z = rounds.blinded(
            "z",
            &rounds.grand_product(columns, [challenges.beta, challenges.gamma])?,
            &blinding[6..],
        )?;
        let (t1, t2) = (rounds.boundary(&z)?, self.copy_quotient([&a, &b, &c, &z], &challenges)?);
        backend.pointwise(&t1, Pointwise::Scaled(&t1, Fr::ONE / Fr::from(size as u64)))?;
        let c2 = [&z, &t1, &t2];
        let of_c2 = commit(&c2, 9 * size)?;
        challenges.after_c2(of_c2);

        // Round 3: evaluate at ξ, and c2's parts at ξω.
        progress(0.4);
        let (xi, next_xi) = (challenges.xi, challenges.xi * root);
        let at_xi = [Ql, Qr, Qm, Qo, Qc, S1, S2, S3].map(|which| &fixed[which]);
        let opened = [
            backend.evaluate(&[&at_xi[..], &[&a, &b, &c, &z]].concat(), xi)?,
            backend.evaluate(&c2, next_xi)?,
        ]
        .concat();
        challenges.after_evaluations(&opened);

        // Round 4: commit to f = Σ α^j·(c_j ÷ Z_j).
        let groups = [&PARTS_OF_C0.map(|place| &fixed[place])[..], &c1, &c2];
        let f = longest()?;
        for ((parts, points), power) in
            groups.into_iter().zip([&[xi][..], &[xi], &[xi, next_xi]]).zip(0..)
        {
            for (j, part) in parts.iter().enumerate() {
                let copy = backend.vector("quotient", 3 * size, Secret)?.part(0..part.len())?;
                backend.pointwise(&copy, Pointwise::Copy(part))?;
                let divide = |rest, &point| {
                    backend.divide_by_linear(&rest, point).map(|(quotient, _)| quotient)
                };
                let quotient = points.iter().try_fold(copy, divide)?;
                backend.add_spread(
                    &f.part(j..f.len())?,
                    parts.len(),
                    challenges.alpha.pow([power]),
                    &quotient,
                )?;
            }
        }
        let [w1] = backend.commit(powers, [&f])?;
        challenges.after_w1(w1);

        // Round 5: commit to (Σ q_j·c_j − Z0(y)·f) ÷ (X − y).
        progress(0.7);
        backend.pointwise(&f, Pointwise::Scaled(&f, -challenges.vanishing(root)[0]))?;
        for (parts, weight) in groups.into_iter().zip(challenges.weights(root)) {
            backend.add_interleaved(&f, weight, parts)?;
        }
        let [w2] = backend.commit(powers, [&backend.divide_by_linear(&f, challenges.y)?.0])?;
        let denominators =
            challenges.denominators(key, &Lagrange::at(xi, (key.log_n, root), &public));
        Ok(FflonkProof {
            commitments: [of_c1, of_c2, w1, w2],
            evaluations: opened.try_into().expect("there are 15"),
            inverse: denominators.inverse().unwrap_or_default(),
        })
    }

    /// t0, whose degree is below 2n.
    fn gate_quotient(&self, wires: [&Vector<Fr>; 3], public: &[Fr]) -> Result<Vector<Fr>> {
        let Rounds { backend, circuit, resident } = self.rounds;
        let t0 = backend.vector("t0", 2 * circuit.rows.size(), Secret)?;
        for (out, quarter) in t0.split(2)?.iter().zip(&resident.quarters) {
            let values =
                each(wires, |wire| Ok(backend.values_on("coset", &quarter.evaluate, wire)?))?;
            let inputs = Vec::from_iter(values.iter().chain(&quarter.fixed[..4]));
            backend.apply(&GATES, out, BitReversed, &inputs, &[quarter.over_vanishing()])?;
        }
        backend.ntt(self.interpolate_half, &t0)?;
        self.rounds.add_constants(&t0, self.interpolate_half.domain().shift_power(), public)?;
        Ok(t0)
    }

    /// t2, whose degree is below 3n.
    fn copy_quotient(
        &self,
        polynomials: [&Vector<Fr>; 4],
        &Challenges { beta, gamma, .. }: &Challenges,
    ) -> Result<Vector<Fr>> {
        let Rounds { backend, circuit, resident } = self.rounds;
        let t2 = backend.vector("t2", circuit.wide.size(), Secret)?;
        for (out, quarter) in t2.split(4)?.iter().zip(&resident.quarters) {
            let values = each(polynomials, |polynomial| {
                Ok(backend.values_on("coset", &quarter.evaluate, polynomial)?)
            })?;
            let inputs =
                Vec::from_iter(values.iter().chain([&resident.points]).chain(&quarter.fixed[4..]));
            let weights = self.rounds.weights(beta, quarter.evaluate.domain().shift());
            backend.apply(
                &COPIES,
                out,
                BitReversed,
                &inputs,
                &[weights, [beta, gamma, quarter.over_vanishing()]].concat(),
            )?;
        }
        backend.ntt(&resident.interpolate_wide, &t2)?;
        Ok(t2.part(0..3 * circuit.rows.size())?)
    }
}
