//! Operators that move data.

use c10_core::{Device, MemoryFormat, Result, Scalar, ScalarType};

use super::{Tensor, TensorList, listed};
use crate::ops;

/// # Copies and casts
///
/// A change of layout and a [cast](crate::cpu#casts) happen in one pass. A method that writes into
/// `self` bumps its version, and fails for read-only memory, or for an inference tensor outside
/// inference mode.
impl Tensor {
    /// An alias if the tensor is contiguous, else a row-major copy.
    ///
    /// # Errors
    /// Memory runs out.
    pub fn contiguous(&self) -> Result<Self> {
        Self::wrap(ops::CONTIGUOUS.call((&self.0, MemoryFormat::Contiguous)))
    }

    /// An alias if the tensor is contiguous in `format`, else a copy that is.
    ///
    /// # Errors
    /// A copy is needed, and `format` is `Preserve` or is for another rank.
    pub fn contiguous_in(&self, format: MemoryFormat) -> Result<Self> {
        Self::wrap_as("contiguous_in", ops::CONTIGUOUS.call((&self.0, format)))
    }

    /// An alias if each element lies at a multiple of its size, else a copy in which it does.
    ///
    /// Guards refuse misaligned memory, and a file may put a tensor at any address. So this is the
    /// step between a mapped weight and [`read`](Self::read), and it copies only where it must.
    ///
    /// ```
    /// use aten_native::{ScalarType, Storage, Tensor};
    /// let bytes = Storage::from_owner(&[0, 7, 7, 9, 9][1..]);
    /// let weight = Tensor::from_storage(bytes, ScalarType::Short, 0, [2], None)?;
    /// assert_eq!(*weight.aligned()?.read::<i16>()?, [0x0707, 0x0909]);
    /// # Ok::<(), aten_native::Error>(())
    /// ```
    ///
    /// # Errors
    /// Memory runs out.
    pub fn aligned(&self) -> Result<Self> {
        match self.storage() {
            Ok(storage) if !storage.is_aligned_to(self.dtype().item_size()) => {
                self.deep_clone().map_err(|error| error.in_operation("aligned"))
            }
            _ => Ok(self.clone()),
        }
    }

    /// A copy of the data, with the dimensions in the same order. This is PyTorch's `clone`. The
    /// copy of a nested tensor that leaves part of its storage unused, as a slice does, is packed.
    ///
    /// # Errors
    /// Memory runs out.
    #[doc(alias = "clone")]
    pub fn deep_clone(&self) -> Result<Self> {
        Self::wrap_as("deep_clone", ops::CLONE.call((&self.0, MemoryFormat::Preserve)))
    }

    /// A copy of the data, with the strides of `format`.
    ///
    /// # Errors
    /// `format` is for another rank.
    pub fn deep_clone_in(&self, format: MemoryFormat) -> Result<Self> {
        Self::wrap_as("deep_clone_in", ops::CLONE.call((&self.0, format)))
    }

    /// An alias if the tensor has this dtype and device, else a copy that does, with the dimensions
    /// in the same order. To get a row-major result in one pass, [`copy_`](Self::copy_) into an
    /// [`empty`](Self::empty) tensor.
    ///
    /// # Errors
    /// The dtypes differ and one is not castable, or the device is not available.
    pub fn to(&self, dtype: ScalarType, device: Device) -> Result<Self> {
        Self::wrap(ops::TO.call((&self.0, dtype, device)))
    }

    /// [`to`](Self::to) another dtype, on the same device.
    ///
    /// # Errors
    /// The dtypes differ, and one is not castable.
    #[doc(alias = "cast", alias = "astype")]
    pub fn to_dtype(&self, dtype: ScalarType) -> Result<Self> {
        let device = self.0.stored_device().unwrap_or(self.device());
        Self::wrap_as("to_dtype", ops::TO.call((&self.0, dtype, device)))
    }

    /// [`to`](Self::to) another device, with the same dtype.
    ///
    /// # Errors
    /// The device is not available.
    #[doc(alias = "cpu", alias = "cuda")]
    pub fn to_device(&self, device: Device) -> Result<Self> {
        Self::wrap_as("to_device", ops::TO.call((&self.0, self.dtype(), device)))
    }

