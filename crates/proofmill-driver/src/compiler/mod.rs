//! Compiles modules to cubins, once.

mod nvrtc;
mod search;

use std::{panic::RefUnwindSafe, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use proofmill_host::{cache::Cache, folders};

use self::nvrtc::Nvrtc;
use crate::{Arch, CacheStatus, Error, ModuleSource, Result, Version};

/// Where a [`Compiler`] finds NVRTC and keeps its output.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompilerOptions {
    /// The NVRTC library, or a folder that holds it, to try before the usual places.
    pub nvrtc: Option<PathBuf>,
    /// The folder for cubins. Without one, every request compiles.
    pub cache_dir: Option<PathBuf>,
    /// A folder of ready-made cubins in the same format, which is only read.
    pub shipped_dir: Option<PathBuf>,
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
    shipped: Cache,
    loaded: Mutex<Vec<Arc<Nvrtc>>>,
}

/// Its list of libraries only grows, so a panic can't leave it inconsistent.
impl RefUnwindSafe for Compiler {}

impl Compiler {
    /// Makes a compiler, without touching the file system.
    pub fn new(options: CompilerOptions) -> Self {
        let [cache, shipped] =
            [options.cache_dir, options.shipped_dir].map(|folder| Cache::new(folder, "cubin"));
        Self { preferred: options.nvrtc, cache, shipped, loaded: Mutex::default() }
    }

    /// Takes NVRTC from `PROOFMILL_NVRTC`, and caches in `PROOFMILL_CACHE_DIR`, else
    /// `$XDG_CACHE_HOME/proofmill`, else `~/.cache/proofmill`. It uses the kernels that a package came with.
    pub fn from_env() -> Self {
        let (nvrtc, shipped_dir) =
            (folders::env_path("PROOFMILL_NVRTC"), folders::shipped_kernels());
        Self::new(CompilerOptions { nvrtc, cache_dir: folders::cache(), shipped_dir })
    }

    /// Code that runs on `arch`, which is compiled only if no suitable build is cached or shipped. The build
    /// for the nearest compatible architecture is taken.
    pub fn runnable(
        &self,
        source: &ModuleSource,
        arch: Arch,
        driver: Option<Version>,
    ) -> Result<Cubin> {
        let keys = arch.compatible().map(|arch| key(source, arch));
        let mut too_new = None;
        for cubin in keys.flat_map(|key| {
            [&self.cache, &self.shipped].into_iter().filter_map(move |cache| stored(cache, &key))
        }) {
            if driver_accepts(driver, cubin.compiler.major) {
                return Ok(cubin);
            }
            too_new = Some(cubin.compiler);
        }
        let Some((compiler, version)) = too_new.zip(driver) else {
            return self.cubin(source, arch, driver);
        };
        let stale = format!(
            "the cached kernels {} are from NVRTC {compiler}, which is too new for this CUDA {version} \
             driver; run `proofmill precompile` with NVRTC {}, or update the driver",
            source.name, version.major
        );
        tracing::info!("{stale}");
        self.cubin(source, arch, driver).map_err(|error| match error {
            Error::NoCompiler(search) => Error::NoCompiler(format!("{stale}. Besides, {search}")),
            _ => error,
        })
    }

    /// The module's code for `arch`, or for the nearest compatible one if NVRTC doesn't know that, such that a
    /// driver of that version, if given, can load it. It is left in the cache.
    pub fn cubin(
        &self,
        source: &ModuleSource,
        arch: Arch,
        driver: Option<Version>,
    ) -> Result<Cubin> {
        let key = key(source, arch);
        let cached = || {
            stored(&self.cache, &key).filter(|cubin| driver_accepts(driver, cubin.compiler.major))
        };
        if let Some(cubin) = cached() {
            return Ok(cubin);
        }
        let _lock = self.cache.lock(&key);
        if let Some(cubin) = cached() {
            return Ok(cubin);
        }

        let nvrtc = self.library(search::Requirements { driver, arch: Some(arch) })?;
        if let Some(nearest) = nvrtc.nearest(arch).filter(|&nearest| nearest != arch) {
            return self.cubin(source, nearest, driver);
        }
        tracing::info!("compiling GPU kernels {} for {arch}; this happens once", source.name);
        let bytes = nvrtc.compile(source, &[STANDARD, &target(arch)])?;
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

    /// How many ready-made modules there are, for all architectures.
    pub fn shipped_modules(&self) -> usize {
        self.shipped.sizes().len()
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

const STANDARD: &str = "-std=c++17";

fn target(arch: Arch) -> String {
    format!("--gpu-architecture={arch}")
}

fn key(source: &ModuleSource, arch: Arch) -> String {
    format!("{}-{arch}", source.cache_key(&[STANDARD, &target(arch)]))
}

fn stored(cache: &Cache, key: &str) -> Option<Cubin> {
    let (bytes, [major, minor]) = cache.read(key)?;
    Some(Cubin { bytes, compiler: Version { major, minor }, from_cache: true, stored: true })
}

/// A driver can load cubins from any compiler whose major version is not above its own.
fn driver_accepts(driver: Option<Version>, compiler_major: u32) -> bool {
    driver.is_none_or(|driver| compiler_major <= driver.major)
}
