//! One loaded copy of NVRTC.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    path::Path,
    ptr,
};

use libloading::Library;
use proofmill_host::os::library_containing;

use super::ToolInfo;
use crate::{Arch, ModuleSource, Result, Version, error::loader_message};

type Status = c_int;
type Program = *mut c_void;
type Text = *const c_char;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> Status;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> Status;
type GetInts = unsafe extern "C" fn(*mut c_int) -> Status;
type GetVersion = unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status;

#[derive(Debug)]
pub(super) struct Nvrtc {
    pub info: ToolInfo,
    /// The architectures that it compiles for.
    pub archs: Vec<Arch>,
    create:
        unsafe extern "C" fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> Status,
    compile: unsafe extern "C" fn(Program, c_int, *const Text) -> Status,
    destroy: unsafe extern "C" fn(*mut Program) -> Status,
    describe: unsafe extern "C" fn(Status) -> Text,
    log: (GetSize, GetBytes),
    cubin: (GetSize, GetBytes),
}

impl Nvrtc {
    /// Loads a library by path or, given a bare name, from the loader's path. The error says why
    /// that failed.
    pub fn load(name: &Path) -> std::result::Result<Self, String> {
        let library = load_permanently(name)?;
        // SAFETY: every type is that of the symbol in nvrtc.h, the library is never unloaded, and
        // the list of architectures has the length that NVRTC asks for.
        let nvrtc = unsafe {
            let get_version: GetVersion = symbol(library, "nvrtcVersion")?;
            let (mut major, mut minor, mut count) = (0, 0, 0);
            get_version(&mut major, &mut minor);
            symbol::<GetInts>(library, "nvrtcGetNumSupportedArchs")?(&mut count);
            let mut archs = vec![0; count as usize];
            symbol::<GetInts>(library, "nvrtcGetSupportedArchs")?(archs.as_mut_ptr());
            let arch = |number| Arch { major: number as u32 / 10, minor: number as u32 % 10 };
            Self {
                info: ToolInfo {
                    path: library_containing(get_version as usize).unwrap_or_else(|| name.into()),
                    version: Version { major: major as u32, minor: minor as u32 },
                },
                archs: archs.into_iter().map(arch).collect(),
                create: symbol(library, "nvrtcCreateProgram")?,
                compile: symbol(library, "nvrtcCompileProgram")?,
                destroy: symbol(library, "nvrtcDestroyProgram")?,
                describe: symbol(library, "nvrtcGetErrorString")?,
                log: (
                    symbol(library, "nvrtcGetProgramLogSize")?,
                    symbol(library, "nvrtcGetProgramLog")?,
                ),
                cubin: (symbol(library, "nvrtcGetCUBINSize")?, symbol(library, "nvrtcGetCUBIN")?),
            }
        };
        // NVRTC loads its builtins library by bare name. That finds the copy in NVRTC's folder only
        // if the copy is already loaded.
        let builtins = format!("libnvrtc-builtins.so.{}", nvrtc.info.version);
        let real_path = nvrtc.info.path.canonicalize().unwrap_or_else(|_| nvrtc.info.path.clone());
        load_permanently(&real_path.with_file_name(&builtins))
            .or_else(|_| load_permanently(Path::new(&builtins)))?;
        Ok(nvrtc)
    }

    /// The nearest architecture that it compiles for, among those whose code runs on `arch`.
    pub fn nearest(&self, arch: Arch) -> Option<Arch> {
        arch.compatible().find(|arch| self.archs.contains(arch))
    }

    pub fn compile(&self, source: &ModuleSource, options: &[&str]) -> Result<Vec<u8>> {
        let file_name = source.file_name();
        let unit = Texts::new(source, [source.text.as_str(), &file_name])?;
        let names = Texts::new(source, source.headers.iter().map(|header| header.0))?;
        let headers = Texts::new(source, source.headers.iter().map(|header| header.1))?;
        // NVRTC from 12.9 otherwise calls into the driver, to keep a second cache behind ours.
        let no_cache =
            (self.info.version >= Version { major: 12, minor: 9 }).then_some("--no-cache");
        let options = Texts::new(source, options.iter().copied().chain(no_cache))?;
        let failure = |status, log: &[u8]| {
            // SAFETY: NVRTC describes every status with a static, terminated string.
            let name = unsafe { CStr::from_ptr((self.describe)(status)) }.to_string_lossy();
            let log = String::from_utf8_lossy(log);
            source.rejected(format!("{}{name}", log.trim_end_matches('\0')))
        };

        let mut program = ptr::null_mut();
        // SAFETY: the strings are terminated and outlive the program, each count is the length of
        // its lists, and the program is used only between its creation and its destruction.
        unsafe {
            let status = (self.create)(
                &mut program,
                unit.pointers[0],
                unit.pointers[1],
                names.count(),
                headers.pointers.as_ptr(),
                names.pointers.as_ptr(),
            );
            if status != 0 {
                return Err(failure(status, b""));
            }
            let result = match (self.compile)(program, options.count(), options.pointers.as_ptr()) {
                0 => output(program, self.cubin).map_err(|status| failure(status, b"")),
                status => Err(failure(status, &output(program, self.log).unwrap_or_default())),
            };
            (self.destroy)(&mut program);
            result
        }
    }
}

/// An array of C strings.
struct Texts {
    pointers: Vec<Text>,
    _owned: Vec<CString>,
}

impl Texts {
    fn new<'a>(source: &ModuleSource, texts: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let owned = (texts.into_iter())
            .map(|text| CString::new(text).map_err(|_| source.rejected("it holds a NUL byte")))
            .collect::<Result<Vec<_>>>()?;
        Ok(Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned })
    }

    fn count(&self) -> c_int {
        self.pointers.len() as c_int
    }
}

/// Reads one of a program's outputs.
///
/// # Safety
/// `program` is alive, and the functions are the pair for one output.
unsafe fn output(
    program: Program,
    (get_size, get_bytes): (GetSize, GetBytes),
) -> std::result::Result<Vec<u8>, Status> {
    let check = |status| if status == 0 { Ok(()) } else { Err(status) };
    let mut size = 0;
    // SAFETY: the program is alive.
    check(unsafe { get_size(program, &mut size) })?;
    let mut bytes = vec![0; size];
    // SAFETY: the buffer has the size that NVRTC asked for.
    check(unsafe { get_bytes(program, bytes.as_mut_ptr()) })?;
    Ok(bytes)
}

/// Loads a library and never unloads it, since NVRTC registers thread-local destructors.
fn load_permanently(name: &Path) -> std::result::Result<&'static Library, String> {
    // SAFETY: NVRTC's initialisers ask nothing of the process.
    let library = unsafe { Library::new(name) }.map_err(loader_message)?;
    Ok(Box::leak(Box::new(library)))
}

/// # Safety
/// `F` is the symbol's type.
unsafe fn symbol<F: Copy>(library: &'static Library, name: &str) -> std::result::Result<F, String> {
    // SAFETY: the caller vouches for the type.
    unsafe { library.get::<F>(name) }.map(|symbol| *symbol).map_err(loader_message)
}
