//! Views of nested tensors, and nested views of dense ones.

use aten_nested::{NestedLayout, NestedTensorImpl};
use c10_core::{Int, Result, Strided, SymInt, TensorImpl, bail, list, wrap_dim};

use super::{layout_of, repacked};
use crate::kernels::views::collect;

/// A nested layout has no symbols, so symbolic arguments are pinned to their hints.
pub(crate) fn plain(values: &[SymInt]) -> Result<Vec<i64>> {
    collect(values.iter().map(Int::guard_int), Ok)
}

pub(crate) fn view_with(base: &TensorImpl, layout: NestedLayout) -> Result<TensorImpl> {
    NestedTensorImpl::view_of(base, layout).map(Into::into)
}

/// The view whose layout `arithmetic` makes from the tensor's.
pub(crate) fn with_layout(
    tensor: &TensorImpl,
    arithmetic: impl FnOnce(&NestedLayout) -> Result<NestedLayout>,
) -> Result<TensorImpl> {
    view_with(tensor, arithmetic(layout_of(tensor)?)?)
}

/// One view for each layout that `arithmetic` makes from the tensor's.
pub(crate) fn views_by(
    tensor: &TensorImpl,
    arithmetic: impl FnOnce(&NestedLayout) -> Result<Vec<NestedLayout>>,
) -> Result<Vec<TensorImpl>> {
    collect(arithmetic(layout_of(tensor)?)?.into_iter().map(Ok), |layout| view_with(tensor, layout))
}

fn dense_view(tensor: &TensorImpl, layout: Strided) -> Result<TensorImpl> {
    NestedTensorImpl::try_from(tensor.clone())?.dense_view(layout)
}

pub(crate) fn nested_view(
    base: &TensorImpl,
    rank: i64,
    [sizes, strides, offsets]: [&[i64]; 3],
) -> Result<TensorImpl> {
    let Ok(rank) = usize::try_from(rank) else {
        bail!(InvalidArgument, "the components cannot have rank {rank}");
    };
    view_with(
        base,
        NestedLayout::new(
            rank,
            list::copy_of(sizes)?,
            list::copy_of(strides)?,
            list::copy_of(offsets)?,
        )?,
    )
}

pub(crate) fn rows(tensor: &TensorImpl) -> Result<TensorImpl> {
    dense_view(tensor, layout_of(tensor)?.rows()?)
}

pub(crate) fn reshape(tensor: &TensorImpl, sizes: &[i64]) -> Result<TensorImpl> {
    match layout_of(tensor)?.try_view(sizes)? {
        Some(layout) => view_with(tensor, layout),
        None => with_layout(&repacked(tensor)?, |packed| packed.view(sizes)),
    }
}

pub(crate) fn squeeze(tensor: &TensorImpl, dim: Option<i64>) -> Result<TensorImpl> {
    let Some(dim) = dim else {
        bail!(
            InvalidArgument,
            "name the dimension: which ones of a nested tensor have size 1 depends on the batch"
        );
    };
    with_layout(tensor, |base| base.squeeze(dim))
}

pub(crate) fn select(tensor: &TensorImpl, dim: i64, index: i64) -> Result<TensorImpl> {
    let base = layout_of(tensor)?;
    match wrap_dim(dim, base.rank())? {
        0 => dense_view(tensor, base.component(index)?),
        _ => view_with(tensor, base.select(dim, index)?),
    }
}

pub(crate) fn slice(
    tensor: &TensorImpl,
    dim: i64,
    [start, end]: [Option<&SymInt>; 2],
    step: &SymInt,
) -> Result<TensorImpl> {
    let (start, end) =
        (start.map(Int::guard_int).transpose()?, end.map(Int::guard_int).transpose()?);
    with_layout(tensor, |base| base.slice(dim, start, end, step.guard_int()?))
}

pub(crate) fn unbind(tensor: &TensorImpl, dim: i64) -> Result<Vec<TensorImpl>> {
    let layout = layout_of(tensor)?;
    if wrap_dim(dim, layout.rank())? > 0 {
        return list::collect(
            (0..layout.size(dim)?).map(|index| view_with(tensor, layout.select(dim, index)?)),
        );
    }
    let base = dense_view(tensor, Strided::default())?;
    // A layout's components are valid, and a loop without a way out builds each view in place.
    let mut views = list::with_capacity(layout.count())?;
    views
        .extend(layout.components().map(|component| base.view_with(component.unwrap_or_default())));
    Ok(views)
}
