//! A folder of compiled modules.
//!
//! An entry is the compiler's output and then a trailer: `FORMAT`, the compiler's major and
//! minor version (32 bits each, little-endian), and the SHA-256 of all that precedes it. ELF
//! readers ignore a trailer, so `cuobjdump` and the dynamic loader take an entry as it is.

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::PathBuf,
    sync::Once,
    thread,
    time::{Duration, Instant},
};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::{
    Version,
    system::{env_folder, env_path},
};

/// Marks an entry. Its last byte is the version of the format.
const FORMAT: [u8; 8] = *b"PMCACHE1";

/// How long to wait for another process's build. It may have been stopped, so this is finite.
const PATIENCE: Duration = Duration::from_secs(120);

/// The state of the kernel cache.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStatus {
    /// Where it is, if anywhere.
    pub folder: Option<PathBuf>,
    /// Whether new entries can be stored.
    pub writable: bool,
    /// The number of compiled modules in it.
    pub entries: usize,
    /// Their total size.
    pub bytes: u64,
}

/// `PROOFMILL_CACHE_DIR`, else `$XDG_CACHE_HOME/proofmill`, else `~/.cache/proofmill`.
pub fn folder_from_env() -> Option<PathBuf> {
    env_path("PROOFMILL_CACHE_DIR")
        .or_else(|| Some(env_folder("XDG_CACHE_HOME")?.join("proofmill")))
        .or_else(|| Some(env_folder("HOME")?.join(".cache/proofmill")))
}

#[derive(Debug)]
pub struct Cache {
    folder: Option<PathBuf>,
    extension: &'static str,
    warned: Once,
}

/// The right to build one entry, given up when dropped.
pub struct Claim {
    path: PathBuf,
    _locked: File,
}

impl Drop for Claim {
    fn drop(&mut self) {
        // Whoever locks the unlinked file reads the cache again, so the worst a race can cause is
        // a second build.
        let _ = fs::remove_file(&self.path);
    }
}

impl Cache {
    pub fn new(folder: Option<PathBuf>, extension: &'static str) -> Self {
        Self { folder, extension, warned: Once::new() }
    }

    pub fn path(&self, key: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{key}.{}", self.extension)))
    }

    /// An intact entry and its compiler.
    pub fn read(&self, key: &str) -> Option<(Vec<u8>, Version)> {
        // A pipe or a device under that name might never end.
        let mut bytes = fs::read(self.path(key).filter(|path| path.is_file())?).ok()?;
        let (covered, checksum) = bytes.split_last_chunk::<32>()?;
        let (rest, minor) = covered.split_last_chunk()?;
        let (rest, major) = rest.split_last_chunk()?;
        let (output, format) = rest.split_last_chunk()?;
        if *format != FORMAT || Sha256::digest(covered)[..] != checksum[..] {
            return None;
        }
        let compiler =
            Version { major: u32::from_le_bytes(*major), minor: u32::from_le_bytes(*minor) };
        bytes.truncate(output.len());
        Some((bytes, compiler))
    }

    /// Waits until no other thread or process is building an entry. This only saves work, so it
    /// returns `None` where locking fails.
    pub fn claim(&self, key: &str) -> Option<Claim> {
        let path = self.created_folder().ok()?.join(format!("{key}.lock"));
        let file = File::options().create(true).append(true).open(&path).ok()?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            match file.try_lock() {
                Ok(()) => return Some(Claim { path, _locked: file }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(10));
                }
                Err(_) => return None,
            }
        }
    }

    /// Stores an entry atomically, and tells whether that worked. The first failure is a warning.
    pub fn write(&self, key: &str, output: &[u8], compiler: Version) -> bool {
        let Err(cause) = self.try_write(key, output, compiler) else { return true };
        self.warned.call_once(|| {
            let place = self.folder.as_ref().map(|folder| format!(" in {}", folder.display()));
            tracing::warn!(
                "compiled modules can't be kept{} ({cause}), so every run compiles them again; \
                 set PROOFMILL_CACHE_DIR to a writable folder",
                place.unwrap_or_default()
            );
        });
        false
    }

    pub fn status(&self) -> CacheStatus {
        let writable = self.created_folder().and_then(NamedTempFile::new_in).is_ok();
        let sizes: Vec<u64> = (self.folder.iter().flat_map(fs::read_dir).flatten().flatten())
            .filter(|file| file.path().extension().is_some_and(|found| found == self.extension))
            .filter_map(|file| Some(file.metadata().ok()?.len()))
            .collect();
        let folder = self.folder.clone();
        CacheStatus { folder, writable, entries: sizes.len(), bytes: sizes.iter().sum() }
    }

    fn try_write(&self, key: &str, output: &[u8], compiler: Version) -> io::Result<()> {
        let (major, minor) = (compiler.major.to_le_bytes(), compiler.minor.to_le_bytes());
        let mut entry = [output, &FORMAT, &major, &minor].concat();
        entry.extend(Sha256::digest(&entry));
        // An image's cache is often filled by one user and read by another.
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o644))
            .tempfile_in(self.created_folder()?)?;
        // No sync: the checksum catches an entry torn by a crash.
        file.write_all(&entry)?;
        file.persist(self.path(key).expect("the folder was just created"))?;
        Ok(())
    }

    fn created_folder(&self) -> io::Result<&PathBuf> {
        let folder =
            self.folder.as_ref().ok_or_else(|| io::Error::other("no cache folder is set"))?;
        // It holds machine code, so no umask lets others write to it.
        DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        Ok(folder)
    }
}
