//! The nested tensor, as a subclass of `TensorImpl`.

use std::ops::Deref;
use std::sync::Arc;

use c10_core::{
    DeviceType, DispatchKey, DispatchKeySet, MemoryFormat, Policy, Region, Storage, Subclass,
    TensorImpl, TypeMeta, bail, ensure,
};

use crate::{Error, ErrorKind, NestedLayout, Result, Strided};

/// A [`TensorImpl`] whose elements lie as a [`NestedLayout`] says. It dereferences to that
/// `TensorImpl`, and converts to and from it.
///
/// A tensor is recognised as nested by its subclass, never by its keys, which anybody can set.
///
/// ```
/// use aten_nested::{NestedTensorImpl, ScalarType, Storage, Strided, TensorImpl};
///
/// let storage = Storage::from_vec(vec![1i32, 2, 3, 4, 5]);
/// let buffer = TensorImpl::dense(storage, ScalarType::Int.into(), Strided::contiguous(&[5])?)?;
/// let batch = NestedTensorImpl::from_sizes(&buffer, [[2], [3]])?;
/// assert_eq!((batch.opt_size(0)?, batch.opt_size(1)?), (Some(2), None));
///
/// let second = batch.dense_view(batch.nested_layout().component(1)?)?;
/// assert_eq!(*second.read::<i32>()?, [3, 4, 5]);
/// # Ok::<(), aten_nested::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct NestedTensorImpl {
    tensor: TensorImpl,
    /// The same as in the subclass of `tensor`.
    layout: NestedLayout,
}

impl NestedTensorImpl {
    /// A new tensor over `storage`. Its keys follow from `keys` as for [`TensorImpl::new`].
    ///
    /// # Errors
    /// A component reaches outside the storage, or its device has no nested tensors.
    pub fn new(
        storage: Storage,
        keys: DispatchKeySet,
        dtype: TypeMeta,
        layout: NestedLayout,
    ) -> Result<Self> {
        check_device(&storage)?;
        Self::install(TensorImpl::new(storage, keys, dtype), layout)
    }

    /// A new tensor over the elements of `buffer`. The offsets count from its first element.
    ///
    /// # Errors
    /// `buffer` is not a contiguous tensor of rank 1, or is too short; or as [`new`](Self::new).
    #[doc(alias = "wrap_buffer")]
    pub fn from_buffer(buffer: &TensorImpl, layout: NestedLayout) -> Result<Self> {
        let sizes = buffer.strided()?.sizes();
        ensure!(
            sizes.len() == 1,
            Shape,
            "the buffer must have one dimension, and has sizes {sizes:?}; `flatten` it first"
        );
        let layout = placed_in(buffer, layout)?;
        Self::new(buffer.storage()?.clone(), nested_keys(buffer.keys()), buffer.dtype(), layout)
    }

    /// Like [`from_buffer`](Self::from_buffer), with packed components of the given sizes.
    ///
    /// # Errors
    /// As [`from_buffer`](Self::from_buffer) and [`NestedLayout::from_sizes`].
    pub fn from_sizes(
        buffer: &TensorImpl,
        sizes: impl IntoIterator<Item: AsRef<[i64]>>,
    ) -> Result<Self> {
        Self::from_buffer(buffer, NestedLayout::from_sizes(sizes)?)
    }

    /// A tensor over the storage of `base`, whose keys follow from those of `base` whatever the
    /// thread's modes. The offsets count from the first element of a dense `base`, and from the
    /// start of the storage for a nested one. As with [`TensorImpl::new_view`], the version counter
    /// is new.
    ///
    /// # Errors
    /// A dense `base` is not contiguous or is too short, or a component is outside the storage.
    #[doc(alias = "VIEW", alias = "get_view_key_set")]
    pub fn new_view(base: &TensorImpl, layout: NestedLayout) -> Result<Self> {
        match Self::layout_of(base) {
            Some(_) => Self::over_storage_of(base, layout),
            None => Self::over_storage_of(base, placed_in(base, layout)?),
        }
    }

    /// What a view operator gives: a tensor with the storage and the version counter of `base`,
    /// which is dense or nested. The offsets count from the start of the storage.
    ///
    /// # Errors
    /// `base` has no storage, or a component reaches outside it.
    #[doc(alias = "create_nested_view_tensor")]
    pub fn view_of(base: &TensorImpl, layout: NestedLayout) -> Result<Self> {
        let mut view = Self::over_storage_of(base, layout)?;
        share_version(&mut view.tensor, base)?;
        Ok(view)
    }

