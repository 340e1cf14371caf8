//! The order of a Groth16 proof's work. The MSM over H is the last to finish, so the host blinds the other
//! sums and runs the verifier's Miller loops while the back end works.

use ark_ec::CurveGroup;
use proofmill_compute::{Backend, Pending};
use proofmill_formats::Groth16Proof;
use rayon::prelude::*;
use zeroize::{Zeroize, Zeroizing};

use super::{
    blinding::Blinding,
    key::{Key, Resident},
    prover::{Inputs, Sums, record},
    verifier::Verifier,
};
use crate::{Result, curve::Curve};

/// What came of a proof.
#[derive(PartialEq, Eq)]
pub(crate) enum Checked<E: Curve> {
    Valid(Groth16Proof<E>),
    Invalid(Groth16Proof<E>),
    /// It [can't be blinded](Blinding::pi_a).
    Exposed,
}

impl<E: Curve> Checked<E> {
    pub(crate) fn verified(&self) -> Option<Groth16Proof<E>> {
        if let Self::Valid(proof) = self { Some(*proof) } else { None }
    }
}

fn secret<P: Zeroize>(sums: Pending<Vec<P>>) -> Result<Zeroizing<Vec<P>>> {
    Ok(Zeroizing::new(sums.wait()?))
}

/// Runs `host` in the pool while this thread records. `progress` may pause the job, so it runs here, where
/// it can't block a shared pool's worker.
fn record_beside<E: Curve, T: Send>(
    backend: &impl Backend,
    resident: &Resident<E>,
    inputs: &[Inputs<'_, E::ScalarField>],
    progress: impl Fn(f64),
    host: impl FnOnce() -> T + Send,
) -> Result<(Sums<E>, T)> {
    let mut early = None;
    let sums = rayon::in_place_scope(|scope| {
        scope.spawn(|_| early = Some(host()));
        record(backend, resident, inputs, progress)
    })?;
    Ok((sums, early.expect("a scope waits for what it spawns")))
}

pub(crate) fn prove<E: Curve>(
    backend: &impl Backend,
    key: &Key<E>,
    resident: &Resident<E>,
    inputs: Inputs<'_, E::ScalarField>,
    progress: impl Fn(f64) + Send,
) -> Result<Checked<E>> {
    let (blinding, verifier) = (Blinding::new(key, inputs.blinding), &*key.verifier);
    let masks = || rayon::join(|| blinding.mask_a(), || blinding.mask_b());
    let early = || rayon::join(|| verifier.of_signals(inputs.public), masks);
    let (Sums { a, b_g1, b_g2, c_and_h }, (signals_loop, (mask_a, mask_b))) =
        record_beside(backend, resident, &[inputs], progress, early)?;

    let a0 = Zeroizing::new(secret(a)?[0] + *mask_a);
    let pair = || -> Result<_> {
        let (a, b) = rayon::join(
            || blinding.pi_a(&a0),
            || Result::Ok(blinding.pi_b(&mask_b, &secret(b_g2)?[0])),
        );
        let b = b?;
        Ok(a.map(|a| (a, b, Verifier::<E>::of_pair(&a, &b))))
    };
    let last = || -> Result<_> {
        let b_g1 = b_g1.map(secret).transpose()?;
        let mut sum = blinding.mask_c(&a0, b_g1.as_ref().map(|sums| &sums[0]));
        for part in c_and_h {
            *sum += secret(part)?[0];
        }
        let c = sum.into_affine();
        Ok((c, verifier.of_c(&c)))
    };
    let (pair, last) = rayon::join(pair, last);
    let ((c, c_loop), Some((a, b, pair_loop))) = (last?, pair?) else {
        return Ok(Checked::Exposed);
    };
    let is_valid = Verifier::<E>::cancel([pair_loop, c_loop, signals_loop]);
    Ok(if is_valid { Checked::Valid } else { Checked::Invalid }(Groth16Proof { a, b, c }))
}

/// Proofs that share their launches, and are not yet verified. One that can't be blinded is `None`.
pub(super) fn prove_batch<E: Curve>(
    backend: &impl Backend,
    key: &Key<E>,
    resident: &Resident<E>,
    inputs: &[Inputs<'_, E::ScalarField>],
) -> Result<Vec<Option<Groth16Proof<E>>>> {
    assert!(key.for_r.is_none(), "a batch draws its own blinding");
    let each = || inputs.par_iter().map(|inputs| Blinding::new(key, inputs.blinding)).enumerate();
    let early = || each().map(|(_, blinding)| blinding.mask_b()).collect::<Vec<_>>();
    let (Sums { a, b_g2, c_and_h, .. }, masks) =
        record_beside(backend, resident, inputs, |_| (), early)?;
    let (a, b) = (secret(a)?, secret(b_g2)?);
    let c_and_h: Vec<_> = c_and_h.into_iter().map(secret).collect::<Result<_>>()?;
    let proofs = each().map(|(i, blinding)| {
        let a0 = Zeroizing::new(a[i] + *blinding.mask_a());
        let c = c_and_h
            .iter()
            .fold(*blinding.mask_c(&a0, None), |sum, part| sum + part[i])
            .into_affine();
        Some(Groth16Proof { a: blinding.pi_a(&a0)?, b: blinding.pi_b(&masks[i], &b[i]), c })
    });
    Ok(proofs.collect())
}
