//! Finds the devices of all platforms, and what each lacks.

use std::{
    ffi::{CStr, c_void},
    ptr,
};

use opencl_sys::*;
use parking_lot::Mutex;
use proofmill_host::os::keeping_variable;

use super::{
    ALIGNMENT,
    loader::{self, call, function},
    status::{Failure, Status},
};
use crate::{Arch, DeviceInfo, Error, Result, Target, info::format_uuid};

/// What the sort's blocks have.
const MIN_THREADS: u64 = 512;
/// What the transform's blocks have.
const MIN_SHARED_BYTES: u64 = 48 << 10;

const NVIDIA: u64 = 0x10de;

const OTHER_RUNTIME: &str = if cfg!(target_os = "macos") {
    "on macOS, use the CPU"
} else {
    "use Mesa's rusticl (25.2 or later) for an AMD card, and that or Intel's compute runtime for an Intel card"
};

/// A device's handle, which lasts as long as the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id(usize);

impl Id {
    pub fn raw(self) -> cl_device_id {
        ptr::with_exposed_provenance_mut(self.0)
    }

    /// A property that the device doesn't have is empty, and so is 0 as a number.
    fn bytes(self, property: u32) -> Vec<u8> {
        // SAFETY: the device is alive, and the pointers are null or have the room that is stated.
        let query = |room, out, size| unsafe {
            call!(clGetDeviceInfo(self.raw(), property, room, out, size))
        };
        loader::property(query).unwrap_or_default()
    }

