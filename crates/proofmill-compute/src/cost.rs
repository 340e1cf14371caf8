//! What arithmetic costs, in 256-bit products. These estimates choose windows and size launches.

use ark_ff::Field;

use crate::{Group, Packed};

/// The coordinate products in adding an affine point to an XYZZ point. A squaring counts as 0.8,
/// and two of the products share a reduction.
pub(crate) const MIXED_ADDITION: f64 = 9.2;
/// The same for two XYZZ points.
pub(crate) const FULL_ADDITION: f64 = 13.2;
/// The same for a batch-affine addition, as measured beside [`MIXED_ADDITION`].
pub(crate) const AFFINE_ADDITION: f64 = 5.7;
/// The same for a doubling in Jacobian coordinates.
pub(crate) const DOUBLING: f64 = 6.2;
/// The same for one point times a full-width scalar, which is split in halves.
pub(crate) const SCALAR_MULTIPLE: f64 = 1600.0;

/// A product of the group's coordinates. The work is quadratic in the limbs, and a product in a
/// quadratic extension takes about three of the base field's.
pub(crate) fn coordinate_cost<G: Group>() -> f64 {
    let degree = G::BaseField::extension_degree() as f64;
    (G::BaseField::BYTES as f64 / degree / 32.0).powi(2) * (2.0 * degree - 1.0)
}
