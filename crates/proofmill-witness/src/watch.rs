//! The limits on a calculation, and its caller's part in it.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use crate::{
    Error, Result,
    log::{LOG_TARGET, printable},
};

/// What one calculation may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The default is ten minutes.
    pub time: Duration,
    /// The bytes of a `.wasm`'s memory. The default is 4 GiB, which is all that it can address.
    pub memory: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(600), memory: 4 << 30 }
    }
}

/// How a caller steers a calculation. By default it is never cancelled, and logs are [`tracing`] events.
#[derive(Clone)]
pub struct Controls {
    /// What it may take.
    pub limits: Limits,
    /// Asked now and then.
    pub is_cancelled: Arc<dyn Fn() -> bool + Send + Sync>,
    /// Takes each line that the circuit logs.
    pub log: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Default for Controls {
    fn default() -> Self {
        let log = Arc::new(|line: &str| tracing::info!(target: LOG_TARGET, "{}", printable(line)));
        Self { limits: Limits::default(), is_cancelled: Arc::new(|| false), log }
    }
}

/// A calculation that is running. Clones share it.
#[derive(Clone)]
pub(crate) struct Watch {
    /// The generator's file.
    pub(crate) name: String,
    pub(crate) limits: Limits,
    controls: Controls,
    started: Instant,
    lines_shown: Arc<AtomicUsize>,
}

impl Watch {
    /// How often it is checked while another thread or process works.
    pub(crate) const TICK: Duration = Duration::from_millis(10);

    pub(crate) fn start(name: &str, controls: &Controls) -> Self {
        let (limits, controls, started) = (controls.limits, controls.clone(), Instant::now());
        Self { name: name.into(), limits, controls, started, lines_shown: Arc::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if (self.controls.is_cancelled)() {
            return Err(Error::Cancelled);
        } else if self.started.elapsed() > self.limits.time {
            let limit = self.limits.time;
            return Err(
                self.failed(format_args!("it didn't finish in {limit:?}; allow it more time"))
            );
        }
        Ok(())
    }

    pub(crate) fn log(&self, line: &str) {
        (self.controls.log)(line);
    }

    /// Logs the line with this number, unless a tier that gave up has shown it already.
    pub(crate) fn log_once(&self, number: usize, line: &str) {
        if self.lines_shown.fetch_max(number + 1, Relaxed) <= number {
            self.log(line);
        }
    }

    pub(crate) fn failed(&self, cause: impl fmt::Display) -> Error {
        Error::Failed(printable(&format!("{}: the witness wasn't computed: {cause}", self.name)))
    }
}
