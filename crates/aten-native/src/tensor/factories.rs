//! Making tensors.

use std::any::Any;

use c10_core::{
    DataPtr, Device, DispatchKey, Element, MemoryFormat, Result, Scalar, ScalarType, Storage,
    Strided, TensorImpl, ensure, list,
};

use super::Tensor;
use super::symint::lift;
use crate::access;
use crate::engine;
use crate::kernels::factories;
use crate::ops;

/// # Making tensors
impl Tensor {
    /// A row-major tensor. Unlike PyTorch's, it reads as zeros; large ones still cost nothing until
    /// they are touched.
    ///
    /// # Errors
    /// A size is negative, or the device is not available.
    #[inline]
    pub fn empty(sizes: impl AsRef<[i64]>, dtype: ScalarType, device: Device) -> Result<Self> {
        empty(sizes.as_ref(), dtype, device, MemoryFormat::Contiguous)
    }

    /// Like [`empty`](Self::empty), with the strides of `format`.
    ///
    /// # Errors
    /// Also if `format` is `Preserve`, or is for another rank.
    #[inline]
    pub fn empty_in(
        sizes: impl AsRef<[i64]>,
        dtype: ScalarType,
        device: Device,
        format: MemoryFormat,
    ) -> Result<Self> {
        empty(sizes.as_ref(), dtype, device, format).map_err(|error| error.in_operation("empty_in"))
    }

    /// Like [`empty`](Self::empty), with the given strides and a storage just large enough.
    ///
    /// # Errors
    /// Also if a dimension longer than 1 has a negative stride, or the lengths differ.
    pub fn empty_strided(
        sizes: impl AsRef<[i64]>,
        strides: impl AsRef<[i64]>,
        dtype: ScalarType,
        device: Device,
    ) -> Result<Self> {
        Self::wrap(ops::EMPTY_STRIDED.call((sizes.as_ref(), strides.as_ref(), dtype, device)))
    }

    /// A new tensor of zeros with this one's sizes, dtype, device and order of dimensions.
    ///
    /// # Errors
    /// Memory runs out.
    #[doc(alias = "zeros_like")]
    pub fn empty_like(&self) -> Result<Self> {
        Self::wrap(ops::EMPTY_LIKE.call((&self.0, MemoryFormat::Preserve)))
    }

    /// Like [`empty_like`](Self::empty_like), with the strides of `format`.
    ///
    /// # Errors
    /// `format` is for another rank.
    pub fn empty_like_in(&self, format: MemoryFormat) -> Result<Self> {
        Self::wrap_as("empty_like_in", ops::EMPTY_LIKE.call((&self.0, format)))
    }

    /// A row-major tensor of zeros.
    ///
    /// # Errors
    /// As [`empty`](Self::empty).
    pub fn zeros(sizes: impl AsRef<[i64]>, dtype: ScalarType, device: Device) -> Result<Self> {
        Self::wrap(ops::ZEROS.call((sizes.as_ref(), dtype, device)))
    }

    /// A row-major tensor of ones.
    ///
    /// # Errors
    /// As [`full`](Self::full).
    pub fn ones(sizes: impl AsRef<[i64]>, dtype: ScalarType, device: Device) -> Result<Self> {
        Self::wrap_as("ones", ops::FULL.call((sizes.as_ref(), 1.into(), dtype, device)))
    }

    /// A row-major tensor with `value` in every element.
    ///
    /// # Errors
    /// As [`empty`](Self::empty) and [`fill_`](Self::fill_).
    pub fn full(
        sizes: impl AsRef<[i64]>,
        value: impl Into<Scalar>,
        dtype: ScalarType,
        device: Device,
    ) -> Result<Self> {
        Self::wrap(ops::FULL.call((sizes.as_ref(), value.into(), dtype, device)))
    }

    /// The numbers from `start` up to, and not including, `end`. They are computed in `i64` or
    /// `f64`, and then cast. As in PyTorch, an integer dtype drops the fractions of `start` and
    /// `step`.
    ///
    /// ```
    /// use aten_native::{Device, ScalarType, Tensor};
    /// let halves = Tensor::arange(0.0, 2.0, 0.5, ScalarType::Float, Device::CPU)?;
    /// assert_eq!(halves.to_vec::<f32>()?, [0.0, 0.5, 1.0, 1.5]);
    /// # Ok::<(), aten_native::Error>(())
    /// ```
    ///
    /// # Errors
    /// `step` is 0 or leads away from `end`, or a number is not real and finite.
    pub fn arange<S: Into<Scalar>>(
        start: S,
        end: S,
        step: S,
        dtype: ScalarType,
        device: Device,
    ) -> Result<Self> {
        Self::wrap(ops::ARANGE.call((start.into(), end.into(), step.into(), dtype, device)))
    }

