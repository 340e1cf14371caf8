//! An open emulated device.

use std::{
    ptr::{self, NonNull},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};

use super::{
    Call, MAX_THREADS, Shared,
    memory::{Block, POISON, Space},
    object::{self, HostKernel},
    random::Random,
    snapshot::Snapshot,
    state::State,
    streams::Streams,
};
use crate::{
    Argument, Device, DeviceInfo, DevicePtr, Event, Graph, GraphStep, Graphs, Kernel,
    ManagedMemory, MemoryInfo, ModuleSource, Peers, Pinning, Result, Shape, Stream, VirtualMemory,
    handles::{Handles, Transient},
};

/// CUDA's limits on a grid, and on a kernel's parameters.
const MAX_BLOCKS: u32 = i32::MAX as u32;
const MAX_ARGUMENT_BYTES: usize = 4096;

enum Action {
    Copy { to: usize, from: usize, bytes: usize, flipped_bit: Option<usize> },
    Fill { to: usize, value: u8, bytes: usize },
    Launch { kernel: HostKernel, shape: Shape, arguments: Vec<Vec<u8>>, seed: u64, corrupts: bool },
}

/// A command that has been checked, with the allocations that it is known to use.
struct Work {
    action: Action,
    blocks: Vec<Arc<Block>>,
}

/// A graph's copy of a [`GraphStep`].
type Step = (Kernel, Shape, Vec<OwnedArgument>);

enum OwnedArgument {
    Bytes(Vec<u8>),
    Pointer([u8; 8]),
}

impl OwnedArgument {
    fn from(argument: Argument<'_>) -> Self {
        match argument {
            Argument::Bytes(bytes) => Self::Bytes(bytes.into()),
            Argument::Pointer(address) => Self::Pointer(*address),
        }
    }

    fn borrow(&self) -> Argument<'_> {
        match self {
            Self::Bytes(bytes) => Argument::Bytes(bytes),
            Self::Pointer(address) => Argument::Pointer(address),
        }
    }
}

/// Kernels run under `streams` without the shared state's lock, so devices work in parallel. The
/// documentation of `proofmill-runtime` gives the order of all locks.
pub(super) struct EmulatedDevice {
    shared: Arc<Shared>,
    info: DeviceInfo,
    streams: Mutex<Streams<Work>>,
    kernels: Handles<HostKernel>,
    graphs: Mutex<Transient<Arc<[Step]>>>,
    /// The devices whose memory this one's copies may read.
    peers: Mutex<Vec<Space>>,
}

