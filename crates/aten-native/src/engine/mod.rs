//! The engines that move data on each kind of device, and the choice among them.

mod allocation;
mod contract;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod foreign;
mod host;
mod meta;
pub(crate) mod trips;

pub(crate) use allocation::{allocate, allocate_sym, produce};
use c10_core::{Device, DeviceType, Result, ensure};
pub(crate) use contract::Engine;
pub(crate) use foreign::copy_through;

/// The engine of a device.
#[inline]
pub(crate) fn on(device: Device) -> &'static dyn Engine {
    match device.device_type() {
        DeviceType::Cpu => &host::Host,
        DeviceType::Meta => &meta::Meta,
        #[cfg(feature = "cuda")]
        DeviceType::Cuda => &cuda::Cuda,
        _ => &foreign::Foreign,
    }
}

/// The engine that copies from one device to another.
#[inline]
pub(crate) fn between(dst: Device, src: Device) -> Result<&'static dyn Engine> {
    if dst.is_meta() || src.is_cpu() || dst.device_type() == src.device_type() {
        return Ok(on(dst));
    }
    ensure!(!src.is_meta(), Device, "a meta tensor has no data to copy to `{dst}`");
    ensure!(
        dst.is_cpu(),
        Device,
        "there is no direct copy from `{src}` to `{dst}`; go through the CPU"
    );
    Ok(on(src))
}
