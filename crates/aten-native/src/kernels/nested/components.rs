//! Operators along the inner dimensions of nested tensors, a component at a time.

use aten_geometry::view;
use aten_nested::NestedLayout;
use c10_core::{Device, Result, ScalarType, TensorImpl, bail, ensure, list, wrap_dim};

use super::copies::pack;
use super::views::{unbind, view_with};
use super::{layout_of, repacked};
use crate::access::{device_of, dtype_of};
use crate::kernels::join::Join;
use crate::kernels::transfer::packed_copy;
use crate::kernels::{index, turn};

/// The packed `components`, which come from `tensor`, and have one dtype.
fn packed(components: &[TensorImpl], tensor: &TensorImpl) -> Result<TensorImpl> {
    match components.first() {
        Some(first) => pack(components, dtype_of(first)?, device_of(tensor)?),
        None => {
            let layout = NestedLayout::packed(0, layout_of(tensor)?.rank() - 1, Vec::new())?;
            view_with(&pack(&[], dtype_of(tensor)?, device_of(tensor)?)?, layout)
        }
    }
}

/// `dim` is above 0.
pub(super) fn cat(tensors: &[TensorImpl], dim: usize) -> Result<TensorImpl> {
    let lists = list::collect(tensors.iter().map(|tensor| unbind(tensor, 0)))?;
    let count = lists[0].len();
    ensure!(
        lists.iter().all(|it| it.len() == count),
        Shape,
        "the tensors differ in their number of components"
    );
    let joined = |index: usize| {
        let parts = list::collect(lists.iter().map(|it| Ok(it[index].clone())))?;
        let joined = Join::Cat.into_new(&parts, dim as i64 - 1);
        joined.map_err(|error| error.context(format_args!("within component {index}")))
    };
    packed(&list::collect((0..count).map(joined))?, &tensors[0])
}

pub(crate) fn index_select(
    tensor: &TensorImpl,
    dim: i64,
    indices: &TensorImpl,
) -> Result<TensorImpl> {
    let _turn = turn::take(None, [tensor, indices])?;
    let (dim, components) = (wrap_dim(dim, layout_of(tensor)?.rank())?, unbind(tensor, 0)?);
    if dim > 0 {
        return packed(
            &list::collect(
                components.iter().map(|it| index::index_select(it, dim as i64 - 1, indices)),
            )?,
            tensor,
        );
    }
    let pick = |&index: &i64| match usize::try_from(index).ok().and_then(|it| components.get(it)) {
        Some(component) => Ok(component.clone()),
        None => {
            bail!(OutOfRange, "index {index} is out of range for {} components", components.len())
        }
    };
    let indices = packed_copy(
        &*index::engine_indices(indices, device_of(tensor)?)?,
        ScalarType::Long,
        Device::CPU,
    )?;
    packed(&list::collect(indices.read::<i64>()?.iter().map(pick))?, tensor)
}

/// It is a view if the tensor is contiguous.
pub(crate) fn flatten(tensor: &TensorImpl, start_dim: i64, end_dim: i64) -> Result<TensorImpl> {
    let layout = layout_of(tensor)?;
    let (start, end) = (wrap_dim(start_dim, layout.rank())?, wrap_dim(end_dim, layout.rank())?);
    ensure!(start <= end, InvalidArgument, "dimension {start_dim} comes after {end_dim}");
    if start == end {
        return view_with(tensor, layout.clone());
    }
    ensure!(
        start > 0,
        Unsupported,
        "dimension 0 counts the components; `rows` merges it with the next"
    );
    let mut sizes = list::with_capacity(layout.sizes().len())?;
    for component in layout.components() {
        sizes.extend(&view::flatten_sizes(component?.sizes(), start as i64 - 1, end as i64 - 1)?);
    }
    let merged = NestedLayout::packed(layout.count(), layout.rank() - 1 - (end - start), sizes)?;
    match layout.is_contiguous() {
        true => view_with(tensor, merged.shifted(layout.offsets().first().copied().unwrap_or(0))?),
        false => view_with(&repacked(tensor)?, merged),
    }
}
