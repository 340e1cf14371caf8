//! A warm proof of a bellperson circuit, after its synthesis.

use std::time::{Duration, Instant};

use proofmill::{Engine, Result, bellperson::Parameters, instrument};

use crate::{Pairs, Timing, circuit::cleanly, measure::measure};

/// Times warm proofs of a circuit that is already synthesized. The last phase is the synthesis, which
/// the median leaves out.
pub fn bellperson_proofs(
    engine: &Engine,
    parameters: &Parameters,
    circuit: Pairs,
    runs: usize,
) -> Result<Timing> {
    // The first synthesis also matches the bases to the wires.
    parameters.synthesize(circuit)?;
    let started = Instant::now();
    let assignment = parameters.synthesize(circuit)?;
    let (synthesis, mut verification) = (started.elapsed(), Duration::ZERO);
    let (place, prove) = instrument::prover_of(&assignment)?;
    let mut timing = measure(engine, &place, runs, || {
        verification = cleanly(&place.device(), prove())?.verification_time;
        Ok(())
    })?;
    timing
        .phases
        .extend([("verify".into(), verification), ("synthesis, before".into(), synthesis)]);
    Ok(timing)
}
