//! `Tensor`, and what it says about itself. Each family of operators has a file of its own.

mod components;
mod copies;
#[cfg(feature = "cuda")]
mod cuda;
mod data;
mod display;
mod factories;
mod in_place;
mod list;
mod nested;
mod padding;
mod symint;
mod views;

use c10_core::{
    Device, DispatchKeySet, Error, MemoryFormat, Result, ScalarType, Storage, TensorImpl,
    VersionCounter, ensure, layout,
};

pub use self::list::TensorList;
pub(crate) use self::list::listed;
use crate::access::dtype_of;

/// Keeps a call through the dispatcher out of the way of a method's inline path.
#[cold]
#[inline(never)]
fn dispatched<R>(call: impl FnOnce() -> R) -> R {
    call()
}

/// A view of elements in a [`Storage`]: dense with sizes and strides, or ragged.
///
/// The operators have PyTorch's names and give PyTorch's results. Dimensions may count from the
/// end, and a method that ends in `_` works in place.
///
/// - **`Clone` makes an alias**, as assignment does in Python. [`deep_clone`](Self::deep_clone)
///   copies the data.
/// - **Writing data takes `&self`**, since views share it. Changing geometry takes `&mut self`, and
///   affects that one tensor.
/// - **It is `Send + Sync`.** Operators on the same memory take turns. An access that conflicts with
///   a [guard](Self::write) fails with [`Busy`](crate::ErrorKind::Busy).
/// - **A refusal changes nothing.** Besides the errors that it lists, any operator fails if memory
///   runs out, if a size overflows or the rank passes 64, if a guard is in its way, or if it is not
///   defined for a ragged or symbolic tensor.
///
/// ```
/// use aten_native::Tensor;
/// let matrix = Tensor::from_vec(vec![1, 2, 3, 4, 5, 6], [2, 3])?;
/// matrix.select(1, -1)?.fill_(0)?;
/// assert_eq!(matrix.t()?.to_vec::<i32>()?, [1, 4, 2, 5, 0, 0]);
/// # Ok::<(), aten_native::Error>(())
/// ```
#[derive(Clone)]
#[repr(transparent)]
pub struct Tensor(
    /// It has a dtype and a device.
    TensorImpl,
);

impl Tensor {
    /// The [`TensorImpl`] inside, which answers the rarer questions.
    #[inline]
    #[doc(alias = "unsafeGetTensorImpl")]
    pub fn as_impl(&self) -> &TensorImpl {
        &self.0
    }

    #[inline]
    pub(crate) fn as_impls(tensors: &[Self]) -> &[TensorImpl] {
        // SAFETY: `Tensor` is a transparent wrapper.
        unsafe { std::slice::from_raw_parts(tensors.as_ptr().cast(), tensors.len()) }
    }

    pub(crate) fn from_impls(tensors: &[TensorImpl]) -> Result<&[Self]> {
        tensors.iter().try_for_each(Self::check_wrappable)?;
        // SAFETY: `Tensor` is a transparent wrapper.
        Ok(unsafe { std::slice::from_raw_parts(tensors.as_ptr().cast(), tensors.len()) })
    }

    /// Wraps what an operator returned, which a kernel in another crate may have made.
    #[inline]
    pub(crate) fn wrap(result: Result<TensorImpl>) -> Result<Self> {
        result?.try_into()
    }

    /// Like [`wrap`](Self::wrap), for a method whose `name` is not its operator's.
    #[inline]
    pub(crate) fn wrap_as(name: &'static str, result: Result<TensorImpl>) -> Result<Self> {
        match result {
            Ok(tensor) => tensor.try_into(),
            Err(error) => Err(error.in_operation(name)),
        }
    }

    pub(crate) fn wrap_all(result: Result<Vec<TensorImpl>>) -> Result<Vec<Self>> {
        let tensors = result?;
        tensors.iter().try_for_each(Self::check_wrappable)?;
        // A map that cannot fail reuses the vector, and moves nothing.
        Ok(tensors.into_iter().map(Self).collect())
    }

    #[inline]
    fn check_wrappable(tensor: &TensorImpl) -> Result<()> {
        dtype_of(tensor)?;
        ensure!(tensor.stored_device().is_some(), Device, "a `Tensor` needs a device");
        Ok(())
    }

