//! Moving elements between tensors, under the rules for lazy bits, broadcasting and overlap.

use std::borrow::Cow;

use aten_cpu::copy::check_cast;
use aten_geometry::overlap::{self, Overlap, Status, check_writable};
use aten_geometry::plan::CopyPlan;
use aten_geometry::view;
use c10_core::{
    Device, DispatchKeySet, ErrorKind, Int, Result, ScalarType, Strided, TensorImpl, ensure,
};

use super::{lazy, stored, turn};
use crate::access::{Operand, operand};
use crate::engine;

/// A copy of `src` in a new storage. `layout` has the sizes of `src`, and is dense at offset 0.
#[inline]
pub(crate) fn copied(
    src: &TensorImpl,
    layout: Strided,
    dtype: ScalarType,
    device: Device,
) -> Result<TensorImpl> {
    stored::copy_of(&*lazy::resolved(src)?, layout, dtype, device)
}

/// A row-major copy of `src`.
pub(crate) fn packed_copy(
    src: &TensorImpl,
    dtype: ScalarType,
    device: Device,
) -> Result<TensorImpl> {
    copied(src, Strided::contiguous(src.strided()?.sizes())?, dtype, device)
}

/// The values of `src`, in memory that writing to `dst` cannot change.
pub(crate) fn readable_beside<'a>(
    src: &'a TensorImpl,
    dst: &Operand<'_>,
) -> Result<Cow<'a, TensorImpl>> {
    let src = lazy::resolved(src)?;
    let from = operand(&src)?;
    if !from.meets(dst) {
        return Ok(src);
    }
    packed_copy(&src, from.dtype, from.device()).map(Cow::Owned)
}

/// The layout of a copy's source, repeated to the destination's `sizes`.
#[inline]
pub(crate) fn broadcast<I: Int>(src: &Strided<I>, sizes: &[I]) -> Result<Strided<I>> {
    view::expand(src, sizes).or_else(|error| {
        ensure!(
            error.kind() != ErrorKind::Shape,
            Shape,
            "the source's sizes {:?} do not broadcast to the destination's {sizes:?}",
            src.sizes()
        );
        Err(error)
    })
}

/// Whether two layouts of the same sizes give each index the same position.
pub(crate) fn has_same_positions(a: &Strided, b: &Strided) -> bool {
    let mut axes = a.sizes().iter().zip(a.strides().iter().zip(b.strides()));
    a.offset() == b.offset() && axes.all(|(&size, (own, other))| size == 1 || own == other)
}

/// `dst[i] = src[i]`, with `src` broadcast and cast, as if it were read first.
#[inline]
pub(crate) fn copy_into(dst: &TensorImpl, src: &TensorImpl) -> Result<()> {
    if src.keys().has_any(DispatchKeySet::LAZY_VALUES) {
        let _turn = turn::take(Some(dst), [src])?;
        return copy_into(dst, &*lazy::resolved(src)?);
    }
    let (to, from) = (operand(dst)?, operand(src)?);
    let (dst_layout, src_layout) = (dst.strided()?, src.strided()?);
    let expanded = match dst_layout.sizes().iter().eq(src_layout.sizes()) {
        true => Cow::Borrowed(src_layout),
        false => Cow::Owned(broadcast(src_layout, dst_layout.sizes())?),
    };
    check_cast(to.dtype, from.dtype)?;
    let engine = engine::between(to.device(), from.device())?;
    let meets = to.meets(&from);
    if dst_layout.numel() == 0 || (meets && to.dtype == from.dtype && dst_layout == src_layout) {
        return Ok(());
    }
    if meets {
        let (dst_item, src_item) = (to.dtype.item_size(), from.dtype.item_size());
        ensure!(
            overlap::status(dst_layout, dst_item, src_layout, src_item) != Status::Partial,
            Overlap,
            "the source ({src_layout:?}) partly overlaps the destination ({dst_layout:?}); \
             copy from the source's `deep_clone`"
        );
        // Each element onto itself. PyTorch sees that only if all strides agree, and otherwise
        // refuses an expanded destination.
        if to.dtype == from.dtype
            && has_same_positions(dst_layout, &expanded)
            && overlap::has_internal_overlap(dst_layout) != Overlap::Yes
        {
            return Ok(());
        }
        if overlap::share_memory(dst_layout, dst_item, src_layout, src_item) != Overlap::No {
            check_writable(dst_layout)?;
            let _turn = turn::take(Some(dst), [src])?;
            return copy_into(dst, &packed_copy(src, from.dtype, from.device())?);
        }
    }
    check_writable(dst_layout)?;
    // SAFETY: the regions span the layouts, which overlap neither each other nor, in `dst`, itself.
    unsafe { engine.copy(&CopyPlan::new(dst_layout, &expanded)?, to, from) }
}
