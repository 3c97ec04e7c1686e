//! A thread's current device and streams. They are attached to its modes, so
//! [`ThreadState`](c10_core::modes::ThreadState) takes them to a worker.

use std::cell::Cell;

use c10_core::modes::{self, ModeGuard};
use c10_core::{Device, Result};

use crate::Stream;
use crate::context::{self, Context};
use crate::driver::Handle;

/// What one guard selects.
struct Selection {
    index: u8,
    stream: Option<Stream>,
}

thread_local! {
    /// The number of open guards, and the driver's context from before the first.
    static OPEN: Cell<(usize, Handle)> = const { Cell::new((0, Handle::NULL)) };
}

pub(crate) fn device_index() -> u8 {
    modes::attached::<Selection>().next().map_or(0, |selection| selection.index)
}

pub(crate) fn stream(index: u8) -> Option<Stream> {
    let mut on_device = modes::attached::<Selection>().filter(|selection| selection.index == index);
    on_device.find_map(|selection| selection.stream.clone())
}

/// The device that [`Device::CUDA`] stands for on this thread: the first, unless a guard is open.
pub fn current_device() -> Device {
    Device::cuda(device_index())
}

/// Makes `device` the thread's current one, for a scope.
///
/// # Errors
/// There is no such device.
#[doc(alias = "set_device")]
pub fn enter_device(device: Device) -> Result<DeviceGuard> {
    DeviceGuard::open(Context::of(device)?, None)
}

impl Stream {
    /// Makes this the thread's current stream on its device, and that device current, for a scope.
    ///
    /// # Errors
    /// The driver fails.
    #[doc(alias = "setCurrentCUDAStream")]
    pub fn enter(&self) -> Result<DeviceGuard> {
        DeviceGuard::open(self.context(), Some(self.clone()))
    }
}

/// A scope in which a device, and perhaps a stream, is current. The device's primary context is
/// current in the driver too, until the guard restores the one before it.
///
/// Guards may be dropped in any order.
#[derive(Debug)]
#[must_use = "the scope ends when the guard is dropped"]
#[doc(alias = "CUDAGuard", alias = "CUDAStreamGuard")]
pub struct DeviceGuard {
    scope: Option<ModeGuard>,
}

impl DeviceGuard {
    fn open(context: &Context, stream: Option<Stream>) -> Result<Self> {
        let (previous, (open, first)) = (context.bind()?, OPEN.get());
        OPEN.set((open + 1, if open == 0 { previous } else { first }));
        Ok(Self { scope: Some(modes::attach(Selection { index: context.index, stream })) })
    }
}

impl Drop for DeviceGuard {
    fn drop(&mut self) {
        drop(self.scope.take());
        let (open, first) = OPEN.get();
        OPEN.set((open - 1, first));
        let still_selected = (open > 1).then(|| Context::of(Device::CUDA).ok()).flatten();
        context::restore(still_selected.map_or(first, |context| context.handle));
    }
}
