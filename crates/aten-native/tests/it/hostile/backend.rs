//! A back end whose memory cannot be reached, and whose one kernel each thread chooses.

use std::cell::Cell;
use std::sync::Once;

use aten_native::{Allocator, DataPtr, Device, DeviceType, Result, TensorImpl, ops, set_allocator};
use c10_core::{Backend, DispatchKey};

pub type Kernel = fn(&TensorImpl, &TensorImpl) -> Result<()>;

const IDLE: Kernel = |_, _| Ok(());

thread_local! {
    static KERNEL: Cell<Kernel> = const { Cell::new(IDLE) };
}

struct Unreachable;

// SAFETY: nothing may follow a pointer on this device, so there is nothing to get wrong.
unsafe impl Allocator for Unreachable {
    fn allocate(&self, device: Device, nbytes: usize) -> Result<DataPtr> {
        // SAFETY: nothing may follow a pointer on this device, so it may dangle.
        Ok(unsafe { DataPtr::from_raw(std::ptr::dangling_mut(), nbytes, device, ()) })
    }

    unsafe fn copy_data(&self, _: &DataPtr, _: &DataPtr, _: usize) -> Result<()> {
        Ok(())
    }
}

pub fn device() -> Device {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        set_allocator(DeviceType::Xpu, &Unreachable).unwrap();
        ops::COPY_
            .register(DispatchKey::Dense.on(Backend::XPU), |_, (dst, src)| KERNEL.get()(dst, src))
            .unwrap();
    });
    Device::new(DeviceType::Xpu, Some(0))
}

pub fn with_kernel<R>(kernel: Kernel, work: impl FnOnce() -> R) -> R {
    let before = KERNEL.replace(kernel);
    let result = work();
    KERNEL.set(before);
    result
}

/// Runs `work` with a kernel that does no harm.
pub fn honestly<R>(work: impl FnOnce() -> R) -> R {
    with_kernel(IDLE, work)
}
