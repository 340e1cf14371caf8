//! NVIDIA's own driver.

mod context;
mod current;
mod entry;
mod library;
mod mapping;
mod optional;
mod status;

use std::{ffi::CStr, sync::Arc};

use cudarc::driver::sys::{CUdevice, CUdevice_attribute, CUuuid};

use self::{context::Context, status::call};
use crate::{
    Arch, Compiler, Device, DeviceInfo, Driver, Error, Result, Version, info::format_uuid,
};

/// NVIDIA's driver, loaded at run time. Devices use their primary contexts.
#[derive(Clone, Debug)]
pub struct Cuda {
    compiler: Arc<Compiler>,
    version: Version,
    devices: Vec<(CUdevice, DeviceInfo)>,
}

impl Cuda {
    /// Loads and starts the driver, without creating a context.
    ///
    /// # Errors
    /// [`Error::NoGpu`] if the machine shows no sign of an NVIDIA GPU. [`Error::Unusable`] if it
    /// has one, but the driver is missing, broken or older than CUDA 12, or no GPU reaches
    /// [`Arch::MINIMUM`].
    pub fn new(compiler: Arc<Compiler>) -> Result<Self> {
        let version = library::start()?;
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuDeviceGetCount(&mut count)) }?;
        let devices = (0..count).map(describe).collect::<Result<Vec<_>>>()?;
        let newest = devices.iter().map(|(_, info)| info).max_by_key(|info| info.arch);
        newest.ok_or_else(library::no_device)?.check_support()?;
        Ok(Self { compiler, version, devices })
    }

    /// Whether [`new`](Self::new) has found the driver's library, even if it then failed.
    pub fn is_installed() -> bool {
        entry::LIBRARY.get().is_some()
    }

    /// The CUDA release that the driver implements.
    pub fn version(&self) -> Version {
        self.version
    }
}

impl Driver for Cuda {
    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(self.devices.iter().map(|(_, info)| info.clone()).collect())
    }

    fn versions(&self) -> [String; 2] {
        let release = std::fs::read_to_string("/sys/module/nvidia/version").unwrap_or_default();
        let compiler = self.compiler.nvrtc(Some(self.version));
        [
            format!("CUDA {} {}", self.version, release.trim()).trim_end().into(),
            compiler.map_or("none".into(), |nvrtc| format!("NVRTC {}", nvrtc.version)),
        ]
    }

    fn open(&self, ordinal: usize) -> Result<Arc<dyn Device>> {
        let missing = || Error::no_such_device(ordinal, self.devices.len());
        let (device, info) = self.devices.get(ordinal).ok_or_else(missing)?;
        info.check_support()?;
        Ok(Arc::new(Context::open(*device, info.clone(), self.compiler.clone(), self.version)?))
    }
}

fn describe(ordinal: i32) -> Result<(CUdevice, DeviceInfo)> {
    use CUdevice_attribute::*;

    let (mut device, mut total_bytes) = (0, 0);
    let mut name = [0u8; 256];
    let mut uuid = CUuuid { bytes: [0; 16] };
    // SAFETY: the pointers are to locals, and the name's length leaves its last zero alone.
    unsafe {
        call!(cuDeviceGet(&mut device, ordinal))?;
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
        call!(cuDeviceGetUuid_v2(&mut uuid, device))?;
        call!(cuDeviceTotalMem_v2(&mut total_bytes, device))?;
    }
    let attribute = |attribute| {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, device)) }.map(|()| value as u32)
    };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
    let arch = Arch {
        major: attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        minor: attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    };
    let info = DeviceInfo {
        ordinal: ordinal as usize,
        uuid: format_uuid(&name, uuid.bytes.map(|byte| byte.to_ne_bytes()[0])),
        name,
        arch,
        target: arch.into(),
        is_gpu: true,
        obstacle: None,
        multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        total_bytes,
        max_allocation_bytes: total_bytes,
        clock: 1000 * u64::from(attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?),
        // The rates are in kilohertz, and the bus moves its bits twice in a cycle.
        bandwidth: 2000
            * u64::from(attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?)
            * u64::from(attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)? / 8),
    };
    Ok((device, info))
}
