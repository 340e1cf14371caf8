//! An open OpenCL device. A stream is an in-order command queue, and an event is its latest marker.

use std::{
    ffi::c_void,
    ptr::{self, NonNull},
    sync::Arc,
    time::Duration,
};

use cl3::{command_queue as queue, context, event, memory, types::CL_NON_BLOCKING};
use parking_lot::Mutex;

use super::{
    listing::Id,
    memory::{Allocations, pointer},
    object::{self, Object, Status, check, describe, healthy},
    program::{self, LoadedKernel},
};
use crate::{
    Argument, Compiler, Device, DeviceInfo, DevicePtr, Error, Event, Kernel, MemoryInfo,
    ModuleSource, Result, Shape, Stream, handles::Handles,
};

/// OpenCL has no figure for occupancy. Kernels of 128 registers reach this on NVIDIA's cards.
const RESIDENT_THREADS: u32 = 512;

const PATTERN_BYTES: usize = 1 << 20;

struct CommandQueue {
    queue: Object,
    /// OpenCL can't fill host memory, so this buffer is filled and then downloaded.
    pattern: Mutex<Object>,
}

struct Marker {
    is_timed: bool,
    latest: Mutex<Option<Object>>,
}

pub(super) struct Context {
    id: Id,
    info: DeviceInfo,
    compiler: Arc<Compiler>,
    allocations: Allocations,
    streams: Handles<Arc<CommandQueue>>,
    events: Handles<Arc<Marker>>,
    kernels: Handles<Arc<LoadedKernel>>,
    context: Object,
}

fn create_queue(context: &Object, id: Id) -> Result<Object> {
    let properties = [queue::CL_QUEUE_PROPERTIES.into(), queue::CL_QUEUE_PROFILING_ENABLE, 0];
    // SAFETY: the context has this device, the list ends in zero, and the new queue is ours.
    unsafe {
        let created = queue::create_command_queue_with_properties(
            context.raw(),
            id.raw(),
            properties.as_ptr(),
        );
        Ok(Object::new(check("clCreateCommandQueue", created)?, queue::release_command_queue))
    }
}

/// Checks that a command was enqueued, and releases its event.
///
/// # Safety
/// `status` is what enqueuing it returned.
unsafe fn enqueued(call: &'static str, status: Status<*mut c_void>) -> Result<()> {
    // SAFETY: the event is the caller's to give.
    check(call, status).map(|event| drop(unsafe { Object::event(event) }))
}

impl Context {
    pub fn open(id: Id, info: DeviceInfo, compiler: Arc<Compiler>) -> Result<Self> {
        healthy()?;
        let created = context::create_context(&[id.raw()], ptr::null(), None, ptr::null_mut());
        let raw = created.map_err(|status| {
            Error::Unusable(format!(
                "opencl:{} ({}) can't be opened: {}; check that no other process holds it or its memory",
                info.ordinal, info.name, describe(status)
            ))
        })?;
        // SAFETY: the new context is ours.
        let context = unsafe { Object::new(raw, context::release_context) };
        let allocations =
            Allocations::new(create_queue(&context, id)?, id, info.max_allocation_bytes);
        let (streams, events, kernels) = Default::default();
        Ok(Self { id, info, compiler, allocations, streams, events, kernels, context })
    }

    fn stream(&self, stream: Stream) -> Result<Arc<CommandQueue>> {
        healthy().and_then(|()| self.streams.get(stream.0))
    }

    fn marker(&self, event: Event) -> Result<Arc<Marker>> {
        healthy().and_then(|()| self.events.get(event.0))
    }

    /// The device's clock, in nanoseconds, when a timed event finished.
    fn time_of(&self, event: Event) -> Result<u64> {
        const CALL: &str = "clGetEventProfilingInfo";
        let marker = self.marker(event)?;
        let latest = marker.latest.lock();
        let untimed = || Error::Call { call: CALL, cause: "the event has no time".into() };
        let latest = latest.as_ref().filter(|_| marker.is_timed).ok_or_else(untimed)?;
        Ok(check(
            CALL,
            event::get_event_profiling_info(latest.raw(), event::CL_PROFILING_COMMAND_END),
        )?
        .into())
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
        let stream = self.stream(stream)?;
        // SAFETY: the caller vouches for both ranges until the copy ends.
        unsafe {
            let status = queue::enqueue_svm_mem_cpy(
                stream.queue.raw(),
                CL_NON_BLOCKING,
                to,
                from,
                bytes,
                0,
                ptr::null(),
            );
            enqueued("clEnqueueSVMMemcpy", status)
        }
    }
}

