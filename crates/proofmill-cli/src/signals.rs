//! Ctrl-C, SIGTERM and SIGHUP.
//!
//! The first cancels the job, which clears its secrets and removes any temporary file. The process
//! then ends by that signal, as a shell expects. A job that is slow to notice isn't waited for.

use std::{
    io::{self, Write},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use proofmill::Cancellation;
use proofmill_host::os::is_ignored;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ},
    iterator::Signals,
    low_level::emulate_default_handler,
};

/// How long a job has to stop by itself, and how long if it has files to remove.
const GRACE: Duration = Duration::from_millis(300);
const GRACE_WHEN_WRITING: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Interruption {
    pub cancellation: Cancellation,
    signal: OnceLock<i32>,
    is_writing: AtomicBool,
}

/// Makes a write beyond `ulimit -f` fail like any other, where it would end the process at once.
pub fn survive_file_size_limit() {
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
}

impl Interruption {
    /// If the handlers can't be installed, signals end the process at once.
    pub fn install() -> Arc<Self> {
        let shared = Arc::<Self>::default();
        // A signal that the parent chose to ignore, as `nohup` does, stays ignored.
        let wanted = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal));
        if let Ok(signals) = Signals::new(wanted) {
            let watcher = shared.clone();
            thread::spawn(move || watcher.watch(signals));
        }
        shared
    }

    fn watch(&self, mut signals: Signals) {
        let Some(signal) = signals.forever().next() else { return };
        self.signal.get_or_init(|| signal);
        self.cancellation.cancel();
        let (caught, grace) =
            (
                Instant::now(),
                || if self.is_writing.load(SeqCst) { GRACE_WHEN_WRITING } else { GRACE },
            );
        while caught.elapsed() < grace() && signals.pending().next().is_none() {
            thread::sleep(Duration::from_millis(10));
        }
        self.end_if_caught();
    }

    pub fn end_if_caught(&self) {
        self.signal.get().inspect(|&&signal| drop(emulate_default_handler(signal)));
    }

    /// Runs work that makes temporary files, unless a signal has come.
    pub fn writing<T>(&self, work: impl FnOnce() -> T) -> T {
        self.is_writing.store(true, SeqCst);
        self.end_if_caught();
        let outcome = work();
        self.is_writing.store(false, SeqCst);
        outcome
    }

    /// A writer that fails once a signal has come.
    pub fn guard<W: Write>(&self, out: W) -> impl Write + use<W> {
        Guarded(out, self.cancellation.clone())
    }
}

struct Guarded<W>(W, Cancellation);

impl<W: Write> Write for Guarded<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.check().map_err(io::Error::other)?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
