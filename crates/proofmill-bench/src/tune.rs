//! Timing the catalogue's choices on the benchmarks' workloads.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use ark_ec::pairing::Pairing;
pub use proofmill::instrument::{CATALOGUE, case_of};
use proofmill::{
    CurveId, Engine, Error, PreparedKey, Protocol, Result, Source, Witness,
    inspect::key_header,
    instrument::{TuneFile, reloaded, with_tune_file, with_tuning},
};
use proofmill_compute::{Error::TooLittleMemory, Group, Tuning};
use proofmill_formats::{Curve, ErrorKind, with_curve, zkey::GateLayout};
use proofmill_runtime::tune::{Case, Choice, Row, Tunes};

use super::{Circuit, MsmCase, NttCase, Shape, median_of, prove_cleanly};

/// A trial has about this long for its timed runs, so short work gets more of them.
const TRIAL_TIME: Duration = Duration::from_millis(100);
/// With less than this for each, a search would get no further than the defaults. So the first cases
/// are searched and the last are left out.
const MIN_SHARE: Duration = Duration::from_secs(15);

type Timer = Box<dyn Fn(&Engine, usize) -> Result<Duration>>;

/// A case's inputs, and the check of its output: a proof is verified, and a sum or a transform is compared
/// with what field arithmetic on the host gives.
pub struct Workload(Timer);

impl Workload {
    /// Seeded inputs of a case's size.
    pub fn new(engine: &Engine, case: Case<Tuning>) -> Result<Self> {
        let curve = case.curve().parse::<CurveId>().expect("the catalogue has our curves");
        let (name, log_n) = (case.operation().name, case.log_size());
        let proofs = |protocol| {
            let Circuit { key, witness, .. } =
                Circuit::new(engine, protocol, curve, log_n, Shape::Dense)?;
            Ok(Self::of_proofs(key.prepare(&without_tables(engine))?, witness))
        };
        with_curve!(curve, E => match name {
            "groth16" => proofs(Protocol::Groth16),
            "plonk" => proofs(Protocol::Plonk),
            "ntt" => {
                let case = NttCase::<<E as Pairing>::ScalarField>::new(log_n)?;
                Ok(Self(Box::new(move |engine, runs| Ok(case.time(engine, runs)?.median))))
            }
            "msm-g1" | "msm-g1-table" => Self::of_sums::<<E as Curve>::G1Config>(engine, case),
            _ => Self::of_sums::<<E as Curve>::G2Config>(engine, case),
        })
    }

    fn of_sums<G: Group>(engine: &Engine, case: Case<Tuning>) -> Result<Self> {
        let is_reused = case.operation().name.ends_with("-table");
        let case = MsmCase::<G>::new(engine, case.log_size(), Shape::Dense)?;
        Ok(Self(Box::new(move |engine, runs| Ok(case.time(engine, is_reused, runs)?.median))))
    }

    fn of_proofs(key: PreparedKey, witness: Witness) -> Self {
        Self(Box::new(move |engine, runs| {
            let key = reloaded(&key, engine)?;
            median_of(runs, || prove_cleanly(&key, &witness).map(drop))
        }))
    }

    /// The median of some runs with a choice, or `None` if that doesn't fit in memory.
    pub fn time(
        &self,
        engine: &Engine,
        choice: &Choice<Tuning>,
        runs: usize,
    ) -> Result<Option<Duration>> {
        let mut tuning = Tuning::default();
        choice.apply(&mut tuning);
        if_it_fits(self.0(&with_tuning(engine, tuning), runs))
    }
}

fn without_tables(engine: &Engine) -> Engine {
    let mut tuning = Tuning::default();
    tuning.table_rows = 1;
    with_tuning(engine, tuning)
}

fn if_it_fits<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Device(TooLittleMemory { .. })) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A user's circuit, and a witness if there is one to time it with.
pub struct Own<'a> {
    /// The `.zkey`.
    pub key: &'a std::path::Path,
    /// Without one, a random circuit of the same size class stands in.
    pub witness: Option<&'a std::path::Path>,
}

