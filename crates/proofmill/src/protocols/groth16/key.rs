//! A proving key on the host, and its copy on a back end.

use std::sync::Arc;

use proofmill_compute::{BaseList, Bases, Matrix, SparseMatrix, Transform};
use proofmill_formats::Groth16Key;

use super::{
    domains::{Domains, Quotient},
    verifier::Verifier,
};
use crate::{Result, curve::Curve};

pub(crate) struct Key<E: Curve> {
    pub(crate) verifier: Arc<Verifier<E>>,
    /// Only proofs with a caller's r and s need this.
    pub(crate) for_r: Option<ForR<E>>,
    pub(crate) wires: usize,
    pub(crate) domains: Domains<E::ScalarField>,
    /// A and B. Without them, each proof brings Az and Bz.
    pub(crate) matrices: Option<[Arc<SparseMatrix<E::ScalarField>>; 2]>,
    pub(crate) a: BaseList<E::G1Config>,
    pub(crate) b_g2: BaseList<E::G2Config>,
    pub(crate) c: BaseList<E::G1Config>,
    pub(crate) h: BaseList<E::G1Config>,
}

/// The points that the blinding factor r multiplies.
pub(crate) struct ForR<E: Curve> {
    pub(crate) beta_g1: E::G1Affine,
    pub(crate) delta_g1: E::G1Affine,
    pub(crate) b_g1: BaseList<E::G1Config>,
}

/// A key's slots on one back end.
pub(crate) struct Resident<E: Curve> {
    pub(super) domains: Domains<E::ScalarField>,
    pub(super) keeps_witness_in_cz: bool,
    pub(super) interpolate: Transform<E::ScalarField>,
    pub(super) evaluate_on_coset: Transform<E::ScalarField>,
    pub(super) matrices: Option<[Matrix<E::ScalarField>; 2]>,
    pub(super) a: Bases<E::G1Config>,
    pub(super) b_g1: Option<Bases<E::G1Config>>,
    pub(super) b_g2: Bases<E::G2Config>,
    pub(super) c: Bases<E::G1Config>,
    pub(super) h: Bases<E::G1Config>,
}

pub(crate) fn sparse<F>(
    matrix: proofmill_formats::Matrix<F>,
    width: usize,
) -> Result<Arc<SparseMatrix<F>>> {
    Ok(Arc::new(SparseMatrix::new(matrix.row_starts, matrix.columns, matrix.values, width)?))
}

impl<E: Curve> Key<E> {
    /// Whether the witness lies where Cz will. That lets 2^27 rows fit 24 GiB without paging. snarkjs's keys are
    /// smaller, and gain more by clearing the witness while the transforms run.
    pub(super) fn keeps_witness_in_cz(&self) -> bool {
        matches!(self.domains.quotient, Quotient::Coefficients)
            && self.matrices.is_some()
            && self.wires <= self.domains.rows.size()
    }

    pub(crate) fn new(key: Groth16Key<E>) -> Result<Self> {
        let (wires, first_private) = (key.a.len(), key.verifying_key.ic.len());
        Ok(Self {
            verifier: Arc::new(Verifier::new(key.verifying_key)),
            for_r: None,
            wires,
            domains: Domains::snarkjs(key.h.len())?,
            matrices: Some([sparse(key.a_matrix, wires)?, sparse(key.b_matrix, wires)?]),
            a: BaseList::new(key.a),
            b_g2: BaseList::new(key.b_g2),
            c: BaseList::new(key.c).from_scalar(first_private),
            h: BaseList::new(key.h),
        })
    }
}
