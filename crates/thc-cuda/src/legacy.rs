//! The functions of `THCTensor.cpp`, on [`TensorImpl`].
//!
//! `Clone` and `Drop` are retain and free. As there, a dimension does not count from the end. Each
//! function that returns a `Result` refuses a ragged or symbolic tensor, and one that changes a
//! tensor refuses frozen metadata. A refusal changes nothing.
//!
//! ```
//! use thc_cuda::{ScalarType, legacy};
//! # cuda_standin::install();
//! # if thc_cuda::device_count() == 0 { return Ok(()); }
//! let mut tensor = legacy::new(ScalarType::Float)?;
//! legacy::resize(&mut tensor, &[2, 3], None)?;
//! legacy::unsqueeze1d(&mut tensor, None, 1)?;
//! assert_eq!(tensor.strided()?.sizes(), [2, 1, 3]);
//! # Ok::<(), thc_cuda::Error>(())
//! ```

use aten_geometry::{overlap, view};
use c10_core::{Device, Result, ScalarType, Storage, Strided, TensorImpl, bail, ensure};

use crate::tensor::empty;

/// The number of dimensions.
///
/// # Errors
/// See the [module](self).
#[doc(alias = "THCTensor_nDimension")]
pub fn n_dimension(tensor: &TensorImpl) -> Result<i64> {
    Ok(tensor.strided()?.rank() as i64)
}

/// The number of dimensions, where a scalar has one.
///
/// # Errors
/// See the [module](self).
#[doc(alias = "THCTensor_nDimensionLegacyNoScalars")]
pub fn n_dimension_legacy_no_scalars(tensor: &TensorImpl) -> Result<i64> {
    Ok(n_dimension(tensor)?.max(1))
}

/// The number of dimensions, where a scalar has one and an empty tensor none.
///
/// # Errors
/// See the [module](self).
#[doc(alias = "THCTensor_nDimensionLegacyAll")]
pub fn n_dimension_legacy_all(tensor: &TensorImpl) -> Result<i64> {
    if n_element(tensor)? == 0 { Ok(0) } else { n_dimension_legacy_no_scalars(tensor) }
}

/// The number of elements.
///
/// # Errors
/// See the [module](self).
#[doc(alias = "THCTensor_nElement")]
pub fn n_element(tensor: &TensorImpl) -> Result<i64> {
    Ok(tensor.strided()?.numel())
}

fn check_dim(dim: i64, count: usize) -> Result<usize> {
    match usize::try_from(dim) {
        Ok(dim) if dim < count => Ok(dim),
        _ => bail!(OutOfRange, "dimension {dim} is out of range: it must be in 0..{count}"),
    }
}

fn pick(values: &[i64], dim: i64) -> Result<i64> {
    Ok(values[check_dim(dim, values.len())?])
}

fn or_one(values: &[i64]) -> &[i64] {
    if values.is_empty() { &[1] } else { values }
}

/// The size of a dimension.
///
/// # Errors
/// `dim` is out of range.
#[doc(alias = "THCTensor_size")]
pub fn size(tensor: &TensorImpl, dim: i64) -> Result<i64> {
    pick(tensor.strided()?.sizes(), dim)
}

/// The size of a dimension, where a scalar has one of size 1.
///
/// # Errors
/// `dim` is out of range.
#[doc(alias = "THCTensor_sizeLegacyNoScalars")]
pub fn size_legacy_no_scalars(tensor: &TensorImpl, dim: i64) -> Result<i64> {
    pick(or_one(tensor.strided()?.sizes()), dim)
}

/// The stride of a dimension.
///
/// # Errors
/// `dim` is out of range.
#[doc(alias = "THCTensor_stride")]
pub fn stride(tensor: &TensorImpl, dim: i64) -> Result<i64> {
    pick(tensor.strided()?.strides(), dim)
}

/// The stride of a dimension, where a scalar has one of stride 1.
///
/// # Errors
/// `dim` is out of range.
#[doc(alias = "THCTensor_strideLegacyNoScalars")]
pub fn stride_legacy_no_scalars(tensor: &TensorImpl, dim: i64) -> Result<i64> {
    pick(or_one(tensor.strided()?.strides()), dim)
}

