//! The boundary to the driver. cudarc panics where the library or a symbol is missing, so nothing
//! calls it before [`device_count`] has found them all.

use std::ffi::{CStr, c_char};
use std::ptr;

use c10_core::{Error, ErrorKind, Result, ensure};
pub(crate) use cudarc::driver::sys::CUresult as Status;
use libloading::Library;
use once_cell::sync::OnceCell;

/// The first version of CUDA whose drivers accept the embedded PTX.
const OLDEST_DRIVER: i32 = 11_080;
/// The first and the last of the names that cudarc tries, which are those that NVIDIA installs.
const LIBRARY_NAMES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };

macro_rules! functions {
    ($($name:ident)+) => {
        /// The driver's functions that are known to be there.
        pub(crate) mod cu {
            pub(crate) use cudarc::driver::sys::{$($name),+};
        }
        const SYMBOLS: &[&str] = &[$(stringify!($name)),+];
    };
}

functions! {
    cuInit cuDriverGetVersion cuGetErrorName cuGetErrorString
    cuDeviceGetCount cuDeviceGet cuDeviceGetName cuDeviceCanAccessPeer cuDevicePrimaryCtxRetain
    cuCtxGetCurrent cuCtxSetCurrent cuCtxSynchronize cuCtxEnablePeerAccess
    cuMemGetInfo_v2 cuMemAlloc_v2 cuMemFree_v2 cuMemHostAlloc cuMemFreeHost cuMemsetD8Async
    cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2 cuMemcpyPeerAsync
    cuStreamCreate cuStreamDestroy_v2 cuStreamSynchronize cuStreamWaitEvent
    cuEventCreate cuEventDestroy_v2 cuEventRecord cuEventQuery cuEventSynchronize
    cuModuleLoadData cuModuleGetFunction cuLaunchKernel
}

/// Calls a function of the driver, and turns its status into a `Result`.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::driver::check($crate::driver::cu::$name($($argument),*), stringify!($name))
    };
}
pub(crate) use call;

/// A context, stream, event, module or function. The driver lets any thread use one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handle(usize);

impl Handle {
    pub const NULL: Self = Self(0);

    pub fn new<T>(raw: *mut T) -> Self {
        Self(raw.expose_provenance())
    }

    /// The handle that `create` stores through its argument.
    pub fn create<T>(create: impl FnOnce(*mut *mut T) -> Result<()>) -> Result<Self> {
        let mut raw = ptr::null_mut();
        create(&raw mut raw)?;
        Ok(Self::new(raw))
    }

    pub fn raw<T>(self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

#[inline]
pub(crate) fn check(status: Status, function: &str) -> Result<()> {
    if status == Status::CUDA_SUCCESS { Ok(()) } else { Err(failure(status, function)) }
}

#[cold]
fn failure(status: Status, function: &str) -> Error {
    let text = |describe: unsafe fn(Status, *mut *const c_char) -> Status| {
        let mut text = ptr::null();
        // SAFETY: the driver gave `status`, so it is loaded. It stores null or a static string.
        unsafe {
            describe(status, &raw mut text);
            if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }.to_string_lossy()
        }
    };
    let out_of_memory = status == Status::CUDA_ERROR_OUT_OF_MEMORY;
    let kind = if out_of_memory { ErrorKind::OutOfMemory } else { ErrorKind::Device };
    let (name, meaning) = (text(cu::cuGetErrorName), text(cu::cuGetErrorString));
    Error::new(kind, format!("the CUDA driver's {function} failed with {name}: {meaning}"))
}

/// Starts the driver and counts its devices. A failure is not remembered.
pub(crate) fn device_count() -> Result<usize> {
    static COUNT: OnceCell<usize> = OnceCell::new();
    let start = || {
        load()?;
        let (mut version, mut count) = (0, 0);
        // SAFETY: the symbols are there, and the pointer is to a local.
        unsafe { call!(cuInit(0)).and_then(|()| call!(cuDriverGetVersion(&raw mut version))) }?;
        let (major, minor) = (version / 1000, version % 1000 / 10);
        ensure!(
            version >= OLDEST_DRIVER,
            Device,
            "the NVIDIA driver is for CUDA {major}.{minor}; install one for 11.8 or later"
        );
        // SAFETY: as above.
        unsafe { call!(cuDeviceGetCount(&raw mut count)) }?;
        Ok(count.clamp(0, 1 << u8::BITS) as usize)
    };
    COUNT.get_or_try_init(start).copied()
}

fn load() -> Result<()> {
    let mut reason = String::new();
    for &name in LIBRARY_NAMES {
        // SAFETY: a library of this name is the driver, which is made to be loaded at any time.
        let library = match unsafe { Library::new(name) } {
            Ok(library) => library,
            Err(error) => {
                reason = std::error::Error::source(&error).unwrap_or(&error).to_string();
                continue;
            }
        };
        for &symbol in SYMBOLS {
            // SAFETY: the address is not used.
            let present = unsafe { library.get::<*const ()>(symbol) }.is_ok();
            ensure!(present, Device, "{name} lacks {symbol}; install a newer NVIDIA driver");
        }
        // cudarc opens it again, and must get this one.
        std::mem::forget(library);
        return Ok(());
    }
    let message = format!("no NVIDIA driver was found ({reason}); install one, or use the CPU");
    Err(Error::new(ErrorKind::Device, message))
}