    /// A row-major tensor on the CPU that takes over `values`, without a copy. Sizes `[]` make a
    /// scalar.
    ///
    /// # Errors
    /// The sizes do not hold exactly that many elements.
    #[doc(alias = "tensor")]
    pub fn from_vec<T: Element>(values: Vec<T>, sizes: impl AsRef<[i64]>) -> Result<Self> {
        factories::from_vec(values, sizes.as_ref())
            .map(Self)
            .map_err(|error| error.in_operation("from_vec"))
    }

    /// Like [`from_vec`](Self::from_vec), with a copy of `values`.
    ///
    /// # Errors
    /// As [`from_vec`](Self::from_vec).
    pub fn from_slice<T: Element>(values: &[T], sizes: impl AsRef<[i64]>) -> Result<Self> {
        let tensor =
            list::copy_of(values).and_then(|values| factories::from_vec(values, sizes.as_ref()));
        tensor.map(Self).map_err(|error| error.in_operation("from_slice"))
    }

    /// A tensor over an existing storage. With no strides it is row-major.
    ///
    /// ```
    /// use aten_native::{ScalarType, Storage, Tensor};
    /// static WEIGHTS: [u8; 5] = [0xff, 1, 0, 2, 0];
    /// // Read-only, misaligned, and not copied.
    /// let weights = Tensor::from_storage(Storage::from_owner(&WEIGHTS[1..]), ScalarType::Short, 0, [2], None)?;
    /// assert_eq!(weights.to_vec::<i16>()?, [1, 2]);
    /// # Ok::<(), aten_native::Error>(())
    /// ```
    ///
    /// # Errors
    /// Something is negative, or the layout reaches outside the storage.
    pub fn from_storage(
        storage: Storage,
        dtype: ScalarType,
        offset: i64,
        sizes: impl AsRef<[i64]>,
        strides: Option<&[i64]>,
    ) -> Result<Self> {
        let tensor = layout_of(sizes.as_ref(), strides, offset).and_then(|layout| {
            access::check_fits(&layout, dtype, &storage)?;
            TensorImpl::dense(storage, dtype.into(), layout)
        });
        tensor.map(Self).map_err(|error| error.in_operation("from_storage"))
    }

    /// A tensor over foreign memory, whose first element is at `data`. With no strides it is
    /// row-major. `owner` is dropped once, with the last view, or here if the call fails.
    ///
    /// For read-only memory, give [`from_storage`](Self::from_storage) a [`DataPtr`].
    ///
    /// # Errors
    /// Something is negative, or no back end serves the device.
    ///
    /// # Safety
    /// As [`DataPtr::from_raw`], for the bytes from the first element to the last.
    pub unsafe fn from_blob(
        data: *mut u8,
        sizes: impl AsRef<[i64]>,
        strides: Option<&[i64]>,
        dtype: ScalarType,
        device: Device,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        let tensor = layout_of(sizes.as_ref(), strides, 0).and_then(|layout| {
            let nbytes = layout.storage_bytes(dtype.item_size())?;
            ensure!(nbytes == 0 || !data.is_null(), InvalidArgument, "the pointer is null");
            // SAFETY: the caller promises that `owner` keeps these `nbytes`, which the layout
            // spans, alive on `device`.
            let data = unsafe {
                match device {
                    #[cfg(feature = "cuda")]
                    _ if device.is_cuda() => {
                        thc_cuda::adopt(data.addr() as u64, nbytes, device, owner)?
                    }
                    _ => DataPtr::from_raw(data, nbytes, device, owner),
                }
            };
            TensorImpl::dense(Storage::fixed(data), dtype.into(), layout)
        });
        tensor.map(Self).map_err(|error| error.in_operation("from_blob"))
    }
}

fn layout_of(sizes: &[i64], strides: Option<&[i64]>, offset: i64) -> Result<Strided> {
    match strides {
        Some(strides) => Strided::new(sizes, strides, offset),
        None => Strided::contiguous(sizes)?.with_offset(offset),
    }
}

fn empty(sizes: &[i64], dtype: ScalarType, device: Device, format: MemoryFormat) -> Result<Tensor> {
    if !(device.is_cpu() && ops::EMPTY.goes_to_dense_default(DispatchKey::CPU.into())) {
        return Tensor::wrap(ops::EMPTY.call((&lift(sizes), dtype, device, format)));
    }
    let tensor = Strided::with_format(sizes, format)
        .and_then(|layout| engine::allocate(layout, dtype, device));
    tensor.map(Tensor).map_err(|error| error.in_operation(ops::EMPTY.name()))
}