    /// Overwrites the elements with those of `src`, which is broadcast and cast, and may be on
    /// another device. If the two overlap, it is as if `src` were read first.
    ///
    /// # Errors
    /// `src` does not broadcast or cast; two elements of `self` share memory; or both tensors are
    /// dense and overlap in part, which PyTorch refuses too.
    pub fn copy_(&self, src: &Self) -> Result<()> {
        self.write_with(ops::COPY_.name(), |dst| ops::COPY_.call((dst, &src.0)))
    }

    /// Sets every element to `value`.
    ///
    /// # Errors
    /// The dtype is not castable, or `value` overflows it.
    pub fn fill_(&self, value: impl Into<Scalar>) -> Result<()> {
        self.write_with(ops::FILL_.name(), |dst| ops::FILL_.call((dst, value.into())))
    }

    /// Joins tensors along an existing dimension. Mixed dtypes are promoted.
    ///
    /// # Errors
    /// There are none, their other sizes or their devices differ, or the dtypes do not promote.
    #[doc(alias = "concat")]
    pub fn cat<Depth>(tensors: &(impl TensorList<Depth> + ?Sized), dim: i64) -> Result<Self> {
        let tensors = &*listed(tensors);
        Self::wrap(ops::CAT.call((Self::as_impls(tensors), dim)))
    }

    /// Like [`cat`](Self::cat), but into `self`, which may have any strides and dtype. That
    /// collates a batch straight into a reused or pinned buffer.
    ///
    /// # Errors
    /// Also if `self` has other sizes than the result, or elements that share memory.
    #[doc(alias = "cat_out")]
    pub fn cat_<Depth>(&self, tensors: &(impl TensorList<Depth> + ?Sized), dim: i64) -> Result<()> {
        let tensors = &*listed(tensors);
        self.write_with(ops::CAT_.name(), |dst| ops::CAT_.call((dst, Self::as_impls(tensors), dim)))
    }

    /// Joins tensors along a new dimension. Mixed dtypes are promoted.
    ///
    /// # Errors
    /// There are none, their sizes or devices differ, or the dtypes do not promote.
    pub fn stack<Depth>(tensors: &(impl TensorList<Depth> + ?Sized), dim: i64) -> Result<Self> {
        let tensors = &*listed(tensors);
        Self::wrap(ops::STACK.call((Self::as_impls(tensors), dim)))
    }

    /// Like [`stack`](Self::stack), but into `self`. See [`cat_`](Self::cat_).
    ///
    /// # Errors
    /// Also if `self` has other sizes than the result, or elements that share memory.
    #[doc(alias = "stack_out")]
    pub fn stack_<Depth>(
        &self,
        tensors: &(impl TensorList<Depth> + ?Sized),
        dim: i64,
    ) -> Result<()> {
        let tensors = &*listed(tensors);
        self.write_with(ops::STACK_.name(), |dst| {
            ops::STACK_.call((dst, Self::as_impls(tensors), dim))
        })
    }

    /// A row-major tensor whose slice `k` along `dim` is slice `index[k]` of this one. `index` is a
    /// list of `i64` or `i32`, on the CPU or on this device, and may repeat.
    ///
    /// # Errors
    /// An index is negative or too large.
    pub fn index_select(&self, dim: i64, index: &Self) -> Result<Self> {
        Self::wrap(ops::INDEX_SELECT.call((&self.0, dim, &index.0)))
    }

    /// Overwrites slice `index[k]` along `dim` with slice `k` of `src`, which is read first if the
    /// two overlap. Where an index repeats, the last one wins, on every device.
    ///
    /// ```
    /// use aten_native::{Device, ScalarType, Tensor};
    /// let cache = Tensor::zeros([4], ScalarType::Int, Device::CPU)?;
    /// let slots = Tensor::from_vec(vec![3i64, 0, 3], [3])?;
    /// cache.index_copy_(0, &slots, &Tensor::from_vec(vec![7, 8, 9], [3])?)?;
    /// assert_eq!(cache.to_vec::<i32>()?, [8, 0, 0, 9]);
    /// # Ok::<(), aten_native::Error>(())
    /// ```
    ///
    /// # Errors
    /// An index is negative or too large, and then nothing is written; `src` has another dtype or
    /// device, or other sizes; or two elements of `self` share memory.
    pub fn index_copy_(&self, dim: i64, index: &Self, src: &Self) -> Result<()> {
        self.write_with(ops::INDEX_COPY_.name(), |dst| {
            ops::INDEX_COPY_.call((dst, dim, &index.0, &src.0))
        })
    }
}