impl EmulatedDevice {
    pub fn open(shared: Arc<Shared>, info: DeviceInfo) -> Result<Self> {
        let mut state = shared.state.lock();
        state.enter(info.ordinal, Call::Open)?;
        let streams = Mutex::new(Streams::new(state.random.next()));
        drop(state);
        Ok(Self {
            shared,
            info,
            streams,
            kernels: Handles::default(),
            graphs: Mutex::default(),
            peers: Mutex::default(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock()
    }

    fn space(&self) -> Space {
        Space::Device(self.info.ordinal)
    }

    fn enter(&self, call: Call) -> Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.enter(self.info.ordinal, call)?;
        Ok(state)
    }

    fn enter_streams(&self, call: Call) -> Result<MutexGuard<'_, Streams<Work>>> {
        let streams = self.streams.lock();
        drop(self.enter(call)?);
        Ok(streams)
    }

    fn is_hung(&self) -> bool {
        self.state().devices[self.info.ordinal].hung
    }

    fn submit_copy(
        &self,
        call: Call,
        stream: Stream,
        (to_space, to): (Space, usize),
        (from_space, from): (Space, usize),
        bytes: usize,
    ) -> Result<()> {
        let mut streams = self.streams.lock();
        let mut state = self.state();
        let corrupt = state.enter(self.info.ordinal, call)?;
        if bytes == 0 {
            return Ok(());
        }
        let blocks = vec![
            state.range(call, to_space, to, bytes)?,
            state.range(call, from_space, from, bytes)?,
        ];
        if to.abs_diff(from) < bytes {
            return Err(call.failed("the ranges overlap"));
        }
        let flipped_bit = corrupt.then(|| state.random.below(8 * bytes));
        let action = Action::Copy { to, from, bytes, flipped_bit };
        streams.submit(stream, Work { action, blocks })?;

        let counters = &mut state.devices[self.info.ordinal].counters;
        if call == Call::Upload {
            counters.uploads += 1;
            counters.bytes_uploaded += bytes as u64;
        } else if call == Call::Download {
            counters.downloads += 1;
            counters.bytes_downloaded += bytes as u64;
        } else if from_space != to_space {
            counters.bytes_from_peers += bytes as u64;
        }
        Ok(())
    }

    /// The allocations that a launch's pointer parameters point into. As on a real device, a
    /// pointer into freed memory or into another device is a sticky error.
    fn argument_blocks(
        &self,
        state: &mut State,
        kernel: &HostKernel,
        arguments: &[Argument<'_>],
    ) -> Result<Vec<Arc<Block>>> {
        let mut blocks = Vec::new();
        for (position, argument) in arguments.iter().enumerate() {
            let &Argument::Pointer(&address) = argument else { continue };
            let address = usize::from_ne_bytes(address);
            let place = match state.memory.find(address, 1) {
                Some(block) if [self.space(), Space::Pinned].contains(&block.space) => {
                    blocks.push(block.clone());
                    continue;
                }
                Some(_) => "another device's",
                None if state.memory.was_freed(address) => "freed",
                None => continue,
            };
            let name = kernel.name;
            return Err(state.poison(format!("argument {position} of {name} is in {place} memory")));
        }
        Ok(blocks)
    }

    fn run(&self, work: Work) -> Result<()> {
        self.state().healthy()?;
        let at = ptr::with_exposed_provenance_mut::<u8>;
        match &work.action {
            // SAFETY: the ranges were found to be disjoint and within blocks that `work` keeps
            // alive, and the flipped bit lies within them.
            &Action::Copy { to, from, bytes, flipped_bit } => unsafe {
                at(to).copy_from_nonoverlapping(at(from), bytes);
                if let Some(bit) = flipped_bit {
                    *at(to + bit / 8) ^= 1 << (bit % 8);
                }
            },
            // SAFETY: the range was found to be within a block that `work` keeps alive.
            &Action::Fill { to, value, bytes } => unsafe { at(to).write_bytes(value, bytes) },
            Action::Launch { kernel, shape, arguments, seed, corrupts } => {
                // SAFETY: this device runs one command at a time, and no other touches its memory.
                let before = corrupts.then(|| unsafe { Snapshot::of(&work.blocks, self.space()) });
                let run = || {
                    // SAFETY: `launch` checked the shape and sizes, and its caller vouched for the rest.
                    unsafe { kernel.run(*shape, arguments, *seed) }
                        .map_err(|failure| format!("failed {failure}"))?;
                    self.state().memory.check_guards(self.space())
                };
                let outcome = match &self.shared.launch_cache {
                    // SAFETY: this device runs one command at a time, and `LaunchCache` states the rest.
                    Some(launch_cache) => unsafe {
                        launch_cache.launch((kernel, *shape, arguments), &work.blocks, run)
                    },
                    None => run(),
                };
                outcome.map_err(|what| {
                    self.state().poison(format!("kernel {} {what}", kernel.name))
                })?;
                if let Some(before) = before {
                    // SAFETY: as above.
                    unsafe { before.flip_a_changed_bit(&mut Random(*seed)) };
                }
            }
        }
        Ok(())
    }
}

impl Drop for EmulatedDevice {
    fn drop(&mut self) {
        // A real device finishes its submitted work. A failure is kept as the sticky error.
        if !self.is_hung() {
            let _ = self.streams.lock().drain(|work| self.run(work));
        }
    }
}

/// Refuses what CUDA or OpenCL would refuse, and arguments that CUDA would silently misread.
fn check_launch(kernel: &HostKernel, shape: Shape, arguments: &[Argument<'_>]) -> Result<()> {
    let (name, Shape { blocks, threads }) = (kernel.name, shape);
    let expected = || kernel.parameters.iter().map(|parameter| parameter.bytes as usize);
    let given = || arguments.iter().map(|argument| argument.bytes().len());
    let pointers = arguments.iter().map(|argument| matches!(argument, Argument::Pointer(_)));
    let cause = if !(1..=MAX_BLOCKS).contains(&blocks) || !(1..=MAX_THREADS).contains(&threads) {
        format!("{name} can't run as {blocks} blocks of {threads} threads")
    } else if !expected().eq(given()) {
        let (expected, given) = (Vec::from_iter(expected()), Vec::from_iter(given()));
        format!("{name} takes arguments of {expected:?} bytes, but was given {given:?}")
    } else if !kernel.parameters.iter().map(|parameter| parameter.is_pointer).eq(pointers) {
        format!("{name} takes its pointers in other places than it was given them")
    } else if given().sum::<usize>() > MAX_ARGUMENT_BYTES {
        format!("the arguments of {name} exceed {MAX_ARGUMENT_BYTES} bytes")
    } else {
        return Ok(());
    };
    Err(Call::Launch.failed(cause))
}

// SAFETY: its memory is the host's, and its streams run each command before an event says so.
unsafe impl Device for EmulatedDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn poison(&self, cause: &str) {
        self.state().poison(cause.into());
    }

    fn memory(&self) -> Result<MemoryInfo> {
        Ok(self.enter(Call::Query)?.memory_info(self.info.ordinal))
    }

    fn allocate(&self, bytes: usize) -> Result<DevicePtr> {
        if bytes > self.info.max_allocation_bytes {
            return Err(crate::Error::OutOfMemory { bytes });
        }
        let start = self.state().allocate(self.info.ordinal, self.space(), bytes, POISON)?;
        Ok(DevicePtr(start.addr().get() as u64))
    }

    unsafe fn free(&self, ptr: DevicePtr) -> Result<()> {
        self.state().free(self.info.ordinal, self.space(), ptr.0 as usize)
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<NonNull<u8>> {
        self.state().allocate(self.info.ordinal, Space::Pinned, bytes, POISON)
    }

    fn allocate_pinned_zeroed(&self, bytes: usize) -> Result<NonNull<u8>> {
        self.state().allocate(self.info.ordinal, Space::Pinned, bytes, 0)
    }

    unsafe fn free_pinned(&self, ptr: NonNull<u8>) -> Result<()> {
        self.state().free(self.info.ordinal, Space::Pinned, ptr.addr().get())
    }

    fn create_stream(&self) -> Result<Stream> {
        Ok(self.enter_streams(Call::Create)?.create_stream())
    }

    fn create_event(&self, timed: bool) -> Result<Event> {
        Ok(self.enter_streams(Call::Create)?.create_event(timed))
    }

    fn record(&self, stream: Stream, event: Event) -> Result<()> {
        self.enter_streams(Call::Record)?.record(stream, event)
    }

    fn wait(&self, stream: Stream, event: Event) -> Result<()> {
        self.enter_streams(Call::Wait)?.wait(stream, event)
    }

    fn is_done(&self, event: Event) -> Result<bool> {
        let mut streams = self.enter_streams(Call::Poll)?;
        if !self.is_hung() {
            streams.advance(event, |work| self.run(work))?;
        }
        streams.is_done(event)
    }

    fn elapsed(&self, start: Event, end: Event) -> Result<Duration> {
        self.enter_streams(Call::Poll)?.elapsed(start, end)
    }

    unsafe fn upload(
        &self,
        stream: Stream,
        to: DevicePtr,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        let (to, from) = ((self.space(), to.0 as usize), (Space::Pinned, from.addr()));
        self.submit_copy(Call::Upload, stream, to, from, bytes)
    }

    unsafe fn download(
        &self,
        stream: Stream,
        to: *mut u8,
        from: DevicePtr,
        bytes: usize,
    ) -> Result<()> {
        let (to, from) = ((Space::Pinned, to.addr()), (self.space(), from.0 as usize));
        self.submit_copy(Call::Download, stream, to, from, bytes)
    }

    unsafe fn copy(
        &self,
        stream: Stream,
        to: DevicePtr,
        from: DevicePtr,
        bytes: usize,
    ) -> Result<()> {
        let [to, from] = [to, from].map(|ptr| ptr.0 as usize);
        let source = self.state().memory.find(from, bytes).map(|block| block.space);
        let source = source.filter(|space| self.peers.lock().contains(space));
        let from = (source.unwrap_or(self.space()), from);
        self.submit_copy(Call::Copy, stream, (self.space(), to), from, bytes)
    }

    unsafe fn fill(&self, stream: Stream, to: DevicePtr, value: u8, bytes: usize) -> Result<()> {
        let mut streams = self.enter_streams(Call::Fill)?;
        if bytes == 0 {
            return Ok(());
        }
        let to = to.0 as usize;
        let within = |space| self.state().range(Call::Fill, space, to, bytes);
        let block =
            within(self.space()).or_else(|error| within(Space::Pinned).map_err(|_| error))?;
        streams
            .submit(stream, Work { action: Action::Fill { to, value, bytes }, blocks: vec![block] })
    }

    fn load(&self, source: &ModuleSource) -> Result<Vec<Kernel>> {
        drop(self.enter(Call::Load)?);
        let kernels = object::load(source, &self.shared.cache)?;
        Ok(kernels.into_iter().map(|kernel| Kernel(self.kernels.add(kernel))).collect())
    }

    fn resident_blocks(&self, kernel: Kernel, threads: u32) -> Result<u32> {
        drop(self.enter(Call::Query)?);
        self.kernels.get(kernel.0)?;
        Ok(if threads <= MAX_THREADS { self.shared.resident_blocks } else { 0 })
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        kernel: Kernel,
        shape: Shape,
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        let mut streams = self.streams.lock();
        let mut state = self.state();
        let corrupts = state.enter(self.info.ordinal, Call::Launch)?;
        let kernel = self.kernels.get(kernel.0)?;
        check_launch(&kernel, shape, arguments)?;
        let blocks = self.argument_blocks(&mut state, &kernel, arguments)?;
        let arguments = arguments.iter().map(|argument| argument.bytes().to_vec()).collect();
        let action =
            Action::Launch { kernel, shape, arguments, seed: state.random.next(), corrupts };
        streams.submit(stream, Work { action, blocks })?;
        state.devices[self.info.ordinal].counters.launches += 1;
        Ok(())
    }

    fn graphs(&self) -> Option<&dyn Graphs> {
        (!self.shared.is_basic).then_some(self as _)
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        (!self.shared.is_basic).then_some(self as _)
    }

    fn managed_memory(&self) -> Option<&dyn ManagedMemory> {
        (!self.shared.is_basic).then_some(self as _)
    }

    fn pinning(&self) -> Option<&dyn Pinning> {
        (!self.shared.is_basic).then_some(self as _)
    }

    fn peers(&self) -> Option<&dyn Peers> {
        (!self.shared.is_basic).then_some(self as _)
    }
}

// SAFETY: as for `Device`.
unsafe impl Graphs for EmulatedDevice {
    unsafe fn create_graph(&self, steps: &[GraphStep<'_>]) -> Result<Graph> {
        drop(self.enter(Call::Create)?);
        let copy = |GraphStep { kernel, shape, arguments }: &GraphStep<'_>| {
            check_launch(&self.kernels.get(kernel.0)?, *shape, arguments)?;
            Ok((
                *kernel,
                *shape,
                arguments.iter().map(|&argument| OwnedArgument::from(argument)).collect(),
            ))
        };
        let steps = steps.iter().map(copy).collect::<Result<_>>()?;
        Ok(Graph(self.graphs.lock().add(steps)))
    }

    /// Each step counts as a launch, so a fault may strike in the middle of a graph.
    unsafe fn launch_graph(&self, stream: Stream, graph: Graph) -> Result<()> {
        let steps = self.graphs.lock().get(graph.0)?.clone();
        steps.iter().try_for_each(|(kernel, shape, arguments)| {
            let arguments: Vec<_> = arguments.iter().map(OwnedArgument::borrow).collect();
            // SAFETY: the caller vouches for each step.
            unsafe { self.launch(stream, *kernel, *shape, &arguments) }
        })
    }

    fn destroy_graph(&self, graph: Graph) -> Result<()> {
        self.graphs.lock().remove(graph.0).map(drop)
    }
}

// SAFETY: as for `Device`.
unsafe impl VirtualMemory for EmulatedDevice {
    fn is_detachable(&self, _: DevicePtr) -> bool {
        true
    }

    unsafe fn detach(&self, ptr: DevicePtr) -> Result<()> {
        self.state().detach(self.info.ordinal, self.space(), ptr.0 as usize)
    }

    fn attach(&self, ptr: DevicePtr) -> Result<()> {
        self.state().attach(self.info.ordinal, ptr.0 as usize)
    }
}

// SAFETY: as for `Device`.
unsafe impl ManagedMemory for EmulatedDevice {
    /// The emulator's device memory is the host's already.
    fn allocate_managed(&self, bytes: usize) -> Result<DevicePtr> {
        self.allocate(bytes)
    }
}

// SAFETY: as for `Device`.
unsafe impl Pinning for EmulatedDevice {
    unsafe fn pin(&self, ptr: NonNull<u8>, bytes: usize) -> Result<()> {
        let mut state = self.enter(Call::Query)?;
        if bytes > state.pinnable() {
            return Err(crate::Error::OutOfMemory { bytes });
        }
        let outcome = state.memory.pin(ptr, bytes, self.info.ordinal);
        outcome.map_err(|cause| Call::Query.failed(cause))
    }

    unsafe fn unpin(&self, ptr: NonNull<u8>) -> Result<()> {
        let outcome = self.state().memory.remove(ptr.addr().get());
        outcome.map(drop).map_err(|cause| Call::Query.failed(cause))
    }
}

// SAFETY: as for `Device`.
unsafe impl Peers for EmulatedDevice {
    fn enable_peer_access(&self, ordinal: usize) -> Result<bool> {
        drop(self.enter(Call::Query)?);
        let connected = ordinal == self.info.ordinal || self.shared.connected;
        self.peers.lock().extend(connected.then_some(Space::Device(ordinal)));
        Ok(connected)
    }
}