    fn over_storage_of(base: &TensorImpl, layout: NestedLayout) -> Result<Self> {
        let keys = if base.is_nested() { base.keys() } else { nested_keys(base.keys()) };
        Self::install(TensorImpl::new_view(base.storage()?.clone(), keys, base.dtype()), layout)
    }

    fn install(mut tensor: TensorImpl, layout: NestedLayout) -> Result<Self> {
        let (storage, dtype) = (tensor.storage()?, tensor.dtype());
        let (needed, nbytes) =
            (Region::new(storage, dtype, layout.span())?.bytes(), storage.nbytes());
        ensure!(
            needed.end <= nbytes,
            OutOfRange,
            "the components of {layout} take bytes {needed:?} of a storage that has {nbytes}"
        );
        tensor.set_subclass(Some(Arc::new(Ragged(layout.clone()))));
        Ok(Self { tensor, layout })
    }

    /// The layout of `tensor`, if it is nested.
    #[inline]
    #[doc(alias = "get_nested_tensor_impl_or_null")]
    pub fn layout_of(tensor: &TensorImpl) -> Option<&NestedLayout> {
        tensor.subclass::<Ragged>().map(|ragged| &ragged.0)
    }

    /// The three matrices.
    #[inline]
    pub fn nested_layout(&self) -> &NestedLayout {
        &self.layout
    }

    /// The size of dimension `dim`, or `None` if the components differ in it.
    ///
    /// # Errors
    /// `dim` is out of range.
    pub fn opt_size(&self, dim: i64) -> Result<Option<i64>> {
        self.layout.opt_size(dim)
    }

    /// The elements of a contiguous nested tensor, as a dense tensor of rank 1 with a version
    /// counter of its own.
    ///
    /// # Errors
    /// It is not contiguous, or has no storage.
    #[doc(alias = "get_buffer")]
    pub fn buffer(&self) -> Result<TensorImpl> {
        let layout = &self.layout;
        ensure!(layout.is_contiguous(), Shape, "{layout} has no buffer, as it is not contiguous");
        self.dense(Strided::contiguous(&[layout.numel()])?)
    }

    /// Like [`buffer`](Self::buffer), but the whole storage, whatever the layout.
    ///
    /// # Errors
    /// As [`buffer_size`](Self::buffer_size).
    #[doc(alias = "get_unsafe_storage_as_tensor")]
    pub fn storage_as_tensor(&self) -> Result<TensorImpl> {
        self.dense(Strided::contiguous(&[self.buffer_size()?])?)
    }

    /// How many elements the storage holds.
    ///
    /// # Errors
    /// There is no storage, or no dtype.
    #[doc(alias = "get_buffer_size")]
    pub fn buffer_size(&self) -> Result<i64> {
        let (nbytes, dtype) = (self.storage()?.nbytes(), self.dtype());
        match nbytes.checked_div(dtype.item_size()).map(i64::try_from) {
            Some(Ok(size)) => Ok(size),
            _ => bail!(Dtype, "{nbytes} bytes cannot be counted as elements of {dtype}"),
        }
    }

    /// A dense tensor laid out as `strided`, with this one's storage and version counter. Further
    /// views are cheaper to make from it, with [`TensorImpl::view_with`].
    ///
    /// # Errors
    /// There is no storage.
    pub fn dense_view(&self, strided: Strided) -> Result<TensorImpl> {
        let mut view = self.dense(strided)?;
        share_version(&mut view, self)?;
        Ok(view)
    }

    fn dense(&self, strided: Strided) -> Result<TensorImpl> {
        let keys = buffer_keys(self.keys());
        let mut dense = TensorImpl::new_view(self.storage()?.clone(), keys, self.dtype());
        dense.set_strided(strided)?;
        Ok(dense)
    }
}

fn share_version(view: &mut TensorImpl, base: &TensorImpl) -> Result<()> {
    view.set_version_counter(base.version_counter().filter(|_| !view.is_inference()).cloned())
}

fn check_device(storage: &Storage) -> Result<()> {
    use DeviceType::{Cpu, Cuda, Hpu, PrivateUse1, Xpu};
    let device = storage.device();
    ensure!(
        matches!(device.device_type(), Cpu | Cuda | Xpu | Hpu | PrivateUse1),
        Device,
        "nested tensors cannot be on `{device}`; use the CPU or a GPU"
    );
    Ok(())
}

