//! Building modules, and launching their kernels.

use std::{
    collections::{HashMap, hash_map::Entry},
    ffi::{CStr, CString},
    ptr,
    sync::Arc,
};

use cl3::{
    command_queue::enqueue_nd_range_kernel, error_codes::CL_INVALID_KERNEL_NAME, kernel, program,
};
use parking_lot::Mutex;

use super::{
    listing::Id,
    object::{Object, Status, check, describe},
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
    // SAFETY: the new kernel is ours.
    kernel::create_kernel(program.raw(), name)
        .map(|raw| unsafe { Object::new(raw, kernel::release_kernel) })
}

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
        Arc::new(Object::new(raw?, program::release_program))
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
        let name = CString::new(name).map_err(|_| missing())?;
        let object = match create_kernel(&program, &name) {
            Err(CL_INVALID_KERNEL_NAME) => return Err(missing()),
            created => check("clCreateKernel", created)?,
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
        let nulls =
            (0..arguments.len()).filter(|&index| arguments[index] == Argument::Pointer(&[0; 8]));
        let mut objects = self.objects.lock();
        let locked = match objects.entry(nulls.collect()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(check("clCreateKernel", create_kernel(&self.program, &self.name))?)
            }
        };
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
