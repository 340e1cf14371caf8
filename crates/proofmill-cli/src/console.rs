//! The terminal: results on stdout; notes, warnings, errors and the progress bar on stderr.

use std::{
    fmt,
    io::{self, IsTerminal, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use proofmill::{Result, witness::LOG_TARGET};
use proofmill_formats::{Error, ErrorKind};
use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use zeroize::Zeroizing;

/// Shorter work shows no bar.
const PATIENCE: Duration = Duration::from_secs(1);

/// A circuit's `log` prints its clients' secrets, so a service drops those lines.
static SHOWS_CIRCUITS: AtomicBool = AtomicBool::new(true);

#[derive(Clone)]
pub struct Console(ProgressBar);

impl Console {
    /// Starts showing the library's events. The bar appears only if stderr is a terminal.
    pub fn install() -> Self {
        let style = ProgressStyle::with_template("{spinner} [{bar:24}] {elapsed} {msg}")
            .expect("the template is valid");
        let bar = ProgressBar::with_draw_target(Some(100), ProgressDrawTarget::hidden())
            .with_style(style.progress_chars("=> "));
        let console = Self(bar.clone());
        tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(console.clone()),
        )
        .expect("it is installed once");
        thread::spawn(move || {
            thread::sleep(PATIENCE);
            if !bar.is_finished() {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(Duration::from_millis(100));
            }
        });
        console
    }

    pub fn progress(&self, done: f64, stage: impl Into<String>) {
        self.0.set_position((100.0 * done) as u64);
        self.0.set_message(stage.into());
    }

    pub fn finish(&self) {
        self.0.finish_and_clear();
    }

    /// For a service: there is no bar, and nothing that a circuit prints.
    #[cfg(service)]
    pub fn become_log(&self) {
        self.finish();
        SHOWS_CIRCUITS.store(false, Relaxed);
    }

    /// Reads a secret line from a terminal. Without one, the answer is empty.
    pub fn ask(&self, prompt: &str) -> Result<Zeroizing<String>> {
        // A terminal's line has at most this many bytes, so the answer is never moved.
        let mut answer = Zeroizing::new(String::with_capacity(4096));
        if io::stdin().is_terminal() {
            let read = || {
                io::stderr()
                    .write_all(prompt.as_bytes())
                    .and_then(|()| io::stdin().read_line(&mut answer))
            };
            self.0
                .suspend(read)
                .map_err(|error| Error::new(ErrorKind::Io, "the terminal", error))?;
        }
        Ok(answer)
    }

    /// Writes to stdout. A reader that has gone, as `head` does, is no failure.
    pub fn print(&self, text: &str) -> Result<()> {
        match self
            .0
            .suspend(|| io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()))
        {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::new(ErrorKind::Io, "standard output", error).into())
            }
            _ => Ok(()),
        }
    }
}

#[derive(Default)]
struct Fields {
    message: String,
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == "message" {
            self.message = format!("{value:?}");
        }
    }
}

impl<S: Subscriber> Layer<S> for Console {
    /// Other crates' events are about their own workings.
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with("proofmill") || metadata.target() == LOG_TARGET
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let is_circuits = event.metadata().target() == LOG_TARGET;
        let prefix = match *event.metadata().level() {
            _ if is_circuits && !SHOWS_CIRCUITS.load(Relaxed) => return,
            _ if is_circuits => "",
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            Level::INFO => "note: ",
            _ => return,
        };
        let line = format!("{prefix}{}\n", fields.message);
        // With stderr closed there is nowhere left to complain.
        let _ = self.0.suspend(|| io::stderr().write_all(line.as_bytes()));
    }
}
