//! Device memory and pinned memory, with addresses that can be offset.
//!
//! A buffer object has no address, so device memory is coarse-grained shared virtual memory (SVM), which the
//! host never maps. Pinned memory is a buffer that the runtime allocates on the host, and that stays mapped.

use std::{
    collections::BTreeMap,
    ffi::c_void,
    mem::{self, ManuallyDrop},
    ptr::{self, NonNull},
    thread,
    time::{Duration, Instant},
};

use opencl_sys::{
    CL_MAP_WRITE_INVALIDATE_REGION, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, CL_NON_BLOCKING,
};
use parking_lot::{Mutex, RwLock};

use super::{
    ALIGNMENT,
    command::{Command, enqueue},
    listing::Id,
    loader::{create, function},
    object::{Kind, Object},
    queue::CommandQueue,
    status::{self, Status, check_allocation},
};
use crate::{DevicePtr, Error, Result, handles::foreign_handle};

/// How long allocating or freeing waits for its command. That may run only after every stream's, and a runtime
/// for CPUs takes minutes to compile a kernel.
const HANG_DEADLINE: Duration = Duration::from_secs(20 * 60);
const POLL_INTERVAL: Duration = Duration::from_micros(20);

/// Held while any context allocates or frees. NVIDIA's runtime forgets an allocation that one context makes
/// at an address that another is still freeing, and crashes when it is used.
static ADDRESSES: Mutex<()> = Mutex::new(());

pub(super) fn pointer(address: u64) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address as usize)
}

fn aligned(base: *mut c_void) -> u64 {
    base.expose_provenance().next_multiple_of(ALIGNMENT) as u64
}

/// From the extension `cl_nv_create_buffer`. Without it, NVIDIA's runtime gives a pinned buffer as much device
/// memory again, so spilling to one would free nothing.
type CreateBufferNv =
    unsafe extern "C" fn(*mut c_void, u64, u64, usize, *mut c_void, *mut i32) -> *mut c_void;

struct DeviceBlock {
    base: u64,
    bytes: usize,
}

struct PinnedBlock {
    base: u64,
    /// Released only when the block is freed, and not with the device. Copies name the block by its address, so
    /// OpenCL wouldn't keep the buffer for one that is unfinished.
    buffer: ManuallyDrop<Object>,
}

/// A context's allocations, by their aligned addresses.
pub(super) struct Allocations {
    /// For the commands that allocating takes, which must not wait behind any stream's.
    queue: CommandQueue,
    max_bytes: usize,
    create_buffer_nv: Option<CreateBufferNv>,
    device: RwLock<BTreeMap<u64, DeviceBlock>>,
    pinned: RwLock<BTreeMap<u64, PinnedBlock>>,
}

impl Allocations {
    pub fn new(queue: CommandQueue, id: Id, max_bytes: usize) -> Self {
        let address = id.extension_function("cl_nv_create_buffer", c"clCreateBufferNV");
        // SAFETY: the extension gives the function this type, and null is `None`.
        let create_buffer_nv =
            unsafe { mem::transmute::<*mut c_void, Option<CreateBufferNv>>(address) };
        let (device, pinned) = Default::default();
        Self { queue, max_bytes, create_buffer_nv, device, pinned }
    }

    pub fn device_bytes(&self) -> usize {
        self.device.read().values().map(|block| block.bytes).sum()
    }

    pub fn is_on_device(&self, address: u64) -> bool {
        let blocks = self.device.read();
        blocks
            .range(..=address)
            .next_back()
            .is_some_and(|(start, block)| address - start <= block.bytes as u64)
    }

    fn padded(&self, bytes: usize) -> Result<usize> {
        if bytes <= self.max_bytes {
            Ok(bytes + ALIGNMENT)
        } else {
            Err(Error::OutOfMemory { bytes })
        }
    }

