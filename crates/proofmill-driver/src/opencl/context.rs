//! An open OpenCL device. A stream is an in-order command queue, and an event is its latest marker.

use std::{
    collections::BTreeMap,
    ffi::c_void,
    ptr::{self, NonNull},
    sync::Arc,
    time::Duration,
};

use opencl_sys::{CL_CONTEXT_PLATFORM, CL_MEM_READ_WRITE, CL_NON_BLOCKING};
use parking_lot::Mutex;

use super::{
    command::{Command, enqueue},
    listing::Id,
    loader::{call, create},
    memory::{Allocations, pointer},
    object::{Kind, Object},
    program::{self, LoadedKernel},
    queue::CommandQueue,
    status::{self, Status, healthy},
};
use crate::{
    Argument, Compiler, Device, DeviceInfo, DevicePtr, Error, Event, Kernel, MemoryInfo,
    ModuleSource, Result, Shape, Stream, handles::Handles,
};

/// OpenCL has no figure for occupancy. Kernels of 128 registers reach this on NVIDIA's cards.
const RESIDENT_THREADS: u32 = 512;

const PATTERN_BYTES: usize = 1 << 20;

struct StreamState {
    queue: CommandQueue,
    /// OpenCL can't fill host memory, so this buffer is filled and then downloaded.
    pattern: Mutex<Object>,
}

struct Marker {
    is_timed: bool,
    latest: Mutex<Option<Command>>,
}

pub(super) struct Context {
    id: Id,
    info: DeviceInfo,
    compiler: Arc<Compiler>,
    allocations: Allocations,
    streams: Handles<Arc<StreamState>>,
    events: Handles<Arc<Marker>>,
    kernels: Handles<Arc<LoadedKernel>>,
    context: Arc<Object>,
}

/// A device's one `cl_context`, which lasts as long as the process. NVIDIA's runtime keeps some of what a released
/// context had, and refuses to make another after about a hundred.
fn context_of(id: Id) -> Status<Arc<Object>> {
    static CONTEXTS: Mutex<BTreeMap<Id, Arc<Object>>> = Mutex::new(BTreeMap::new());
    let mut contexts = CONTEXTS.lock();
    if let Some(context) = contexts.get(&id) {
        return Ok(context.clone());
    }
    let properties = [CL_CONTEXT_PLATFORM, id.platform().expose_provenance() as isize, 0];
    // SAFETY: the properties end in zero, the list is one device of that platform, and the new context is ours.
    let context = unsafe {
        let raw =
            create!(clCreateContext(properties.as_ptr(), 1, &id.raw(), None, ptr::null_mut()))?;
        Arc::new(Object::new(raw, Kind::Context))
    };
    contexts.insert(id, context.clone());
    Ok(context)
}

impl Context {
    pub fn open(id: Id, info: DeviceInfo, compiler: Arc<Compiler>) -> Result<Self> {
        healthy()?;
        let context = context_of(id).map_err(|failure| {
            Error::Unusable(format!(
                "opencl:{} ({}) can't be opened: {failure}; check that no other process holds it or its memory",
                info.ordinal, info.name
            ))
        })?;
        let allocations =
            Allocations::new(CommandQueue::new(&context, id)?, id, info.max_allocation_bytes);
        let (streams, events, kernels) = Default::default();
        Ok(Self { id, info, compiler, allocations, streams, events, kernels, context })
    }

    fn stream(&self, stream: Stream) -> Result<Arc<StreamState>> {
        healthy().and_then(|()| self.streams.get(stream.0))
    }

    fn marker(&self, event: Event) -> Result<Arc<Marker>> {
        healthy().and_then(|()| self.events.get(event.0))
    }

    /// Whether a marker is done. It fails if a command has failed on any stream, since the marker's stream may
    /// have waited for that.
    fn has_reached(&self, marker: &Command) -> Status<bool> {
        if !marker.is_done()? {
            return Ok(false);
        }
        self.streams.all().iter().try_for_each(|stream| stream.queue.check()).map(|()| true)
    }

    /// The device's clock, in nanoseconds, when a timed event finished.
    fn time_of(&self, event: Event) -> Result<u64> {
        let marker = self.marker(event)?;
        let latest = marker.latest.lock();
        let untimed = || Error::Call {
            call: "clGetEventProfilingInfo",
            cause: "the event has no time".into(),
        };
        Ok(latest.as_ref().filter(|_| marker.is_timed).ok_or_else(untimed)?.end_time()?)
    }

