//! Finding a case's best choice in a limited time.

use std::time::{Duration, Instant};

use super::{Case, Choice};

/// A choice must take less than this fraction of the time to win. A smaller gain is noise.
const MAX_TIME_RATIO: f64 = 0.98;

/// A case, and what was found best for it.
pub struct Row<S: 'static> {
    pub(super) case: Case<S>,
    pub(super) choice: Choice<S>,
    pub(super) default_time: Duration,
    pub(super) time: Duration,
}

impl<S> Row<S> {
    /// Its case.
    pub fn case(&self) -> Case<S> {
        self.case
    }

    /// The winner.
    pub fn choice(&self) -> &Choice<S> {
        &self.choice
    }

    /// What the defaults took.
    pub fn default_time(&self) -> Duration {
        self.default_time
    }

    /// What the winner took.
    pub fn time(&self) -> Duration {
        self.time
    }
}

impl<S> Case<S> {
    /// Times the defaults, and then changes one knob at a time until the deadline. The winner and
    /// the defaults are then timed again, so that one lucky run can't decide.
    ///
    /// `time` must check its output, and an error from it ends the search. It returns `None` for a
    /// choice that can't run here. If the defaults can't, the search returns `None`.
    pub fn search<E>(
        self,
        deadline: Instant,
        mut time: impl FnMut(&Choice<S>) -> Result<Option<Duration>, E>,
    ) -> Result<Option<Row<S>>, E> {
        let mut time = |choice: &Choice<S>| {
            let started = Instant::now();
            Ok((time(choice)?.map(|time| time.max(Duration::from_nanos(1))), started.elapsed()))
        };
        let defaults = self.operation.default_choice();
        let (Some(first), mut trial) = time(&defaults)? else { return Ok(None) };
        let mut best = (self.operation.default_choice(), first);
        let knobs = self.operation.knobs.iter();
        for (knob, name) in
            knobs.flat_map(|knob| knob.choices[1..].iter().map(|choice| (knob.name, choice.0)))
        {
            // Leave time for this trial and the final two. The shortest trial so far is the best
            // estimate, since some trials compile a kernel.
            if Instant::now() + 3 * trial > deadline {
                break;
            }
            let choice = best.0.with(knob, name).expect("both are in the catalogue");
            let (found, took) = time(&choice)?;
            trial = trial.min(found.map_or(trial, |_| took));
            if let Some(found) = found.filter(|&found| found < best.1.mul_f64(MAX_TIME_RATIO)) {
                best = (choice, found);
            }
        }

        let mut row = Row { case: self, choice: defaults, default_time: first, time: first };
        if best.0.changes().next().is_some() {
            let default_time = time(&row.choice)?.0.map_or(first, |again| again.min(first));
            let confirmed =
                time(&best.0)?.0.filter(|&again| again < default_time.mul_f64(MAX_TIME_RATIO));
            (row.default_time, row.time) = (default_time, confirmed.unwrap_or(default_time));
            if confirmed.is_some() {
                row.choice = best.0;
            }
        }
        Ok(Some(row))
    }
}
