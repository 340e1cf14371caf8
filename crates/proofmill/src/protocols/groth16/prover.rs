//! The prover of Groth's "On the Size of Pairing-based Non-interactive Arguments" (2016), section 3.2, for
//! any back end.
//!
//! A key holds a circuit's quadratic arithmetic program (QAP), evaluated at a secret τ and hidden in points.
//! For the witness z, whose rows give the polynomials a, b and c, a proof is made from four sums:
//!
//! ```text
//! A = Σ z_i·A_i   in G1
//! B = Σ z_i·B_i   in G2
//! C = Σ z_i·C_i   in G1
//! H = Σ h_j·H_j   in G1, where h = (a·b − c)/(X^n − 1)
//! ```
//!
//! This file records them, for one witness or a batch. `blinding.rs` turns them into a proof, and
//! `schedule.rs` overlaps that with the back end and with the verifier.

use ark_ff::Field;
use proofmill_compute::{
    Arrival, Backend, MsmPlan, Order, Pending, Pointwise, Scalar, Scalars, Secrecy::Secret, Vector,
};

use super::{domains::Quotient, key::Resident};
use crate::{Result, curve::Curve};

/// What a proof is made from.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a, F: Scalar> {
    pub(crate) witness: Scalars<'a, F>,
    /// The rows' values Az and Bz, if the key has no matrices to compute them from.
    pub(crate) sides: [&'a [F]; 2],
    pub(crate) public: &'a [F],
    /// See [`Blinding`](super::blinding::Blinding).
    pub(crate) blinding: &'a [F],
}

/// Each has a sum for every witness, and then any zeros that fill the batch.
pub(super) struct Sums<E: Curve> {
    pub(super) a: Pending<Vec<E::G1>>,
    /// B's sum in G1, if the key has its bases.
    pub(super) b_g1: Option<Pending<Vec<E::G1>>>,
    pub(super) b_g2: Pending<Vec<E::G2>>,
    /// C and H, or just their sum.
    pub(super) c_and_h: Vec<Pending<Vec<E::G1>>>,
}

