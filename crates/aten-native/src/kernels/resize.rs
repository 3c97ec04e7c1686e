//! Kernels that change a tensor's geometry or storage in place.
//!
//! Each checks everything and grows the storage before it commits, so a refusal changes nothing.

use c10_core::{
    DispatchKeySet, MemoryFormat, Result, Storage, Strided, SymInt, TensorImpl, ensure, layout,
};

use super::factories::given_layout;
use crate::access::{check_fits, device_of, dtype_of};

#[inline]
pub(crate) fn resize_(
    tensor: &mut TensorImpl,
    sizes: &[i64],
    format: Option<MemoryFormat>,
) -> Result<()> {
    let old = tensor.strided()?;
    if format.is_none() && old.sizes().iter().eq(sizes) {
        return Ok(());
    }
    // If the storage is large enough, there is only one step, which can be taken in place.
    let (offset, item_size) = (old.offset(), dtype_of(tensor)?.item_size() as i64);
    let numel = sizes.iter().try_fold(1i64, |count, &size| count.checked_mul(size));
    let end = numel.and_then(|numel| numel.checked_add(offset)?.checked_mul(item_size));
    let nbytes = tensor.storage()?.nbytes();
    if format.is_none() && end.is_some_and(|end| end as u64 <= nbytes as u64) {
        return tensor.set_sizes_contiguous(sizes);
    }
    grow_and_resize(tensor, sizes, format.unwrap_or_default(), offset)
}

#[inline(never)]
fn grow_and_resize(
    tensor: &mut TensorImpl,
    sizes: &[i64],
    format: MemoryFormat,
    offset: i64,
) -> Result<()> {
    tensor.check_can_set_shape()?;
    let new = Strided::with_format(sizes, format)?.with_offset(offset)?;
    tensor.storage()?.grow_to(new.storage_bytes(dtype_of(tensor)?.item_size())?)?;
    tensor.set_strided(new)
}

pub(crate) fn resize_as_(
    tensor: &mut TensorImpl,
    template: &TensorImpl,
    format: Option<MemoryFormat>,
) -> Result<()> {
    let format = match format {
        Some(MemoryFormat::Preserve) => {
            Some(layout::suggest_memory_format(template.sizes()?, template.strides()?)?)
        }
        format => format,
    };
    resize_(tensor, template.sizes()?, format)
}

pub(crate) fn set_(tensor: &mut TensorImpl, source: &TensorImpl) -> Result<()> {
    let (dtype, source_dtype) = (tensor.dtype(), source.dtype());
    ensure!(
        dtype == source_dtype,
        Dtype,
        "the source is {source_dtype}, and the tensor {dtype}; cast the source with `to_dtype` first"
    );
    ensure!(
        !(tensor.keys() ^ source.keys()).has_any(DispatchKeySet::LAZY_VALUES),
        Unsupported,
        "one tensor is a conjugate view, a negative view or a zero tensor, and the other is not; \
         replace that one with its `deep_clone`"
    );
    adopt(tensor, source.storage()?, source.strided()?.clone())
}

pub(crate) fn set_storage_(
    tensor: &mut TensorImpl,
    storage: &Storage,
    offset: i64,
    sizes: &[i64],
    strides: Option<&[i64]>,
) -> Result<()> {
    let old = tensor.strided()?;
    // If the shape is the one it has, PyTorch keeps the strides and does not grow the storage.
    if old.sizes() == sizes && strides.is_none_or(|strides| strides == old.strides()) {
        let layout = old.clone().with_offset(offset)?;
        check_fits(&layout, dtype_of(tensor)?, storage)?;
        return adopt(tensor, storage, layout);
    }
    let layout = match strides {
        Some(strides) => given_layout(sizes, strides, offset)?,
        None => Strided::contiguous(sizes)?.with_offset(offset)?,
    };
    adopt(tensor, storage, layout)
}

pub(crate) fn set_empty_(tensor: &mut TensorImpl) -> Result<()> {
    set_storage_(tensor, &Storage::new(0, device_of(tensor)?)?, 0, &[0], None)
}

fn adopt(tensor: &mut TensorImpl, storage: &Storage, layout: Strided) -> Result<()> {
    let (own, other) = (device_of(tensor)?, storage.device());
    ensure!(own == other, Device, "a tensor on `{own}` cannot take a storage on `{other}`");
    tensor.check_can_set_shape()?;
    storage.grow_to(layout.storage_bytes(dtype_of(tensor)?.item_size())?)?;
    tensor.set_storage(storage.clone())?;
    tensor.set_strided(layout)
}

/// Gives the tensor the layout of one of its views.
pub(crate) fn become_view(
    tensor: &mut TensorImpl,
    arithmetic: impl FnOnce(&Strided<SymInt>) -> Result<Strided<SymInt>>,
) -> Result<()> {
    tensor.set_sym_strided(arithmetic(&tensor.sym_strided()?)?)
}
