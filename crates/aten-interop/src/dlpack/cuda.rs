//! Ordering streams across an exchange.

use c10_core::{DataPtr, Device, Lease, Result, bail};

pub struct Loan;

/// The `stream` to give a producer's `__dlpack__`, for a tensor on `device`.
///
/// # Errors
/// There is no such device.
pub fn consumer_stream(device: Device) -> Result<Option<isize>> {
    if device.is_cpu() { Ok(None) } else { absent() }
}

pub unsafe fn lend(_lease: &Lease, _stream: isize) -> Result<Option<Loan>> {
    absent()
}

pub unsafe fn adopt(
    _first: *mut u8,
    _nbytes: usize,
    _device: Device,
    _owner: impl Send + Sync + 'static,
) -> Result<DataPtr> {
    absent()
}

fn absent<T>() -> Result<T> {
    bail!(Device, "a CUDA tensor needs the feature `cuda` of aten-interop")
}
