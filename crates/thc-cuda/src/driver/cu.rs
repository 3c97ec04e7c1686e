//! The driver's functions that we call, as `cuda.h` declares them, found when it is loaded.
//!
//! They are declared here because a crate of bindings is built for one version of the toolkit,
//! which it either asks `nvcc` for or imposes on everybody else in the program.
#![allow(non_snake_case, clippy::too_many_arguments, reason = "these are the driver's own")]

use std::ffi::{c_char, c_int, c_uint, c_void};

use c10_core::{Error, ErrorKind, Result};
use libloading::Library;
use once_cell::sync::OnceCell;

const LIBRARY_NAMES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };

pub const STREAM_NON_BLOCKING: c_uint = 1;
/// No call of any thread is forbidden during the capture.
pub const CAPTURE_RELAXED: c_uint = 2;
pub const EVENT_DISABLE_TIMING: c_uint = 2;
/// Pinned for every context, when allocating and when registering.
pub const HOST_PORTABLE: c_uint = 1;

/// A `CUresult`. Newer drivers have more of them, so it is no enum.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub struct Status(c_uint);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const NOT_INITIALIZED: Self = Self(3);
    pub const STUB_LIBRARY: Self = Self(34);
    pub const PEER_ACCESS_UNSUPPORTED: Self = Self(217);
    pub const NOT_READY: Self = Self(600);
    pub const PEER_ACCESS_ALREADY_ENABLED: Self = Self(704);
    pub const TOO_MANY_PEERS: Self = Self(711);
}

/// A context, stream, event, module or function.
type Raw = *mut c_void;
type DevicePtr = u64;

static FUNCTIONS: OnceCell<Functions> = OnceCell::new();

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)+) => {
        struct Functions {
            $($name: unsafe extern "system" fn($($type),*) -> Status,)+
            _library: Library,
        }

        impl Functions {
            /// # Safety
            /// `library` is the driver.
            unsafe fn find(library: Library) -> std::result::Result<Self, &'static str> {
                // SAFETY: the types are the driver's, and the library is kept beside the pointers.
                $(let $name = *unsafe { library.get(stringify!($name)) }.or(Err(stringify!($name)))?;)+
                Ok(Self { $($name,)+ _library: library })
            }
        }

        $(
            /// # Safety
            /// As the driver's reference says.
            pub unsafe fn $name($($argument: $type),*) -> Status {
                // SAFETY: the caller vouches for the arguments.
                FUNCTIONS.get().map_or(Status::NOT_INITIALIZED, |all| unsafe { (all.$name)($($argument),*) })
            }
        )+
    };
}

functions! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorName(status: Status, name: *mut *const c_char);
    cuGetErrorString(status: Status, text: *mut *const c_char);

    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, room: c_int, device: c_int);
    cuDeviceCanAccessPeer(can: *mut c_int, device: c_int, peer: c_int);
    cuDevicePrimaryCtxGetState(device: c_int, flags: *mut c_uint, is_active: *mut c_int);
    cuDevicePrimaryCtxRetain(context: *mut Raw, device: c_int);

    cuCtxGetCurrent(context: *mut Raw);
    cuCtxSetCurrent(context: Raw);
    cuCtxSynchronize();
    cuCtxEnablePeerAccess(peer: Raw, flags: c_uint);

    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut DevicePtr, bytes: usize);
    cuMemFree_v2(address: DevicePtr);
    cuMemHostAlloc(first: *mut *mut c_void, bytes: usize, flags: c_uint);
    cuMemFreeHost(first: *mut c_void);
    cuMemHostRegister_v2(first: *mut c_void, bytes: usize, flags: c_uint);
    cuMemHostUnregister(first: *mut c_void);

    cuMemsetD8Async(to: DevicePtr, value: u8, bytes: usize, stream: Raw);
    cuMemcpyHtoDAsync_v2(to: DevicePtr, from: *const c_void, bytes: usize, stream: Raw);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: DevicePtr, bytes: usize, stream: Raw);
    cuMemcpyDtoDAsync_v2(to: DevicePtr, from: DevicePtr, bytes: usize, stream: Raw);
    cuMemcpyPeerAsync(
        to: DevicePtr, to_context: Raw, from: DevicePtr, from_context: Raw, bytes: usize, stream: Raw
    );

    cuStreamCreate(stream: *mut Raw, flags: c_uint);
    cuStreamDestroy_v2(stream: Raw);
    cuStreamSynchronize(stream: Raw);
    cuStreamWaitEvent(stream: Raw, event: Raw, flags: c_uint);

    cuEventCreate(event: *mut Raw, flags: c_uint);
    cuEventDestroy_v2(event: Raw);
    cuEventRecord(event: Raw, stream: Raw);
    cuEventQuery(event: Raw);
    cuEventSynchronize(event: Raw);

    cuStreamBeginCapture_v2(stream: Raw, mode: c_uint);
    cuStreamEndCapture(stream: Raw, graph: *mut Raw);
    cuGraphInstantiateWithFlags(ready: *mut Raw, graph: Raw, flags: u64);
    cuGraphLaunch(ready: Raw, stream: Raw);
    cuGraphDestroy(graph: Raw);
    cuGraphExecDestroy(ready: Raw);

    cuModuleLoadData(module: *mut Raw, image: *const c_void);
    cuModuleGetFunction(function: *mut Raw, module: Raw, name: *const c_char);
    cuLaunchKernel(
        function: Raw, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
        stream: Raw, parameters: *mut *mut c_void, extra: *mut *mut c_void
    );
}

/// Finds the driver and all of the functions, once.
pub fn load() -> Result<()> {
    let find = || {
        let mut reason = String::new();
        for &name in LIBRARY_NAMES {
            // SAFETY: a library of this name is the driver, which is made to be loaded at any time.
            match unsafe { Library::new(name).map(|library| Functions::find(library)) } {
                // A toolkit has a library of this name just for linking, which may hide the driver.
                // SAFETY: it has the driver's signature, and may be called more than once.
                Ok(Ok(functions)) if unsafe { (functions.cuInit)(0) } == Status::STUB_LIBRARY => {
                    reason = format!("{name} is a toolkit's stub");
                }
                Ok(Ok(functions)) => return Ok(functions),
                Ok(Err(symbol)) => {
                    return Err(format!("{name} lacks {symbol}; install a newer NVIDIA driver"));
                }
                Err(error) => {
                    reason = std::error::Error::source(&error).unwrap_or(&error).to_string()
                }
            }
        }
        Err(format!("no NVIDIA driver was found ({reason}); install one, or use the CPU"))
    };
    FUNCTIONS.get_or_try_init(find).map(drop).map_err(|it| Error::new(ErrorKind::Device, it))
}
