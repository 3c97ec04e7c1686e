//! Finding devices, and asking about one.

use std::ffi::CStr;

use c10_core::{Device, Result};

use crate::context::{self, Context};
use crate::driver::{self, call};

/// The number of CUDA devices. It is 0 without a working driver; [`check_device`] says why.
pub fn device_count() -> usize {
    driver::device_count().unwrap_or(0)
}

/// Starts `device`, and gives it with its index: that of the current device, if it had none.
/// From then on, [`Storage::new`](c10_core::Storage::new) works for CUDA devices.
///
/// # Errors
/// There is no driver or no such device, or it is not a CUDA device.
pub fn check_device(device: Device) -> Result<Device> {
    Ok(Context::of(device)?.device())
}

/// The product name of a device, such as `NVIDIA H100`. Asking does not start it.
///
/// # Errors
/// As [`check_device`].
pub fn device_name(device: Device) -> Result<String> {
    let id = context::id_of(context::existing(device)?.0)?;
    let mut name = [0u8; 256];
    // SAFETY: the driver is told of one byte less than there is room for.
    unsafe { call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, id)) }?;
    Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
}

/// Waits for all work on all streams of a device.
///
/// # Errors
/// As [`check_device`], or some of the work failed.
#[doc(alias = "device_synchronize")]
pub fn synchronize(device: Device) -> Result<()> {
    Context::of(device)?.synchronize()
}
