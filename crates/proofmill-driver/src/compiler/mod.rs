//! Compiles modules, once.

mod clang;
mod edits;
mod folder;
mod nvrtc;
mod search;

use std::{panic::RefUnwindSafe, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use proofmill_host::{cache::Cache, folders};

pub(crate) use self::folder::BuildFolder;
use self::nvrtc::Nvrtc;
use crate::{Arch, CacheStatus, Error, ModuleSource, Result, Target, Version};

/// Where a [`Compiler`] finds its tools and keeps its output.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompilerOptions {
    /// The NVRTC library, or a folder that holds it, to try before the usual places.
    pub nvrtc: Option<PathBuf>,
    /// The clang to use, in place of any on the path.
    pub clang: Option<PathBuf>,
    /// The folder for compiled modules. Without one, every request compiles.
    pub cache_dir: Option<PathBuf>,
    /// A folder of ready-made modules in the same format, which is only read.
    pub shipped_dir: Option<PathBuf>,
}

/// A compiled module.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Binary {
    /// A cubin, SPIR-V or PTX.
    pub bytes: Vec<u8>,
    /// The version of NVRTC or clang that made it.
    pub compiler: Version,
    /// Whether it was read from the cache rather than compiled.
    pub from_cache: bool,
    /// Whether the cache holds it now.
    pub stored: bool,
}

/// A copy of NVRTC or clang that has been found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolInfo {
    /// The library or program.
    pub path: PathBuf,
    /// Its release.
    pub version: Version,
}

/// NVRTC and clang behind a cache. Threads may share one, and compile in parallel.
///
/// Either is needed only when a module is missing from the cache. NVRTC is looked for in
/// [`CompilerOptions::nvrtc`], the loader's path, a CUDA toolkit, conda and pip's wheel.
#[derive(Debug)]
pub struct Compiler {
    preferred: Option<PathBuf>,
    clang: Option<PathBuf>,
    cubins: Store,
    spirv: Store,
    ptx: Store,
    loaded: Mutex<Vec<Arc<Nvrtc>>>,
}

/// Where the modules of one format are kept.
#[derive(Debug)]
struct Store {
    cache: Cache,
    shipped: Cache,
}

/// Its list of libraries only grows, so a panic can't leave it inconsistent.
impl RefUnwindSafe for Compiler {}

impl Compiler {
    /// Makes a compiler, without touching the file system.
    pub fn new(options: CompilerOptions) -> Self {
        let CompilerOptions { nvrtc, clang, cache_dir, shipped_dir } = options;
        let [cubins, spirv, ptx] = ["cubin", "spv", "ptx"].map(|extension| Store {
            cache: Cache::new(cache_dir.clone(), extension),
            shipped: Cache::new(shipped_dir.clone(), extension),
        });
        Self { preferred: nvrtc, clang, cubins, spirv, ptx, loaded: Mutex::default() }
    }

    /// Takes NVRTC from `PROOFMILL_NVRTC` and clang from `PROOFMILL_CLANG`, and caches in
    /// `PROOFMILL_CACHE_DIR`, else `$XDG_CACHE_HOME/proofmill`, else `~/.cache/proofmill`. It uses the kernels
    /// that a package came with.
    pub fn from_env() -> Self {
        Self::new(CompilerOptions {
            nvrtc: folders::env_path("PROOFMILL_NVRTC"),
            clang: folders::env_path("PROOFMILL_CLANG"),
            cache_dir: folders::cache(),
            shipped_dir: folders::shipped_kernels(),
        })
    }

    /// The module's code for a target. It is left in the cache.
    pub fn binary(&self, source: &ModuleSource, target: Target) -> Result<Binary> {
        if let Target::Cuda(arch) = target {
            return self.cubin(source, arch, None);
        }
        let (cache, key) = (&self.store(target).cache, portable_key(source, target));
        if let Some(binary) = stored(cache, &key) {
            return Ok(binary);
        }
        let _lock = cache.lock(&key);
        if let Some(binary) = stored(cache, &key) {
            return Ok(binary);
        }
        let ToolInfo { path, version } = self.clang()?;
        tracing::info!("compiling GPU kernels {} for {target}; this happens once", source.name);
        Ok(store(cache, &key, clang::compile(&path, source, target)?, version))
    }

