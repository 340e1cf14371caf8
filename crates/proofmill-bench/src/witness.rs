//! A circuit's witness on each tier: from an input that has been parsed to the wires in memory.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use proofmill::{Error, ErrorKind, Job, Result, Source};
use proofmill_witness::{Controls, Generator, Input, Pieces, Tier, Wires};

/// What [`witness`] measured.
pub struct WitnessTiming {
    /// The length of the witness.
    pub wires: usize,
    /// The size of the tape, if the circuit could be traced.
    pub tape_bytes: Option<usize>,
    /// The time of each tier that can run the circuit, and of tracing.
    pub phases: Vec<(&'static str, Duration)>,
}

/// Times each tier, and compares every witness with that of the lowest.
pub fn witness(circuit: &Path, input: &Path, runs: usize, job: &Job) -> Result<WitnessTiming> {
    let (generator, input) = (Generator::open(circuit)?, Input::read(Source::open(input)?)?);
    let cancellation = job.cancellation.clone();
    let is_cancelled = Arc::new(move || cancellation.is_cancelled());
    let controls = Controls { is_cancelled, log: Arc::new(|_| {}), ..Controls::default() };
    let (mut expected, mut phases) = (None::<Wires>, Vec::new());
    // The median of a tier's last so many runs.
    let mut time = |tier, untimed: usize, timed: usize| -> Result<Option<Duration>> {
        let mut times = Vec::new();
        for _ in 0..untimed + timed {
            let started = Instant::now();
            let Some(wires) = generator.calculate_on(tier, &input, &controls)? else {
                return Ok(None);
            };
            times.push(started.elapsed());
            if expected.as_ref().is_some_and(|expected| *expected != wires) {
                let message = format!(
                    "{}: the tier {tier:?} gave a wrong witness; please report this",
                    circuit.display()
                );
                return Err(Error::other(ErrorKind::Failure, message));
            }
            expected.get_or_insert(wires);
        }
        times[untimed..].sort();
        Ok(Some(times[untimed + timed / 2]))
    };
    phases.extend(time(Tier::Wasmtime, 1, 1)?.map(|time| ("wasmtime", time)));
    phases.extend(time(Tier::Plain, 1, 1)?.map(|time| ("plain", time)));
    let started = Instant::now();
    let tape_bytes = generator.trace(&input, Pieces::Large, &controls)?.map(|tape| tape.len());
    phases.push(("tracing", started.elapsed()));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
    let pool = pool.map_err(|error| Error::other(ErrorKind::Failure, error.to_string()))?;
    phases.extend(pool.install(|| time(Tier::Tape, 2, runs))?.map(|time| ("tape, one core", time)));
    phases.extend(time(Tier::Tape, 2, runs)?.map(|time| ("tape, all cores", time)));
    Ok(WitnessTiming { wires: expected.map_or(0, |wires| wires.count()), tape_bytes, phases })
}
