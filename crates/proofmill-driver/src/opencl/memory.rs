//! Device memory and pinned memory, with addresses that can be offset.
//!
//! A buffer object has no address, so device memory is coarse-grained shared virtual memory (SVM), which the
//! host never maps. Pinned memory is a buffer that the runtime allocates on the host, and that stays mapped.

use std::{
    collections::BTreeMap,
    ffi::c_void,
    mem,
    ptr::{self, NonNull},
};

use cl3::{command_queue as queue, memory, types::CL_BLOCKING};
use parking_lot::{Mutex, RwLock};

use super::{
    listing::Id,
    object::{Object, Status, check, check_allocation},
};
use crate::{DevicePtr, Error, Result, handles::foreign_handle};

/// Runtimes need only align to 128 bytes, so each allocation has this much to spare. That also keeps the
/// address just past its end, which an empty range may have, within the allocation.
pub(super) const ALIGNMENT: usize = 256;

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
    buffer: Object,
}

/// A context's allocations, by their aligned addresses.
pub(super) struct Allocations {
    /// For the commands that allocating takes, which must not wait behind any stream's.
    queue: Object,
    max_bytes: usize,
    create_buffer_nv: Option<CreateBufferNv>,
    device: RwLock<BTreeMap<u64, DeviceBlock>>,
    pinned: RwLock<BTreeMap<u64, PinnedBlock>>,
}

impl Allocations {
    pub fn new(queue: Object, id: Id, max_bytes: usize) -> Self {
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

    pub fn allocate(&self, context: &Object, bytes: usize) -> Result<DevicePtr> {
        let (size, _addresses) = (self.padded(bytes)?, ADDRESSES.lock());
        // SAFETY: the context is alive.
        let base = unsafe { memory::svm_alloc(context.raw(), memory::CL_MEM_READ_WRITE, size, 0) };
        let base = base.map_err(|_| Error::OutOfMemory { bytes })?;
        // A runtime may find the memory only on first use, and a lack of it must show now.
        // SAFETY: the byte is in the new allocation, which is freed only once its fill has failed or ended.
        unsafe {
            let touched = queue::enqueue_svm_mem_fill(
                self.queue.raw(),
                base,
                c"".as_ptr().cast(),
                1,
                1,
                0,
                ptr::null(),
            )
            .map(|event| Object::event(event))
            .and_then(|_| queue::finish(self.queue.raw()));
            check_allocation("clEnqueueSVMMemFill", touched, bytes)
                .inspect_err(|_| _ = memory::svm_free(context.raw(), base))?;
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
        check("clSVMFree", unsafe { memory::svm_free(context.raw(), pointer(block.base)) })
    }

    fn create_on_host(&self, context: &Object, size: usize) -> Status<*mut c_void> {
        const LOCATION_HOST: u64 = 1;
        let (flags, mut status) = (memory::CL_MEM_READ_WRITE, 0);
        // SAFETY: the context is alive, and is of the platform that the extension came from.
        unsafe {
            let Some(create) = self.create_buffer_nv else {
                return memory::create_buffer(
                    context.raw(),
                    flags | memory::CL_MEM_ALLOC_HOST_PTR,
                    size,
                    ptr::null_mut(),
                );
            };
            let buffer =
                create(context.raw(), flags, LOCATION_HOST, size, ptr::null_mut(), &mut status);
            if status == 0 { Ok(buffer) } else { Err(status) }
        }
    }

    pub fn allocate_pinned(&self, context: &Object, bytes: usize) -> Result<NonNull<u8>> {
        let _addresses = ADDRESSES.lock();
        let (size, mut base) = (self.padded(bytes)?, ptr::null_mut());
        // SAFETY: the context is alive, the whole buffer is mapped, and the new objects are ours.
        let buffer = unsafe {
            let created = self.create_on_host(context, size);
            let buffer = Object::new(
                check_allocation("clCreateBuffer", created, bytes)?,
                memory::release_mem_object,
            );
            let flags = memory::CL_MAP_WRITE_INVALIDATE_REGION;
            let mapped = queue::enqueue_map_buffer(
                self.queue.raw(),
                buffer.raw(),
                CL_BLOCKING,
                flags,
                0,
                size,
                &mut base,
                0,
                ptr::null(),
            );
            Object::event(check_allocation("clEnqueueMapBuffer", mapped, bytes)?);
            buffer
        };
        self.pinned.write().insert(aligned(base), PinnedBlock { base: base.addr() as u64, buffer });
        NonNull::new(pointer(aligned(base)).cast()).ok_or(Error::OutOfMemory { bytes })
    }

    /// # Safety
    /// Nothing uses the allocation.
    pub unsafe fn free_pinned(&self, ptr: NonNull<u8>) -> Result<()> {
        let (address, _addresses) = (ptr.addr().get() as u64, ADDRESSES.lock());
        let PinnedBlock { base, buffer } =
            self.pinned.write().remove(&address).ok_or_else(foreign_handle)?;
        // SAFETY: that is the buffer's mapping, which the caller vouches is unused, and the event is ours.
        unsafe {
            let unmapped = queue::enqueue_unmap_mem_object(
                self.queue.raw(),
                buffer.raw(),
                pointer(base),
                0,
                ptr::null(),
            );
            Object::event(check("clEnqueueUnmapMemObject", unmapped)?);
        }
        check("clFinish", queue::finish(self.queue.raw()))
    }
}
