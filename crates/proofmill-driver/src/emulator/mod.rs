//! A driver that runs the same kernel sources on the CPU, to test the GPU path without a GPU.
//!
//! Modules are built as host C++17 by `$CXX` or `c++`, with `PROOFMILL_EMULATOR` defined. The
//! emulator is hostile on purpose:
//!
//! - Commands run only when an event is polled, in a seeded order that respects nothing but
//!   streams and events. Blocks, and the threads within one, run in a seeded order too.
//! - Fresh, freed and shared memory is filled with [`POISON`], as is a shuffle from an absent lane.
//! - Copies are checked against their allocations, and launches against the kernel's signature.
//! - These are sticky errors: a write within 4 KiB outside an allocation, freeing memory that an
//!   unfinished command uses, a pointer argument into freed or foreign memory, a deadlocked barrier
//!   or shuffle, and `__trap`.
//! - It injects a [`Fault`] on request.
//!
//! It has limits. Blocks run one at a time and threads switch only at barriers and warp
//! operations, so a missing atomic goes unseen and a kernel that spins on another thread never
//! ends. Launch bounds and the size of shared memory aren't enforced, and dynamic shared memory has
//! to be declared with its size. A wild address crashes the process.

mod device;
mod fault;
mod launch_cache;
mod memory;
mod object;
mod random;
mod recipe;
mod snapshot;
mod state;
mod streams;

use std::{env, fmt, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use proofmill_host::{cache::Cache, folders};

use self::{device::EmulatedDevice, state::State};
pub use self::{
    fault::{Call, Effect, Fault},
    memory::POISON,
    state::Counters,
};
use crate::{Arch, Device, DeviceInfo, Driver, Error, Result};
pub use launch_cache::LaunchCache;

/// CUDA's limit on the threads of a block.
const MAX_THREADS: u32 = 1024;

/// The machine that an [`Emulator`] pretends to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EmulatorOptions {
    /// The bytes of memory in each device. The default is two of 256 MiB.
    pub devices: Vec<usize>,
    /// Decides the order of streams, blocks and threads, and which bit a fault flips.
    pub seed: u64,
    /// The architecture that each device reports. The default is the oldest.
    pub arch: Arch,
    /// The multiprocessors that each device reports. The default is 2.
    pub multiprocessors: u32,
    /// What [`Device::resident_blocks`] answers. The default is 1.
    pub resident_blocks: u32,
    /// Whether the devices support [peer access](crate::Peers). By default they do.
    pub connected: bool,
    /// Whether the devices lack all of the optional traits, as under OpenCL. By default they have them.
    pub is_basic: bool,
    /// The largest allocation on a device, as under OpenCL. By default it is all of its memory.
    pub max_allocation: Option<usize>,
    /// The most host memory that can be pinned, as under WSL2. By default there is no limit.
    pub pinned_limit: Option<usize>,
    /// Faults to inject from the start.
    pub faults: Vec<Fault>,
    /// Built modules are kept in its `emulator` folder. The default is that of
    /// [`Compiler::from_env`](crate::Compiler::from_env).
    pub cache_dir: Option<PathBuf>,
    /// Memoises launches. By default every launch is run.
    pub launch_cache: Option<LaunchCache>,
}

impl Default for EmulatorOptions {
    fn default() -> Self {
        Self {
            devices: vec![256 << 20; 2],
            seed: 0,
            arch: Arch::MINIMUM,
            multiprocessors: 2,
            resident_blocks: 1,
            connected: true,
            is_basic: false,
            max_allocation: None,
            pinned_limit: None,
            faults: Vec::new(),
            cache_dir: folders::cache(),
            launch_cache: None,
        }
    }
}

struct Shared {
    devices: Vec<DeviceInfo>,
    resident_blocks: u32,
    connected: bool,
    is_basic: bool,
    cache: Cache,
    launch_cache: Option<LaunchCache>,
    state: Mutex<State>,
}

