//! An open GPU.

use std::{
    ffi::{CString, c_void},
    ptr::{self, NonNull},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use cudarc::driver::sys::{
    self, CUcontext, CUdevice, CUevent, CUevent_flags, CUfunction, CUfunction_attribute,
    CUgraphExec, CUmodule, CUstream, CUstream_flags,
};
use parking_lot::Mutex;

use super::{
    current::Current,
    entry::{Status, status_of},
    mapping,
    status::{self, call, check_allocation, check_query},
};
use crate::{
    Argument, Compiler, Device, DeviceInfo, DevicePtr, Error, Event, Graphs, Kernel, ManagedMemory,
    MemoryInfo, ModuleSource, Peers, Pinning, Result, Shape, Stream, Version, VirtualMemory,
    handles::{Handles, Transient},
};

/// How long closing a device waits for its streams before it considers them hung.
const CLOSE_DEADLINE: Duration = Duration::from_secs(2);

/// A reference to a device's primary context, and what has been created through it.
pub(super) struct Context {
    pub(super) device: CUdevice,
    context: CUcontext,
    pub(super) info: DeviceInfo,
    compiler: Arc<Compiler>,
    driver: Version,
    streams: Handles<CUstream>,
    events: Handles<CUevent>,
    modules: Handles<CUmodule>,
    /// Each with the bytes of its dynamic shared memory.
    pub(super) kernels: Handles<(CUfunction, u32)>,
    pub(super) graphs: Mutex<Transient<CUgraphExec>>,
}

// SAFETY: the pointers are the driver's opaque handles, which any thread may use.
unsafe impl Send for Context {}
// SAFETY: the driver's functions are thread-safe, and handles are destroyed only in `drop`.
unsafe impl Sync for Context {}

impl Context {
    pub fn open(
        device: CUdevice,
        info: DeviceInfo,
        compiler: Arc<Compiler>,
        driver: Version,
    ) -> Result<Self> {
        status::healthy()?;
        let mut context = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut context, device)) }.map_err(|error| {
            match error {
                Error::Call { cause, .. } => Error::Unusable(format!(
                    "GPU {} ({}) can't be opened: {cause}; `nvidia-smi` shows whether another \
                     process holds it or its memory",
                    info.ordinal, info.name
                )),
                other => other,
            }
        })?;
        Ok(Self {
            device,
            context,
            info,
            compiler,
            driver,
            streams: Handles::default(),
            events: Handles::default(),
            modules: Handles::default(),
            kernels: Handles::default(),
            graphs: Mutex::default(),
        })
    }

    pub(super) fn enter(&self) -> Result<Current> {
        // SAFETY: the context is retained until `self` is dropped, and no guard outlives its method.
        unsafe { Current::enter(self.context) }
    }

    /// Makes the context current, and looks up a stream.
    pub(super) fn enter_stream(&self, stream: Stream) -> Result<(Current, CUstream)> {
        Ok((self.enter()?, self.streams.get(stream.0)?))
    }

    /// Whether every stream becomes idle within [`CLOSE_DEADLINE`].
    fn becomes_idle(&self) -> Result<bool> {
        let _current = self.enter()?;
        let deadline = Instant::now() + CLOSE_DEADLINE;
        for stream in self.streams.all() {
            // SAFETY: the stream is alive.
            while !check_query("cuStreamQuery", unsafe { status_of!(cuStreamQuery(stream)) })? {
                if Instant::now() > deadline {
                    return Ok(false);
                }
                thread::sleep(Duration::from_millis(1));
            }
        }
        Ok(true)
    }
}

