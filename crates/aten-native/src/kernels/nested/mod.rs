//! The kernels for nested tensors. `aten-nested` does their shape logic.

pub(crate) mod components;
pub(crate) mod copies;
pub(crate) mod padding;
pub(crate) mod views;

use std::borrow::Cow;

use aten_cpu::copy::{FillValue, check_cast};
use aten_geometry::overlap::Overlap;
use aten_geometry::plan::SegmentPlan;
use aten_nested::{NestedLayout, NestedTensorImpl};
use c10_core::{
    Device, DispatchKeySet, Region, Result, ScalarType, Strided, TensorImpl, bail, ensure,
};

use super::transfer::packed_copy;
use crate::access::{Operand, device_of, dtype_of};
use crate::engine::{self, produce};

/// The key says nothing here: anybody can set it, and one nested argument lends it to the others.
#[inline]
pub(crate) fn layout_of(tensor: &TensorImpl) -> Result<&NestedLayout> {
    match NestedTensorImpl::layout_of(tensor) {
        Some(layout) => Ok(layout),
        None => bail!(
            InvalidArgument,
            "this is defined only for nested tensors, and was given a dense one; make one with \
             `Tensor::nested` or `nested_from_padded`"
        ),
    }
}

/// The whole storage, as a dense view of rank 1.
pub(crate) fn values(tensor: &TensorImpl) -> Result<TensorImpl> {
    let nested = NestedTensorImpl::try_from(tensor.clone())?;
    nested.dense_view(Strided::contiguous(&[nested.buffer_size()?])?)
}

/// Just the elements, and not the gaps between them.
pub(crate) fn operand(tensor: &TensorImpl) -> Result<Operand<'_>> {
    tensor.check_values_are_stored()?;
    let (storage, layout) = (tensor.storage()?, layout_of(tensor)?);
    let region = Region::new(storage, tensor.dtype(), layout.span())?.only(layout);
    Ok(Operand { region, dtype: dtype_of(tensor)? })
}

fn over(buffer: &TensorImpl, layout: NestedLayout) -> Result<TensorImpl> {
    NestedTensorImpl::from_buffer(buffer, layout).map(Into::into)
}

/// Whether a copy keeps the tensor's layout. One of a tensor that leaves part of its storage unused
/// is packed instead, so that a slice of a large batch costs what the slice holds.
pub(crate) fn uses_whole_storage(tensor: &TensorImpl) -> Result<bool> {
    layout_of(tensor)?.covers(NestedTensorImpl::try_from(tensor.clone())?.buffer_size()?)
}

/// A copy of the storage from the first element to the last, under the same strides.
fn span_copy(tensor: &TensorImpl, dtype: ScalarType, device: Device) -> Result<TensorImpl> {
    let (layout, span) = (layout_of(tensor)?, layout_of(tensor)?.span());
    let stored =
        values(tensor)?.view_with(Strided::new(&[span.end - span.start], &[1], span.start)?);
    over(&packed_copy(&stored, dtype, device)?, layout.rebased(span.start)?)
}

/// `tensor` if its bytes are its values, else a copy whose bytes are.
fn resolved(tensor: &TensorImpl) -> Result<Cow<'_, TensorImpl>> {
    if !tensor.keys().has_any(DispatchKeySet::LAZY_VALUES) {
        return Ok(Cow::Borrowed(tensor));
    }
    span_copy(tensor, dtype_of(tensor)?, device_of(tensor)?).map(Cow::Owned)
}

/// A new nested tensor that `plan` writes.
///
/// # Safety
/// `layout` is contiguous, `plan` writes each of its elements once, and it reads only within the
/// regions of `sources`. Those are on `device`, and can be cast to `dtype`.
unsafe fn produce_packed(
    (layout, dtype, device): (NestedLayout, ScalarType, Device),
    plan: &SegmentPlan,
    sources: &[Operand<'_>],
) -> Result<TensorImpl> {
    let (engine, flat) = (engine::on(device), Strided::contiguous(&[layout.numel()])?);
    // SAFETY: the plan writes each element of the layout, which is contiguous and so the whole
    // buffer.
    let buffer = unsafe {
        produce(engine, (flat, dtype, device), |to, _| {
            engine.copy_segments(plan, to, sources, &FillValue::ZERO)
        })
    }?;
    over(&buffer, layout)
}

/// A contiguous copy, on the same device.
fn repacked(tensor: &TensorImpl) -> Result<TensorImpl> {
    repacked_as(tensor, dtype_of(tensor)?)
}

/// Like [`repacked`], with a cast.
fn repacked_as(tensor: &TensorImpl, dtype: ScalarType) -> Result<TensorImpl> {
    let tensor = resolved(tensor)?;
    let (from, layout) = (operand(&tensor)?, layout_of(&tensor)?);
    check_cast(dtype, from.dtype)?;
    let packed = layout.to_packed()?;
    let plan = aten_nested::plan::copy(&packed, layout)?;
    // SAFETY: the plan pairs the two layouts, and the region spans the source's.
    unsafe { produce_packed((packed, dtype, from.device()), &plan, &[from]) }
}

/// The elements as a dense tensor of rank 1. It is a view if `tensor` is contiguous.
fn flattened(tensor: &TensorImpl) -> Result<TensorImpl> {
    let is_contiguous = layout_of(tensor)?.is_contiguous();
    NestedTensorImpl::try_from(if is_contiguous { tensor.clone() } else { repacked(tensor)? })?
        .buffer()
}

/// The values of the nested `src`, ready to be written to `dst`: on its device, and apart from it.
fn readable_beside<'a>(src: &'a TensorImpl, dst: &Operand<'_>) -> Result<Cow<'a, TensorImpl>> {
    let src = resolved(src)?;
    let from = operand(&src)?;
    check_cast(dst.dtype, from.dtype)?;
    if from.device() == dst.device() && !from.meets(dst) {
        return Ok(src);
    }
    let copy = packed_copy(&flattened(&src)?, from.dtype, dst.device())?;
    let (landed, device) = (device_of(&copy)?, dst.device());
    ensure!(landed == device, Device, "a copy to `{device}` came to be on `{landed}`");
    over(&copy, layout_of(&src)?.to_packed()?).map(Cow::Owned)
}

/// Refuses a destination in which two elements may share a position.
pub(crate) fn check_writable(layout: &NestedLayout) -> Result<()> {
    ensure!(
        layout.overlaps_itself()? == Overlap::No,
        Overlap,
        "the destination, {layout}, has or may have elements that share memory; write to its \
         `contiguous` copy"
    );
    Ok(())
}
