//! The hooks by which another crate changes what a tensor reports.

use std::any::Any;
use std::sync::Arc;

use crate::dispatch::{Call, Returned};
use crate::{Device, Layout, MemoryFormat, Policy, Result, SymInt, TensorImpl, layout};

/// What C++ does with virtual functions and Python with `__torch_dispatch__`.
///
/// Each hook answers the [`TensorImpl`] method of the same name, and is called only if the
/// [`policy`](Self::policy) says so. The defaults answer from the tensor's own fields. A hook that
/// lies misleads its callers, and nothing worse: access to data never relies on one.
///
/// ```
/// use std::sync::Arc;
/// use c10_core::{Device, DispatchKey, Policy, Result, ScalarType, Subclass, TensorImpl};
///
/// struct PretendsCuda;
/// impl Subclass for PretendsCuda {
///     fn policy(&self) -> Policy {
///         Policy::CUSTOM_DEVICE
///     }
///     fn device(&self, _: &TensorImpl) -> Result<Device> {
///         Ok(Device::cuda(0))
///     }
/// }
///
/// let (keys, dtype) = (DispatchKey::Meta.into(), ScalarType::Float.into());
/// let mut fake = TensorImpl::without_storage(keys, dtype, Some(Device::META))?;
/// fake.set_subclass(Some(Arc::new(PretendsCuda)));
/// assert_eq!(fake.device()?, Device::cuda(0));
/// # Ok::<(), c10_core::Error>(())
/// ```
#[allow(clippy::missing_errors_doc, reason = "any hook may refuse")]
#[doc(alias = "PyInterpreter")]
pub trait Subclass: Any + Send + Sync {
    /// Which hooks to call. It is read once, when the subclass is installed.
    fn policy(&self) -> Policy;

    /// The name that messages use.
    #[doc(alias = "tensorimpl_type_name")]
    fn type_name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }

    /// The number of dimensions.
    fn dim(&self, tensor: &TensorImpl) -> i64 {
        self.sizes(tensor).map_or_else(|_| tensor.default_dim(), |sizes| sizes.len() as i64)
    }

    /// The sizes.
    fn sizes<'a>(&'a self, tensor: &'a TensorImpl) -> Result<&'a [i64]> {
        tensor.default_sizes()
    }

    /// The size of one dimension, which may count from the end.
    fn size(&self, tensor: &TensorImpl, dim: i64) -> Result<i64> {
        tensor.default_size(dim)
    }

    /// The number of elements.
    fn numel(&self, tensor: &TensorImpl) -> Result<i64> {
        layout::numel(self.sizes(tensor)?)
    }

    /// The storage offset.
    fn storage_offset(&self, tensor: &TensorImpl) -> Result<i64> {
        tensor.default_storage_offset()
    }

    /// The strides.
    fn strides<'a>(&'a self, tensor: &'a TensorImpl) -> Result<&'a [i64]> {
        tensor.default_strides()
    }

    /// The sizes, symbolic or not.
    fn sym_sizes(&self, tensor: &TensorImpl) -> Result<Vec<SymInt>> {
        tensor.default_sym_sizes()
    }

    /// The number of elements, symbolic or not.
    fn sym_numel(&self, tensor: &TensorImpl) -> Result<SymInt> {
        tensor.default_sym_numel()
    }

    /// The storage offset, symbolic or not.
    fn sym_storage_offset(&self, tensor: &TensorImpl) -> Result<SymInt> {
        tensor.default_sym_storage_offset()
    }

    /// The strides, symbolic or not.
    fn sym_strides(&self, tensor: &TensorImpl) -> Result<Vec<SymInt>> {
        tensor.default_sym_strides()
    }

    /// Whether the elements lie back to back in the order of `format`.
    fn is_contiguous(&self, tensor: &TensorImpl, format: MemoryFormat) -> Result<bool> {
        layout::is_contiguous(&tensor.sym_sizes()?, &tensor.sym_strides()?, format)
    }

    /// Whether the strides are ordered as in a channels-last `format`.
    fn is_strides_like(&self, tensor: &TensorImpl, format: MemoryFormat) -> Result<bool> {
        layout::is_strides_like(&tensor.sym_sizes()?, &tensor.sym_strides()?, format)
    }

    /// Whether some order of the dimensions is contiguous.
    fn is_non_overlapping_and_dense(&self, tensor: &TensorImpl) -> Result<bool> {
        layout::is_non_overlapping_and_dense(&tensor.sym_sizes()?, &tensor.sym_strides()?)
    }

    /// The device.
    fn device(&self, tensor: &TensorImpl) -> Result<Device> {
        tensor.default_device()
    }

    /// How the elements are stored.
    fn layout(&self, tensor: &TensorImpl) -> Result<Layout> {
        tensor.default_layout()
    }

    /// Finishes a shallow copy of `source`. `copy` has all its metadata, and no subclass or Python
    /// keys; by default it gets those of `source`.
    fn detach(&self, source: &TensorImpl, mut copy: TensorImpl) -> Result<TensorImpl> {
        copy.set_subclass(source.dyn_subclass().cloned());
        copy.set_python_dispatch(source.is_python_dispatch());
        Ok(copy)
    }

    /// Handles an operator call that has this tensor as an argument, after the dispatch modes. It
    /// is called whatever the policy, once [`TensorImpl::set_python_dispatch`] is on.
    #[doc(alias = "__torch_dispatch__")]
    fn dispatch(&self, call: Call<'_>) -> Result<Returned> {
        call.forward()
    }
}

impl TensorImpl {
    /// Installs a subclass, or removes it. No key changes.
    pub fn set_subclass(&mut self, subclass: Option<Arc<dyn Subclass>>) {
        self.policy = subclass.as_ref().map_or(Policy::empty(), |subclass| subclass.policy());
        if subclass.is_some() || self.dyn_subclass().is_some() {
            self.extra_mut().subclass = subclass;
        }
    }

    /// The subclass, if it is an `S`.
    #[inline]
    pub fn subclass<S: Subclass>(&self) -> Option<&S> {
        let subclass: &dyn Any = self.dyn_subclass()?.as_ref();
        subclass.downcast_ref()
    }

    /// The subclass, of whatever type.
    #[inline]
    pub fn dyn_subclass(&self) -> Option<&Arc<dyn Subclass>> {
        self.extra.as_ref()?.subclass.as_ref()
    }

    /// The subclass, if it answers the questions of `policy`.
    #[inline]
    pub(super) fn hooks(&self, policy: Policy) -> Option<&dyn Subclass> {
        if self.policy.contains(policy) { self.dyn_subclass().map(Arc::as_ref) } else { None }
    }

    pub(super) fn type_name(&self) -> &'static str {
        self.dyn_subclass().map_or("TensorImpl", |subclass| subclass.type_name())
    }
}
