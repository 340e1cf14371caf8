//! For tests that need a process of their own, because they depend on its environment or state.

use std::{
    env,
    ffi::OsStr,
    fmt::{Debug, Write},
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use tracing::{Event, Subscriber, field::Field};
use tracing_subscriber::{
    Layer,
    layer::{Context, SubscriberExt},
};

const MARKER: &str = "PROOFMILL_TEST_CHILD";

pub fn is_child() -> bool {
    env::var_os(MARKER).is_some()
}

/// Runs the calling test again in a new process with these variables, and requires it to pass.
pub fn in_child(variables: &[(&str, &dyn AsRef<OsStr>)]) {
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().expect("the harness names threads after tests")])
        .env(MARKER, "1")
        .envs(variables.iter().map(|(name, value)| (name, value.as_ref())))
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{}: {report}", output.status);
}

/// The messages that `work` logs, one on each line.
pub fn logged(work: impl FnOnce()) -> String {
    struct Collect(Arc<Mutex<String>>);

    impl<S: Subscriber> Layer<S> for Collect {
        fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
            let mut log = self.0.lock().unwrap();
            event.record(&mut |_: &Field, value: &dyn Debug| writeln!(log, "{value:?}").unwrap());
        }
    }

    let log = Arc::new(Mutex::default());
    let subscriber = tracing_subscriber::registry().with(Collect(log.clone()));
    tracing::subscriber::with_default(subscriber, work);
    log.lock().unwrap().clone()
}