    /// Waits for a command that has just been enqueued on this queue. It polls, so that it can have a deadline.
    ///
    /// The inner error is the command's own. After the outer one, the command may still be running.
    fn finish(&self, command: Status<Command>) -> Result<Status<()>> {
        let flushed = command.and_then(|command| self.queue.flush().map(|()| command));
        let started = Instant::now();
        loop {
            match flushed.as_ref().map_err(|&failure| failure).and_then(Command::is_done) {
                Ok(false) => status::healthy()?,
                ended => return Ok(ended.map(drop)),
            }
            if started.elapsed() > HANG_DEADLINE {
                return Err(status::poison(
                    "the OpenCL device hung while memory was allocated or freed",
                ));
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    pub fn allocate(&self, context: &Object, bytes: usize) -> Result<DevicePtr> {
        let (size, _addresses) = (self.padded(bytes)?, ADDRESSES.lock());
        // SAFETY: the context is alive.
        let base = unsafe { function!(clSVMAlloc)?(context.raw(), CL_MEM_READ_WRITE, size, 0) };
        if base.is_null() {
            return Err(Error::OutOfMemory { bytes });
        }
        // A runtime may find the memory only on first use, and a lack of it must show now.
        // SAFETY: the byte is in the new allocation, which is freed only if its fill has failed.
        unsafe {
            let fill =
                enqueue!(clEnqueueSVMMemFill(self.queue.raw(), base, c"".as_ptr().cast(), 1, 1));
            if let Err(error) = check_allocation(self.finish(fill)?, bytes) {
                function!(clSVMFree)?(context.raw(), base);
                return Err(error);
            }
        }
        self.device.write().insert(aligned(base), DeviceBlock { base: base.addr() as u64, bytes });
        Ok(DevicePtr(aligned(base)))
    }

    /// # Safety
    /// No unfinished command uses the allocation.
    pub unsafe fn free(&self, context: &Object, ptr: DevicePtr) -> Result<()> {
        let _addresses = ADDRESSES.lock();
        let block = self.device.write().remove(&ptr.0).ok_or_else(foreign_handle)?;
        // SAFETY: it is this context's, and the caller vouches that it is unused.
        unsafe { function!(clSVMFree)?(context.raw(), pointer(block.base)) };
        Ok(())
    }

    fn create_on_host(&self, context: &Object, size: usize) -> Status<Object> {
        const LOCATION_HOST: u64 = 1;
        let (context, flags, null) = (context.raw(), CL_MEM_READ_WRITE, ptr::null_mut());
        // SAFETY: the context is alive and is of the platform that the extension came from, and the new buffer is
        // ours.
        unsafe {
            let raw = match self.create_buffer_nv {
                Some(create) => {
                    let mut status = 0;
                    let raw = create(context, flags, LOCATION_HOST, size, null, &mut status);
                    status::check("clCreateBufferNV", status).map(|()| raw)
                }
                None => create!(clCreateBuffer(context, flags | CL_MEM_ALLOC_HOST_PTR, size, null)),
            };
            Ok(Object::new(raw?, Kind::Buffer))
        }
    }

    pub fn allocate_pinned(&self, context: &Object, bytes: usize) -> Result<NonNull<u8>> {
        let (size, _addresses) = (self.padded(bytes)?, ADDRESSES.lock());
        let buffer = check_allocation(self.create_on_host(context, size), bytes)?;
        let mut event = ptr::null_mut();
        // SAFETY: the range is the whole buffer, and the new event is ours.
        let (base, map) = unsafe {
            let mapped = create!(clEnqueueMapBuffer(
                self.queue.raw(),
                buffer.raw(),
                CL_NON_BLOCKING,
                CL_MAP_WRITE_INVALIDATE_REGION,
                0,
                size,
                0,
                ptr::null(),
                &mut event,
            ));
            (check_allocation(mapped, bytes)?, Command::new("clEnqueueMapBuffer", event))
        };
        check_allocation(self.finish(Ok(map))?, bytes)?;
        let block = PinnedBlock { base: base.addr() as u64, buffer: ManuallyDrop::new(buffer) };
        self.pinned.write().insert(aligned(base), block);
        NonNull::new(pointer(aligned(base)).cast()).ok_or(Error::OutOfMemory { bytes })
    }

    /// # Safety
    /// Nothing uses the allocation.
    pub unsafe fn free_pinned(&self, ptr: NonNull<u8>) -> Result<()> {
        let (address, _addresses) = (ptr.addr().get() as u64, ADDRESSES.lock());
        let block = self.pinned.write().remove(&address).ok_or_else(foreign_handle)?;
        let (base, buffer) = (pointer(block.base), ManuallyDrop::into_inner(block.buffer));
        // SAFETY: that is the buffer's mapping, which the caller vouches is unused.
        let unmap =
            unsafe { enqueue!(clEnqueueUnmapMemObject(self.queue.raw(), buffer.raw(), base)) };
        Ok(self.finish(unmap)??)
    }
}
