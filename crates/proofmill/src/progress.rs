//! Telling a front end how far a job has come.

/// The [`tracing`] target of progress events. Each has a `message` that names a stage, and the
/// `percent` of a typical job that is done when the stage starts.
pub const PROGRESS_TARGET: &str = "proofmill::progress";

pub(crate) fn progress(percent: u64, stage: &str) {
    tracing::trace!(target: PROGRESS_TARGET, percent, "{stage}");
}