    /// Copies in any direction, since OpenCL takes what it didn't allocate as SVM for host memory.
    ///
    /// # Safety
    /// The ranges are disjoint and within allocations, and the access rule holds.
    unsafe fn transfer(
        &self,
        stream: Stream,
        to: *mut c_void,
        from: *const c_void,
        bytes: usize,
    ) -> Result<()> {
        let queue = &self.stream(stream)?.queue;
        // SAFETY: the caller vouches for both ranges until the copy ends.
        let copy =
            unsafe { enqueue!(clEnqueueSVMMemcpy(queue.raw(), CL_NON_BLOCKING, to, from, bytes)) };
        queue.track(copy?);
        Ok(())
    }
}

impl StreamState {
    /// # Safety
    /// The range is device memory, and the access rule holds.
    unsafe fn fill_device(&self, to: u64, value: u8, bytes: usize) -> Result<()> {
        // A wide pattern is faster, and must divide both the address and the length.
        let (values, width) = ([value; 16], 1 << (to as usize | bytes | 16).trailing_zeros());
        let (queue, pattern) = (self.queue.raw(), values.as_ptr().cast());
        // SAFETY: OpenCL copies the pattern, and the caller vouches for the range.
        let fill =
            unsafe { enqueue!(clEnqueueSVMMemFill(queue, pointer(to), pattern, width, bytes)) };
        self.queue.track(fill?);
        Ok(())
    }

    /// # Safety
    /// The range is pinned memory, and the access rule holds.
    unsafe fn fill_host(&self, to: u64, value: u8, bytes: usize) -> Result<()> {
        let pattern = self.pattern.lock();
        let (queue, buffer) = (self.queue.raw(), pattern.raw());
        let (byte, filled) = ((&raw const value).cast(), bytes.min(PATTERN_BYTES));
        // SAFETY: OpenCL copies the value, the lock keeps other fills' commands from between these, each piece
        // fits the buffer, and the caller vouches for the range.
        unsafe {
            self.queue.track(enqueue!(clEnqueueFillBuffer(queue, buffer, byte, 1, 0, filled))?);
            for start in (0..bytes).step_by(PATTERN_BYTES) {
                let (to, len) = (pointer(to + start as u64), filled.min(bytes - start));
                let read =
                    enqueue!(clEnqueueReadBuffer(queue, buffer, CL_NON_BLOCKING, 0, len, to));
                self.queue.track(read?);
            }
        }
        Ok(())
    }
}

// SAFETY: each method is OpenCL's call of that meaning, on in-order queues.
unsafe impl Device for Context {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn poison(&self, cause: &str) {
        status::poison(cause);
    }

    fn memory(&self) -> Result<MemoryInfo> {
        healthy()?;
        let total_bytes = self.info.total_bytes;
        // Integrated GPUs have the host's memory, and NVIDIA's runtime pins as much of it as it allocates on the
        // card. An eighth is left for everything else.
        let host = proofmill_host::available_bytes().zip(proofmill_host::total_bytes());
        let on_host =
            host.map_or(usize::MAX, |(available, total)| available.saturating_sub(total / 8));
        let free_bytes = total_bytes.saturating_sub(self.allocations.device_bytes()).min(on_host);
        Ok(MemoryInfo { free_bytes, total_bytes, counts_others: false })
    }

    fn allocate(&self, bytes: usize) -> Result<DevicePtr> {
        // Runtimes overcommit, and would page or fail later.
        if bytes > self.memory()?.free_bytes {
            return Err(Error::OutOfMemory { bytes });
        }
        self.allocations.allocate(&self.context, bytes)
    }

