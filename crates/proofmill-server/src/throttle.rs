//! Rate-limited warnings, for failures that persist.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const REPEAT_EVERY: Duration = Duration::from_secs(10);

/// The time of the last warning of one kind.
pub(crate) struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Logs at most one warning per `REPEAT_EVERY`. The text may be remote, so control characters are
    /// blanked.
    pub(crate) fn warn(&self, message: impl Display) {
        let mut last = self.0.lock();
        if last.is_none_or(|last| last.elapsed() >= REPEAT_EVERY) {
            *last = Some(Instant::now());
            tracing::warn!("{}", message.to_string().replace(char::is_control, " "));
        }
    }
}
