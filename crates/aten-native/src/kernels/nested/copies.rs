//! Packing, copying, filling and comparing nested tensors.

use aten_cpu::copy::{FillValue, check_cast};
use aten_geometry::overlap::Overlap;
use aten_geometry::plan::CopyPlan;
use aten_nested::{NestedLayout, plan};
use c10_core::{
    Device, Error, ErrorKind, MemoryFormat, Result, Scalar, ScalarType, Strided, TensorImpl, bail,
    list, wrap_dim,
};

use super::{
    check_writable, flattened, layout_of, operand, over, produce_packed, readable_beside, repacked,
    repacked_as, resolved, span_copy, uses_whole_storage,
};
use crate::access::{Operand, common_device, device_of, dtype_of};
use crate::engine::{self, allocate};
use crate::kernels::join::Inputs;
use crate::kernels::transfer::{self};
use crate::kernels::{compare, copies, lazy, scalars, turn};

/// Packs the tensors where they are, so that a move to `device` is one transfer.
pub(crate) fn pack(
    tensors: &[TensorImpl],
    dtype: ScalarType,
    device: Device,
) -> Result<TensorImpl> {
    let home = if tensors.is_empty() { device } else { common_device(tensors)? };
    let turn = turn::if_staged(None, tensors)?;
    let tensors = Inputs::new(tensors, lazy::resolved)?;
    let (layouts, sources) = tensors.cast_to(dtype)?;
    let layout = NestedLayout::from_sizes(layouts.iter().map(|layout| layout.sizes()))?;
    let plan = plan::pack(&layout, layouts.into_iter())?;
    // SAFETY: the plan copies each source, which its region spans, to its own component.
    let packed = unsafe { produce_packed((layout, dtype, home), &plan, &sources) }?;
    drop(turn);
    to(&packed, dtype, device)
}

pub(crate) fn pack_(dst: &TensorImpl, tensors: &[TensorImpl]) -> Result<()> {
    let (to, layout) = (operand(dst)?, layout_of(dst)?);
    let home = if tensors.is_empty() { to.device() } else { common_device(tensors)? };
    let _turn = turn::if_staged(Some(dst), tensors)?;
    if home != to.device() {
        return copy_(dst, &pack(tensors, to.dtype, home)?);
    }
    check_writable(layout)?;
    let tensors = Inputs::new(tensors, |tensor| transfer::readable_beside(tensor, &to))?;
    let (layouts, sources) = tensors.cast_to(to.dtype)?;
    let plan = plan::pack(layout, layouts.into_iter())?;
    // SAFETY: the components do not overlap, and the sources lie apart from them.
    unsafe { engine::on(home).copy_segments(&plan, to, &sources, &FillValue::ZERO) }
}

pub(crate) fn cat(tensors: &[TensorImpl], dim: i64) -> Result<TensorImpl> {
    let device = common_device(tensors)?;
    let mut dtype = dtype_of(&tensors[0])?;
    for tensor in tensors {
        layout_of(tensor).map_err(mixed(
            "some inputs are nested and some dense; nest the dense ones with `Tensor::nested`",
        ))?;
        dtype = dtype.promote(dtype_of(tensor)?)?;
    }
    if let dim @ 1.. = wrap_dim(dim, layout_of(&tensors[0])?.rank())? {
        let _turn = turn::take(None, tensors)?;
        return super::components::cat(tensors, dim);
    }
    let _turn = turn::if_staged(None, tensors)?;
    let tensors = list::collect(tensors.iter().map(resolved))?;
    let layouts = list::collect(tensors.iter().map(|tensor| layout_of(tensor)))?;
    let sources = list::collect(tensors.iter().map(|tensor| operand(tensor)))?;
    sources.iter().try_for_each(|source| check_cast(dtype, source.dtype))?;
    let (layout, plan) = plan::cat(&layouts)?;
    // SAFETY: the plan writes each component, from the source whose region spans it.
    unsafe { produce_packed((layout, dtype, device), &plan, &sources) }
}

/// Whether a result in `format` keeps the layout of `tensor`. Otherwise it is packed anew.
fn keeps_layout(tensor: &TensorImpl, format: MemoryFormat) -> Result<bool> {
    match format {
        MemoryFormat::Preserve => uses_whole_storage(tensor),
        MemoryFormat::Contiguous => {
            Ok(layout_of(tensor)?.is_contiguous() && uses_whole_storage(tensor)?)
        }
        _ => bail!(Unsupported, "a nested tensor cannot be in {format}; use contiguous_format"),
    }
}

pub(crate) fn contiguous(tensor: &TensorImpl, format: MemoryFormat) -> Result<TensorImpl> {
    let is_row_major = format == MemoryFormat::Contiguous;
    match tensor.is_contiguous(format)? {
        true => Ok(tensor.clone()),
        false if is_row_major => repacked(tensor),
        false => bail!(
            Unsupported,
            "a nested tensor cannot be made contiguous in {format}; use contiguous_format"
        ),
    }
}