    unsafe fn free(&self, ptr: DevicePtr) -> Result<()> {
        // SAFETY: the caller vouches that the allocation is unused.
        healthy().and_then(|()| unsafe { self.allocations.free(&self.context, ptr) })
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<NonNull<u8>> {
        healthy().and_then(|()| self.allocations.allocate_pinned(&self.context, bytes))
    }

    unsafe fn free_pinned(&self, ptr: NonNull<u8>) -> Result<()> {
        // SAFETY: the caller vouches that the allocation is unused.
        healthy().and_then(|()| unsafe { self.allocations.free_pinned(ptr) })
    }

    fn create_stream(&self) -> Result<Stream> {
        healthy()?;
        let (context, flags) = (self.context.raw(), CL_MEM_READ_WRITE);
        // SAFETY: the context is alive, and the new buffer is ours.
        let pattern = unsafe {
            let raw = create!(clCreateBuffer(context, flags, PATTERN_BYTES, ptr::null_mut()))?;
            Mutex::new(Object::new(raw, Kind::Buffer))
        };
        let queue = CommandQueue::new(&self.context, self.id)?;
        Ok(Stream(self.streams.add(Arc::new(StreamState { queue, pattern }))))
    }

    fn create_event(&self, is_timed: bool) -> Result<Event> {
        healthy()?;
        Ok(Event(self.events.add(Arc::new(Marker { is_timed, latest: Mutex::default() }))))
    }

    fn record(&self, stream: Stream, event: Event) -> Result<()> {
        let (stream, marker) = (self.stream(stream)?, self.marker(event)?);
        // SAFETY: the queue is alive.
        let latest = unsafe { enqueue!(clEnqueueMarkerWithWaitList(stream.queue.raw())) }?;
        // No other thread may see the marker before it is flushed.
        stream.queue.flush()?;
        *marker.latest.lock() = Some(latest);
        Ok(())
    }

    fn wait(&self, stream: Stream, event: Event) -> Result<()> {
        let (stream, marker) = (self.stream(stream)?, self.marker(event)?);
        let Some(latest) = &*marker.latest.lock() else { return Ok(()) };
        let (queue, event) = (stream.queue.raw(), latest.event());
        // SAFETY: the list is one event, which the lock keeps alive.
        Ok(unsafe { call!(clEnqueueBarrierWithWaitList(queue, 1, &event, ptr::null_mut())) }?)
    }

    fn is_done(&self, event: Event) -> Result<bool> {
        let marker = self.marker(event)?;
        let Some(latest) = &*marker.latest.lock() else { return Ok(true) };
        self.has_reached(latest)
            .map_err(|failure| status::poison(&format!("{} ended with {failure}", failure.call)))
    }

    fn elapsed(&self, start: Event, end: Event) -> Result<Duration> {
        // Events on different streams can finish in either order; a negative time becomes zero.
        Ok(Duration::from_nanos(self.time_of(end)?.saturating_sub(self.time_of(start)?)))
    }

    unsafe fn upload(
        &self,
        stream: Stream,
        to: DevicePtr,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { self.transfer(stream, pointer(to.0), from.cast(), bytes) }
    }

    unsafe fn download(
        &self,
        stream: Stream,
        to: *mut u8,
        from: DevicePtr,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { self.transfer(stream, to.cast(), pointer(from.0), bytes) }
    }

    unsafe fn copy(
        &self,
        stream: Stream,
        to: DevicePtr,
        from: DevicePtr,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { self.transfer(stream, pointer(to.0), pointer(from.0), bytes) }
    }

    unsafe fn fill(&self, stream: Stream, to: DevicePtr, value: u8, bytes: usize) -> Result<()> {
        let stream = self.stream(stream)?;
        // SAFETY: the caller vouches for the range until the fill ends.
        unsafe {
            if self.allocations.is_on_device(to.0) {
                stream.fill_device(to.0, value, bytes)
            } else {
                stream.fill_host(to.0, value, bytes)
            }
        }
    }

    fn load(&self, source: &ModuleSource) -> Result<Vec<Kernel>> {
        healthy()?;
        if !source.shared_bytes.is_empty() {
            return Err(source.rejected("dynamic shared memory needs CUDA"));
        }
        let code = self.compiler.portable(source, self.info.target)?.bytes;
        let kernels = program::build(&self.context, self.id, self.info.target, source, &code)?;
        Ok(kernels.into_iter().map(|kernel| Kernel(self.kernels.add(kernel.into()))).collect())
    }

    fn resident_blocks(&self, kernel: Kernel, threads: u32) -> Result<u32> {
        self.kernels.get(kernel.0)?;
        Ok((RESIDENT_THREADS / threads.max(1)).max(1))
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        kernel: Kernel,
        shape: Shape,
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        let (stream, kernel) = (self.stream(stream)?, self.kernels.get(kernel.0)?);
        let is_out_of_reach = |argument: &Argument<'_>| {
            matches!(argument, &Argument::Pointer(&address)
                if address != [0; 8] && !self.allocations.is_on_device(u64::from_ne_bytes(address)))
        };
        if let Some(position) = arguments.iter().position(is_out_of_reach) {
            let cause = format!("argument {position} is not in the device's memory");
            return Err(Error::Call { call: "clSetKernelArgSVMPointer", cause });
        }
        // SAFETY: the queue and the kernel are this context's, and the caller vouches for the rest.
        unsafe { kernel.launch(&stream.queue, shape, arguments) }
    }
}
