//! Which tune file a GPU has, and what it must have been made with.

use std::path::PathBuf;

use proofmill_compute::{Tuning, kernel_digest};
use proofmill_driver::{DeviceInfo, Driver};
use proofmill_runtime::tune::{Key, Rejection, Tunes, default_path};

use super::{Options, catalogue::CATALOGUE};

/// A GPU's tune file, which need not exist.
pub struct TuneFile<'a> {
    /// Where it is.
    pub path: PathBuf,
    driver: &'a dyn Driver,
    gpu: &'a DeviceInfo,
}

impl<'a> TuneFile<'a> {
    /// There is none if no path is given and there is no home folder.
    pub(super) fn of(
        driver: &'a dyn Driver,
        gpu: &'a DeviceInfo,
        options: &Options,
    ) -> Option<Self> {
        let path = options.tune_file.clone().or_else(|| default_path("proofmill", gpu))?;
        Some(Self { path, driver, gpu })
    }

    /// The card, driver and kernels that its rows must have been measured with.
    pub fn key(&self) -> Key {
        let mut key = Key::default();
        (key.device, key.compute_capability) = (self.gpu.name.clone(), self.gpu.target.to_string());
        key.multiprocessors = self.gpu.multiprocessors;
        [key.driver, key.compiler] = self.driver.versions();
        (key.program, key.kernels) =
            (concat!("proofmill ", env!("CARGO_PKG_VERSION")).into(), kernel_digest());
        key.checking = "every output, exactly".into();
        key
    }

    /// Its rows, or `None` if it doesn't exist.
    pub fn read(&self) -> Result<Option<Tunes<Tuning>>, Rejection> {
        Tunes::read(&self.path, || self.key(), &CATALOGUE)
    }

    /// Its rows, or none with a warning.
    pub(super) fn in_force(&self) -> Option<Tunes<Tuning>> {
        self.read().unwrap_or_else(|reason| {
            let way_out = if reason.is_stale() { "" } else { "remove it and " };
            tracing::warn!(
                "{}: using the defaults, because {reason}; {way_out}run `proofmill tune`",
                self.path.display()
            );
            None
        })
    }
}
