//! Warnings about trouble that lasts, which must be neither silent nor a flood.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const REPEAT_EVERY: Duration = Duration::from_secs(10);

/// When one subject was last warned of.
pub(crate) struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Logs a warning, unless there was one a moment ago. The text may come from another machine.
    pub(crate) fn warn(&self, message: impl Display) {
        let mut last = self.0.lock();
        if last.is_none_or(|last| last.elapsed() >= REPEAT_EVERY) {
            *last = Some(Instant::now());
            tracing::warn!("{}", message.to_string().replace(char::is_control, " "));
        }
    }
}
