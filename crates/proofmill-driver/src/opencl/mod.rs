//! OpenCL 2.1 and later, for cards of any vendor.

mod command;
mod context;
mod listing;
mod loader;
mod memory;
mod object;
mod program;
mod queue;
mod status;

use std::sync::Arc;

use self::{context::Context, listing::Id};
use crate::{Compiler, Device, DeviceInfo, Driver, Error, Result};

/// The alignment of every allocation. Runtimes need only align to 128 bytes, so each has this much to spare. That
/// also keeps the address just past its end, which an empty range may have, within the allocation.
const ALIGNMENT: usize = 256;

/// The devices of every OpenCL platform. The loader is opened at run time: `libOpenCL.so.1`, or the library
/// that `OPENCL_DYLIB_PATH` names.
///
/// Its devices have none of the optional traits, and their kernels can't reach pinned memory.
#[derive(Clone, Debug)]
pub struct OpenCl {
    compiler: Arc<Compiler>,
    devices: Vec<(Id, DeviceInfo)>,
}

impl OpenCl {
    /// Lists the devices, GPUs first, without creating a context. Some may be
    /// [unsupported](DeviceInfo::check_support).
    ///
    /// # Errors
    /// [`Error::Unusable`] if there is no loader or no device.
    pub fn new(compiler: Arc<Compiler>) -> Result<Self> {
        status::healthy()?;
        Ok(Self { compiler, devices: listing::devices()? })
    }
}

impl Driver for OpenCl {
    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(self.devices.iter().map(|(_, info)| info.clone()).collect())
    }

    fn versions(&self) -> [String; 2] {
        let usable = self.devices.iter().filter(|(_, info)| info.check_support().is_ok());
        let mut drivers = Vec::from_iter(usable.map(|(id, _)| id.driver_version()));
        drivers.dedup();
        let compiler = self.compiler.clang();
        [
            drivers.join(", "),
            compiler.map_or("none".into(), |clang| format!("clang {}", clang.version)),
        ]
    }

    fn open(&self, ordinal: usize) -> Result<Arc<dyn Device>> {
        let missing = || Error::no_such_device(ordinal, self.devices.len());
        let (id, info) = self.devices.get(ordinal).ok_or_else(missing)?;
        info.check_support()?;
        Ok(Arc::new(Context::open(*id, info.clone(), self.compiler.clone())?))
    }
}
