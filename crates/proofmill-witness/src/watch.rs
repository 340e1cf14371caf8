//! The limits on a calculation.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use super::log::printable;
use crate::{Error, Result};

/// Says whether the caller has cancelled a calculation.
pub type IsCancelled = Arc<dyn Fn() -> bool + Send + Sync>;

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

/// A calculation that is running, and what ends it early.
#[derive(Clone)]
pub(crate) struct Watch {
    pub(crate) name: String,
    pub(crate) limits: Limits,
    started: Instant,
    is_cancelled: IsCancelled,
}

impl Watch {
    /// How often it is checked.
    pub(crate) const TICK: Duration = Duration::from_millis(10);

    pub(crate) fn start(name: &str, limits: Limits, is_cancelled: IsCancelled) -> Self {
        Self { name: name.into(), limits, started: Instant::now(), is_cancelled }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if (self.is_cancelled)() {
            return Err(Error::Cancelled);
        }
        if self.started.elapsed() > self.limits.time {
            return Err(self.failed(format_args!(
                "it didn't finish in {:?}; allow it more time",
                self.limits.time
            )));
        }
        Ok(())
    }

    pub(crate) fn failed(&self, cause: impl fmt::Display) -> Error {
        Error::Failed(printable(&format!("{}: the witness wasn't computed: {cause}", self.name)))
    }
}