/// An emulated machine. Clones share it. Separate emulators share no memory, counter or fault, so a
/// sticky error affects one emulator and not the whole process.
#[derive(Clone)]
pub struct Emulator(Arc<Shared>);

impl Emulator {
    /// Makes a machine. Memory is taken from the host only as it is allocated.
    pub fn new(options: EmulatorOptions) -> Self {
        let describe = |(ordinal, &total_bytes)| DeviceInfo {
            ordinal,
            name: "proofmill emulator".into(),
            uuid: format!("EMU-00000000-0000-0000-0000-{ordinal:012x}"),
            arch: options.arch,
            target: options.arch.into(),
            is_gpu: true,
            obstacle: None,
            multiprocessors: options.multiprocessors,
            total_bytes,
            max_allocation_bytes: options.max_allocation.unwrap_or(total_bytes),
            // For each multiprocessor, these are about a consumer card's.
            clock: 2_000_000_000,
            bandwidth: 6_000_000_000 * u64::from(options.multiprocessors),
        };
        Self(Arc::new(Shared {
            devices: options.devices.iter().enumerate().map(describe).collect(),
            resident_blocks: options.resident_blocks,
            connected: options.connected,
            is_basic: options.is_basic,
            state: Mutex::new(State::new(&options)),
            launch_cache: options.launch_cache,
            cache: Cache::new(options.cache_dir.map(|folder| folder.join("emulator")), "so"),
        }))
    }

    /// The default machine, with the seed in `PROOFMILL_EMULATOR_SEED` and the comma-separated
    /// [faults](Fault) in `PROOFMILL_EMULATOR_FAULT`.
    pub fn from_env() -> Result<Self> {
        let variable = |name| env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
        let seed = match variable("PROOFMILL_EMULATOR_SEED").as_str() {
            "" => 0,
            text => text.parse().map_err(|_| {
                Error::Invalid(format!("PROOFMILL_EMULATOR_SEED is `{text}`, not a whole number"))
            })?,
        };
        let faults = (variable("PROOFMILL_EMULATOR_FAULT").split_terminator(','))
            .map(|text| text.trim().parse())
            .collect::<Result<_>>()
            .map_err(|error| Error::Invalid(format!("PROOFMILL_EMULATOR_FAULT: {error}")))?;
        Ok(Self::new(EmulatorOptions { seed, faults, ..EmulatorOptions::default() }))
    }

    /// Arms a fault, which counts calls from now.
    pub fn inject(&self, fault: Fault) {
        self.0.state.lock().faults.push(fault);
    }

    /// Disarms every fault. What is hung or poisoned stays so.
    pub fn clear_faults(&self) {
        self.0.state.lock().faults.clear();
    }

    /// The counters of one device.
    ///
    /// # Panics
    /// If there is no such device.
    pub fn counters(&self, ordinal: usize) -> Counters {
        self.0.state.lock().devices[ordinal].counters
    }

    /// Looks for `pattern` in all memory that is freed from now on, for
    /// [`contains`](Self::contains) to report.
    pub fn watch(&self, pattern: &[u8]) {
        self.0.state.lock().memory.watch(pattern);
    }

    /// Whether any live device or pinned memory holds `pattern`, or memory was freed with it inside
    /// since it was [watched](Self::watch). Ask while nothing writes to that memory.
    pub fn contains(&self, pattern: &[u8]) -> bool {
        self.0.state.lock().memory.contains(pattern)
    }
}

impl fmt::Debug for Emulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emulator").field("devices", &self.0.devices).finish_non_exhaustive()
    }
}

impl Driver for Emulator {
    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(self.0.devices.clone())
    }

    fn versions(&self) -> [String; 2] {
        ["emulator".into(), "the host's".into()]
    }

    fn open(&self, ordinal: usize) -> Result<Arc<dyn Device>> {
        let missing = || Error::no_such_device(ordinal, self.0.devices.len());
        let info = self.0.devices.get(ordinal).ok_or_else(missing)?;
        Ok(Arc::new(EmulatedDevice::open(self.0.clone(), info.clone())?))
    }
}
