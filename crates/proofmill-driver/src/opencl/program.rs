//! Building modules, and launching their kernels.

use std::{ffi::CString, ptr};

use cl3::{
    command_queue::enqueue_nd_range_kernel, error_codes::CL_INVALID_KERNEL_NAME, kernel, program,
};
use parking_lot::Mutex;

use super::{
    listing::Id,
    object::{Object, check, describe},
};
use crate::{Argument, Error, ModuleSource, Result, Shape, Target};

/// CUDA's limit, which holds here too so that a launch means the same on every device.
const MAX_THREADS: u32 = 1024;

/// A kernel holds its arguments from when they are set until it is enqueued, so both happen under a lock.
pub(super) struct LoadedKernel(Mutex<Object>);

/// Has the runtime compile a module's code for its device, and returns `source.kernels`.
pub(super) fn build(
    context: &Object,
    device: Id,
    target: Target,
    source: &ModuleSource,
    code: &[u8],
) -> Result<Vec<LoadedKernel>> {
    let devices = [device.raw()];
    // SAFETY: the context is alive and has this device, and the new program is ours.
    let program = unsafe {
        let raw = match target {
            Target::Spirv => {
                check("clCreateProgramWithIL", program::create_program_with_il(context.raw(), code))
            }
            _ => check(
                "clCreateProgramWithBinary",
                program::create_program_with_binary(context.raw(), &devices, &[code]),
            ),
        };
        Object::new(raw?, program::release_program)
    };
    if let Err(status) = program::build_program(program.raw(), &devices, c"", None, ptr::null_mut())
    {
        let log = program::get_program_build_info(
            program.raw(),
            device.raw(),
            program::CL_PROGRAM_BUILD_LOG,
        );
        let log = log.map(String::from).unwrap_or_default();
        return Err(
            source.rejected(format!("{log}\nthe OpenCL runtime reported {}", describe(status)))
        );
    }
    let load = |&name: &&str| {
        let missing = || source.rejected(format!("it has no extern \"C\" kernel `{name}`"));
        let raw =
            match kernel::create_kernel(program.raw(), &CString::new(name).map_err(|_| missing())?)
            {
                Err(CL_INVALID_KERNEL_NAME) => return Err(missing()),
                created => check("clCreateKernel", created)?,
            };
        // SAFETY: the new kernel is ours.
        Ok(LoadedKernel(Mutex::new(unsafe { Object::new(raw, kernel::release_kernel) })))
    };
    source.kernels.iter().map(load).collect()
}

impl LoadedKernel {
    /// # Safety
    /// As for [`Device::launch`](crate::Device::launch), and the queue is of the kernel's context.
    pub unsafe fn launch(
        &self,
        queue: &Object,
        shape: Shape,
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        const CALL: &str = "clEnqueueNDRangeKernel";
        let Shape { blocks, threads } = shape;
        if blocks == 0 || !(1..=MAX_THREADS).contains(&threads) {
            let cause = format!("a kernel can't run as {blocks} blocks of {threads} threads");
            return Err(Error::Call { call: CALL, cause });
        }
        let locked = self.0.lock();
        for (index, argument) in (0..).zip(arguments) {
            let (raw, bytes) = (locked.raw(), argument.bytes());
            // SAFETY: the caller vouches for the argument, whose bytes OpenCL copies.
            let set = unsafe {
                match *argument {
                    // NVIDIA's runtime takes a null pointer only as a null buffer.
                    Argument::Pointer(address) if *address != [0; 8] => {
                        let address = ptr::with_exposed_provenance(usize::from_ne_bytes(*address));
                        kernel::set_kernel_arg_svm_pointer(raw, index, address)
                    }
                    Argument::Pointer(_) => {
                        kernel::set_kernel_arg(raw, index, bytes.len(), ptr::null())
                    }
                    Argument::Bytes(_) => {
                        kernel::set_kernel_arg(raw, index, bytes.len(), bytes.as_ptr().cast())
                    }
                }
            };
            check("clSetKernelArg", set)?;
        }
        let (all, each) = (blocks as usize * threads as usize, threads as usize);
        // SAFETY: the sizes are locals, the caller vouches for the launch, and the event is ours.
        unsafe {
            let launched = enqueue_nd_range_kernel(
                queue.raw(),
                locked.raw(),
                1,
                ptr::null(),
                &all,
                &each,
                0,
                ptr::null(),
            );
            Object::event(check(CALL, launched)?);
        }
        Ok(())
    }
}