/// A tensor of sizes `[0]` on the current device.
///
/// # Errors
/// `dtype` is not one of THC's ten: `Bool`, `Byte`, the signed integers and the real floats of 16
/// bits or more. Or there is no device.
#[doc(alias = "THCTensor_new")]
pub fn new(dtype: ScalarType) -> Result<TensorImpl> {
    use ScalarType::{BFloat16, Bool, Byte, Char, Double, Float, Half, Int, Long, Short};
    ensure!(
        matches!(dtype, Byte | Char | Short | Int | Long | Half | Float | Double | Bool | BFloat16),
        Dtype,
        "THC has no tensors of {dtype}; `thc_cuda::empty` makes those of any dtype"
    );
    empty(&[0], dtype, Device::CUDA)
}

/// Gives `tensor` these sizes and, if given, strides; else row-major ones, unless the sizes stay.
/// A negative stride is derived from the next dimension. If the storage has to grow, it keeps its
/// data, by a copy on the current stream, and the new part reads as zero.
///
/// # Errors
/// The layout is not valid, or the storage is too small and cannot grow.
#[doc(alias = "THCTensor_resize", alias = "THCTensor_resizeNd", alias = "resize_impl_cuda_")]
pub fn resize(tensor: &mut TensorImpl, sizes: &[i64], strides: Option<&[i64]>) -> Result<()> {
    let (storage, offset) = (tensor.storage()?.clone(), tensor.strided()?.offset());
    set_storage(tensor, Some(&storage), offset, sizes, strides)
}

/// Gives `tensor` the sizes of `src`. If it has them already, its strides stay.
///
/// # Errors
/// As [`resize`].
#[doc(alias = "THCTensor_resizeAs")]
pub fn resize_as(tensor: &mut TensorImpl, src: &TensorImpl) -> Result<()> {
    resize(tensor, src.strided()?.sizes(), None)
}

/// Makes `tensor` a view of the same elements as `src`. It keeps its own version counter.
///
/// # Errors
/// The dtypes or the devices differ.
#[doc(alias = "THCTensor_set")]
pub fn set(tensor: &mut TensorImpl, src: &TensorImpl) -> Result<()> {
    set_view(tensor, Some(src), |layout| Ok(layout.clone()))
}

/// Gives `tensor` a storage, or a new empty one, and an offset, and then [resizes](resize) it.
///
/// # Errors
/// The offset is negative, or the storage is on another device; or as [`resize`].
#[doc(alias = "THCTensor_setStorage", alias = "THCTensor_setStorageNd")]
pub fn set_storage(
    tensor: &mut TensorImpl,
    storage: Option<&Storage>,
    offset: i64,
    sizes: &[i64],
    strides: Option<&[i64]>,
) -> Result<()> {
    let old = tensor.strided()?;
    let layout = match strides.or((old.sizes() == sizes).then(|| old.strides())) {
        Some(strides) => Strided::with_derived_strides(sizes, strides, offset)?,
        None => Strided::contiguous(sizes)?.with_offset(offset)?,
    };
    let fresh = || Storage::new(0, tensor.storage()?.device());
    let storage = storage.cloned().map_or_else(fresh, Ok)?;
    commit(tensor, storage, layout)
}

fn commit(tensor: &mut TensorImpl, storage: Storage, layout: Strided) -> Result<()> {
    tensor.check_can_set_shape()?;
    let old = tensor.storage()?;
    let (own, other, is_new) = (old.device(), storage.device(), !old.is_alias_of(&storage));
    ensure!(own == other, Device, "a tensor on {own} cannot take a storage on {other}");
    storage.grow_to(layout.storage_bytes(tensor.dtype().item_size())?)?;
    if is_new {
        tensor.set_storage(storage)?;
    }
    tensor.set_strided(layout)
}

/// Makes `tensor` a view of `src`, or of itself.
fn set_view(
    tensor: &mut TensorImpl,
    src: Option<&TensorImpl>,
    view: impl FnOnce(&Strided) -> Result<Strided>,
) -> Result<()> {
    let src = src.unwrap_or(tensor);
    let (own, other) = (tensor.dtype(), src.dtype());
    ensure!(own == other, Dtype, "a tensor of {own} cannot be set to one of {other}");
    let (storage, layout) = (src.storage()?.clone(), view(src.strided()?)?);
    commit(tensor, storage, layout)
}

