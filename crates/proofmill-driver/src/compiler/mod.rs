//! Compiles modules to cubins, once.

mod nvrtc;
mod search;

use std::{panic::RefUnwindSafe, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use proofmill_host::{cache::Cache, folders};

use self::nvrtc::Nvrtc;
use crate::{Arch, CacheStatus, ModuleSource, Result, Version};

/// Where a [`Compiler`] finds NVRTC and keeps its output.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompilerOptions {
    /// The NVRTC library, or a folder that holds it, to try before the usual places.
    pub nvrtc: Option<PathBuf>,
    /// The folder for cubins. Without one, every request compiles.
    pub cache_dir: Option<PathBuf>,
}

/// A compiled module.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cubin {
    /// The ELF image.
    pub bytes: Vec<u8>,
    /// The version of NVRTC that made it.
    pub compiler: Version,
    /// Whether it was read from the cache rather than compiled.
    pub from_cache: bool,
    /// Whether the cache holds it now.
    pub stored: bool,
}

/// A copy of NVRTC that has been loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NvrtcInfo {
    /// The library's file.
    pub path: PathBuf,
    /// Its CUDA release.
    pub version: Version,
}

/// NVRTC behind a cache of cubins. Threads may share one, and compile in parallel.
///
/// NVRTC is loaded only when a module is missing from the cache. It is looked for in
/// [`CompilerOptions::nvrtc`], the loader's path, a CUDA toolkit, conda and pip's wheel.
#[derive(Debug)]
pub struct Compiler {
    preferred: Option<PathBuf>,
    cache: Cache,
    loaded: Mutex<Vec<Arc<Nvrtc>>>,
}

/// Its list of libraries only grows, so a panic can't leave it inconsistent.
impl RefUnwindSafe for Compiler {}

impl Compiler {
    /// Makes a compiler, without touching the file system.
    pub fn new(options: CompilerOptions) -> Self {
        let cache = Cache::new(options.cache_dir, "cubin");
        Self { preferred: options.nvrtc, cache, loaded: Mutex::default() }
    }

    /// Takes NVRTC from `PROOFMILL_NVRTC`, and caches in `PROOFMILL_CACHE_DIR`, else
    /// `$XDG_CACHE_HOME/proofmill`, else `~/.cache/proofmill`.
    pub fn from_env() -> Self {
        let nvrtc = folders::env_path("PROOFMILL_NVRTC");
        Self::new(CompilerOptions { nvrtc, cache_dir: folders::cache() })
    }

    /// The module's code for `arch`, such that a driver of that version, if given, can load it.
    pub fn cubin(
        &self,
        source: &ModuleSource,
        arch: Arch,
        driver: Option<Version>,
    ) -> Result<Cubin> {
        let target = format!("--gpu-architecture={arch}");
        let options = ["-std=c++17", &target];
        let key = format!("{}-{arch}", source.cache_key(&options));
        let cached = || {
            let (bytes, [major, minor]) = self.cache.read(&key)?;
            let compiler = Version { major, minor };
            let cubin = Cubin { bytes, compiler, from_cache: true, stored: true };
            driver_accepts(driver, compiler.major).then_some(cubin)
        };
        if let Some(cubin) = cached() {
            return Ok(cubin);
        }
        let _lock = self.cache.lock(&key);
        if let Some(cubin) = cached() {
            return Ok(cubin);
        }

        let nvrtc = self.library(search::Requirements { driver, arch: Some(arch) })?;
        tracing::info!("compiling GPU kernels {} for {arch}; this happens once", source.name);
        let bytes = nvrtc.compile(source, &options)?;
        let compiler = nvrtc.info.version;
        let stored = self.cache.write(&key, &bytes, [compiler.major, compiler.minor]);
        Ok(Cubin { bytes, compiler, from_cache: false, stored })
    }

    /// Loads the NVRTC that would compile for a driver of that version, and describes it.
    pub fn nvrtc(&self, driver: Option<Version>) -> Result<NvrtcInfo> {
        Ok(self.library(search::Requirements { driver, arch: None })?.info.clone())
    }

    /// Describes the cache, creating its folder if that is missing.
    pub fn cache_status(&self) -> CacheStatus {
        self.cache.status()
    }

    fn library(&self, requirements: search::Requirements) -> Result<Arc<Nvrtc>> {
        let mut loaded = self.loaded.lock();
        if let Some(nvrtc) = loaded.iter().find(|nvrtc| requirements.check(nvrtc).is_ok()) {
            return Ok(nvrtc.clone());
        }
        let nvrtc = Arc::new(search::find(self.preferred.as_deref(), requirements)?);
        loaded.push(nvrtc.clone());
        Ok(nvrtc)
    }
}

/// A driver can load cubins from any compiler whose major version is not above its own.
fn driver_accepts(driver: Option<Version>, compiler_major: u32) -> bool {
    driver.is_none_or(|driver| compiler_major <= driver.major)
}
