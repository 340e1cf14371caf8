//! Calls into the driver's library, with the parameters that cudarc declares.
//!
//! cudarc's own functions return a closed enum, for which a status from a newer driver would be
//! undefined behaviour. These return a [`Status`], which holds any number.

use std::sync::OnceLock;

use cudarc::driver::sys::CUresult;
use libloading::Library;

/// What a driver function returned.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Status(pub(super) u32);

/// Defines constants for the statuses that this crate handles specially.
macro_rules! statuses {
    ($($name:ident = $known:ident,)+) => {
        impl Status {
            $(pub(super) const $name: Self = Self(CUresult::$known as u32);)+
        }
    };
}

statuses! {
    SUCCESS = CUDA_SUCCESS,
    COMPAT_NOT_SUPPORTED_ON_DEVICE = CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE,
    NOT_FOUND = CUDA_ERROR_NOT_FOUND,
    NOT_READY = CUDA_ERROR_NOT_READY,
    NO_DEVICE = CUDA_ERROR_NO_DEVICE,
    OUT_OF_MEMORY = CUDA_ERROR_OUT_OF_MEMORY,
    PEER_ACCESS_ALREADY_ENABLED = CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
    STUB_LIBRARY = CUDA_ERROR_STUB_LIBRARY,
    SYSTEM_DRIVER_MISMATCH = CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
    TOO_MANY_PEERS = CUDA_ERROR_TOO_MANY_PEERS,
}

/// The driver's library, once it is known to have every function that this crate calls.
pub(super) static LIBRARY: OnceLock<Library> = OnceLock::new();

/// The type of one of cudarc's functions.
pub(super) trait Declared {
    /// The type of the driver's function of that name.
    type Entry: Copy;
}

macro_rules! declared {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest),*> Declared for unsafe fn($first, $($rest),*) -> CUresult {
            type Entry = unsafe extern "C" fn($first, $($rest),*) -> Status;
        }
        declared!($($rest)*);
    };
}
declared!(A B C D E F G H I J K);

/// The driver's function, whose address is looked up once.
///
/// # Safety
/// `_declaration` is cudarc's function of that name, and `address` serves no other.
pub(super) unsafe fn find<D: Declared>(
    _declaration: D,
    name: &str,
    address: &OnceLock<unsafe extern "C" fn()>,
) -> D::Entry {
    let address = address.get_or_init(|| {
        let library = LIBRARY.get().expect("the driver has been started");
        // SAFETY: the library is never unloaded, and the pointer is never called as this type.
        *unsafe { library.get(name) }.expect("`library::SYMBOLS` lists every function")
    });
    // SAFETY: both are function pointers, and the caller vouches for the parameters.
    unsafe { std::mem::transmute_copy(address) }
}

/// Calls a driver function, which must be listed in `library::SYMBOLS`, and gives its status.
macro_rules! status_of {
    (@inferred $argument:expr) => { _ };
    ($function:ident($($argument:expr),* $(,)?)) => {{
        static ADDRESS: std::sync::OnceLock<unsafe extern "C" fn()> = std::sync::OnceLock::new();
        let declaration: unsafe fn($($crate::cuda::entry::status_of!(@inferred $argument)),*) -> _ =
            cudarc::driver::sys::$function;
        $crate::cuda::entry::find(declaration, stringify!($function), &ADDRESS)($($argument),*)
    }};
}
pub(super) use status_of;