impl Own<'_> {
    /// The cases that its proofs select: the proof's own, and then its transforms'.
    pub fn cases(&self) -> Result<Vec<Case<Tuning>>> {
        let key = key_header(Source::open(self.key)?)?;
        let sums = match key.protocol {
            Protocol::Plonk => ("plonk", key.domain_size),
            Protocol::Fflonk => ("msm-g1-table", GateLayout::FFLONK.powers(key.domain_size)),
            _ => ("groth16", key.domain_size.max(key.wires)),
        };
        let work = [sums, ("ntt", key.domain_size)];
        Ok(work.into_iter().filter_map(|(name, len)| case_of(name, key.curve, len)).collect())
    }

    fn workload(&self, engine: &Engine) -> Result<Option<Workload>> {
        let Some(witness) = self.witness else { return Ok(None) };
        let witness = Witness::read(Source::open(witness)?)?;
        let key = PreparedKey::load(&without_tables(engine), Source::open(self.key)?)?;
        // From here on, a proof that fails is the fault of the choice.
        key.prove(&witness)?;
        Ok(Some(Workload::of_proofs(key, witness)))
    }
}

/// A tune file's path, and its rows if it exists. One that would be ignored is an error that says why.
pub fn in_force(engine: &Engine) -> Result<(PathBuf, Option<Tunes<Tuning>>)> {
    with_tune_file(engine, |_, file| {
        let ignored = |reason| {
            refusal(
                file,
                ErrorKind::Mismatch,
                format!("it isn't used, because {reason}; run `proofmill tune`"),
            )
        };
        Ok((file.path.clone(), file.read().map_err(ignored)?))
    })
}

fn refusal(file: &TuneFile<'_>, kind: ErrorKind, message: String) -> Error {
    proofmill_formats::Error::new(kind, file.path.display(), message).into()
}

/// Adds a row to what the file has now, since another tuner may be at work. A stale file is replaced.
fn save(file: &TuneFile<'_>, row: Option<Row<Tuning>>) -> Result<()> {
    let known = file.read().or_else(|reason| match reason.is_stale() {
        true => Ok(None),
        false => Err(refusal(
            file,
            ErrorKind::Usage,
            format!("it won't be replaced, because {reason}; remove it, or give another path"),
        )),
    })?;
    let mut tunes = known.unwrap_or_else(|| Tunes::new(file.key()));
    row.map(|row| tunes.insert(row));
    let failure = |cause| {
        refusal(
            file,
            ErrorKind::Io,
            format!("it can't be written: {cause}; give --tune-file another path"),
        )
    };
    tunes.save(&file.path).map_err(failure)
}

/// Tunes cases in order until the budget is spent, saving each row as it is found. Those that the file
/// has already come last. Returns the file's path.
pub fn tune(
    engine: &Engine,
    mut cases: Vec<Case<Tuning>>,
    own: Option<Own<'_>>,
    budget: Duration,
    mut report: impl FnMut(&Row<Tuning>) -> Result<()>,
) -> Result<PathBuf> {
    let end = Instant::now() + budget;
    with_tune_file(engine, |engine, file| {
        save(file, None)?;
        if let (None, Ok(Some(known))) = (&own, file.read()) {
            cases.sort_by_key(|&case| known.row(case).is_some());
        }
        let mut given = own.map(|own| own.workload(engine)).transpose()?.flatten();
        for (done, &case) in cases.iter().enumerate() {
            let left = end.saturating_duration_since(Instant::now());
            if left.is_zero() && done > 0 {
                break;
            }
            // Four times the size takes about twice as long to search, and a transform next to nothing.
            let weight = |case: &Case<Tuning>| {
                let size = f64::from(1 << (case.log_size() / 2));
                size * f64::from(case.batch())
                    * if case.operation().name == "ntt" { 0.1 } else { 1.0 }
            };
            let share = left.mul_f64(weight(&case) / cases[done..].iter().map(weight).sum::<f64>());
            let deadline = Instant::now() + share.max(MIN_SHARE).min(left);
            let workload = given.take().map_or_else(|| Workload::new(engine, case), Ok);
            let Some(workload) = if_it_fits(workload)? else { continue };
            let mut runs = 3;
            let row = case.search(deadline, |choice| {
                let time = workload.time(engine, choice, runs)?;
                runs = time
                    .map_or(runs, |time| (TRIAL_TIME.div_duration_f64(time) as usize).clamp(3, 51));
                Result::Ok(time)
            })?;
            if let Some(row) = row {
                report(&row)?;
                save(file, Some(row))?;
            }
        }
        Ok(file.path.clone())
    })
}
