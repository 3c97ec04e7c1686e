//! The view kernels. They work on symbolic integers, so that one kernel serves both kinds of
//! shape; `Tensor`'s methods run the same arithmetic on `i64`, inline, when nothing is in the way.

use aten_geometry::view;
use c10_core::{
    Int, MemoryFormat, Result, ScalarType, Storage, Strided, SymInt, TensorImpl, ensure, list,
};

use super::copies;
use super::lazy::check_has_negative;
use crate::access::{check_fits, dtype_of};

type Layout = Strided<SymInt>;

fn view_with(tensor: &TensorImpl, layout: Layout) -> Result<TensorImpl> {
    let mut view = tensor.view_with(Strided::default());
    view.set_sym_strided(layout)?;
    Ok(view)
}

/// The view whose layout `arithmetic` makes from the tensor's.
pub(crate) fn view_by(
    tensor: &TensorImpl,
    arithmetic: impl FnOnce(&Layout) -> Result<Layout>,
) -> Result<TensorImpl> {
    view_with(tensor, arithmetic(&tensor.sym_strided()?)?)
}

/// One view for each of `layouts`.
pub(crate) fn views_of(
    tensor: &TensorImpl,
    layouts: impl ExactSizeIterator<Item = Result<Layout>>,
) -> Result<Vec<TensorImpl>> {
    collect(layouts, |layout| view_with(tensor, layout))
}

#[inline]
pub(crate) fn collect<L, T>(
    layouts: impl ExactSizeIterator<Item = Result<L>>,
    make: impl Fn(L) -> Result<T>,
) -> Result<Vec<T>> {
    let mut views = list::with_capacity(layouts.len())?;
    for layout in layouts {
        views.push(make(layout?)?);
    }
    Ok(views)
}

/// Squeezes one dimension, or all.
#[inline]
pub(crate) fn squeezed<I: Int>(layout: &Strided<I>, dim: Option<i64>) -> Result<Strided<I>> {
    dim.map_or_else(|| view::squeeze_all(layout), |dim| view::squeeze(layout, dim))
}

pub(crate) fn view_dtype(tensor: &TensorImpl, dtype: ScalarType) -> Result<TensorImpl> {
    tensor.check_values_are_stored()?;
    let item_size = dtype_of(tensor)?.item_size();
    let mut view = view_by(tensor, |base| view::view_dtype(base, item_size, dtype.item_size()))?;
    view.set_dtype(dtype.into())?;
    Ok(view)
}

pub(crate) fn reshape(tensor: &TensorImpl, sizes: &[SymInt]) -> Result<TensorImpl> {
    match view::try_view(&tensor.sym_strided()?, sizes)? {
        Some(layout) => view_with(tensor, layout),
        None => view_by(&copies::clone(tensor, MemoryFormat::Contiguous)?, |base| {
            view::view(base, sizes)
        }),
    }
}

pub(crate) fn flatten(tensor: &TensorImpl, start_dim: i64, end_dim: i64) -> Result<TensorImpl> {
    let base = tensor.sym_strided()?;
    let sizes = view::flatten_sizes(base.sizes(), start_dim, end_dim)?;
    if sizes.len() == base.rank() { Ok(tensor.clone()) } else { reshape(tensor, &sizes) }
}

pub(crate) fn unflatten(tensor: &TensorImpl, dim: i64, sizes: &[SymInt]) -> Result<TensorImpl> {
    view_by(tensor, |base| view::view(base, &view::unflatten_sizes(base.sizes(), dim, sizes)?))
}

/// The check of `as_strided`. As in PyTorch, a meta storage has no bounds, which would put guards
/// on a symbolic one.
pub(crate) fn check_reach(layout: &Strided, dtype: ScalarType, storage: &Storage) -> Result<()> {
    if storage.device().is_meta() {
        return layout.storage_bytes(dtype.item_size()).map(drop);
    }
    check_fits(layout, dtype, storage)
}

pub(crate) fn as_strided(
    tensor: &TensorImpl,
    sizes: &[SymInt],
    strides: &[SymInt],
    offset: Option<&SymInt>,
) -> Result<TensorImpl> {
    let view = view_by(tensor, |base| {
        Strided::new(sizes, strides, offset.map_or(base.offset(), SymInt::clone))
    })?;
    let storage = view.storage()?;
    if view.is_symbolic() {
        ensure!(
            storage.device().is_meta(),
            Symbolic,
            "a symbolic layout needs a tensor on `meta`, and this one is on `{}`",
            storage.device()
        );
    } else {
        check_reach(view.strided()?, dtype_of(&view)?, storage)?;
    }
    Ok(view)
}

pub(crate) fn conj(tensor: &TensorImpl) -> Result<TensorImpl> {
    let mut view = view_by(tensor, |layout| Ok(layout.clone()))?;
    view.set_conj(dtype_of(tensor)?.is_complex() && !tensor.is_conj())?;
    Ok(view)
}

pub(crate) fn neg_view(tensor: &TensorImpl) -> Result<TensorImpl> {
    check_has_negative(dtype_of(tensor)?)?;
    let mut view = view_by(tensor, |layout| Ok(layout.clone()))?;
    view.set_neg(!tensor.is_neg());
    Ok(view)
}