pub(super) fn argument_pointers(arguments: &[Argument<'_>]) -> Vec<*mut c_void> {
    arguments.iter().map(|argument| argument.bytes().as_ptr().cast_mut().cast()).collect()
}

impl Drop for Context {
    fn drop(&mut self) {
        // Unloading a module and releasing a context wait for running kernels. A hung or poisoned
        // context is therefore left for the end of the process to clear.
        let (Ok(true), Ok(current)) = (self.becomes_idle(), self.enter()) else { return };
        // SAFETY: nothing runs or can be submitted any more, and each handle is destroyed once,
        // before the context is released. Failures are ignored, as there is nothing left to try.
        unsafe {
            for graph in self.graphs.lock().drain() {
                status_of!(cuGraphExecDestroy(graph));
            }
            for event in self.events.all() {
                status_of!(cuEventDestroy_v2(event));
            }
            for stream in self.streams.all() {
                status_of!(cuStreamDestroy_v2(stream));
            }
            for module in self.modules.all() {
                status_of!(cuModuleUnload(module));
            }
            drop(current);
            status_of!(cuDevicePrimaryCtxRelease_v2(self.device));
        }
    }
}

// SAFETY: each method is the driver's call of that meaning.
unsafe impl Device for Context {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn poison(&self, cause: &str) {
        status::poison(cause);
    }

    fn memory(&self) -> Result<MemoryInfo> {
        let _current = self.enter()?;
        let (mut free_bytes, mut total_bytes) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(cuMemGetInfo_v2(&mut free_bytes, &mut total_bytes)) }?;
        Ok(MemoryInfo { free_bytes, total_bytes, counts_others: true })
    }

    fn allocate(&self, bytes: usize) -> Result<DevicePtr> {
        let _current = self.enter()?;
        if let Some(address) = mapping::allocate(self.device, bytes)? {
            return Ok(DevicePtr(address));
        }
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        let status = unsafe { status_of!(cuMemAlloc_v2(&mut address, bytes)) };
        check_allocation("cuMemAlloc", status, bytes)?;
        Ok(DevicePtr(address))
    }

    unsafe fn free(&self, ptr: DevicePtr) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the caller vouches that the allocation is alive and unused.
        unsafe { mapping::free(ptr.0).unwrap_or_else(|| call!(cuMemFree_v2(ptr.0))) }
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<NonNull<u8>> {
        let _current = self.enter()?;
        let mut address = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        let status = unsafe {
            status_of!(cuMemHostAlloc(&mut address, bytes, sys::CU_MEMHOSTALLOC_PORTABLE))
        };
        check_allocation("cuMemHostAlloc", status, bytes)?;
        NonNull::new(address.cast()).ok_or(Error::OutOfMemory { bytes })
    }

    unsafe fn free_pinned(&self, ptr: NonNull<u8>) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the caller vouches that the allocation is alive and unused.
        unsafe { call!(cuMemFreeHost(ptr.as_ptr().cast())) }
    }

    fn create_stream(&self) -> Result<Stream> {
        let _current = self.enter()?;
        let mut stream = ptr::null_mut();
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuStreamCreate(&mut stream, flags)) }?;
        Ok(Stream(self.streams.add(stream)))
    }

    fn create_event(&self, timed: bool) -> Result<Event> {
        let _current = self.enter()?;
        let mut event = ptr::null_mut();
        let flags = match timed {
            true => CUevent_flags::CU_EVENT_DEFAULT,
            false => CUevent_flags::CU_EVENT_DISABLE_TIMING,
        };
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuEventCreate(&mut event, flags as u32)) }?;
        Ok(Event(self.events.add(event)))
    }

    fn record(&self, stream: Stream, event: Event) -> Result<()> {
        let ((_current, stream), event) = (self.enter_stream(stream)?, self.events.get(event.0)?);
        // SAFETY: both handles live as long as `self`.
        unsafe { call!(cuEventRecord(event, stream)) }
    }

    fn wait(&self, stream: Stream, event: Event) -> Result<()> {
        let ((_current, stream), event) = (self.enter_stream(stream)?, self.events.get(event.0)?);
        // SAFETY: both handles live as long as `self`.
        unsafe { call!(cuStreamWaitEvent(stream, event, 0)) }
    }

    fn is_done(&self, event: Event) -> Result<bool> {
        let _current = self.enter()?;
        let event = self.events.get(event.0)?;
        // SAFETY: the event lives as long as `self`.
        check_query("cuEventQuery", unsafe { status_of!(cuEventQuery(event)) })
    }

    fn elapsed(&self, start: Event, end: Event) -> Result<Duration> {
        let _current = self.enter()?;
        let (start, end) = (self.events.get(start.0)?, self.events.get(end.0)?);
        let mut milliseconds = 0.0;
        // SAFETY: the pointer is to a local, and the events live as long as `self`.
        unsafe { call!(cuEventElapsedTime(&mut milliseconds, start, end)) }?;
        // Events on different streams can finish in either order; a negative time becomes zero.
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    unsafe fn upload(
        &self,
        stream: Stream,
        to: DevicePtr,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        let (_current, stream) = self.enter_stream(stream)?;
        // SAFETY: the caller vouches for both ranges until the copy ends.
        unsafe { call!(cuMemcpyHtoDAsync_v2(to.0, from.cast(), bytes, stream)) }
    }

    unsafe fn download(
        &self,
        stream: Stream,
        to: *mut u8,
        from: DevicePtr,
        bytes: usize,
    ) -> Result<()> {
        let (_current, stream) = self.enter_stream(stream)?;
        // SAFETY: the caller vouches for both ranges until the copy ends.
        unsafe { call!(cuMemcpyDtoHAsync_v2(to.cast(), from.0, bytes, stream)) }
    }

    unsafe fn copy(
        &self,
        stream: Stream,
        to: DevicePtr,
        from: DevicePtr,
        bytes: usize,
    ) -> Result<()> {
        let (_current, stream) = self.enter_stream(stream)?;
        // SAFETY: the caller vouches for both ranges until the copy ends.
        unsafe { call!(cuMemcpyDtoDAsync_v2(to.0, from.0, bytes, stream)) }
    }

    unsafe fn fill(&self, stream: Stream, to: DevicePtr, value: u8, bytes: usize) -> Result<()> {
        let (_current, stream) = self.enter_stream(stream)?;
        // SAFETY: the caller vouches for the range until the fill ends.
        unsafe { call!(cuMemsetD8Async(to.0, value, bytes, stream)) }
    }

    fn load(&self, source: &ModuleSource) -> Result<Vec<Kernel>> {
        status::healthy()?;
        let cubin = self.compiler.runnable(source, self.info.arch, Some(self.driver))?;
        let _current = self.enter()?;
        let mut module = ptr::null_mut();
        // SAFETY: the image is a whole cubin, which the driver copies.
        let status =
            unsafe { status_of!(cuModuleLoadData(&mut module, cubin.bytes.as_ptr().cast())) };
        check_allocation("cuModuleLoadData", status, cubin.bytes.len())?;
        self.modules.add(module);

        let kernel = |&name: &&str| {
            let missing = || source.rejected(format!("it has no extern \"C\" kernel `{name}`"));
            let shared = source.shared_bytes.iter().find(|(kernel, _)| *kernel == name);
            let name = CString::new(name).map_err(|_| missing())?;
            let mut function = ptr::null_mut();
            // SAFETY: the pointer is to a local, the module is loaded and the name is terminated.
            match unsafe { status_of!(cuModuleGetFunction(&mut function, module, name.as_ptr())) } {
                Status::NOT_FOUND => return Err(missing()),
                status => check_allocation("cuModuleGetFunction", status, cubin.bytes.len())?,
            }
            if let Some(&(_, bytes)) = shared {
                let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                // SAFETY: the function was just found.
                unsafe { call!(cuFuncSetAttribute(function, limit, bytes as i32)) }?;
            }
            Ok(Kernel(self.kernels.add((function, shared.map_or(0, |&(_, bytes)| bytes)))))
        };
        source.kernels.iter().map(kernel).collect()
    }

    fn resident_blocks(&self, kernel: Kernel, threads: u32) -> Result<u32> {
        let _current = self.enter()?;
        let (function, shared) = self.kernels.get(kernel.0)?;
        let (mut blocks, threads, shared) = (0, threads as i32, shared as usize);
        // SAFETY: the pointer is to a local, and the function lives as long as `self`.
        unsafe {
            call!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                function,
                threads,
                shared
            ))
        }?;
        Ok(blocks as u32)
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        kernel: Kernel,
        Shape { blocks, threads }: Shape,
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        let ((_current, stream), (function, shared)) =
            (self.enter_stream(stream)?, self.kernels.get(kernel.0)?);
        let mut pointers = argument_pointers(arguments);
        let (list, extra) = (pointers.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller vouches for the arguments, which the driver only reads, and copies
        // before it returns.
        unsafe {
            call!(cuLaunchKernel(
                function, blocks, 1, 1, threads, 1, 1, shared, stream, list, extra
            ))
        }
    }

    fn graphs(&self) -> Option<&dyn Graphs> {
        Some(self)
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        Some(self)
    }

    fn managed_memory(&self) -> Option<&dyn ManagedMemory> {
        Some(self)
    }

    fn pinning(&self) -> Option<&dyn Pinning> {
        Some(self)
    }

    fn peers(&self) -> Option<&dyn Peers> {
        Some(self)
    }
}