/// Records all of the back end's work. Only a key with matrices and snarkjs's quotient takes several inputs.
pub(super) fn record<E: Curve>(
    backend: &impl Backend,
    key: &Resident<E>,
    inputs: &[Inputs<'_, E::ScalarField>],
    progress: impl Fn(f64),
) -> Result<Sums<E>> {
    // With few sizes of batch, their memory blocks and launch graphs are reused.
    let (batch, wires) = (inputs.len().next_power_of_two(), inputs[0].witness.len());
    let cz_len = key.keeps_witness_in_cz.then(|| key.domains.rows.size());
    let cz = cz_len.map(|len| backend.vector("witness and Cz", len, Secret)).transpose()?;
    let z = match &cz {
        Some(cz) => cz.part(0..wires),
        None => backend.vector("witness", batch * wires, Secret),
    }?;

    // The MSMs over the witness share each slice's sort, and a slice is uploaded while the one before it is
    // summed.
    let plan = msm_plan(backend, &z, batch, Arrival::SliceBySlice)?;
    let (mut a, mut b_g2, mut c) = (
        backend.buckets("A", &plan)?,
        backend.buckets("B2", &plan)?,
        backend.buckets("C and H", &plan)?,
    );
    let mut b_g1 = key.b_g1.as_ref().map(|_| backend.buckets("B1", &plan)).transpose()?;
    for slice in plan.slices() {
        progress(0.7 * slice.start as f64 / wires as f64);
        for (first, Inputs { witness, .. }) in (0..).step_by(wires).zip(inputs) {
            backend.write(
                &z.part(first + slice.start..first + slice.end)?,
                witness.part(slice.clone()),
            )?;
        }
        let sorted = backend.sort(backend.digits(&plan, &z, slice)?)?;
        backend.accumulate(&mut b_g2, &sorted, &key.b_g2)?;
        backend.accumulate(&mut a, &sorted, &key.a)?;
        if let Some((buckets, bases)) = b_g1.as_mut().zip(key.b_g1.as_ref()) {
            backend.accumulate(buckets, &sorted, bases)?;
        }
        backend.accumulate(&mut c, &sorted, &key.c)?;
    }
    progress(0.7);
    // Bucket reductions leave most of a GPU idle, so they run beside the transforms.
    let (b_g2, a) = (backend.reduce_each(b_g2)?, backend.reduce_each(a)?);
    let b_g1 = b_g1.map(|buckets| backend.reduce_each(buckets)).transpose()?;

    let sides = interpolate_rows(backend, key, z, cz, inputs[0].sides, batch)?;
    let quotient = quotient(backend, key, sides, batch)?;
    let (of_h, mut c_and_h) = (msm_plan(backend, &quotient, batch, Arrival::Resident)?, Vec::new());
    let mut h = if of_h.fits_buckets_of(&plan) {
        c
    } else {
        c_and_h.push(backend.reduce_each(c)?);
        backend.buckets("H", &of_h)?
    };
    for slice in of_h.slices() {
        let sorted = backend.sort(backend.digits(&of_h, &quotient, slice)?)?;
        backend.accumulate(&mut h, &sorted, &key.h)?;
    }
    c_and_h.push(backend.reduce_each(h)?);
    Ok(Sums { a, b_g1, b_g2, c_and_h })
}

fn msm_plan<F: Scalar>(
    backend: &impl Backend,
    scalars: &Vector<F>,
    batch: usize,
    arrival: Arrival,
) -> Result<MsmPlan<F>> {
    Ok(if batch == 1 {
        backend.msm_plan(scalars, arrival)
    } else {
        backend.msm_plan_each(scalars, batch)?
    })
}

/// The coefficients of a, b and c, whose values on the rows are Az, Bz and Cz.
fn interpolate_rows<E: Curve>(
    backend: &impl Backend,
    key: &Resident<E>,
    z: Vector<E::ScalarField>,
    cz: Option<Vector<E::ScalarField>>,
    sides: [&[E::ScalarField]; 2],
    batch: usize,
) -> Result<[Vector<E::ScalarField>; 3]> {
    let size = batch * key.domains.rows.size();
    // Without matrices, the witness is released here to make room.
    let from_matrices = key.matrices.as_ref().map(|matrices| (matrices, z));
    let row_values = |name, side: usize| -> Result<_> {
        let values = backend.vector(name, size, Secret)?;
        if let Some((matrices, z)) = &from_matrices {
            backend.matrix_product_each(&values, Order::BitReversed, &matrices[side], z, batch)?;
        } else {
            backend.write(&values.part(0..sides[side].len())?, Scalars::Elements(sides[side]))?;
            backend.bit_reverse(&values)?;
        }
        Ok(values)
    };
    let (az, bz) = (row_values("Az", 0)?, row_values("Bz", 1)?);
    // A key has no C matrix. This is Cz if the witness is right; if not, the proof won't verify.
    let cz = cz.map_or_else(|| backend.vector("Cz", size, Secret), Ok)?;
    backend.pointwise(&cz, Pointwise::Product(&az, &bz))?;
    // Releasing the witness has the host clear its staging memory, so the device is given work first.
    [&az, &bz, &cz]
        .into_iter()
        .try_for_each(|side| backend.ntt_each(&key.interpolate, side, batch))?;
    drop(from_matrices);
    Ok([az, bz, cz])
}

/// From the coefficients of a, b and c, the quotient h in the form that the key's H bases take.
fn quotient<E: Curve>(
    backend: &impl Backend,
    key: &Resident<E>,
    [a, b, c]: [Vector<E::ScalarField>; 3],
    batch: usize,
) -> Result<Vector<E::ScalarField>> {
    backend.ntt_each(&key.evaluate_on_coset, &a, batch)?;
    backend.ntt_each(&key.evaluate_on_coset, &b, batch)?;
    let (coset, one) = (key.domains.coset, E::ScalarField::ONE);
    match key.domains.quotient {
        // The vanishing polynomial is constant on the coset, and the bases already divide by it.
        Quotient::Values => {
            backend.ntt_each(&key.evaluate_on_coset, &c, batch)?;
            backend.pointwise(&a, Pointwise::ProductMinus(&a, &b, &c))?;
            backend.bit_reverse_each(&a, batch)?;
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
