//! A proving key on the host, and its copy on a back end.

use std::{sync::Arc, time::Duration};

use ark_ff::{FftField, PrimeField};
use proofmill_compute::{
    Backend, BaseList, Bases, Direction, Domain, Matrix, Needs, Program, Scalars, SparseMatrix,
    Transform,
};
use proofmill_formats::{
    Groth16Key, Groth16Proof, Result as FileResult,
    zkey::{Shape, Zkey},
};

use super::{
    prover::{self, Sums},
    verifier::Verifier,
};
use crate::{
    Protocol, Result, curve::Curve, residency::ProvingKey, scheme::Scheme, witness::Integer,
};

/// The rows' domain, and the coset on which a·b − c is evaluated.
#[derive(Clone, Copy)]
pub(super) struct Domains<F> {
    pub(super) rows: Domain<F>,
    pub(super) coset: Domain<F>,
}

impl<F: PrimeField> Domains<F> {
    /// snarkjs takes its roots from 5 on every curve. Its coset is the odd powers of the root of
    /// order 2n, or that of 25 where the field has no such root.
    pub(super) fn snarkjs(size: usize) -> Result<Self> {
        let (log_n, five) = (size.ilog2(), F::from(5u64));
        let rows = Domain::new(log_n, five)?;
        let shift = if log_n == <F as FftField>::TWO_ADICITY {
            five.square()
        } else {
            Domain::new(log_n + 1, five)?.root()
        };
        Ok(Self { rows, coset: rows.coset(shift)? })
    }
}

pub(crate) struct Key<E: Curve> {
    pub(super) verifier: Arc<Verifier<E>>,
    pub(super) beta_g1: E::G1Affine,
    pub(super) delta_g1: E::G1Affine,
    pub(super) wires: usize,
    domains: Domains<E::ScalarField>,
    a_matrix: Arc<SparseMatrix<E::ScalarField>>,
    b_matrix: Arc<SparseMatrix<E::ScalarField>>,
    a: BaseList<E::G1Config>,
    b_g1: BaseList<E::G1Config>,
    b_g2: BaseList<E::G2Config>,
    c: BaseList<E::G1Config>,
    h: BaseList<E::G1Config>,
}

/// A key's slots on one back end.
pub(crate) struct Resident<E: Curve> {
    pub(super) size: usize,
    pub(super) interpolate: Transform<E::ScalarField>,
    pub(super) evaluate_on_coset: Transform<E::ScalarField>,
    pub(super) a_matrix: Matrix<E::ScalarField>,
    pub(super) b_matrix: Matrix<E::ScalarField>,
    pub(super) a: Bases<E::G1Config>,
    pub(super) b_g1: Bases<E::G1Config>,
    pub(super) b_g2: Bases<E::G2Config>,
    pub(super) c: Bases<E::G1Config>,
    pub(super) h: Bases<E::G1Config>,
}

pub(super) fn sparse<F>(
    matrix: proofmill_formats::Matrix<F>,
    width: usize,
) -> Result<Arc<SparseMatrix<F>>> {
    Ok(Arc::new(SparseMatrix::new(matrix.row_starts, matrix.columns, matrix.values, width)?))
}

impl<E: Curve> Key<E> {
    pub(super) fn new(key: Groth16Key<E>) -> Result<Self> {
        let (wires, first_private) = (key.a.len(), key.verifying_key.ic.len());
        Ok(Self {
            verifier: Arc::new(Verifier::new(key.verifying_key)),
            beta_g1: key.beta_g1,
            delta_g1: key.delta_g1,
            wires,
            domains: Domains::snarkjs(key.h.len())?,
            a_matrix: sparse(key.a_matrix, wires)?,
            b_matrix: sparse(key.b_matrix, wires)?,
            a: BaseList::new(key.a),
            b_g1: BaseList::new(key.b_g1),
            b_g2: BaseList::new(key.b_g2),
            c: BaseList::new(key.c).from_scalar(first_private),
            h: BaseList::new(key.h),
        })
    }
}

impl<E: Curve> ProvingKey for Key<E> {
    type Resident = Resident<E>;

    fn programs() -> Vec<Program> {
        vec![
            Program::scalars::<E::ScalarField>(),
            Program::msm::<E::G1Config>(),
            Program::msm::<E::G2Config>(),
        ]
    }

    /// A proof adds the witness, the rows' three sides and five sets of buckets.
    fn needs(&self) -> Needs {
        let (Domains { rows, coset }, wires) = (self.domains, self.wires);
        let size = rows.size();
        Needs::new::<E::ScalarField>()
            .vectors(1, wires)
            .vectors(3, size)
            .transform(rows)
            .transform(coset)
            .matrix(size, wires, self.a_matrix.terms())
            .matrix(size, wires, self.b_matrix.terms())
            .msm(&self.a, wires)
            .msm(&self.b_g1, wires)
            .msm(&self.b_g2, wires)
            .msm(&self.c, wires)
            .msm(&self.h, size)
    }

    fn upload(&self, backend: &impl Backend) -> Result<Resident<E>> {
        Ok(Resident {
            size: self.domains.rows.size(),
            interpolate: backend.transform(self.domains.rows, Direction::Inverse)?,
            evaluate_on_coset: backend.transform(self.domains.coset, Direction::Forward)?,
            a_matrix: backend.matrix("matrix A", &self.a_matrix)?,
            b_matrix: backend.matrix("matrix B", &self.b_matrix)?,
            a: backend.bases("A", &self.a)?,
            b_g1: backend.bases("B1", &self.b_g1)?,
            b_g2: backend.bases("B2", &self.b_g2)?,
            c: backend.bases("C", &self.c)?,
            h: backend.bases("H", &self.h)?,
        })
    }
}

impl<E: Curve> Scheme for Key<E> {
    type Curve = E;
    type Verifier = Verifier<E>;
    type Raw = Sums<E>;

    const PROTOCOL: Protocol = Protocol::Groth16;
    const BLINDING: usize = 2;

    fn shape(file: &Zkey<'_>) -> FileResult<Shape> {
        file.groth16_shape::<E>()
    }

    fn core_time(shape: Shape) -> Duration {
        Duration::from_micros(80).mul_f64((shape.wires + shape.domain_size) as f64)
    }

    fn read(file: &Zkey<'_>) -> Result<Self> {
        Self::new(file.groth16_key()?)
    }

    fn wires(&self) -> usize {
        self.wires
    }

    fn verifier(&self) -> &Arc<Verifier<E>> {
        &self.verifier
    }

    fn compute(
        &self,
        backend: &impl Backend,
        resident: &Resident<E>,
        witness: &[Integer<E>],
        _: &[E::ScalarField],
        progress: impl Fn(f64),
    ) -> Result<Sums<E>> {
        prover::sums(backend, resident, Scalars::Integers(witness), progress)
    }

    fn finish(&self, sums: &Sums<E>, blinding: &[E::ScalarField]) -> Groth16Proof<E> {
        prover::blind(self, sums, &blinding[0], &blinding[1])
    }

    /// A key has no C matrix.
    fn failing_row(&self, _: &[Integer<E>]) -> Result<Option<usize>> {
        Ok(None)
    }
}
