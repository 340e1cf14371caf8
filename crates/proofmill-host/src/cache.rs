//! The disk cache of compiled modules and recorded matrices.
//!
//! An entry is the compiler's output and then a trailer: `FORMAT`, the compiler's major and
//! minor version (32 bits each, little-endian), and the 128-bit XXH3 of all that precedes it. ELF
//! readers ignore a trailer, so `cuobjdump` and the dynamic loader take an entry as it is. The checksum
//! detects damage only: whoever can write to the folder could recompute any checksum.

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::PathBuf,
    sync::Once,
    thread,
    time::{Duration, Instant},
};

use bytemuck::Pod;
use tempfile::NamedTempFile;
use twox_hash::XxHash3_128;

/// Marks an entry. Its last byte is the version of the format.
const FORMAT: [u8; 8] = *b"PMCACHE2";

/// How long to wait for another process's build. That process may have been stopped.
const BUILD_DEADLINE: Duration = Duration::from_secs(120);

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

/// A folder of entries, each named by a key and a common extension. Processes may share it.
#[derive(Debug)]
pub struct Cache {
    folder: Option<PathBuf>,
    extension: &'static str,
    mode: u32,
    warned: Once,
}

/// The lock on building one entry. Dropping it unlocks.
pub struct BuildLock {
    path: PathBuf,
    _locked: File,
}

impl Drop for BuildLock {
    fn drop(&mut self) {
        // A process that locks the unlinked file then reads the cache again, so a race can at worst
        // cause a second build.
        let _ = fs::remove_file(&self.path);
    }
}

impl Cache {
    /// A cache in this folder. Without a folder it stores nothing.
    pub fn new(folder: Option<PathBuf>, extension: &'static str) -> Self {
        // A container image's cache is often filled by one user and read by another.
        Self { folder, extension, mode: 0o644, warned: Once::new() }
    }

    /// The same cache, whose new entries only their owner can read.
    pub fn private(self) -> Self {
        Self { mode: 0o600, ..self }
    }

    /// Where an entry is stored.
    pub fn path(&self, key: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{key}.{}", self.extension)))
    }

    /// An entry and its compiler's major and minor version, if the entry exists and is intact. It is read in
    /// place as bytes or as wider words.
    pub fn read<T: Pod>(&self, key: &str) -> Option<(Vec<T>, [u32; 2])> {
        // Reading a pipe or a device with that name might never end.
        let mut file = File::open(self.path(key).filter(|path| path.is_file())?).ok()?;
        let len = usize::try_from(file.metadata().ok()?.len()).ok()?.div_ceil(size_of::<T>());
        let mut words = crate::zeroed(len).ok()?;
        let bytes = bytemuck::cast_slice_mut(&mut words);
        file.read_exact(bytes).ok()?;
        let (covered, checksum) = bytes.split_last_chunk()?;
        let (rest, minor) = covered.split_last_chunk()?;
        let (rest, major) = rest.split_last_chunk()?;
        let (output, format) = rest.split_last_chunk()?;
        if *format != FORMAT || XxHash3_128::oneshot(covered).to_le_bytes() != *checksum {
            return None;
        }
        let (compiler, len) =
            ([*major, *minor].map(u32::from_le_bytes), output.len() / size_of::<T>());
        words.truncate(len);
        Some((words, compiler))
    }

    /// Waits until no other thread or process is building the entry. The lock only avoids duplicate
    /// work, so a failure to lock returns `None` rather than an error.
    pub fn lock(&self, key: &str) -> Option<BuildLock> {
        let path = self.created_folder().ok()?.join(format!("{key}.lock"));
        let file = File::options().create(true).append(true).open(&path).ok()?;
        let deadline = Instant::now() + BUILD_DEADLINE;
        loop {
            match file.try_lock() {
                Ok(()) => return Some(BuildLock { path, _locked: file }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(10));
                }
                Err(_) => return None,
            }
        }
    }

    /// Stores an entry atomically, and returns whether that worked. The first failure is logged.
    pub fn write(&self, key: &str, output: &[u8], compiler: [u32; 2]) -> bool {
        let Err(cause) = self.try_write(key, output, compiler) else { return true };
        self.warned.call_once(|| {
            let place = self.folder.as_ref().map(|folder| format!(" in {}", folder.display()));
            tracing::warn!(
                "the cache can't be written{} ({cause}), so every run does that work again; \
                 set PROOFMILL_CACHE_DIR to a writable folder",
                place.unwrap_or_default()
            );
        });
        false
    }

    /// Deletes an entry, if that is possible.
    pub fn remove(&self, key: &str) {
        let _ = self.path(key).map(fs::remove_file);
    }

    /// Describes the cache, creating its folder if that is missing.
    pub fn status(&self) -> CacheStatus {
        let writable = self.created_folder().and_then(NamedTempFile::new_in).is_ok();
        let (sizes, folder) = (self.sizes(), self.folder.clone());
        CacheStatus { folder, writable, entries: sizes.len(), bytes: sizes.iter().sum() }
    }

    /// The size of each entry.
    pub fn sizes(&self) -> Vec<u64> {
        (self.folder.iter().flat_map(fs::read_dir).flatten().flatten())
            .filter(|file| file.path().extension().is_some_and(|found| found == self.extension))
            .filter_map(|file| Some(file.metadata().ok()?.len()))
            .collect()
    }

    fn try_write(&self, key: &str, output: &[u8], compiler: [u32; 2]) -> io::Result<()> {
        let [major, minor] = compiler.map(u32::to_le_bytes);
        let (covered, mut checksum) = ([output, &FORMAT, &major, &minor], XxHash3_128::new());
        covered.iter().for_each(|part| checksum.write(part));
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(self.mode))
            .tempfile_in(self.created_folder()?)?;
        // No sync: the checksum catches an entry torn by a crash.
        covered.iter().try_for_each(|part| file.write_all(part))?;
        file.write_all(&checksum.finish_128().to_le_bytes())?;
        file.persist(self.path(key).expect("the folder was just created"))?;
        Ok(())
    }

    fn created_folder(&self) -> io::Result<&PathBuf> {
        let folder =
            self.folder.as_ref().ok_or_else(|| io::Error::other("no cache folder is set"))?;
        // The folder holds machine code, so other users can't write to it whatever the umask.
        DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        Ok(folder)
    }
}
