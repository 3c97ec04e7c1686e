//! What the kernels share: allocating results, and moving elements under the overlap rules.

use std::borrow::Cow;

use aten_cpu::copy::check_cast;
pub(crate) use aten_geometry::overlap::check_writable;
use aten_geometry::overlap::{self, Overlap, Status};
use aten_geometry::plan::CopyPlan;
use aten_geometry::view;
use c10_core::{
    DataPtr, Device, DispatchKeySet, ErrorKind, Int, Region, Result, ScalarType, Storage, Strided,
    SymInt, TensorImpl, allocator_for, bail, ensure,
};

use super::{lazy, turn};
use crate::engine::{self, Engine, Operand};

#[inline]
pub(crate) fn dtype_of(tensor: &TensorImpl) -> Result<ScalarType> {
    match tensor.dtype().scalar_type() {
        Some(dtype) => Ok(dtype),
        None => bail!(Dtype, "operators need a tensor with a dtype, not one of {}", tensor.dtype()),
    }
}

/// Where the data is, whatever the keys or a subclass say.
#[inline]
pub(crate) fn device_of(tensor: &TensorImpl) -> Result<Device> {
    Ok(tensor.storage()?.device())
}

/// Like [`device_of`], and also for a zero tensor that has no storage to ask.
#[inline]
pub(crate) fn home_of(tensor: &TensorImpl) -> Result<Device> {
    device_of(tensor)
        .or_else(|error| if tensor.is_zero_tensor() { tensor.device() } else { Err(error) })
}

/// The device of all of `tensors`, of which there is at least one.
pub(crate) fn common_device<'a>(
    tensors: impl IntoIterator<Item = &'a TensorImpl>,
) -> Result<Device> {
    let mut devices = tensors.into_iter().map(device_of);
    let Some(first) = devices.next().transpose()? else {
        bail!(InvalidArgument, "the list of tensors is empty, and needs at least one");
    };
    for device in devices {
        let device = device?;
        ensure!(
            device == first,
            Device,
            "the tensors are on both `{first}` and `{device}`; move them to one with `to_device`"
        );
    }
    Ok(first)
}

#[inline(always)]
pub(crate) fn operand(tensor: &TensorImpl) -> Result<Operand<'_>> {
    Ok(Operand { region: tensor.region()?, dtype: dtype_of(tensor)? })
}

/// Checks now what every access would check later.
pub(crate) fn check_fits(layout: &Strided, dtype: ScalarType, storage: &Storage) -> Result<()> {
    let (needed, nbytes) = (layout.storage_bytes(dtype.item_size())?, storage.nbytes());
    ensure!(
        needed <= nbytes,
        OutOfRange,
        "{dtype} with {layout:?} needs {needed} bytes, and the storage has {nbytes}"
    );
    Ok(())
}

/// A new tensor of zeros.
#[inline(always)]
pub(crate) fn allocate(layout: Strided, dtype: ScalarType, device: Device) -> Result<TensorImpl> {
    let nbytes = layout.storage_bytes(dtype.item_size())?;
    // This starts a device that needs it, so that it has a default allocator.
    engine::allocator(device)?;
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

/// A new tensor that `write` fills through `engine`, and that is not cleared first if it need not be.
///
/// # Safety
/// If `write` succeeds, it has had `engine` write every byte of the storage. It reads none before.
#[inline]
pub(crate) unsafe fn produce(
    engine: &dyn Engine,
    (layout, dtype, device): (Strided, ScalarType, Device),
    write: impl FnOnce(Operand<'_>, &Strided) -> Result<()>,
) -> Result<TensorImpl> {
    let (nbytes, allocator) =
        (layout.storage_bytes(dtype.item_size())?, engine::allocator(device)?);
    let data = match engine.is_trusted() {
        // SAFETY: the caller's. If `write` fails, the block is dropped unseen.
        true => unsafe { allocator.allocate_uninit(device, nbytes) }?,
        false => allocator.allocate(device, nbytes)?,
    };
    let storage = Storage::resizable(data, allocator);
    write(Operand { region: Region::spanning(&storage, dtype.into(), &layout)?, dtype }, &layout)?;
    TensorImpl::dense(storage, dtype.into(), layout)
}

/// A copy of `src` in a new storage. `layout` has the sizes of `src`, and is dense at offset 0.
#[inline]
pub(crate) fn copied(
    src: &TensorImpl,
    layout: Strided,
    dtype: ScalarType,
    device: Device,
) -> Result<TensorImpl> {
    let src = lazy::resolved(src)?;
    let from = operand(&src)?;
    check_cast(dtype, from.dtype)?;
    let (engine, plan) =
        (engine::between(device, from.device())?, CopyPlan::new(&layout, src.strided()?)?);
    ensure!(
        plan.has_distinct_writes()
            && plan.dst_extent() == plan.numel()
            && plan.numel() == layout.numel(),
        Shape,
        "a result cannot have gaps or overlap, as {layout:?} does"
    );
    // SAFETY: the plan pairs the two layouts, and writes each position of the new storage once.
    unsafe { produce(engine, (layout, dtype, device), |to, _| engine.copy(&plan, to, from)) }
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
fn has_same_positions(a: &Strided, b: &Strided) -> bool {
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