/// `layout`, moved to the first element of the dense `buffer`, which must hold it.
fn placed_in(buffer: &TensorImpl, layout: NestedLayout) -> Result<NestedLayout> {
    let strided = buffer.strided()?;
    ensure!(
        c10_core::layout::is_contiguous(
            strided.sizes(),
            strided.strides(),
            MemoryFormat::Contiguous
        )?,
        Shape,
        "the buffer must be contiguous, and has {strided:?}; call `contiguous` first"
    );
    let (needed, length) = (layout.span().end, strided.numel());
    ensure!(
        needed <= length,
        OutOfRange,
        "the components of {layout} need {needed} elements, and the buffer has {length}"
    );
    layout.shifted(strided.offset())
}

/// The dense autograd key stays beside the nested one, as in PyTorch.
#[doc(alias = "generate_nested_key_set_from_buffer")]
fn nested_keys(dense: DispatchKeySet) -> DispatchKeySet {
    let keys = dense.remove(DispatchKey::Dense).add(DispatchKey::NestedTensor);
    if dense.has_any(DispatchKeySet::AUTOGRAD) {
        keys.add(DispatchKey::AutogradNestedTensor)
    } else {
        keys
    }
}

#[doc(alias = "generate_buffer_key_set")]
fn buffer_keys(nested: DispatchKeySet) -> DispatchKeySet {
    let keys = nested.remove(DispatchKey::NestedTensor).remove(DispatchKey::AutogradNestedTensor);
    let keys = keys.add(DispatchKey::Dense);
    if nested.has_any(DispatchKeySet::AUTOGRAD) && !keys.has_any(DispatchKeySet::AUTOGRAD) {
        keys.add(DispatchKey::autograd_for(keys.highest_backend()))
    } else {
        keys
    }
}

struct Ragged(NestedLayout);

impl Ragged {
    fn refuse<T>(&self, what: &str) -> Result<T> {
        bail!(
            Unsupported,
            "a nested tensor, here {}, has no single list of {what}; `nested_layout` has each \
             component's, and `opt_size` the size of one dimension",
            self.0
        )
    }
}

impl Subclass for Ragged {
    fn policy(&self) -> Policy {
        Policy::CUSTOM_SIZES | Policy::CUSTOM_DETACH
    }

    fn type_name(&self) -> &'static str {
        "NestedTensorImpl"
    }

    fn dim(&self, _: &TensorImpl) -> i64 {
        self.0.rank() as i64
    }

    fn sizes<'a>(&'a self, _: &'a TensorImpl) -> Result<&'a [i64]> {
        self.refuse("sizes")
    }

    fn size(&self, _: &TensorImpl, dim: i64) -> Result<i64> {
        self.0.size(dim)
    }

    fn numel(&self, _: &TensorImpl) -> Result<i64> {
        Ok(self.0.numel())
    }

    fn strides<'a>(&'a self, _: &'a TensorImpl) -> Result<&'a [i64]> {
        self.refuse("strides")
    }

    fn is_contiguous(&self, _: &TensorImpl, format: MemoryFormat) -> Result<bool> {
        let is_row_major = matches!(format, MemoryFormat::Contiguous | MemoryFormat::Preserve);
        Ok(is_row_major && self.0.is_contiguous())
    }

    fn is_strides_like(&self, _: &TensorImpl, _: MemoryFormat) -> Result<bool> {
        Ok(false)
    }

    fn detach(&self, source: &TensorImpl, mut copy: TensorImpl) -> Result<TensorImpl> {
        check_device(source.storage()?)?;
        copy.set_subclass(source.dyn_subclass().cloned());
        Ok(copy)
    }
}

impl Deref for NestedTensorImpl {
    type Target = TensorImpl;

    #[inline]
    fn deref(&self) -> &TensorImpl {
        &self.tensor
    }
}

impl AsRef<TensorImpl> for NestedTensorImpl {
    fn as_ref(&self) -> &TensorImpl {
        &self.tensor
    }
}

impl From<NestedTensorImpl> for TensorImpl {
    #[inline]
    fn from(nested: NestedTensorImpl) -> Self {
        nested.tensor
    }
}

impl TryFrom<TensorImpl> for NestedTensorImpl {
    type Error = Error;

    #[doc(alias = "get_nested_tensor_impl")]
    fn try_from(tensor: TensorImpl) -> Result<Self> {
        match Self::layout_of(&tensor).cloned() {
            Some(layout) => Ok(Self { tensor, layout }),
            None => Err(Error::new(ErrorKind::InvalidArgument, "the tensor is not nested")),
        }
    }
}