    /// Runs an operator that writes this tensor's data, and counts the change.
    #[inline]
    pub(crate) fn write_with(
        &self,
        name: &'static str,
        call: impl FnOnce(&TensorImpl) -> Result<()>,
    ) -> Result<()> {
        self.0.check_can_bump_version().map_err(|error| error.in_operation(name))?;
        call(&self.0)?;
        self.0.version_counter().into_iter().for_each(VersionCounter::bump);
        Ok(())
    }

    /// The type of the elements.
    #[inline]
    #[doc(alias = "scalar_type")]
    pub fn dtype(&self) -> ScalarType {
        // The fallback is never taken: conversion into a `Tensor` checks for a dtype.
        self.0.dtype().scalar_type().unwrap_or(ScalarType::Bits8)
    }

    /// Where the data is.
    #[inline]
    pub fn device(&self) -> Device {
        self.0.device().ok().or(self.0.stored_device()).unwrap_or(Device::META)
    }

    /// The number of dimensions.
    #[inline]
    #[doc(alias = "rank", alias = "ndim")]
    pub fn dim(&self) -> i64 {
        self.0.dim()
    }

    /// The size of each dimension.
    ///
    /// # Errors
    /// The tensor is ragged or symbolic.
    #[inline]
    pub fn sizes(&self) -> Result<&[i64]> {
        self.0.sizes().map_err(|error| error.in_operation("sizes"))
    }

    /// The sizes as an array, to unpack.
    ///
    /// ```
    /// let [rows, columns] = aten_native::Tensor::from_vec(vec![0u8; 6], [2, 3])?.shape()?;
    /// assert_eq!((rows, columns), (2, 3));
    /// # Ok::<(), aten_native::Error>(())
    /// ```
    ///
    /// # Errors
    /// The rank is not `N`, or the tensor is ragged or symbolic.
    pub fn shape<const N: usize>(&self) -> Result<[i64; N]> {
        let sizes = self.0.sizes().map_err(|error| error.in_operation("shape"))?;
        ensure!(sizes.len() == N, Shape, "shape: the sizes are {sizes:?}, and not {N} numbers");
        Ok(std::array::from_fn(|dim| sizes[dim]))
    }

    /// The size of one dimension.
    ///
    /// # Errors
    /// The dimension is out of range or ragged, or the tensor is symbolic.
    #[inline]
    pub fn size(&self, dim: i64) -> Result<i64> {
        self.0.size(dim).map_err(|error| error.in_operation("size"))
    }

    /// The step, in elements, along each dimension.
    ///
    /// # Errors
    /// The tensor is ragged or symbolic.
    #[inline]
    pub fn strides(&self) -> Result<&[i64]> {
        self.0.strides().map_err(|error| error.in_operation("strides"))
    }

    /// The step, in elements, along one dimension.
    ///
    /// # Errors
    /// The dimension is out of range, or the tensor is ragged or symbolic.
    #[inline]
    pub fn stride(&self, dim: i64) -> Result<i64> {
        self.0.stride(dim).map_err(|error| error.in_operation("stride"))
    }

    /// The position of the first element in the storage.
    ///
    /// # Errors
    /// The tensor is symbolic.
    #[inline]
    pub fn storage_offset(&self) -> Result<i64> {
        self.0.storage_offset().map_err(|error| error.in_operation("storage_offset"))
    }

    /// The number of elements.
    ///
    /// # Errors
    /// The tensor is symbolic.
    #[inline]
    pub fn numel(&self) -> Result<i64> {
        self.0.numel().map_err(|error| error.in_operation("numel"))
    }

    /// The bytes that the elements would take back to back. The storage may have more, or fewer.
    ///
    /// # Errors
    /// The tensor is symbolic, or the count overflows.
    pub fn nbytes(&self) -> Result<usize> {
        let numel = self.0.numel().map_err(|error| error.in_operation("nbytes"))?;
        match usize::try_from(numel).ok().and_then(|it| it.checked_mul(self.dtype().item_size())) {
            Some(nbytes) => Ok(nbytes),
            None => c10_core::bail!(Overflow, "nbytes: {numel} elements have too many bytes"),
        }
    }

