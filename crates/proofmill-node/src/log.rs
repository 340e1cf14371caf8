//! Gathers the library's events for the call that caused them.

use std::{
    cell::RefCell,
    fmt,
    io::{self, Write},
    sync::Once,
};

use napi_derive::napi;
use proofmill::witness::LOG_TARGET;
use tracing::{Event, Level, Metadata, Subscriber, field::Field};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// A call's further lines go to stderr, since a circuit may log without end.
const MAX_LINES: usize = 10_000;

/// One event.
#[napi(object, object_from_js = false)]
pub struct Line {
    /// The name of a logger's method, or `circuit` for a circuit's own `log`.
    pub level: String,
    /// What it says.
    pub text: String,
}

thread_local! {
    static LINES: RefCell<Option<Vec<Line>>> = const { RefCell::new(None) };
}

struct Collector;

impl<S: Subscriber> Layer<S> for Collector {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        let target = metadata.target();
        *metadata.level() <= Level::INFO
            && (target.starts_with("proofmill") || target == LOG_TARGET)
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, message: &dyn fmt::Debug| text = format!("{message:?}"));
        let level = match *event.metadata().level() {
            _ if event.metadata().target() == LOG_TARGET => "circuit",
            Level::ERROR => "error",
            Level::WARN => "warn",
            _ => "info",
        };
        LINES.with_borrow_mut(|lines| match lines {
            Some(lines) if lines.len() < MAX_LINES => {
                lines.push(Line { level: level.into(), text })
            }
            // The library's own threads belong to no call.
            _ => drop(writeln!(io::stderr(), "proofmill: {text}")),
        });
    }
}

/// Runs `work`, and returns what it logged on this thread.
pub(crate) fn collect<T>(work: impl FnOnce() -> T) -> (T, Vec<Line>) {
    static INSTALL: Once = Once::new();
    // The addon has its own copy of `tracing`, so there is no other subscriber.
    INSTALL.call_once(|| {
        drop(tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(Collector),
        ))
    });
    LINES.set(Some(Vec::new()));
    (work(), LINES.take().unwrap_or_default())
}