    /// Code for OpenCL, which is compiled only if it is neither shipped nor cached.
    pub(crate) fn portable(&self, source: &ModuleSource, target: Target) -> Result<Binary> {
        let shipped = stored(&self.store(target).shipped, &portable_key(source, target));
        shipped.map_or_else(|| self.binary(source, target), Ok)
    }

    /// Code that runs on `arch`, which is compiled only if no suitable build is cached or shipped. The build
    /// for the nearest compatible architecture is taken.
    pub fn runnable(
        &self,
        source: &ModuleSource,
        arch: Arch,
        driver: Option<Version>,
    ) -> Result<Binary> {
        let keys = arch.compatible().map(|arch| key(source, arch));
        let mut too_new = None;
        for cubin in keys.flat_map(|key| {
            [&self.cubins.cache, &self.cubins.shipped]
                .into_iter()
                .filter_map(move |cache| stored(cache, &key))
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
    ) -> Result<Binary> {
        let key = key(source, arch);
        let cached = || {
            stored(&self.cubins.cache, &key)
                .filter(|cubin| driver_accepts(driver, cubin.compiler.major))
        };
        if let Some(cubin) = cached() {
            return Ok(cubin);
        }
        let _lock = self.cubins.cache.lock(&key);
        if let Some(cubin) = cached() {
            return Ok(cubin);
        }

        let nvrtc = self.library(search::Requirements { driver, arch: Some(arch) })?;
        if let Some(nearest) = nvrtc.nearest(arch).filter(|&nearest| nearest != arch) {
            return self.cubin(source, nearest, driver);
        }
        tracing::info!("compiling GPU kernels {} for {arch}; this happens once", source.name);
        let bytes = nvrtc.compile(source, &[STANDARD, &target(arch)])?;
        Ok(store(&self.cubins.cache, &key, bytes, nvrtc.info.version))
    }

    /// Loads the NVRTC that would compile for a driver of that version, and describes it.
    pub fn nvrtc(&self, driver: Option<Version>) -> Result<ToolInfo> {
        Ok(self.library(search::Requirements { driver, arch: None })?.info.clone())
    }

    /// Finds the clang that would compile for OpenCL.
    pub fn clang(&self) -> Result<ToolInfo> {
        clang::find(self.clang.as_deref())
    }

    /// Describes the cache, creating its folder if that is missing.
    pub fn cache_status(&self) -> CacheStatus {
        let mut status = self.cubins.cache.status();
        for size in [&self.spirv, &self.ptx].iter().flat_map(|store| store.cache.sizes()) {
            (status.entries, status.bytes) = (status.entries + 1, status.bytes + size);
        }
        status
    }

    /// How many ready-made modules there are, for all targets.
    pub fn shipped_modules(&self) -> usize {
        [&self.cubins, &self.spirv, &self.ptx].iter().map(|store| store.shipped.sizes().len()).sum()
    }

    fn store(&self, target: Target) -> &Store {
        match target {
            Target::Cuda(_) => &self.cubins,
            Target::Spirv => &self.spirv,
            Target::Ptx => &self.ptx,
        }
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

fn portable_key(source: &ModuleSource, target: Target) -> String {
    source.cache_key(&clang::settings(target))
}

fn store(cache: &Cache, key: &str, bytes: Vec<u8>, compiler: Version) -> Binary {
    let stored = cache.write(key, &bytes, [compiler.major, compiler.minor]);
    Binary { bytes, compiler, from_cache: false, stored }
}

fn stored(cache: &Cache, key: &str) -> Option<Binary> {
    let (bytes, [major, minor]) = cache.read(key)?;
    Some(Binary { bytes, compiler: Version { major, minor }, from_cache: true, stored: true })
}

/// A driver can load cubins from any compiler whose major version is not above its own.
fn driver_accepts(driver: Option<Version>, compiler_major: u32) -> bool {
    driver.is_none_or(|driver| compiler_major <= driver.major)
}