    /// Whether the elements lie back to back in row-major order. It is false if that depends on a
    /// symbol without a hint.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.is_contiguous_in(MemoryFormat::Contiguous)
    }

    /// Like [`is_contiguous`](Self::is_contiguous), for the order of `format`.
    #[inline]
    pub fn is_contiguous_in(&self, format: MemoryFormat) -> bool {
        self.0.is_contiguous(format).unwrap_or(false)
    }

    /// Whether the tensor [is contiguous](Self::is_contiguous) in some order of its dimensions.
    pub fn is_non_overlapping_and_dense(&self) -> bool {
        self.0.is_non_overlapping_and_dense().unwrap_or(false)
    }

    /// The format that the strides resemble.
    ///
    /// # Errors
    /// The tensor is ragged, or that depends on a symbol without a hint.
    pub fn suggest_memory_format(&self) -> Result<MemoryFormat> {
        if let Some(format) = self.0.assumed_format() {
            return Ok(format);
        }
        let format = self
            .0
            .sym_sizes()
            .and_then(|sizes| layout::suggest_memory_format(&sizes, &self.0.sym_strides()?));
        format.map_err(|error| error.in_operation("suggest_memory_format"))
    }

    /// The bytes that this tensor and its views share.
    ///
    /// # Errors
    /// It has none, as a wrapper tensor may not.
    #[inline]
    #[doc(alias = "untyped_storage")]
    pub fn storage(&self) -> Result<&Storage> {
        self.0.storage().map_err(|error| error.in_operation("storage"))
    }

    /// Whether both tensors have the same storage.
    pub fn is_alias_of(&self, other: &Self) -> bool {
        matches!((self.storage(), other.storage()), (Ok(own), Ok(other)) if own.is_alias_of(other))
    }

    /// The dispatch keys.
    #[inline]
    #[doc(alias = "key_set")]
    pub fn keys(&self) -> DispatchKeySet {
        self.0.keys()
    }

    /// How many times the tensor and its views were changed in place. A tensor that was made in
    /// inference mode does not count.
    #[inline]
    #[doc(alias = "_version")]
    pub fn version(&self) -> Option<u32> {
        self.0.version_counter().map(VersionCounter::get)
    }

    /// Whether it was made in [inference mode](crate::modes::inference).
    #[inline]
    pub fn is_inference(&self) -> bool {
        self.0.is_inference()
    }

    /// Whether an autograd engine should compute its gradient.
    #[inline]
    pub fn requires_grad(&self) -> bool {
        self.0.requires_grad()
    }

    /// Says whether an autograd engine should compute its gradient. This library has none.
    ///
    /// # Errors
    /// As [`TensorImpl::set_requires_grad`].
    #[doc(alias = "requires_grad_")]
    pub fn set_requires_grad(&mut self, requires_grad: bool) -> Result<()> {
        self.0
            .set_requires_grad(requires_grad)
            .map_err(|error| error.in_operation("set_requires_grad"))
    }

    /// The gradient that an autograd engine has left.
    pub fn grad(&self) -> Option<Self> {
        self.0.grad()?.try_into().ok()
    }

    /// Replaces or clears the gradient.
    ///
    /// # Errors
    /// As [`TensorImpl::set_grad`].
    pub fn set_grad(&mut self, grad: Option<Self>) -> Result<()> {
        self.0.set_grad(grad.map(TensorImpl::from)).map_err(|error| error.in_operation("set_grad"))
    }
}

/// Fails unless the tensor has a device, and a [`ScalarType`] as its element type.
impl TryFrom<TensorImpl> for Tensor {
    type Error = Error;

    #[inline]
    fn try_from(tensor: TensorImpl) -> Result<Self> {
        Self::check_wrappable(&tensor)?;
        Ok(Self(tensor))
    }
}

impl From<Tensor> for TensorImpl {
    #[inline]
    fn from(tensor: Tensor) -> Self {
        tensor.0
    }
}

impl AsRef<TensorImpl> for Tensor {
    #[inline]
    fn as_ref(&self) -> &TensorImpl {
        &self.0
    }
}
