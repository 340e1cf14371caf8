//! The user's folders, by the XDG Base Directory Specification.
//!
//! A relative `HOME` or `XDG_*` variable counts as unset, so that code and state never come from
//! the current folder.

use std::{env, fs, os::unix::fs::MetadataExt, path::PathBuf};

use etcetera::base_strategy::{BaseStrategy, Xdg};

/// An environment variable as a path. An empty one counts as unset.
pub fn env_path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// An environment variable as a path, if it is absolute.
pub fn env_folder(name: &str) -> Option<PathBuf> {
    env_path(name).filter(|path| path.is_absolute())
}

/// `Xdg` alone would accept a relative home folder, and fail without one even if `variable` is set.
fn base(variable: &str, default: fn(&Xdg) -> Option<PathBuf>) -> Option<PathBuf> {
    env_folder(variable).or_else(|| env_folder("HOME").and_then(|_| default(&Xdg::new().ok()?)))
}

/// `PROOFMILL_CACHE_DIR`, else `$XDG_CACHE_HOME/proofmill`, else `~/.cache/proofmill`.
pub fn cache() -> Option<PathBuf> {
    env_path("PROOFMILL_CACHE_DIR")
        .or_else(|| Some(base("XDG_CACHE_HOME", |xdg| Some(xdg.cache_dir()))?.join("proofmill")))
}

/// The folder named after `program` in `$XDG_CONFIG_HOME`, else in `~/.config`.
pub fn config(program: &str) -> Option<PathBuf> {
    Some(base("XDG_CONFIG_HOME", |xdg| Some(xdg.config_dir()))?.join(program))
}

/// `$XDG_STATE_HOME/proofmill`, else `~/.local/state/proofmill`.
pub fn state() -> Option<PathBuf> {
    Some(base("XDG_STATE_HOME", Xdg::state_dir)?.join("proofmill"))
}

/// The kernels that came with this program or library: `share/proofmill/kernels`, beside the folder that holds it.
///
/// They must have the program's owner. Otherwise any user could supply the code of a program in `/tmp/bin`.
pub fn shipped_kernels() -> Option<PathBuf> {
    // For a program rather than a library, the loader gives only the name that it was called by.
    let library = crate::os::library_containing(shipped_kernels as *const () as usize);
    let own = library
        .filter(|path| path.is_absolute())
        .or_else(|| env::current_exe().ok())?
        .canonicalize()
        .ok()?;
    let folder = own.parent()?.parent()?.join("share/proofmill/kernels");
    (fs::metadata(&folder).ok()?.uid() == fs::metadata(&own).ok()?.uid()).then_some(folder)
}
