//! Copies of the slices that a tensor of indices picks.

use std::borrow::Cow;

use aten_geometry::overlap::check_writable;
use aten_geometry::plan::IndexPlan;
use aten_geometry::view;
use c10_core::{Device, Result, ScalarType, Strided, TensorImpl, ensure, wrap_dim_or_scalar};

use super::lazy::resolved;
use super::transfer::{packed_copy, readable_beside};
use super::turn;
use crate::access::{common_device, device_of, dtype_of, operand};
use crate::engine::{self, allocate_sym, produce};

/// `index` as the engine of `device` takes it. Most need a private `i64` copy, which nobody can
/// change once it is checked.
pub(super) fn engine_indices(index: &TensorImpl, device: Device) -> Result<Cow<'_, TensorImpl>> {
    let (dtype, sizes, home) = (dtype_of(index)?, index.strided()?.sizes(), device_of(index)?);
    ensure!(
        matches!(dtype, ScalarType::Long | ScalarType::Int),
        Dtype,
        "the indices must be int64 or int32, not {dtype}"
    );
    ensure!(
        sizes.len() <= 1,
        Shape,
        "the indices must have rank 0 or 1, and have sizes {sizes:?}; `flatten` them first"
    );
    ensure!(
        home == device || home.is_cpu(),
        Device,
        "the indices are on `{home}`, and the data on `{device}`; move them there, or to the CPU"
    );
    if !engine::on(device).takes_any_indices() {
        return packed_copy(index, ScalarType::Long, device).map(Cow::Owned);
    }
    let is_ready = !home.is_cpu()
        && dtype == ScalarType::Long
        && index.strided()?.strides().iter().all(|&it| it == 1)
        && index.storage()?.is_aligned_to(dtype.item_size());
    if is_ready {
        resolved(index)
    } else {
        packed_copy(index, ScalarType::Long, home).map(Cow::Owned)
    }
}

/// A scalar counts as a list of one.
fn at_least_1d(layout: &Strided) -> Result<Cow<'_, Strided>> {
    if layout.rank() == 0 {
        view::unsqueeze(layout, 0).map(Cow::Owned)
    } else {
        Ok(Cow::Borrowed(layout))
    }
}

pub(crate) fn index_select(
    tensor: &TensorImpl,
    dim: i64,
    index: &TensorImpl,
) -> Result<TensorImpl> {
    if tensor.is_symbolic() || index.is_symbolic() {
        let (mut sizes, picks) = (tensor.sym_strided()?.sizes().to_vec(), index.sym_strided()?);
        ensure!(
            picks.rank() <= 1,
            Shape,
            "the indices must have rank 0 or 1, and have sizes {:?}",
            picks.sizes()
        );
        let dim = wrap_dim_or_scalar(dim, sizes.len())?;
        sizes.get_mut(dim).into_iter().for_each(|size| *size = picks.numel());
        return allocate_sym(Strided::contiguous(&sizes)?, dtype_of(tensor)?, device_of(tensor)?);
    }
    let _turn = turn::take(None, [tensor, index])?;
    let tensor = resolved(tensor)?;
    let (from, layout) = (operand(&tensor)?, tensor.strided()?);
    let indices = engine_indices(index, from.device())?;
    let (mut sizes, count) = (layout.sizes().to_vec(), indices.strided()?.numel());
    match sizes.get_mut(wrap_dim_or_scalar(dim, layout.rank())?) {
        Some(size) => *size = count,
        None => ensure!(count == 1, Shape, "a scalar takes one index, not {count}"),
    }
    let result = Strided::contiguous(&sizes)?;
    let plan = IndexPlan::gather(&*at_least_1d(&result)?, &*at_least_1d(layout)?, dim)?;
    let (engine, result) = (engine::on(from.device()), (result, from.dtype, from.device()));
    // SAFETY: a gather writes every slice of a new contiguous layout, from within the source's.
    unsafe {
        produce(engine, result, |to, _| engine.copy_indexed(&plan, to, from, operand(&indices)?))
    }
}

pub(crate) fn index_copy_(
    dst: &TensorImpl,
    dim: i64,
    index: &TensorImpl,
    src: &TensorImpl,
) -> Result<()> {
    let (device, to, layout) = (common_device([dst, src])?, operand(dst)?, dst.strided()?);
    ensure!(
        src.dtype() == to.dtype,
        Dtype,
        "the source is {}, and the destination {}; cast the source with `to_dtype` first",
        src.dtype(),
        to.dtype
    );
    check_writable(layout)?;
    let _turn = turn::take(Some(dst), [src, index])?;
    let (indices, src) = (engine_indices(index, device)?, readable_beside(src, &to)?);
    let plan = IndexPlan::scatter(&*at_least_1d(layout)?, &*at_least_1d(src.strided()?)?, dim)?;
    let (count, slices) = (indices.strided()?.numel(), plan.steps().size);
    ensure!(count == slices, Shape, "there are {count} indices for the source's {slices} slices");
    // SAFETY: the regions span the layouts, which overlap neither each other nor, in `dst`, itself.
    unsafe { engine::on(device).copy_indexed(&plan, to, operand(&src)?, operand(&indices)?) }
}