/// Makes `tensor` a view of `src`, or of itself, without dimension `dim` if that has size 1.
///
/// # Errors
/// `dim` is out of range; or as [`set`].
#[doc(alias = "THCTensor_squeeze1d")]
pub fn squeeze1d(tensor: &mut TensorImpl, src: Option<&TensorImpl>, dim: i64) -> Result<()> {
    set_view(tensor, src, |layout| {
        check_dim(dim, layout.rank()).and_then(|_| view::squeeze(layout, dim))
    })
}

/// Makes `tensor` a view of `src`, or of itself, with a new dimension of size 1 at `dim`.
///
/// # Errors
/// `dim` is out of range; or as [`set`].
#[doc(alias = "THCTensor_unsqueeze1d")]
pub fn unsqueeze1d(tensor: &mut TensorImpl, src: Option<&TensorImpl>, dim: i64) -> Result<()> {
    set_view(tensor, src, |layout| {
        check_dim(dim, layout.rank() + 1).and_then(|_| view::unsqueeze(layout, dim))
    })
}

/// Whether a reduction's result keeps the reduced dimension, with size 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::exhaustive_enums, reason = "there are no other cases")]
pub enum KeepDim {
    /// It is kept.
    Yes,
    /// It is removed.
    No,
}

/// Prepares the given output of a reduction over `dim` of an input of rank `in_dims`. If it already
/// has the rank of the result, it gets `dim` back, so that resizing it next keeps its strides.
///
/// # Errors
/// As [`unsqueeze1d`].
#[doc(alias = "THCTensor_preserveReduceDimSemantics")]
pub fn preserve_reduce_dim_semantics(
    output: &mut TensorImpl,
    in_dims: i64,
    dim: i64,
    keep_dim: KeepDim,
) -> Result<()> {
    let out_dims = n_dimension_legacy_all(output)?;
    let is_reduced = out_dims > 0 && keep_dim == KeepDim::No && out_dims + 1 == in_dims;
    if is_reduced { unsqueeze1d(output, None, dim) } else { Ok(()) }
}

/// The index of the CUDA device that holds the storage, if there is one on such a device.
#[doc(alias = "THCTensor_getDevice")]
pub fn get_device(tensor: &TensorImpl) -> Option<u8> {
    Some(tensor.storage().ok()?.device()).filter(|device| device.is_cuda())?.index()
}

/// Whether [`get_device`] is the same for all. That holds for an empty list.
#[doc(alias = "THCTensor_allSameDevice")]
pub fn all_same_device(tensors: &[&TensorImpl]) -> bool {
    tensors.windows(2).all(|pair| get_device(pair[0]) == get_device(pair[1]))
}

fn all(tensors: &[&TensorImpl], test: impl Fn(&TensorImpl) -> Result<bool>) -> Result<bool> {
    tensors.iter().try_fold(true, |so_far, tensor| Ok(test(tensor)? && so_far))
}

/// Whether all are row-major. That holds for an empty list.
///
/// # Errors
/// See the [module](self).
#[doc(alias = "THCTensor_allContiguous")]
pub fn all_contiguous(tensors: &[&TensorImpl]) -> Result<bool> {
    all(tensors, |tensor| tensor.is_contiguous(c10_core::MemoryFormat::Contiguous))
}

/// Whether the number of elements and each position, counted from the first, are below `limit`.
///
/// # Errors
/// See the [module](self).
#[doc(alias = "THCTensor_canUse32BitIndexMath")]
pub fn can_use_32bit_index_math(tensor: &TensorImpl, limit: i64) -> Result<bool> {
    Ok(aten_geometry::can_use_32bit_index_math(tensor.strided()?, limit))
}

/// Whether all pass [`can_use_32bit_index_math`] with the limit `i32::MAX`.
///
/// # Errors
/// See the [module](self).
#[doc(alias = "THCTensor_all32BitIndexable")]
pub fn all_32bit_indexable(tensors: &[&TensorImpl]) -> Result<bool> {
    all(tensors, |tensor| can_use_32bit_index_math(tensor, i32::MAX.into()))
}

/// Whether two indices may share a position. If this says no, none do.
///
/// # Errors
/// See the [module](self).
#[doc(alias = "THCTensor_maybeOverlappingIndices")]
pub fn maybe_overlapping_indices(tensor: &TensorImpl) -> Result<bool> {
    Ok(overlap::may_overlap_itself(tensor.strided()?))
}
