//! Proving several witnesses of one key together, and verifying the proofs together.

use std::time::Instant;

use rayon::prelude::*;

use crate::{
    Engine, Proof, Proved, Result,
    engine::with_backend,
    random::secret_scalars,
    residency::Residency,
    scheme::{Scheme, Verify},
    witness::{Wires, public_signals},
};

/// A verified proof for each witness that gave one. The witnesses that are there fit the key.
pub(crate) fn prove<S: Scheme>(
    engine: &Engine,
    residency: &Residency<S>,
    witnesses: &[Option<&Wires>],
) -> Result<Vec<Option<Proved>>> {
    let (key, mut results) = (&residency.key, vec![None; witnesses.len()]);
    let (indices, witnesses): (Vec<_>, Vec<_>) = witnesses
        .iter()
        .enumerate()
        .filter_map(|(index, &witness)| Some((index, witness?)))
        .unzip();
    // A lone proof is faster by itself, since it is verified while the device works.
    if witnesses.len() < 2 {
        return Ok(results);
    }
    let blinding = secret_scalars(S::BLINDING * witnesses.len())?;
    let (proofs, device, retried) = residency.compute(engine, |place, resident| {
        // A batch is filled up to a power of two.
        let (len, mut proofs) = (1 << place.max_batch().min(witnesses.len().next_power_of_two()).ilog2(), Vec::new());
        for (own, blinding) in witnesses.chunks(len).zip(blinding.chunks(S::BLINDING * len)) {
            engine.job().report("proving", proofs.len() as f64 / witnesses.len() as f64);
            proofs.extend(with_backend!(place, backend => key.compute_batch(backend, resident, own, blinding))?);
        }
        Ok(proofs)
    })?;

    let (verifier, started) = (key.verifier(), Instant::now());
    let signals = |witness| public_signals::<S::Curve>(witness, verifier.public_signals());
    let each = indices.into_iter().zip(witnesses).zip(proofs);
    let mut made = Vec::from_iter(
        each.filter_map(|((index, witness), proof)| Some((index, proof?, signals(witness)))),
    );
    let claims = Vec::from_iter(made.iter().map(|(_, proof, public)| (proof, &public[..])));
    if !verifier.accepts_all(&claims)? {
        made = made
            .into_par_iter()
            .filter(|(_, proof, public)| verifier.accepts(proof, public))
            .collect();
    }
    let verification_time = started.elapsed();
    for (index, proof, public) in made {
        let (proof, device) = (Proof::new::<S>(proof, public), device.clone());
        results[index] = Some(Proved { proof, device, retried, verification_time });
    }
    Ok(results)
}
