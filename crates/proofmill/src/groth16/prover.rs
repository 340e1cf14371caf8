//! The prover of Groth's "On the Size of Pairing-based Non-interactive Arguments" (2016), section 3.2, for
//! any back end.
//!
//! A key holds a circuit's quadratic arithmetic program (QAP), evaluated at a secret τ and hidden in points.
//! For the witness z, whose rows give the polynomials a, b and c, and for random r and s:
//!
//! ```text
//! h  = (a·b − c)/(X^n − 1)
//! πA = α + Σ z_i·A_i + r·δ                       in G1
//! πB = β + Σ z_i·B_i + s·δ                       in G2
//! πC = Σ z_i·C_i + Σ h_j·H_j + s·πA + r·B′ − rs·δ  in G1, where B′ is πB's sum taken in G1
//! ```
//!
//! This file has those equations. `schedule.rs` overlaps them with each other and with the verifier.

use ark_ec::{AffineRepr, CurveGroup};
use ark_ff::Field;
use proofmill_compute::{
    Arrival, Backend, Buckets, Order, Pending, Pointwise, Scalars, Secrecy::Secret, Vector,
};
use zeroize::Zeroizing;

use super::{
    domains::Quotient,
    key::{Key, Resident},
};
use crate::{Result, curve::Curve};

/// What a proof is made from.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a, F: proofmill_compute::Scalar> {
    pub(crate) witness: Scalars<'a, F>,
    /// The rows' values Az and Bz, if the key has no matrices to compute them from.
    pub(crate) sides: [&'a [F]; 2],
    pub(crate) public: &'a [F],
    /// r and s.
    pub(crate) blinding: &'a [F],
}

/// The terms of a proof that depend on r and s. Until they are added up they would confirm a guess at the
/// witness, so they are cleared.
pub(super) struct Blinding<'a, E: Curve> {
    pub(super) key: &'a Key<E>,
    pub(super) r: &'a E::ScalarField,
    pub(super) s: &'a E::ScalarField,
}

impl<E: Curve> Blinding<'_, E> {
    /// α + r·δ, which πA adds to its MSM.
    pub(super) fn of_a(&self) -> Zeroizing<E::G1> {
        Zeroizing::new(self.key.delta_g1.into_group() * self.r + self.key.verifier.key().alpha_g1)
    }

    /// β + s·δ, which πB adds to its MSM.
    pub(super) fn of_b(&self) -> Zeroizing<E::G2> {
        let key = self.key.verifier.key();
        Zeroizing::new(key.delta_g2.into_group() * self.s + key.beta_g2)
    }

    /// s·πA + r·B′ − rs·δ, which πC adds to its two MSMs. With `b` the MSM of B′, the last two terms come to
    /// r·(β + b).
    pub(super) fn of_c(&self, pi_a: E::G1Affine, b: &E::G1) -> Zeroizing<E::G1> {
        let (first, second) =
            rayon::join(|| pi_a.into_group() * self.s, || (*b + self.key.beta_g1) * self.r);
        Zeroizing::new(first + second)
    }
}

/// Waits for an MSM, and adds its blinding.
pub(super) fn blinded<P: CurveGroup>(sum: Pending<P>, blinding: &P) -> Result<P::Affine> {
    Ok((*Zeroizing::new(sum.wait()?) + blinding).into_affine())
}

/// The four MSMs whose scalars are the witness, and the scalars of the fifth.
pub(super) struct Sums<E: Curve> {
    pub(super) a: Pending<E::G1>,
    pub(super) b_g1: Pending<E::G1>,
    pub(super) b_g2: Pending<E::G2>,
    pub(super) c: Pending<E::G1>,
    pub(super) quotient: Vector<E::ScalarField>,
}

/// Records all of a proof's work on the back end, but for the MSM over H.
pub(super) fn record<E: Curve>(
    backend: &impl Backend,
    key: &Resident<E>,
    Inputs { witness, sides, .. }: Inputs<'_, E::ScalarField>,
    progress: impl Fn(f64),
) -> Result<Sums<E>> {
    let z = backend.vector("witness", witness.len(), Secret)?;
    let ([a, b_g1, c], b_g2) = accumulate(backend, key, &z, witness, |done| progress(0.75 * done))?;
    progress(0.75);
    let quotient = quotient(backend, key, interpolate_rows(backend, key, z, sides)?)?;
    // Bucket reductions leave most of a GPU idle, so they are recorded to run beside the transforms.
    let (b_g2, a, b_g1, c) =
        (backend.reduce(b_g2)?, backend.reduce(a)?, backend.reduce(b_g1)?, backend.reduce(c)?);
    Ok(Sums { a, b_g1, b_g2, c, quotient })
}

