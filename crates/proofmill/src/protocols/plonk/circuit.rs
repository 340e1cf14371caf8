//! What a key of PLONK or fflonk has for its prover, on the host and on a back end.

use std::ops::Index;

use ark_ff::{FftField, Field, PrimeField, Zero};
use proofmill_compute::{
    Backend, BaseList, Bases, Cpu, Direction, Domain, Formula, Needs, Pointwise, Program, Scalar,
    Scalars, Secrecy::Public, Toolkit, Transform, Vector,
};
use proofmill_formats::PlonkKey;
use zeroize::Zeroizing;

use super::{
    each,
    formulas::FACTORS,
    wiring::{Wired, Wiring},
};
use crate::{
    Result,
    curve::Curve,
    witness::{Wires, public_signals},
};

/// The polynomials that a circuit fixes, in a key's order: the gates' selectors, and the permutation's
/// S_σ1, S_σ2 and S_σ3.
#[derive(Clone, Copy)]
pub(crate) enum Fixed {
    Qm,
    Ql,
    Qr,
    Qo,
    Qc,
    S1,
    S2,
    S3,
}

impl<T> Index<Fixed> for [T; 8] {
    type Output = T;

    fn index(&self, which: Fixed) -> &T {
        &self.as_slice()[which as usize]
    }
}

/// snarkjs takes its roots from 5 on every curve.
pub(crate) fn subgroup<F: PrimeField>(log_n: u32) -> Result<Domain<F>> {
    Ok(Domain::new(log_n, F::from(5u64))?)
}

pub(crate) struct Circuit<E: Curve> {
    /// The number of public signals.
    pub(crate) public: usize,
    /// k1 and k2.
    pub(crate) shifts: [E::ScalarField; 2],
    pub(crate) wiring: Wiring<E::ScalarField>,
    pub(crate) rows: Domain<E::ScalarField>,
    /// The coset of 4n points on which the quotient is found.
    pub(crate) wide: Domain<E::ScalarField>,
    /// In bit-reversed order, its quarters are these cosets of the rows.
    pub(crate) quarters: [Domain<E::ScalarField>; 4],
    pub(crate) fixed: [Vec<E::ScalarField>; 8],
    pub(crate) powers: BaseList<E::G1Config>,
}

pub(crate) struct Quarter<F> {
    pub(crate) evaluate: Transform<F>,
    /// The values of qM, qL, qR, qO, s1, s2 and s3.
    pub(crate) fixed: [Vector<F>; 7],
}

impl<F: Scalar> Quarter<F> {
    /// 1/Z_H, which is constant on it.
    pub(crate) fn over_vanishing(&self) -> F {
        F::ONE / (self.evaluate.domain().shift_power() - F::ONE)
    }
}

/// A key's slots on one back end.
pub(crate) struct Resident<E: Curve> {
    pub(crate) wired: Wired<E::ScalarField>,
    pub(crate) interpolate: Transform<E::ScalarField>,
    pub(crate) interpolate_wide: Transform<E::ScalarField>,
    /// The coefficients of qM, qL, qR, qO, qC, s1, s2 and s3.
    pub(crate) fixed: [Vector<E::ScalarField>; 8],
    /// The values of X on the rows.
    pub(crate) points: Vector<E::ScalarField>,
    /// Those of s1, s2 and s3.
    pub(crate) permutation: [Vector<E::ScalarField>; 3],
    pub(crate) quarters: [Quarter<E::ScalarField>; 4],
    pub(crate) powers: Bases<E::G1Config>,
}

impl<E: Curve> Circuit<E> {
    pub(crate) fn new<const N: usize>(key: PlonkKey<E, N>) -> Result<Self> {
        let (log_n, shift) = (key.verifying_key.log_n, E::ScalarField::GENERATOR);
        let (rows, wide) = (subgroup(log_n)?, subgroup(log_n + 2)?.coset(shift)?);
        Ok(Self {
            public: key.verifying_key.public,
            shifts: key.verifying_key.shifts,
            wiring: Wiring::new(key.wiring, rows.size())?,
            rows,
            wide,
            quarters: each([0, 2, 1, 3], |turn| Ok(rows.coset(shift * wide.root().pow([turn]))?))?,
            fixed: key.fixed,
            powers: BaseList::new(key.powers),
        })
    }

