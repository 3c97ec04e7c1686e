//! The allocator trait, and the default allocator of each type of device.

use std::sync::OnceLock;

use crate::{CpuAllocator, DataPtr, Device, DeviceType, Result, bail, ensure};

/// A source of memory for one type of device.
///
/// # Safety
/// - A block has exactly the size asked for, is writable, and is on a device of the type asked
///   for. One from [`allocate`](Self::allocate) reads as zero.
/// - The methods may run while other threads wait for a storage, so they wait on nothing that
///   uses a tensor.
/// - The result of [`copy_data`](Self::copy_data) is visible to the block's later users.
pub unsafe trait Allocator: Send + Sync {
    /// A block of zeros. If `device` has no index, the block's device may have one.
    ///
    /// # Errors
    /// There is no such device, or not enough memory.
    fn allocate(&self, device: Device, nbytes: usize) -> Result<DataPtr>;

    /// A block that may hold anything, for a result that is written in full.
    ///
    /// # Errors
    /// As [`allocate`](Self::allocate).
    ///
    /// # Safety
    /// Every byte is written before it is read, and before safe code can reach it.
    unsafe fn allocate_uninit(&self, device: Device, nbytes: usize) -> Result<DataPtr> {
        self.allocate(device, nbytes)
    }

    /// Copies the first `nbytes` of `source` to `destination`, when a storage is resized.
    ///
    /// # Errors
    /// The device reports a failure.
    ///
    /// # Safety
    /// This allocator made `destination`. `source` is on the same device, both have memory of at
    /// least `nbytes`, and nobody else uses either meanwhile.
    #[doc(alias = "CopyBytes")]
    unsafe fn copy_data(
        &self,
        destination: &DataPtr,
        source: &DataPtr,
        nbytes: usize,
    ) -> Result<()>;
}

struct MetaAllocator;

// SAFETY: the blocks have no memory, so nothing can read or write them.
unsafe impl Allocator for MetaAllocator {
    fn allocate(&self, device: Device, nbytes: usize) -> Result<DataPtr> {
        Ok(DataPtr::without_memory(device, nbytes))
    }

    unsafe fn copy_data(&self, _: &DataPtr, _: &DataPtr, _: usize) -> Result<()> {
        Ok(())
    }
}

static DEFAULTS: [OnceLock<&'static dyn Allocator>; DeviceType::ALL.len()] =
    [const { OnceLock::new() }; DeviceType::ALL.len()];

/// Makes `allocator` the default for a type of device, for the rest of the process.
///
/// # Errors
/// That type has been given one already.
#[doc(alias = "SetAllocator")]
pub fn set_allocator(device_type: DeviceType, allocator: &'static dyn Allocator) -> Result<()> {
    let was_unset = DEFAULTS[device_type as usize].set(allocator).is_ok();
    ensure!(was_unset, InvalidState, "`{device_type}` devices have an allocator already");
    Ok(())
}

/// Whether [`set_allocator`] has been called for a type of device.
#[inline]
pub(super) fn is_set(device_type: DeviceType) -> bool {
    DEFAULTS[device_type as usize].get().is_some()
}

/// The default allocator for a type of device. The CPU and the meta device have one built in.
///
/// # Errors
/// None was set.
#[inline]
#[doc(alias = "GetAllocator")]
pub fn allocator_for(device_type: DeviceType) -> Result<&'static dyn Allocator> {
    match (DEFAULTS[device_type as usize].get(), device_type) {
        (Some(&allocator), _) => Ok(allocator),
        (None, DeviceType::Cpu) => Ok(&CpuAllocator),
        (None, DeviceType::Meta) => Ok(&MetaAllocator),
        (None, _) => bail!(
            Device,
            "`{device_type}` devices are not available; enable their back end, or give them \
             memory with `set_allocator`"
        ),
    }
}
