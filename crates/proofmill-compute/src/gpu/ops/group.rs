//! A group's kernels, without the group's type.

use ark_ec::short_weierstrass::Affine;

use crate::{Group, Packed, Program, cost::coordinate_cost};

/// One of a group's programs, and all that its wrappers need to know of the group.
pub(super) struct GroupKernels {
    pub(super) program: Program,
    /// The size of an affine point.
    pub(super) point_bytes: usize,
    pub(super) coordinate_cost: f64,
}

impl GroupKernels {
    pub(super) fn new<G: Group>(program: Program) -> Self {
        Self { program, point_bytes: Affine::<G>::BYTES, coordinate_cost: coordinate_cost::<G>() }
    }
}
