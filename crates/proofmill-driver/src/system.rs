//! Thin helpers over the environment, locks and the dynamic loader.

use std::{
    env,
    error::Error,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// A variable as a path. An empty one counts as unset.
pub(crate) fn env_path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A variable that other programs set, as a folder to load code from. A relative one counts as unset, so
/// that code never comes from wherever the process happens to run.
pub(crate) fn env_folder(name: &str) -> Option<PathBuf> {
    env_path(name).filter(|path| path.is_absolute())
}

/// Locks even after another thread's panic, so that destructors don't panic in turn.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What the loader said, which `libloading` keeps out of its own message.
pub(crate) fn loader_message(error: libloading::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}
