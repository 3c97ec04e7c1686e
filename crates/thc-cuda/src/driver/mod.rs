//! The boundary to the driver, which [`device_count`] loads and starts.

pub(crate) mod cu;
pub(crate) mod lt;

use std::ffi::{CStr, c_char};
use std::ptr;

use c10_core::{Error, ErrorKind, Result, ensure};
pub(crate) use cu::Status;
use once_cell::sync::OnceCell;

/// The first version of CUDA whose drivers accept the embedded PTX.
const OLDEST_DRIVER: i32 = 11_080;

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
    if status == Status::SUCCESS { Ok(()) } else { Err(failure(status, function)) }
}

#[cold]
fn failure(status: Status, function: &str) -> Error {
    let text = |describe: unsafe fn(Status, *mut *const c_char) -> Status| {
        let mut text = ptr::null();
        // SAFETY: the driver gave `status`, so it is loaded. It stores null or a static string.
        unsafe {
            _ = describe(status, &raw mut text);
            if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }.to_string_lossy()
        }
    };
    let out_of_memory = status == Status::OUT_OF_MEMORY;
    let kind = if out_of_memory { ErrorKind::OutOfMemory } else { ErrorKind::Device };
    let (name, meaning) = (text(cu::cuGetErrorName), text(cu::cuGetErrorString));
    Error::new(kind, format!("the CUDA driver's {function} failed with {name}: {meaning}"))
}

/// Starts the driver and counts its devices. A failure is not remembered.
pub(crate) fn device_count() -> Result<usize> {
    static COUNT: OnceCell<usize> = OnceCell::new();
    let start = || {
        cu::load()?;
        let (mut version, mut count) = (0, 0);
        // SAFETY: the symbols are there, and the pointer is to a local.
        unsafe { call!(cuInit(0)).and_then(|()| call!(cuDriverGetVersion(&raw mut version))) }?;
        let (major, minor) = (version / 1000, version % 1000 / 10);
        ensure!(
            version >= OLDEST_DRIVER,
            Device,
            "the NVIDIA driver is for CUDA {major}.{minor}; install one for 11.8 or later"
        );
        // SAFETY: the driver has started, and the pointer is to a local.
        unsafe { call!(cuDeviceGetCount(&raw mut count)) }?;
        Ok(count.clamp(0, 1 << u8::BITS) as usize)
    };
    COUNT.get_or_try_init(start).copied()
}
