//! Making tensors on a device, and copying them, without `aten-native`.

use aten_geometry::overlap::{self, Overlap};
use aten_geometry::plan::CopyPlan;
use c10_core::{
    Allocator, Device, Error, ErrorKind, OperatorLeases, Result, ScalarType, Storage, Strided,
    TensorImpl, ensure,
};

use crate::{CudaAllocator, leased};

/// A row-major tensor on a CUDA device, which reads as zero.
///
/// # Errors
/// The sizes are not valid, there is no such device, or memory runs out.
#[doc(alias = "empty_cuda")]
pub fn empty(sizes: &[i64], dtype: ScalarType, device: Device) -> Result<TensorImpl> {
    let layout = Strided::contiguous(sizes)?;
    let data = CudaAllocator.allocate(device, layout.storage_bytes(dtype.item_size())?)?;
    TensorImpl::dense(Storage::resizable(data, &CudaAllocator), dtype.into(), layout)
}

/// Copies `src` to `dst`, with a cast if their dtypes differ, and bumps the version of `dst`. They
/// have the same sizes and any strides. One is on a CUDA device, and the other on the CPU or on any
/// CUDA device. The work is queued on the current stream, and later uses wait for it.
///
/// # Errors
/// The tensors break these rules; `dst` may overlap itself or `src`; a guard conflicts; or the
/// driver fails.
#[doc(alias = "THCTensor_copy", alias = "copy_")]
pub fn copy(dst: &TensorImpl, src: &TensorImpl) -> Result<()> {
    let (to, from) = (dst.region()?, src.region()?);
    let (written, read) = ((to.storage(), scalar_type(dst)?), (from.storage(), scalar_type(src)?));
    let (dst_layout, src_layout) = (dst.strided()?, src.strided()?);
    let plan = CopyPlan::new(dst_layout, src_layout)?;
    overlap::check_writable(dst_layout)?;
    ensure!(
        !written.0.is_alias_of(read.0)
            || overlap::share_memory(
                dst_layout,
                written.1.item_size(),
                src_layout,
                read.1.item_size()
            ) == Overlap::No,
        Overlap,
        "the destination may overlap the source; copy by way of another tensor"
    );
    dst.check_can_bump_version()?;
    // SAFETY: the leases cover the plan, the sides are disjoint, and no user code runs.
    unsafe {
        let leases = OperatorLeases::acquire(&[to.exclusive(), from.shared()])?;
        leased::copy(&plan, leases, written, read)?;
    }
    dst.bump_version()
}

pub(crate) fn scalar_type(tensor: &TensorImpl) -> Result<ScalarType> {
    let dtype = tensor.dtype();
    let unknown = || Error::new(ErrorKind::Dtype, format!("{dtype} cannot live on a CUDA device"));
    dtype.scalar_type().ok_or_else(unknown)
}
