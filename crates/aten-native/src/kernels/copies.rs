//! Kernels that copy or fill one tensor.

use aten_cpu::copy::check_cast;
use aten_geometry::output;
use aten_geometry::plan::CopyPlan;
use c10_core::{Device, MemoryFormat, Result, Scalar, ScalarType, TensorImpl, ensure};

use super::factories::allocate_like;
use super::scalars::element;
use super::transfer::{broadcast, copied, copy_into};
use crate::access::{device_of, dtype_of, home_of, operand};
use crate::engine;

#[inline]
fn converted(
    tensor: &TensorImpl,
    dtype: ScalarType,
    device: Device,
    format: MemoryFormat,
) -> Result<TensorImpl> {
    if tensor.is_symbolic() {
        check_cast(dtype, dtype_of(tensor)?)?;
        return allocate_like(tensor, dtype, device, format);
    }
    copied(tensor, output::like(tensor.strided()?, format)?, dtype, device)
}

pub(crate) fn clone(tensor: &TensorImpl, format: MemoryFormat) -> Result<TensorImpl> {
    converted(tensor, dtype_of(tensor)?, home_of(tensor)?, format)
}

pub(crate) fn contiguous(tensor: &TensorImpl, format: MemoryFormat) -> Result<TensorImpl> {
    if tensor.is_contiguous(format)? {
        return Ok(tensor.clone());
    }
    ensure!(
        format != MemoryFormat::Preserve,
        InvalidArgument,
        "{format} names no order to make the tensor contiguous in; name another format"
    );
    clone(tensor, format)
}

/// Whether `tensor` is what a conversion to `dtype` and `device` would give. A device without an
/// index matches any of its type.
pub(crate) fn is_already(tensor: &TensorImpl, dtype: ScalarType, device: Device) -> Result<bool> {
    let home = home_of(tensor)?;
    Ok(tensor.dtype() == dtype && (device == home || device == home.device_type().into()))
}

pub(crate) fn to(tensor: &TensorImpl, dtype: ScalarType, device: Device) -> Result<TensorImpl> {
    if is_already(tensor, dtype, device)? {
        return Ok(tensor.clone());
    }
    converted(tensor, dtype, device, MemoryFormat::Preserve)
}

pub(crate) fn copy_(dst: &TensorImpl, src: &TensorImpl) -> Result<()> {
    let (to, from) = (device_of(dst)?, home_of(src)?);
    let engine = engine::between(to, from)?;
    ensure!(
        engine.is_trusted(),
        Unsupported,
        "no back end has registered a kernel that copies from `{from}` to `{to}`"
    );
    if to.is_meta() && (dst.is_symbolic() || src.is_symbolic()) {
        broadcast(&src.sym_strided()?, dst.sym_strided()?.sizes())?;
        return check_cast(dtype_of(dst)?, dtype_of(src)?);
    }
    copy_into(dst, src)
}

pub(crate) fn fill_(dst: &TensorImpl, value: Scalar) -> Result<()> {
    let value = element(value, dtype_of(dst)?)?;
    if dst.is_symbolic() && device_of(dst)?.is_meta() {
        return Ok(());
    }
    let to = operand(dst)?;
    // SAFETY: the region spans the layout, and a fill may overlap itself.
    unsafe { engine::on(to.device()).fill(&CopyPlan::fill(dst.strided()?)?, to, &value) }
}