impl CommandQueue {
    /// # Safety
    /// The range is pinned memory, and the access rule holds.
    unsafe fn fill_host(&self, to: u64, value: &u8, bytes: usize) -> Result<()> {
        let (pattern, raw) = (self.pattern.lock(), self.queue.raw());
        let (value, filled) = (ptr::from_ref(value).cast(), bytes.min(PATTERN_BYTES));
        // SAFETY: OpenCL copies the value, the lock keeps other fills' commands from between these, each piece
        // fits the buffer, and the caller vouches for the range.
        unsafe {
            let status =
                queue::enqueue_fill_buffer(raw, pattern.raw(), value, 1, 0, filled, 0, ptr::null());
            enqueued("clEnqueueFillBuffer", status)?;
            (0..bytes).step_by(PATTERN_BYTES).try_for_each(|start| {
                let (to, len) = (pointer(to + start as u64), filled.min(bytes - start));
                let status = queue::enqueue_read_buffer(
                    raw,
                    pattern.raw(),
                    CL_NON_BLOCKING,
                    0,
                    len,
                    to,
                    0,
                    ptr::null(),
                );
                enqueued("clEnqueueReadBuffer", status)
            })
        }
    }
}

// SAFETY: each method is OpenCL's call of that meaning, on in-order queues.
unsafe impl Device for Context {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn poison(&self, cause: &str) {
        object::poison(cause);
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
        // SAFETY: the context is alive, and the new buffer is ours.
        let pattern = unsafe {
            let created = memory::create_buffer(
                self.context.raw(),
                memory::CL_MEM_READ_WRITE,
                PATTERN_BYTES,
                ptr::null_mut(),
            );
            Object::new(check("clCreateBuffer", created)?, memory::release_mem_object)
        };
        let queue = create_queue(&self.context, self.id)?;
        Ok(Stream(self.streams.add(Arc::new(CommandQueue { queue, pattern: pattern.into() }))))
    }

    fn create_event(&self, is_timed: bool) -> Result<Event> {
        healthy()?;
        Ok(Event(self.events.add(Arc::new(Marker { is_timed, latest: Mutex::default() }))))
    }

    fn record(&self, stream: Stream, event: Event) -> Result<()> {
        let (stream, marker) = (self.stream(stream)?, self.marker(event)?);
        // SAFETY: the queue is alive, and the new event is ours.
        let latest = unsafe {
            let status = queue::enqueue_marker_with_wait_list(stream.queue.raw(), 0, ptr::null());
            Object::event(check("clEnqueueMarker", status)?)
        };
        *marker.latest.lock() = Some(latest);
        // Until a flush, a runtime need not start the commands, nor let other queues wait for them.
        check("clFlush", queue::flush(stream.queue.raw()))
    }

    fn wait(&self, stream: Stream, event: Event) -> Result<()> {
        let (stream, marker) = (self.stream(stream)?, self.marker(event)?);
        let Some(latest) = &*marker.latest.lock() else { return Ok(()) };
        // SAFETY: the list is one event, which the lock keeps alive.
        unsafe {
            enqueued(
                "clEnqueueBarrier",
                queue::enqueue_barrier_with_wait_list(stream.queue.raw(), 1, &latest.raw()),
            )
        }
    }

    fn is_done(&self, event: Event) -> Result<bool> {
        let marker = self.marker(event)?;
        let Some(latest) = &*marker.latest.lock() else { return Ok(true) };
        match event::get_event_info(latest.raw(), event::CL_EVENT_COMMAND_EXECUTION_STATUS)
            .map(i32::from)
        {
            Ok(progress @ 0..) => Ok(progress == event::CL_COMPLETE),
            Ok(failure) | Err(failure) => {
                object::poison(&format!("an OpenCL command ended with {}", describe(failure)));
                healthy().map(|()| false)
            }
        }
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
        // SAFETY: OpenCL copies the value, and the caller vouches for the range until the fill ends.
        unsafe {
            if !self.allocations.is_on_device(to.0) {
                return stream.fill_host(to.0, &value, bytes);
            }
            // A wide pattern is faster, and must divide both the address and the length.
            let (pattern, width) =
                ([value; 16], 1 << (to.0 as usize | bytes | 16).trailing_zeros());
            let (raw, pattern) = (stream.queue.raw(), pattern.as_ptr().cast());
            let status = queue::enqueue_svm_mem_fill(
                raw,
                pointer(to.0),
                pattern,
                width,
                bytes,
                0,
                ptr::null(),
            );
            enqueued("clEnqueueSVMMemFill", status)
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
