//! Builds a module as a shared object for the host.

use std::{env, fs, path::Path, process::Command};

use libloading::Library;
use proofmill_host::cache::Cache;

use crate::{ModuleSource, Result, compiler::BuildFolder, error::loader_message};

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
            "#include \"entry.h\"\n#include \"prelude.h\"\n#include <{}>\n",
            source.file_name()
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
        let files = [&SUPPORT[..], &[(UNIT, &self.unit)]].concat();
        let folder = BuildFolder::new(self.source, &files)?;
        self.compile(&folder)?;
        let (built, image) = (folder.path(OUTPUT), folder.read(OUTPUT)?);
        // The compiler's version matters only for cubins, which a driver must accept.
        cache.write(&self.key, &image, [0, 0]);
        let uncached = || Ok((open(&built).map_err(|why| self.source.rejected(why))?, image));
        cached().map_or_else(uncached, Ok)
    }

    fn compile(&self, folder: &BuildFolder<'_>) -> Result<()> {
        let mut words = self.command.split_whitespace();
        let program = words.next().expect("the command starts with the compiler");
        let need = "the emulator needs a C++17 compiler: install g++ or clang, or name one in CXX";
        folder.run(Command::new(program).args(words), need)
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