/// The buckets of the MSMs over A, B and C in G1, and over B in G2.
type WitnessBuckets<G1, G2> = ([Buckets<G1>; 3], Buckets<G2>);

/// Uploads the witness to `z`, and adds it into the buckets of its four MSMs. They share each slice's sort,
/// and a slice is uploaded while the one before it is summed.
fn accumulate<E: Curve>(
    backend: &impl Backend,
    key: &Resident<E>,
    z: &Vector<E::ScalarField>,
    witness: Scalars<'_, E::ScalarField>,
    progress: impl Fn(f64),
) -> Result<WitnessBuckets<E::G1Config, E::G2Config>> {
    let plan = backend.msm_plan(z, Arrival::SliceBySlice);
    let [a, b_g1, c] = ["A", "B1", "C"].map(|name| backend.buckets(name, &plan));
    let (mut in_g1, mut b_g2) = ([a?, b_g1?, c?], backend.buckets("B2", &plan)?);
    for slice in plan.slices() {
        progress(slice.start as f64 / z.len() as f64);
        backend.write(&z.part(slice.clone())?, witness.part(slice.clone()))?;
        let sorted = backend.sort(backend.digits(&plan, z, slice)?)?;
        backend.accumulate(&mut b_g2, &sorted, &key.b_g2)?;
        for (buckets, bases) in in_g1.iter_mut().zip([&key.a, &key.b_g1, &key.c]) {
            backend.accumulate(buckets, &sorted, bases)?;
        }
    }
    Ok((in_g1, b_g2))
}

/// The coefficients of a, b and c, whose values on the rows are Az, Bz and Cz.
fn interpolate_rows<E: Curve>(
    backend: &impl Backend,
    key: &Resident<E>,
    z: Vector<E::ScalarField>,
    sides: [&[E::ScalarField]; 2],
) -> Result<[Vector<E::ScalarField>; 3]> {
    let size = key.domains.rows.size();
    // Without matrices, the witness is released here to make room.
    let from_matrices = key.matrices.as_ref().map(|matrices| (matrices, z));
    let row_values = |name, side: usize| -> Result<_> {
        let values = backend.vector(name, size, Secret)?;
        if let Some((matrices, z)) = &from_matrices {
            backend.matrix_product(&values, Order::BitReversed, &matrices[side], z)?;
        } else {
            backend.write(&values.part(0..sides[side].len())?, Scalars::Elements(sides[side]))?;
            backend.bit_reverse(&values)?;
        }
        Ok(values)
    };
    let (az, bz) = (row_values("Az", 0)?, row_values("Bz", 1)?);
    // A key has no C matrix. This is Cz if the witness is right; if not, the proof won't verify.
    let cz = backend.vector("Cz", size, Secret)?;
    backend.pointwise(&cz, Pointwise::Product(&az, &bz))?;
    // Releasing the witness has the host clear its staging memory, so the device is given work first.
    [&az, &bz, &cz].into_iter().try_for_each(|side| backend.ntt(&key.interpolate, side))?;
    drop(from_matrices);
    Ok([az, bz, cz])
}

/// From the coefficients of a, b and c, the quotient h in the form that the key's H bases take.
fn quotient<E: Curve>(
    backend: &impl Backend,
    key: &Resident<E>,
    [a, b, c]: [Vector<E::ScalarField>; 3],
) -> Result<Vector<E::ScalarField>> {
    backend.ntt(&key.evaluate_on_coset, &a)?;
    backend.ntt(&key.evaluate_on_coset, &b)?;
    let (coset, one) = (key.domains.coset, E::ScalarField::ONE);
    match key.domains.quotient {
        // The vanishing polynomial is constant on the coset, and the bases already divide by it.
        Quotient::Values => {
            backend.ntt(&key.evaluate_on_coset, &c)?;
            backend.pointwise(&a, Pointwise::ProductMinus(&a, &b, &c))?;
            backend.bit_reverse(&a)?;
            Ok(a)
        }
        // With a·b = c + h·(X^n − 1), its values on the coset of g interpolate to c + h·(g^n − 1).
        // The subgroup's transform gives coefficient i times g^i, and saves a table of twiddles.
        Quotient::Coefficients => {
            backend.pointwise(&a, Pointwise::Product(&a, &b))?;
            backend.ntt(&key.interpolate, &a)?;
            backend.powers(&b, one, one / coset.shift())?;
            backend.pointwise(&a, Pointwise::ProductMinus(&a, &b, &c))?;
            backend.pointwise(&a, Pointwise::Scaled(&a, one / (coset.shift_power() - one)))?;
            Ok(a.part(0..coset.size() - 1)?)
        }
    }
}