    /// The kernels of a prover that has these formulas of its own.
    pub(crate) fn programs(formulas: &[&'static Formula]) -> Vec<Program> {
        let formulas =
            formulas.iter().copied().chain([&*FACTORS]).map(Program::formula::<E::ScalarField>);
        let others = [
            Program::scalars::<E::ScalarField>(),
            Program::scans::<E::ScalarField>(),
            Program::msm::<E::G1Config>(),
        ];
        formulas.chain(others).collect()
    }

    /// The key has 40 vectors, and a proof adds 5 of values and a quotient. The prover adds its other polynomials.
    pub(crate) fn needs(&self) -> Needs {
        let size = self.rows.size();
        let needs = Needs::new::<E::ScalarField>().vectors(40 + 5, size).vectors(1, 4 * size);
        let needs =
            [self.rows, self.wide].into_iter().chain(self.quarters).fold(needs, Needs::transform);
        self.wiring.add_to(needs).formula(&FACTORS).msm(&self.powers, self.powers.scalars().end)
    }

    pub(crate) fn upload(&self, backend: &impl Backend) -> Result<Resident<E>> {
        use Fixed::*;
        let fixed = each(self.fixed.each_ref(), |coefficients| {
            Ok(backend.vector_of("fixed polynomial", Scalars::Elements(coefficients), Public)?)
        })?;
        let values = |on: &Transform<_>, which: Fixed| {
            Ok(backend.values_on("fixed values", on, &fixed[which])?)
        };
        let on_rows = backend.transform(self.rows, Direction::Forward)?;
        let permutation = each([S1, S2, S3], |which| values(&on_rows, which))?;
        drop(on_rows);
        let quarters = each(self.quarters, |coset| {
            let evaluate = backend.transform(coset, Direction::Forward)?;
            Ok(Quarter {
                fixed: each([Qm, Ql, Qr, Qo, S1, S2, S3], |which| values(&evaluate, which))?,
                evaluate,
            })
        })?;
        Ok(Resident {
            wired: self.wiring.upload(backend)?,
            interpolate: backend.transform(self.rows, Direction::Inverse)?,
            interpolate_wide: backend.transform(self.wide, Direction::Inverse)?,
            points: backend.points("points", self.rows)?,
            powers: backend.bases("powers", &self.powers)?,
            fixed,
            permutation,
            quarters,
        })
    }

    /// The first row at which ab·qM + a·qL + b·qR + c·qO + qC isn't the public signal, or else zero.
    /// Copies can't fail, since the columns are gathered from one witness.
    pub(crate) fn first_failure(&self, witness: &Wires) -> Result<Option<usize>> {
        let cpu = Cpu::new();
        let [a, b, c] = self.wiring.columns(&cpu, &self.wiring.upload(&cpu)?, witness)?;
        let evaluate = cpu.transform(self.rows, Direction::Forward)?;
        let selector = |which: Fixed| -> Result<_> {
            let values =
                cpu.vector_of("selector", Scalars::Elements(&self.fixed[which]), Public)?;
            Ok(cpu.ntt(&evaluate, &values).map(|()| values)?)
        };
        let gate = cpu.resized("gates", &a, a.len())?;
        cpu.pointwise(&gate, Pointwise::Product(&a, &b))?;
        cpu.pointwise(&gate, Pointwise::Product(&gate, &selector(Fixed::Qm)?))?;
        for (which, column) in [(Fixed::Ql, &a), (Fixed::Qr, &b), (Fixed::Qo, &c)] {
            cpu.pointwise(column, Pointwise::Product(column, &selector(which)?))?;
            cpu.pointwise(&gate, Pointwise::Sum(&gate, column))?;
        }
        cpu.pointwise(&gate, Pointwise::Sum(&gate, &selector(Fixed::Qc)?))?;
        cpu.bit_reverse(&gate)?;
        let mut values = Zeroizing::new(cpu.read(&gate)?);
        values
            .iter_mut()
            .zip(public_signals::<E>(witness, self.public))
            .for_each(|(value, signal)| *value -= signal);
        Ok(values.iter().position(|value| !value.is_zero()))
    }
}