    fn number(self, property: u32) -> u64 {
        self.bytes(property).iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    fn text(self, property: u32) -> String {
        loader::text(&self.bytes(property))
    }

    pub fn platform(self) -> cl_platform_id {
        ptr::with_exposed_provenance_mut(self.number(CL_DEVICE_PLATFORM) as usize)
    }

    /// The address of an extension's function, or null if the device lacks the extension.
    pub fn extension_function(self, extension: &str, name: &CStr) -> *mut c_void {
        let has_extension =
            self.text(CL_DEVICE_EXTENSIONS).split(' ').any(|listed| listed == extension);
        match function!(clGetExtensionFunctionAddressForPlatform) {
            // SAFETY: the platform is alive, and the name is terminated.
            Ok(find) if has_extension => unsafe { find(self.platform(), name.as_ptr()) },
            _ => ptr::null_mut(),
        }
    }

    pub fn driver_version(self) -> String {
        format!("{} {}", self.text(CL_DEVICE_VERSION), self.text(CL_DRIVER_VERSION))
    }

    fn obstacle(self, target: Target) -> Option<String> {
        let takes_spirv = || {
            let languages = self.text(CL_DEVICE_IL_VERSION);
            let mut minors = languages.split(' ').filter_map(|name| name.strip_prefix("SPIR-V_1."));
            minors.any(|minor| minor.parse().is_ok_and(|minor: u32| minor >= 2))
        };
        let lacks = |what: &str| Some(format!("its OpenCL runtime has no {what}; {OTHER_RUNTIME}"));
        let (threads, shared) =
            (self.number(CL_DEVICE_MAX_WORK_GROUP_SIZE), self.number(CL_DEVICE_LOCAL_MEM_SIZE));
        if target == Target::Spirv && !takes_spirv() {
            lacks("SPIR-V 1.2")
        } else if self.number(CL_DEVICE_SVM_CAPABILITIES) & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER == 0 {
            lacks("shared virtual memory")
        } else if self.number(CL_DEVICE_ADDRESS_BITS) != 64 {
            lacks("64-bit addresses")
        } else if threads < MIN_THREADS || shared < MIN_SHARED_BYTES {
            Some(format!(
                "its work-groups have {threads} items and {shared} bytes of local memory, and the kernels \
                 need {MIN_THREADS} and {MIN_SHARED_BYTES}; use another device"
            ))
        } else {
            None
        }
    }

    /// What names the card's lock. NVIDIA's UUID is the one that CUDA gives. Other runtimes each make up their
    /// own for the same card, so its place on the bus comes first there. With neither, it is its name and
    /// its `position` in its platform.
    fn identity(self, name: &str, is_nvidia: bool, position: usize) -> String {
        let uuid = <[u8; 16]>::try_from(self.bytes(CL_DEVICE_UUID_KHR))
            .ok()
            .filter(|uuid| *uuid != [0; 16]);
        let place = self.bytes(CL_DEVICE_PCI_BUS_INFO_KHR);
        let place = Vec::from_iter(place.as_chunks().0.iter().copied().map(u32::from_ne_bytes));
        match (uuid, &place[..]) {
            (Some(uuid), _) if is_nvidia => format_uuid(name, uuid),
            (_, [domain, bus, device, function]) => {
                format!("PCI-{domain:04x}-{bus:02x}-{device:02x}-{function:x}")
            }
            (Some(uuid), _) => format_uuid(name, uuid),
            (None, _) => {
                format!("CL-{}-{position}", name.replace(|c: char| !c.is_ascii_alphanumeric(), ""))
            }
        }
    }

    fn describe(self, position: usize) -> DeviceInfo {
        let name = self.text(CL_DEVICE_NAME);
        // Only NVIDIA's own runtime has a compute capability.
        let [major, minor] =
            [CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV]
                .map(|property| self.number(property) as u32);
        let is_nvidia = self.number(CL_DEVICE_VENDOR_ID) == NVIDIA && major > 0;
        let target = if is_nvidia { Target::Ptx } else { Target::Spirv };
        DeviceInfo {
            ordinal: 0,
            uuid: self.identity(&name, is_nvidia, position),
            name,
            arch: Arch { major, minor },
            target,
            is_gpu: self.number(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU != 0,
            multiprocessors: self.number(CL_DEVICE_MAX_COMPUTE_UNITS).max(1) as u32,
            total_bytes: self.number(CL_DEVICE_GLOBAL_MEM_SIZE) as usize,
            max_allocation_bytes: (self.number(CL_DEVICE_MAX_MEM_ALLOC_SIZE) as usize)
                .saturating_sub(ALIGNMENT),
            clock: 1_000_000 * self.number(CL_DEVICE_MAX_CLOCK_FREQUENCY),
            bandwidth: 0,
            obstacle: self.obstacle(target),
        }
    }
}

fn absent(cause: &str) -> Error {
    Error::Unusable(format!(
        "no OpenCL device was found: {cause}; install the loader (on Debian: ocl-icd-libopencl1) and the card's \
         OpenCL runtime, and check that `clinfo -l` shows it; rusticl also needs RUSTICL_ENABLE, as in \
         RUSTICL_ENABLE=radeonsi"
    ))
}

/// Reads a list of handles. `query` takes the room for them, where to put them, and where to put their number.
fn handles(
    query: impl Fn(u32, *mut *mut c_void, *mut u32) -> Status<()>,
) -> Status<Vec<*mut c_void>> {
    let mut count = 0;
    query(0, ptr::null_mut(), &mut count)?;
    let mut handles = vec![ptr::null_mut(); count as usize];
    if count > 0 {
        query(count, handles.as_mut_ptr(), ptr::null_mut())?;
    }
    Ok(handles)
}

/// Every device, of which there is at least one. GPUs come first, and among them the usable ones.
pub(super) fn devices() -> Result<Vec<(Id, DeviceInfo)>> {
    // While one thread starts a runtime, another would be told that it has no device.
    static LISTING: Mutex<()> = Mutex::new(());
    let _listing = LISTING.lock();
    loader::load()
        .as_ref()
        .map_err(|error| absent(&format!("the loader can't be loaded ({error})")))?;
    // SAFETY: the pointers are null or have the room that is stated.
    let list = || handles(|room, out, count| unsafe { call!(clGetPlatformIDs(room, out, count)) });
    // The CUDA toolkit's loader cuts this list at its first colon, which would hide the other runtimes from a
    // child process, and from this one after a restart.
    let platforms = match keeping_variable(c"OCL_ICD_FILENAMES", list) {
        Err(Failure { status: CL_PLATFORM_NOT_FOUND_KHR, .. }) => Vec::new(),
        listed => listed?,
    };
    let mut devices = Vec::new();
    for platform in platforms {
        // SAFETY: as above, and the platform is alive.
        let ids = handles(|room, out, count| unsafe {
            call!(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, out, count))
        });
        // One broken runtime must not hide the others' devices.
        let ids =
            ids.inspect_err(|failure| tracing::debug!("an OpenCL platform failed: {failure}"));
        let ids = ids.into_iter().flatten().map(|id| Id(id.expose_provenance()));
        devices.extend(ids.enumerate().map(|(position, id)| (id, id.describe(position))));
    }
    devices.sort_by_key(|(_, info)| (!info.is_gpu, info.check_support().is_err()));
    for ordinal in 0..devices.len() {
        let (earlier, [(_, info), ..]) = devices.split_at_mut(ordinal) else { break };
        info.ordinal = ordinal;
        if let Some((_, twin)) = earlier.iter().find(|(_, other)| other.uuid == info.uuid) {
            let why = format!("it is the card of opencl:{}, through another runtime", twin.ordinal);
            info.obstacle.get_or_insert(why);
        }
    }
    if devices.is_empty() { Err(absent("no runtime lists one")) } else { Ok(devices) }
}
