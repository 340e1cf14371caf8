//! Building modules, and launching their kernels.

use std::{
    collections::{HashMap, hash_map::Entry},
    ffi::{CStr, CString},
    ptr,
    sync::Arc,
};

use opencl_sys::{CL_INVALID_KERNEL_NAME, CL_PROGRAM_BUILD_LOG};
use parking_lot::Mutex;

use super::{
    command::enqueue,
    listing::Id,
    loader::{self, call, create},
    object::{Kind, Object},
    queue::CommandQueue,
    status::{Failure, Status},
};
use crate::{Argument, Error, ModuleSource, Result, Shape, Target};

/// CUDA's limit, which holds here too so that a launch means the same on every device.
const MAX_THREADS: u32 = 1024;

pub(super) struct LoadedKernel {
    program: Arc<Object>,
    name: CString,
    /// A kernel object holds its arguments until it is enqueued, so that happens under the lock. On NVIDIA's
    /// runtime, a parameter that has had an address can't become null again. So there is an object for each
    /// list of the positions that are null.
    objects: Mutex<HashMap<Vec<usize>, Object>>,
}

fn create_kernel(program: &Object, name: &CStr) -> Status<Object> {
    // SAFETY: the program is alive, the name is terminated, and the new kernel is ours.
    unsafe { Ok(Object::new(create!(clCreateKernel(program.raw(), name.as_ptr()))?, Kind::Kernel)) }
}

fn build_log(program: &Object, device: Id) -> String {
    let (program, device) = (program.raw(), device.raw());
    // SAFETY: the program is this device's, and the pointers are null or have the room that is stated.
    let log = loader::property(|room, out, size| unsafe {
        call!(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, room, out, size))
    });
    loader::text(&log.unwrap_or_default())
}

/// Has the runtime compile a module's code for its device, and returns `source.kernels`.
pub(super) fn build(
    context: &Object,
    device: Id,
    target: Target,
    source: &ModuleSource,
    code: &[u8],
) -> Result<Vec<LoadedKernel>> {
    let (context, devices) = (context.raw(), &device.raw());
    let (mut start, len) = (code.as_ptr(), code.len());
    // SAFETY: the context is alive and has this device, each list has one entry, OpenCL copies the code, and the
    // new program is ours.
    let program = unsafe {
        let raw = if target == Target::Spirv {
            create!(clCreateProgramWithIL(context, start.cast(), len))
        } else {
            create!(clCreateProgramWithBinary(
                context,
                1,
                devices,
                &len,
                &mut start,
                ptr::null_mut()
            ))
        };
        Arc::new(Object::new(raw?, Kind::Program))
    };
    // SAFETY: the program is this device's, and the options are terminated. With no callback, the call waits.
    let built = unsafe {
        call!(clBuildProgram(program.raw(), 1, devices, c"".as_ptr(), None, ptr::null_mut()))
    };
    if let Err(failure) = built {
        let log = build_log(&program, device);
        return Err(source.rejected(format!("{log}\nthe OpenCL runtime reported {failure}")));
    }
    let load = |&name: &&str| {
        let missing = || source.rejected(format!("it has no extern \"C\" kernel `{name}`"));
        let name = CString::new(name).map_err(|_| missing())?;
        let object = match create_kernel(&program, &name) {
            Err(Failure { status: CL_INVALID_KERNEL_NAME, .. }) => return Err(missing()),
            created => created?,
        };
        let objects = Mutex::new([(Vec::new(), object)].into());
        Ok(LoadedKernel { program: program.clone(), name, objects })
    };
    source.kernels.iter().map(load).collect()
}

impl LoadedKernel {
    /// # Safety
    /// As for [`Device::launch`](crate::Device::launch), and the queue is of the kernel's context.
    pub unsafe fn launch(
        &self,
        queue: &CommandQueue,
        shape: Shape,
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        let Shape { blocks, threads } = shape;
        if blocks == 0 || !(1..=MAX_THREADS).contains(&threads) {
            let cause = format!("a kernel can't run as {blocks} blocks of {threads} threads");
            return Err(Error::Call { call: "clEnqueueNDRangeKernel", cause });
        }
        let nulls =
            (0..arguments.len()).filter(|&index| arguments[index] == Argument::Pointer(&[0; 8]));
        let mut objects = self.objects.lock();
        let locked = match objects.entry(nulls.collect()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(create_kernel(&self.program, &self.name)?),
        };
        for (index, argument) in (0..).zip(arguments) {
            let (raw, bytes) = (locked.raw(), argument.bytes());
            // SAFETY: the lock is held, and the caller vouches for the argument, whose bytes OpenCL copies.
            unsafe {
                match *argument {
                    // NVIDIA's runtime takes a null pointer only as a null buffer.
                    Argument::Pointer([0, 0, 0, 0, 0, 0, 0, 0]) => {
                        call!(clSetKernelArg(raw, index, bytes.len(), ptr::null()))
                    }
                    Argument::Pointer(address) => {
                        let address = ptr::with_exposed_provenance(usize::from_ne_bytes(*address));
                        call!(clSetKernelArgSVMPointer(raw, index, address))
                    }
                    Argument::Bytes(_) => {
                        call!(clSetKernelArg(raw, index, bytes.len(), bytes.as_ptr().cast()))
                    }
                }
            }?;
        }
        let (raw, all, each) = (locked.raw(), blocks as usize * threads as usize, threads as usize);
        // SAFETY: the sizes are locals, and the caller vouches for the launch.
        queue.track(unsafe {
            enqueue!(clEnqueueNDRangeKernel(queue.raw(), raw, 1, ptr::null(), &all, &each))
        }?);
        Ok(())
    }
}
