//! CUDA has all of the optional traits.

use std::ptr::{self, NonNull};

use cudarc::driver::sys::{self, CUgraph, CUgraphExec};

use super::{
    context::{Context, argument_pointers},
    entry::{Status, status_of},
    mapping,
    status::{self, call, check_allocation},
};
use crate::{
    DevicePtr, Error, Graph, GraphStep, Graphs, ManagedMemory, Peers, Pinning, Result, Stream,
    VirtualMemory,
};

impl Context {
    /// Fills an empty graph with a chain of launches, and makes it ready to run.
    ///
    /// # Safety
    /// The context is current, and each step's arguments match its kernel's parameters.
    unsafe fn instantiate(&self, graph: CUgraph, steps: &[GraphStep<'_>]) -> Result<CUgraphExec> {
        let mut last = ptr::null_mut();
        for (index, GraphStep { kernel, shape, arguments }) in steps.iter().enumerate() {
            let mut pointers = argument_pointers(arguments);
            let (func, shared) = self.kernels.get(kernel.0)?;
            let parameters = sys::CUDA_KERNEL_NODE_PARAMS {
                func,
                gridDimX: shape.blocks,
                gridDimY: 1,
                gridDimZ: 1,
                blockDimX: shape.threads,
                blockDimY: 1,
                blockDimZ: 1,
                sharedMemBytes: shared,
                kernelParams: pointers.as_mut_ptr(),
                extra: ptr::null_mut(),
                kern: ptr::null_mut(),
                ctx: ptr::null_mut(),
            };
            let previous = last;
            let (after, count) =
                if index == 0 { (ptr::null(), 0) } else { (&raw const previous, 1) };
            // SAFETY: the pointers are to locals, and the driver copies the arguments.
            unsafe { call!(cuGraphAddKernelNode_v2(&mut last, graph, after, count, &parameters)) }?;
        }
        let mut ready = ptr::null_mut();
        // SAFETY: the pointer is to a local, and the graph is alive.
        unsafe { call!(cuGraphInstantiateWithFlags(&mut ready, graph, 0)) }?;
        Ok(ready)
    }
}

// SAFETY: each method is the driver's call of that meaning.
unsafe impl Graphs for Context {
    unsafe fn create_graph(&self, steps: &[GraphStep<'_>]) -> Result<Graph> {
        let _current = self.enter()?;
        let mut graph = ptr::null_mut();
        // SAFETY: the pointer is to a local, the caller vouches for the steps, and the instance
        // doesn't need the graph that it was made from.
        let ready = unsafe {
            call!(cuGraphCreate(&mut graph, 0))?;
            let ready = self.instantiate(graph, steps);
            status_of!(cuGraphDestroy(graph));
            ready?
        };
        Ok(Graph(self.graphs.lock().add(ready)))
    }

    unsafe fn launch_graph(&self, stream: Stream, graph: Graph) -> Result<()> {
        let ((_current, stream), graphs) = (self.enter_stream(stream)?, self.graphs.lock());
        let graph = *graphs.get(graph.0)?;
        // SAFETY: the lock keeps the graph alive, and the caller vouches for its launches.
        unsafe { call!(cuGraphLaunch(graph, stream)) }
    }

    fn destroy_graph(&self, graph: Graph) -> Result<()> {
        let _current = self.enter()?;
        let graph = self.graphs.lock().remove(graph.0)?;
        // SAFETY: no handle reaches the graph now. The driver frees it once its launches end.
        unsafe { call!(cuGraphExecDestroy(graph)) }
    }
}

// SAFETY: each method is the driver's call of that meaning.
unsafe impl VirtualMemory for Context {
    fn is_detachable(&self, ptr: DevicePtr) -> bool {
        mapping::contains(ptr.0)
    }

    unsafe fn detach(&self, ptr: DevicePtr) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the caller vouches that the allocation is unused.
        unsafe { mapping::detach(ptr.0) }
    }

    fn attach(&self, ptr: DevicePtr) -> Result<()> {
        self.enter().and_then(|_current| mapping::attach(ptr.0))
    }
}

// SAFETY: each method is the driver's call of that meaning.
unsafe impl ManagedMemory for Context {
    fn allocate_managed(&self, bytes: usize) -> Result<DevicePtr> {
        let _current = self.enter()?;
        let (mut is_concurrent, attribute) =
            (0, sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuDeviceGetAttribute(&mut is_concurrent, attribute, self.device)) }?;
        if is_concurrent == 0 {
            return Err(Error::Unusable(format!(
                "GPU {} doesn't let the host use managed memory while any kernel runs; use pinned memory",
                self.info.ordinal
            )));
        }
        let (mut address, flags) = (0, sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32);
        // SAFETY: the pointer is to a local.
        let status = unsafe { status_of!(cuMemAllocManaged(&mut address, bytes, flags)) };
        check_allocation("cuMemAllocManaged", status, bytes)?;
        Ok(DevicePtr(address))
    }
}

// SAFETY: each method is the driver's call of that meaning.
unsafe impl Pinning for Context {
    unsafe fn pin(&self, ptr: NonNull<u8>, bytes: usize) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the caller vouches for the range.
        unsafe { call!(cuMemHostRegister_v2(ptr.as_ptr().cast(), bytes, 0)) }
    }

    unsafe fn unpin(&self, ptr: NonNull<u8>) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the caller vouches that the range is pinned and unused.
        unsafe { call!(cuMemHostUnregister(ptr.as_ptr().cast())) }
    }
}

// SAFETY: each method is the driver's call of that meaning.
unsafe impl Peers for Context {
    fn enable_peer_access(&self, ordinal: usize) -> Result<bool> {
        let _current = self.enter()?;
        if ordinal == self.info.ordinal {
            return Ok(true);
        }
        let (mut peer, mut connected, mut context) = (0, 0, ptr::null_mut());
        // SAFETY: the pointers are to locals, and the peer's context is retained while it is used.
        unsafe {
            call!(cuDeviceGet(&mut peer, ordinal.try_into().unwrap_or(i32::MAX)))?;
            call!(cuDeviceCanAccessPeer(&mut connected, self.device, peer))?;
            if connected == 0 {
                return Ok(false);
            }
            call!(cuDevicePrimaryCtxRetain(&mut context, peer))?;
            let enabled = status_of!(cuCtxEnablePeerAccess(context, 0));
            call!(cuDevicePrimaryCtxRelease_v2(peer))?;
            match enabled {
                Status::PEER_ACCESS_ALREADY_ENABLED => {}
                Status::TOO_MANY_PEERS => return Ok(false),
                other => status::check("cuCtxEnablePeerAccess", other)?,
            }
        }
        mapping::grant_peer_access(peer, self.device).map(|()| true)
    }
}
