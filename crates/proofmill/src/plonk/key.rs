//! A proving key on the host, and its copy on a back end.

use std::{ops::Index, sync::Arc};

use ark_ff::{FftField, Field, PrimeField, Zero};
use proofmill_compute::{
    Backend, BaseList, Bases, Cpu, Direction, Domain, Pointwise, Scalars, Secrecy::Public, Toolkit,
    Transform, Vector,
};
use proofmill_formats::PlonkKey;
use zeroize::Zeroizing;

use super::{
    each,
    verifier::Verifier,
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
pub(super) enum Fixed {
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

pub(crate) struct Key<E: Curve> {
    pub(super) verifier: Arc<Verifier<E>>,
    pub(super) wiring: Wiring<E::ScalarField>,
    pub(super) rows: Domain<E::ScalarField>,
    /// The coset of 4n points on which the quotient is found.
    pub(super) wide: Domain<E::ScalarField>,
    /// In bit-reversed order, its quarters are these cosets of the rows.
    pub(super) quarters: [Domain<E::ScalarField>; 4],
    pub(super) fixed: [Vec<E::ScalarField>; 8],
    pub(super) powers: BaseList<E::G1Config>,
}

pub(super) struct Quarter<F> {
    pub(super) evaluate: Transform<F>,
    /// The values of qM, qL, qR, qO, s1, s2 and s3.
    pub(super) fixed: [Vector<F>; 7],
}

/// A key's slots on one back end.
pub(crate) struct Resident<E: Curve> {
    pub(super) wired: Wired<E::ScalarField>,
    pub(super) interpolate: Transform<E::ScalarField>,
    pub(super) interpolate_wide: Transform<E::ScalarField>,
    /// The coefficients of qM, qL, qR, qO, qC, s1, s2 and s3.
    pub(super) fixed: [Vector<E::ScalarField>; 8],
    /// The values of X on the rows.
    pub(super) points: Vector<E::ScalarField>,
    /// Those of s1, s2 and s3.
    pub(super) permutation: [Vector<E::ScalarField>; 3],
    pub(super) quarters: [Quarter<E::ScalarField>; 4],
    pub(super) powers: Bases<E::G1Config>,
}

impl<E: Curve> Key<E> {
    pub(crate) fn new(key: PlonkKey<E>) -> Result<Self> {
        let (log_n, shift) = (key.verifying_key.log_n, E::ScalarField::GENERATOR);
        let (rows, wide) = (subgroup(log_n)?, subgroup(log_n + 2)?.coset(shift)?);
        Ok(Self {
            verifier: Arc::new(Verifier::new(key.verifying_key)),
            wiring: Wiring::new(key.wiring, rows.size())?,
            rows,
            wide,
            quarters: each([0, 2, 1, 3], |turn| Ok(rows.coset(shift * wide.root().pow([turn]))?))?,
            fixed: key.fixed,
            powers: BaseList::new(key.powers),
        })
    }

    /// The first row at which ab·qM + a·qL + b·qR + c·qO + qC isn't the public signal, or else zero.
    /// Copies can't fail, since the columns are gathered from one witness.
    pub(super) fn first_failure(&self, witness: &Wires) -> Result<Option<usize>> {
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
            .zip(public_signals::<E>(witness, self.verifier.key.public))
            .for_each(|(value, signal)| *value -= signal);
        Ok(values.iter().position(|value| !value.is_zero()))
    }
}
