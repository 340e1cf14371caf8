//! This process, and the machine that it runs on.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    ffi::{CStr, OsStr},
    mem::MaybeUninit,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    ptr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rustix::process::{Resource, Rlimit, Signal, getpid, getrlimit, kill_process, setrlimit};
use sysinfo::{CpuRefreshKind, System as Machine};

/// The size of a page of host memory, in bytes.
pub fn page_size() -> usize {
    rustix::param::page_size()
}

/// The path of the loaded library that contains an address.
pub fn library_containing(address: usize) -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` takes any address. On success it has filled `info`, whose name is terminated.
    let name = unsafe {
        if libc::dladdr(ptr::without_provenance(address), info.as_mut_ptr()) == 0 {
            return None;
        }
        CStr::from_ptr(info.assume_init().dli_fname)
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

/// The processor's model, or else its architecture.
pub fn processor_name() -> String {
    let brand = Machine::new().ok().and_then(|mut machine| {
        machine.refresh_cpu_list(CpuRefreshKind::nothing());
        Some(machine.cpus().first()?.brand().trim().to_owned())
    });
    brand.filter(|brand| !brand.is_empty()).unwrap_or_else(|| std::env::consts::ARCH.into())
}

/// Runs `work`, which may overwrite part of an environment variable where it lies, and then undoes that.
pub fn keeping_variable<T>(name: &CStr, work: impl FnOnce() -> T) -> T {
    // SAFETY: the name is terminated. Whoever sets a variable vouches that no other thread reads one meanwhile.
    let find = || unsafe { libc::getenv(name.as_ptr()) };
    let text = find();
    // SAFETY: a variable's text is terminated.
    let saved = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_owned());
    let outcome = work();
    // SAFETY: the text is still the variable's, so it hasn't been freed and has room for what it held. It is
    // written only if `work` has written to it.
    unsafe {
        if let Some(saved) =
            saved.filter(|saved| find() == text && **saved != *CStr::from_ptr(text))
        {
            text.copy_from_nonoverlapping(saved.as_ptr(), saved.count_bytes());
        }
    }
    outcome
}

/// Whether this process ignores a signal.
pub fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, the call only fills `action`, for which zeros are valid too.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Ends this process without running any exit handler.
pub fn kill_self() -> ! {
    let _ = kill_process(getpid(), Signal::KILL);
    std::process::abort()
}

/// Turns off core files, which would put secrets on a disk.
pub fn forbid_core_files() {
    // Lowering a limit can't fail.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
}

/// Raises the soft limit on open files to the hard one.
pub fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// The soft limit on open files.
pub fn max_open_files() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

/// The system's allocator, for a program that should exit with an error when memory runs out.
///
/// Rust aborts when an infallible allocation is refused, and has no stable hook for that. So this
/// allocator notes each refusal, and a handler of `SIGABRT` looks at the note.
pub struct Allocator;

impl Allocator {
    /// From now on, an abort that follows a refused allocation is an error with exit code 3.
    pub fn exit_when_exhausted() {
        const MESSAGE: &[u8] =
            b"error: there isn't enough memory; free some, raise its limit, or use a larger machine\n";
        extern "C" fn on_abort(_: libc::c_int) {
            if WAS_REFUSED.load(Relaxed) {
                // SAFETY: both calls are async-signal-safe, and the message is static.
                unsafe {
                    libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
                    libc::_exit(3);
                }
            }
        }
        // SAFETY: the handler is async-signal-safe. If it returns, `abort` still ends the process.
        unsafe { libc::signal(libc::SIGABRT, on_abort as *const () as libc::sighandler_t) };
    }
}

fn noted(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        WAS_REFUSED.store(true, Relaxed);
    }
    block
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is passed on, here and below.
        noted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        noted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        noted(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
