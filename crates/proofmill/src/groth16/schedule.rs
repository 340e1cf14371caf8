//! The order of a Groth16 proof's work. The MSM over H is the last to finish, so the host blinds the other
//! sums and runs the verifier's Miller loops while the back end works. `prover.rs` has the equations.

use proofmill_compute::Backend;
use proofmill_formats::Groth16Proof;
use zeroize::Zeroizing;

use super::{
    key::{Key, Resident},
    prover::{Blinding, Inputs, blinded, record},
    verifier::Verifier,
};
use crate::{Result, curve::Curve};

/// A proof, and whether it verified.
#[derive(PartialEq, Eq)]
pub(crate) struct Checked<E: Curve> {
    proof: Groth16Proof<E>,
    is_valid: bool,
}

impl<E: Curve> Checked<E> {
    pub(crate) fn verified(&self) -> Option<Groth16Proof<E>> {
        self.is_valid.then_some(self.proof)
    }
}

pub(crate) fn prove<E: Curve>(
    backend: &impl Backend,
    key: &Key<E>,
    resident: &Resident<E>,
    inputs: Inputs<'_, E::ScalarField>,
    progress: impl Fn(f64) + Send,
) -> Result<Checked<E>> {
    let blinding = Blinding { key, r: &inputs.blinding[0], s: &inputs.blinding[1] };
    let (verifier, mut early) = (&*key.verifier, None);
    // `progress` may pause the job, so it runs on this thread, where it can't block a shared pool's worker.
    let sums = rayon::in_place_scope(|scope| {
        let masks = || rayon::join(|| blinding.of_a(), || blinding.of_b());
        let early = &mut early;
        scope.spawn(move |_| {
            *early = Some(rayon::join(|| verifier.of_signals(inputs.public), masks))
        });
        record(backend, resident, inputs, progress)
    })?;
    let (signals_loop, (mask_a, mask_b)) = early.expect("a scope waits for what it spawns");
    // Waiting for an MSM frees its buckets. Enqueue the last MSM before any wait, so that every proof
    // allocates the same memory blocks.
    let h = backend.msm(&resident.h, &{ sums.quotient })?;

    let a = blinded(sums.a, &*mask_a)?;
    let (b_g1, c) = (Zeroizing::new(sums.b_g1.wait()?), Zeroizing::new(sums.c.wait()?));
    let (b, mut rest_of_c) =
        rayon::join(|| blinded(sums.b_g2, &*mask_b), || blinding.of_c(a, &b_g1));
    let b = b?;
    *rest_of_c += *c;
    let (last, pair_loop) = rayon::join(
        || blinded(h, &*rest_of_c).map(|c| (c, verifier.of_c(&c))),
        || Verifier::<E>::of_pair(&a, &b),
    );
    let (c, c_loop) = last?;
    let is_valid = Verifier::<E>::cancel([pair_loop, c_loop, signals_loop]);
    Ok(Checked { proof: Groth16Proof { a, b, c }, is_valid })
}
