//! The prover of Groth's "On the Size of Pairing-based Non-interactive Arguments", for any back end.

use ark_ec::{AffineRepr, CurveGroup};
use proofmill_compute::{Arrival, Backend, Order, Pointwise, Scalars, Secrecy::Secret, Vector};
use proofmill_formats::Groth16Proof;
use zeroize::Zeroize;

use super::key::{Key, Resident};
use crate::{Result, curve::Curve};

/// The five MSMs. They depend only on the key and the witness, so two runs must agree; and they
/// would confirm a guess at the witness, so they are secret.
#[derive(PartialEq, Eq)]
pub(crate) struct Sums<E: Curve> {
    a: E::G1,
    b_g1: E::G1,
    b_g2: E::G2,
    c: E::G1,
    h: E::G1,
}

impl<E: Curve> Drop for Sums<E> {
    fn drop(&mut self) {
        [&mut self.a, &mut self.b_g1, &mut self.c, &mut self.h]
            .into_iter()
            .for_each(Zeroize::zeroize);
        self.b_g2.zeroize();
    }
}

/// Records a whole proof, then waits for its five points.
pub(super) fn sums<E: Curve>(
    backend: &impl Backend,
    key: &Resident<E>,
    witness: Scalars<'_, E::ScalarField>,
    progress: impl Fn(f64),
) -> Result<Sums<E>> {
    // Four MSMs have the witness for scalars, and share each slice's sort. A slice is uploaded
    // while the one before it is summed.
    let z = backend.vector("witness", witness.len(), Secret)?;
    let plan = backend.msm_plan(&z, Arrival::SliceBySlice);
    let [a, b_g1, c] = ["A", "B1", "C"].map(|name| backend.buckets(name, &plan));
    let (mut a, mut b_g1, mut c, mut b_g2) = (a?, b_g1?, c?, backend.buckets("B2", &plan)?);
    for slice in plan.slices() {
        progress(0.75 * slice.start as f64 / z.len() as f64);
        backend.write(&z.part(slice.clone())?, witness.part(slice.clone()))?;
        let sorted = backend.sort(backend.digits(&plan, &z, slice)?)?;
        backend.accumulate(&mut b_g2, &sorted, &key.b_g2)?;
        for (buckets, bases) in [(&mut a, &key.a), (&mut b_g1, &key.b_g1), (&mut c, &key.c)] {
            backend.accumulate(buckets, &sorted, bases)?;
        }
    }
    let (b_g2, a, b_g1, c) =
        (backend.reduce(b_g2)?, backend.reduce(a)?, backend.reduce(b_g1)?, backend.reduce(c)?);

    progress(0.75);
    let row_values = |name, matrix| -> Result<_> {
        let values = backend.vector(name, key.size, Secret)?;
        backend.matrix_product(&values, Order::BitReversed, matrix, &z)?;
        Ok(values)
    };
    let (az, bz) = (row_values("Az", &key.a_matrix)?, row_values("Bz", &key.b_matrix)?);
    drop(z);
    // A key has no C matrix. This is Cz if the witness is right; if not, the proof won't verify.
    let cz = backend.vector("Cz", key.size, Secret)?;
    backend.pointwise(&cz, Pointwise::Product(&az, &bz))?;
    let h = backend.msm(&key.h, &quotient(backend, key, [az, bz, cz])?)?;

    Ok(Sums { b_g2: b_g2.wait()?, a: a.wait()?, b_g1: b_g1.wait()?, c: c.wait()?, h: h.wait()? })
}

/// From the rows' values in bit-reversed order, the values of a·b − c on the coset. The vanishing
/// polynomial is constant there, and the key's H bases already divide by it.
fn quotient<E: Curve>(
    backend: &impl Backend,
    key: &Resident<E>,
    sides: [Vector<E::ScalarField>; 3],
) -> Result<Vector<E::ScalarField>> {
    for side in &sides {
        backend.ntt(&key.interpolate, side)?;
        backend.ntt(&key.evaluate_on_coset, side)?;
    }
    let [a, b, c] = sides;
    backend.pointwise(&a, Pointwise::ProductMinus(&a, &b, &c))?;
    backend.bit_reverse(&a)?;
    Ok(a)
}

/// πA = α + A + r·δ, πB = β + B + s·δ, and πC = C + H + s·πA + r·πB − rs·δ with πB taken in G1,
/// where the last two terms come to r·(β + B).
pub(super) fn blind<E: Curve>(
    key: &Key<E>,
    sums: &Sums<E>,
    r: &E::ScalarField,
    s: &E::ScalarField,
) -> Groth16Proof<E> {
    let shared = key.verifier.key();
    let (b, (a, c)) = rayon::join(
        || (sums.b_g2 + shared.beta_g2 + shared.delta_g2.into_group() * s).into_affine(),
        || {
            let a = sums.a + shared.alpha_g1 + key.delta_g1.into_group() * r;
            let c = sums.c + sums.h + a * s + (sums.b_g1 + key.beta_g1) * r;
            (a.into_affine(), c.into_affine())
        },
    );
    Groth16Proof { a, b, c }
}