pub(crate) fn clone(tensor: &TensorImpl, format: MemoryFormat) -> Result<TensorImpl> {
    match keeps_layout(tensor, format)? {
        true => span_copy(tensor, dtype_of(tensor)?, device_of(tensor)?),
        false => repacked(tensor),
    }
}

pub(crate) fn empty_like(tensor: &TensorImpl, format: MemoryFormat) -> Result<TensorImpl> {
    let own = layout_of(tensor)?;
    let (layout, length) = match keeps_layout(tensor, format)? {
        true => (own.clone(), own.span().end),
        false => (own.to_packed()?, own.numel()),
    };
    over(&allocate(Strided::contiguous(&[length])?, dtype_of(tensor)?, device_of(tensor)?)?, layout)
}

pub(crate) fn to(tensor: &TensorImpl, dtype: ScalarType, device: Device) -> Result<TensorImpl> {
    if copies::is_already(tensor, dtype, device)? {
        return Ok(tensor.clone());
    }
    if uses_whole_storage(tensor)? {
        return span_copy(tensor, dtype, device);
    }
    // Only the elements cross to another device.
    to(&repacked_as(tensor, dtype)?, dtype, device)
}

pub(crate) fn copy_(dst: &TensorImpl, src: &TensorImpl) -> Result<()> {
    let to = operand(dst)
        .map_err(mixed("the source is nested and the destination dense; use `pad_`"))?;
    let layout = layout_of(dst)?;
    let given = layout_of(src).map_err(mixed(
        "the source is dense and the destination nested; use `pack_`, or `nested_from_padded` first",
    ))?;
    if !layout.has_same_sizes(given) {
        return Err(other_sizes(layout, given));
    }
    let is_itself = |from: Operand<'_>| from.meets(&to) && from.dtype == to.dtype;
    if operand(src).is_ok_and(is_itself) && layout == given {
        return Ok(());
    }
    check_writable(layout)?;
    let _turn = turn::if_staged(Some(dst), [src])?;
    if layout.is_contiguous() && device_of(src)? != to.device() {
        return transfer::copy_into(&flattened(dst)?, &flattened(src)?);
    }
    let src = readable_beside(src, &to)?;
    let (from, plan) = (operand(&src)?, plan::copy(layout, layout_of(&src)?)?);
    // SAFETY: the regions span the layouts, which overlap neither each other nor, in `dst`, itself.
    unsafe { engine::on(to.device()).copy_segments(&plan, to, &[from], &FillValue::ZERO) }
}

pub(crate) fn fill_(dst: &TensorImpl, value: Scalar) -> Result<()> {
    let (to, layout) = (operand(dst)?, layout_of(dst)?);
    let (engine, value) = (engine::on(to.device()), scalars::element(value, to.dtype)?);
    if layout.overlaps_itself()? == Overlap::No {
        // SAFETY: the region spans the layout, in which no position comes twice.
        return unsafe { engine.copy_segments(&plan::fill(layout)?, to, &[], &value) };
    }
    // Each leases the whole span, so what would refuse any of them refuses the first.
    let _turn = turn::take(Some(dst), [])?;
    layout.components().try_for_each(|component| {
        // SAFETY: the region spans every component, and a fill may overlap itself.
        unsafe { engine.fill(&CopyPlan::fill(&component?)?, to.clone(), &value) }
    })
}

pub(crate) fn equal(a: &TensorImpl, b: &TensorImpl) -> Result<bool> {
    common_device([a, b])?;
    let _turn = turn::take(None, [a, b])?;
    let layout = |tensor| {
        layout_of(tensor)
            .map_err(mixed("one tensor is nested and the other dense; compare with `to_padded`"))
    };
    Ok(layout(a)?.has_same_sizes(layout(b)?) && compare::equal(&flattened(a)?, &flattened(b)?)?)
}

/// Rewords [`layout_of`]'s refusal for an operator that takes either kind, but not a mix.
fn mixed(message: &'static str) -> impl FnOnce(Error) -> Error {
    move |error| match error.kind() {
        kind @ ErrorKind::InvalidArgument => Error::new(kind, message),
        _ => error,
    }
}

/// Two layouts can print alike and differ, so this names a component where there is one to name.
#[cold]
fn other_sizes(dst: &NestedLayout, src: &NestedLayout) -> Error {
    let mut pairs = dst.components().flatten().zip(src.components().flatten()).enumerate();
    let message = match pairs.find(|(_, (to, from))| to.sizes() != from.sizes()) {
        Some((index, (to, from))) => format!(
            "component {index} has sizes {:?} in the source, and {:?} in the destination",
            from.sizes(),
            to.sizes()
        ),
        None => format!("the source has sizes {src}, and the destination {dst}"),
    };
    Error::new(ErrorKind::Shape, format_args!("{message}; nested tensors do not broadcast"))
}
