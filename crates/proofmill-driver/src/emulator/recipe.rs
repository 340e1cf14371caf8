//! Builds a module as a shared object for the host.

use std::{env, fs, io, path::Path, process::Command};

use libloading::Library;
use proofmill_host::cache::Cache;

use crate::{Error, ModuleSource, Result, error::loader_message};

/// The emulator's own C++, which is built into every module.
const SUPPORT: [(&str, &str); 5] = [
    ("emulator/abi.h", include_str!("cpp/abi.h")),
    ("emulator/entry.h", include_str!("cpp/entry.h")),
    ("emulator/fiber.h", include_str!("cpp/fiber.h")),
    ("emulator/prelude.h", include_str!("cpp/prelude.h")),
    ("emulator/scheduler.cpp", include_str!("cpp/scheduler.cpp")),
];

const UNIT: &str = "emulator/unit.cpp";
const OUTPUT: &str = "module.so";

/// Hidden symbols keep modules from sharing statics, and `-z defs` reports what the prelude lacks.
const FLAGS: &str = "-std=c++17 -O2 -fpeel-loops -fno-strict-aliasing -fno-exceptions \
                     -fvisibility=hidden -fPIC -shared -Wl,-z,defs -DPROOFMILL_EMULATOR -I.";

/// Everything that decides what a module's shared object holds.
pub(super) struct Recipe<'a> {
    pub key: String,
    source: &'a ModuleSource,
    command: String,
    unit: String,
}

impl<'a> Recipe<'a> {
    pub fn new(source: &'a ModuleSource) -> Self {
        let compiler = env::var("CXX").ok().filter(|name| !name.trim().is_empty());
        let compiler = compiler.as_deref().unwrap_or("c++");
        let command = format!("{compiler} {FLAGS} {UNIT} emulator/scheduler.cpp -o {OUTPUT}");
        let mut unit = format!(
            "#include \"entry.h\"\n#include \"prelude.h\"\n#include <{}.module.cu>\n",
            source.file_stem()
        );
        unit.extend(source.kernels.iter().map(|name| format!("PROOFMILL_KERNEL({name})\n")));
        let mut settings = vec![env::consts::ARCH, &command, &unit];
        settings.extend(SUPPORT.map(|(_, text)| text));
        Self { key: source.cache_key(&settings), source, command, unit }
    }

    /// Loads the shared object, building it unless the cache has it. Its bytes come with it.
    pub fn load(&self, cache: &Cache) -> Result<(Library, Vec<u8>)> {
        // An entry built on another system may be intact and still not load here.
        let cached = || {
            let (image, _) = cache.read(&self.key)?;
            Some((open(&cache.path(&self.key)?).ok()?, image))
        };
        if let Some(loaded) = cached() {
            return Ok(loaded);
        }
        let _lock = cache.lock(&self.key);
        if let Some(loaded) = cached() {
            return Ok(loaded);
        }

        tracing::info!(
            "compiling kernels {} for the emulator; this happens once",
            self.source.name
        );
        let failed = |error: io::Error| {
            self.source.rejected(format!("the temporary folder can't be used: {error}; set TMPDIR"))
        };
        let folder = tempfile::tempdir().map_err(failed)?;
        self.write_sources(folder.path()).map_err(failed)?;
        self.compile(folder.path())?;
        let built = folder.path().join(OUTPUT);
        let image = fs::read(&built).map_err(failed)?;
        // The compiler's version matters only for cubins, which a driver must accept.
        cache.write(&self.key, &image, [0, 0]);
        let uncached = || Ok((open(&built).map_err(|why| self.source.rejected(why))?, image));
        cached().map_or_else(uncached, Ok)
    }

    fn write_sources(&self, folder: &Path) -> io::Result<()> {
        let main = format!("{}.module.cu", self.source.file_stem());
        let generated = [(UNIT, self.unit.as_str()), (&main, &self.source.text)];
        for (name, text) in SUPPORT.iter().chain(&self.source.headers).chain(&generated) {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, text)?;
        }
        Ok(())
    }

    fn compile(&self, folder: &Path) -> Result<()> {
        let mut words = self.command.split_whitespace();
        let program = words.next().expect("the command starts with the compiler");
        let output =
            Command::new(program).args(words).current_dir(folder).output().map_err(|error| {
                Error::NoCompiler(format!(
                    "the emulator needs a C++17 compiler, and `{program}` can't be run ({error}); \
                 install g++ or clang, or name one in CXX"
                ))
            })?;
        if output.status.success() {
            return Ok(());
        }
        let log = String::from_utf8_lossy(&output.stderr);
        Err(self.source.rejected(format!("{log}{program} ended with {}", output.status)))
    }
}

/// Loads another copy of a shared object, with its own statics. That needs a separate file.
pub(super) fn load_copy(image: &[u8]) -> Option<Library> {
    let file = tempfile::NamedTempFile::new().ok()?;
    fs::write(&file, image).ok()?;
    open(file.path()).ok()
}

fn open(path: &Path) -> std::result::Result<Library, String> {
    // SAFETY: this module built the object, from CUDA source, which has no dynamic initialisers.
    unsafe { Library::new(path) }.map_err(loader_message)
}
