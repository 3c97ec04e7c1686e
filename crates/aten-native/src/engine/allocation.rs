//! New tensors, on any device.

use c10_core::{
    Allocator, DataPtr, Device, Int, Region, Result, ScalarType, Storage, Strided, SymInt,
    TensorImpl, allocator_for, ensure,
};

use super::contract::Engine;
use crate::access::Operand;

/// The default allocator of a device. CUDA's is set when its first device starts.
#[inline]
fn allocator(device: Device) -> Result<&'static dyn Allocator> {
    if device.is_cuda() {
        #[cfg(feature = "cuda")]
        thc_cuda::check_device(device)?;
        #[cfg(not(feature = "cuda"))]
        return allocator_for(c10_core::DeviceType::Cuda).or_else(|_| {
            c10_core::bail!(
                Device,
                "`{device}` is not available; build aten-native with its `cuda` feature"
            )
        });
    }
    allocator_for(device.device_type())
}

/// A new tensor of zeros.
#[inline(always)]
pub(crate) fn allocate(layout: Strided, dtype: ScalarType, device: Device) -> Result<TensorImpl> {
    let nbytes = layout.storage_bytes(dtype.item_size())?;
    // This starts a device that needs it, so that it has a default allocator.
    allocator(device)?;
    TensorImpl::dense(Storage::new(nbytes, device)?, dtype.into(), layout)
}

/// A new tensor, symbolic or not. Only the meta device has symbolic ones.
pub(crate) fn allocate_sym(
    layout: Strided<SymInt>,
    dtype: ScalarType,
    device: Device,
) -> Result<TensorImpl> {
    if !layout.is_symbolic() {
        return allocate(layout.try_map(Int::guard_int)?, dtype, device);
    }
    ensure!(
        device.is_meta(),
        Symbolic,
        "{layout:?} is symbolic, so it can be on `meta` only, not on `{device}`"
    );
    // The size is unknown, so no view of this storage is refused as too large.
    let unbounded = DataPtr::without_memory(device, isize::MAX as usize);
    let storage = Storage::resizable(unbounded, allocator_for(device.device_type())?);
    let mut tensor = TensorImpl::dense(storage, dtype.into(), Strided::default())?;
    tensor.set_sym_strided(layout)?;
    Ok(tensor)
}

/// A new tensor that `write` fills through `engine`, and that is not cleared first if it need not
/// be.
///
/// # Safety
/// If `write` succeeds, it has had `engine` write every byte of the storage. It reads none before.
#[inline]
pub(crate) unsafe fn produce(
    engine: &dyn Engine,
    (layout, dtype, device): (Strided, ScalarType, Device),
    write: impl FnOnce(Operand<'_>, &Strided) -> Result<()>,
) -> Result<TensorImpl> {
    let (nbytes, allocator) = (layout.storage_bytes(dtype.item_size())?, allocator(device)?);
    let data = match engine.is_trusted() {
        // SAFETY: `write` fills the block before anyone sees it. If that fails, it is dropped
        // unseen.
        true => unsafe { allocator.allocate_uninit(device, nbytes) }?,
        false => allocator.allocate(device, nbytes)?,
    };
    let storage = Storage::resizable(data, allocator);
    write(Operand { region: Region::spanning(&storage, dtype.into(), &layout)?, dtype }, &layout)?;
    TensorImpl::dense(storage, dtype.into(), layout)
}
