//! Loaded shared objects, and calls into them. The `repr(C)` types mirror `cpp/abi.h`.

use std::{
    collections::BTreeMap,
    ffi::{CStr, c_char, c_void},
    slice,
    sync::Arc,
};

use libloading::Library;
use parking_lot::{Mutex, MutexGuard};
use proofmill_host::cache::Cache;

use super::{
    MAX_THREADS,
    memory::POISON,
    recipe::{Recipe, load_copy},
};
use crate::{ModuleSource, Result, Shape, error::loader_message};

type ObjectCell = Arc<Mutex<Option<&'static Object>>>;

/// Every shared object of this process, by cache key. Two loads of one file share its statics, so
/// they must share its lock too.
static OBJECTS: Mutex<BTreeMap<String, ObjectCell>> = Mutex::new(BTreeMap::new());

/// The sources that have been loaded. Comparing a source is far cheaper than hashing it.
static SOURCES: Mutex<Vec<(ModuleSource, &'static Object)>> = Mutex::new(Vec::new());

/// Sets of fiber stacks that no launch is using, as addresses that the scheduler fills in.
static SPARE_STACKS: Mutex<Vec<Vec<usize>>> = Mutex::new(Vec::new());

#[repr(C)]
pub(super) struct Parameter {
    pub bytes: u32,
    pub is_pointer: bool,
}

#[repr(C)]
struct RawKernel {
    run_thread: unsafe extern "C" fn(*const *const u8),
    parameters: *const Parameter,
    parameter_count: u32,
}

// SAFETY: it is a constant, and so is what it points to.
unsafe impl Sync for RawKernel {}

#[repr(C)]
struct RawLaunch {
    kernel: &'static RawKernel,
    arguments: *const *const u8,
    stacks: *mut usize,
    seed: u64,
    blocks: u32,
    threads: u32,
    poison: u8,
}

type LaunchFunction = unsafe extern "C" fn(&RawLaunch) -> *const c_char;

/// A shared object, loaded until the process ends. The scheduler and the kernels keep their state
/// in statics, so concurrent launches each need their own copy.
struct Object {
    library: &'static Library,
    image: Vec<u8>,
    /// The first is `library`.
    copies: Mutex<Vec<&'static Mutex<&'static Library>>>,
}

impl Object {
    fn new((library, image): (Library, Vec<u8>)) -> &'static Self {
        let library = leak(library);
        leak(Self { library, image, copies: Mutex::new(vec![leak(Mutex::new(library))]) })
    }

    /// Locks an idle copy, loading a new one if all are busy. It waits only if that load fails.
    fn lock_copy(&self) -> MutexGuard<'static, &'static Library> {
        let mut copies = self.copies.lock();
        if let Some(idle) = copies.iter().find_map(|&copy| copy.try_lock()) {
            return idle;
        }
        copies.extend(load_copy(&self.image).map(|copy| leak(Mutex::new(leak(copy)))));
        copies[copies.len() - 1].lock()
    }
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// A kernel's entry in one copy of its object.
fn entry(library: &'static Library, name: &str) -> std::result::Result<&'static RawKernel, String> {
    // SAFETY: entry.h defines this symbol as a constant `Kernel`.
    unsafe {
        let symbol = library.get::<*const c_void>(format!("proofmill_kernel_{name}"));
        Ok(&*symbol.map_err(loader_message)?.cast())
    }
}

/// A kernel compiled for the host.
#[derive(Clone, Copy)]
pub(super) struct HostKernel {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    raw: &'static RawKernel,
    object: &'static Object,
}

fn object(source: &ModuleSource, cache: &Cache) -> Result<&'static Object> {
    if let Some(&(_, object)) = SOURCES.lock().iter().find(|(known, _)| known == source) {
        return Ok(object);
    }
    let recipe = Recipe::new(source);
    let cell = OBJECTS.lock().entry(recipe.key.clone()).or_default().clone();
    let mut cell = cell.lock();
    let object = match *cell {
        Some(object) => object,
        None => *cell.insert(Object::new(recipe.load(cache)?)),
    };
    SOURCES.lock().push((source.clone(), object));
    Ok(object)
}

/// The kernels of a module, in order.
pub(super) fn load(source: &ModuleSource, cache: &Cache) -> Result<Vec<HostKernel>> {
    let object = object(source, cache)?;
    let kernel = |&name: &&'static str| {
        let raw = entry(object.library, name).map_err(|why| source.rejected(why))?;
        // SAFETY: an entry points to that many parameters, and the object is never unloaded.
        let parameters =
            unsafe { slice::from_raw_parts(raw.parameters, raw.parameter_count as usize) };
        Ok(HostKernel { name, parameters, raw, object })
    };
    source.kernels.iter().map(kernel).collect()
}

impl HostKernel {
    /// A number that no other kernel in this process has.
    pub fn identity(&self) -> usize {
        std::ptr::from_ref(self.raw).addr()
    }

    /// Runs a whole grid. The error describes a trap or a deadlock.
    ///
    /// # Safety
    /// The shape is valid, the arguments have the parameters' sizes, and with them the kernel
    /// stays within live memory.
    pub unsafe fn run(
        &self,
        Shape { blocks, threads }: Shape,
        arguments: &[Vec<u8>],
        seed: u64,
    ) -> std::result::Result<(), String> {
        let pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
        let copy = self.object.lock_copy();
        // SAFETY: this is the function's type in scheduler.cpp.
        let launch =
            unsafe { copy.get::<LaunchFunction>("proofmill_launch") }.map_err(loader_message)?;
        let mut stacks = SPARE_STACKS.lock().pop().unwrap_or_else(|| vec![0; MAX_THREADS as usize]);
        let request = RawLaunch {
            kernel: entry(*copy, self.name)?,
            arguments: pointers.as_ptr(),
            stacks: stacks.as_mut_ptr(),
            seed,
            blocks,
            threads,
            poison: POISON,
        };
        // SAFETY: the caller vouches for the kernel. The copy and the stacks are ours alone, and
        // a failure's terminated text lasts until the next launch.
        let failure = unsafe {
            let failure = launch(&request);
            (!failure.is_null()).then(|| CStr::from_ptr(failure).to_string_lossy().into_owned())
        };
        SPARE_STACKS.lock().push(stacks);
        failure.map_or(Ok(()), Err)
    }
}
