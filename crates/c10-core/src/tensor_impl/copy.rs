//! Shallow copies: another tensor with the same storage and metadata.

use super::{Flags, Policy};
use crate::dispatch::Operator;
use crate::{
    Backend, DispatchKey, DispatchKeySet, Result, TensorImpl, VersionCounter, ensure, modes,
};

/// Whether a tensor's sizes, strides, offset, dtype and storage may be changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "allow_tensor_metadata_change")]
#[allow(clippy::exhaustive_enums, reason = "there are no other cases")]
pub enum Metadata {
    /// They may.
    Mutable,
    /// They may not. The data itself can still be written.
    Frozen,
}

/// `detach(tensor)`: an alias with no autograd history. It is defined this low because
/// [`TensorImpl::shallow_copy_and_detach`] shows it to dispatch modes.
pub static DETACH: Operator<(&TensorImpl,), TensorImpl> =
    Operator::with_kernels("detach", |table| {
        table.pass_over(DispatchKeySet::LAZY_VALUES);
        for key in
            DispatchKeySet::between(DispatchKey::Dense, DispatchKey::NestedTensor).functionalities()
        {
            table.set_default(key, |_, (tensor,)| {
                tensor
                    .detach_below_modes()?
                    .finish_detach(tensor.version_counter().cloned(), Metadata::Mutable)
            });
        }
    });

impl TensorImpl {
    /// Whether the metadata may be changed.
    #[inline]
    pub fn metadata(&self) -> Metadata {
        if self.flags.contains(Flags::FROZEN) { Metadata::Frozen } else { Metadata::Mutable }
    }

    /// Freezes or thaws the metadata of this tensor alone.
    #[doc(alias = "set_allow_tensor_metadata_change")]
    pub fn set_metadata(&mut self, metadata: Metadata) {
        self.flags.set(Flags::FROZEN, metadata == Metadata::Frozen);
    }

    #[inline]
    pub(super) fn check_not_frozen(&self, what: &str) -> Result<()> {
        ensure!(
            self.metadata() == Metadata::Mutable,
            InvalidState,
            "{what} cannot change, since the tensor's metadata is frozen; change the tensor it was detached from"
        );
        Ok(())
    }

    /// A tensor with the same storage and metadata, no autograd meta, and `version` as its counter.
    /// The copy of an inference tensor ignores `version`, and has a new counter outside inference
    /// mode.
    ///
    /// The newest dispatch mode makes the copy, if there is one; else the subclass finishes it, if
    /// its [`Policy`] or the `Python` key says so.
    ///
    /// # Errors
    /// The mode or the subclass refuses, or the tensor has keys and a dtype but no device.
    #[doc(alias = "shallow_copy_and_detach_core")]
    pub fn shallow_copy_and_detach(
        &self,
        version: Option<VersionCounter>,
        metadata: Metadata,
    ) -> Result<Self> {
        let copy = if modes::is_dispatch_mode_active() {
            let from_python = DispatchKeySet::between(DispatchKey::Dense, DispatchKey::Python);
            let keys =
                self.keys.add(DispatchKey::Python) & (from_python | DispatchKeySet::BACKENDS);
            DETACH.redispatch(keys, (self,))?
        } else {
            self.detach_below_modes()?
        };
        copy.finish_detach(version, metadata)
    }

    fn detach_below_modes(&self) -> Result<Self> {
        let mut copy = Self::without_storage(self.keys, self.dtype, self.device)?;
        copy.copy_metadata_except_version_from(self, Metadata::Mutable);
        let is_python = (self.keys - modes::excluded()).has(DispatchKey::Python);
        match self.dyn_subclass() {
            Some(subclass) if is_python || self.policy.contains(Policy::CUSTOM_DETACH) => {
                subclass.detach(self, copy)
            }
            _ => Ok(copy),
        }
    }

    fn finish_detach(
        mut self,
        version: Option<VersionCounter>,
        metadata: Metadata,
    ) -> Result<Self> {
        if !self.is_inference() {
            self.set_version_counter(version)?;
        }
        self.set_metadata(metadata);
        Ok(self)
    }

    /// Takes the storage and metadata of `source`, as `tensor.data = source` does. The version
    /// counter, autograd meta, subclass, Python keys and frozen state stay.
    pub fn shallow_copy_from(&mut self, source: &Self) {
        self.copy_metadata_except_version_from(source, self.metadata());
    }

    /// Whether a tensor with `keys` is similar enough for [`shallow_copy_from`](Self::shallow_copy_from).
    pub fn has_compatible_shallow_copy_type(&self, keys: DispatchKeySet) -> bool {
        use Backend::*;
        let both = |functionality: DispatchKey, backends: &[Backend]| {
            let backends = backends.iter().copied().collect();
            [self.keys, keys].iter().all(|set| set.has(functionality) && set.has_any(backends))
        };
        self.keys == keys
            || both(DispatchKey::Dense, &[CPU, CUDA, MPS, HIP, XPU, HPU, MTIA])
            || both(DispatchKey::Sparse, &[CPU, CUDA, MPS, HIP, XPU])
            || (self.is_sparse_compressed() && keys.has(DispatchKey::SparseCsr))
    }

    /// Takes what a wrapper mirrors of the tensor inside it: layout, dtype, device, flags and custom
    /// messages. The keys, storage, subclass and version counter stay.
    #[doc(alias = "copy_generic_tensor_metadata")]
    pub fn copy_generic_metadata_from(&mut self, source: &Self) {
        let mirrored = Flags::WRAPPED_NUMBER | Flags::RESERVED | Flags::NO_LAYOUT | Flags::SYMBOLIC;
        self.flags = (self.flags - mirrored) | (source.flags & mirrored);
        (self.strided, self.dtype, self.device) =
            (source.strided.clone(), source.dtype, source.device);
        if self.extra.is_some() || source.extra.is_some() {
            let extra = self.extra_mut();
            extra.symbolic = source.symbolic().cloned();
            extra.messages =
                source.extra.as_ref().map(|from| from.messages.clone()).unwrap_or_default();
        }
    }

    /// Like [`copy_generic_metadata_from`](Self::copy_generic_metadata_from), with the storage too,
    /// and all keys but the Python ones.
    #[doc(alias = "copy_tensor_metadata_except_version_counter")]
    pub fn copy_metadata_except_version_from(&mut self, source: &Self, metadata: Metadata) {
        self.copy_generic_metadata_from(source);
        self.handles_mut().storage.clone_from(&source.handles.storage);
        self.keys = (source.keys - DispatchKeySet::PYTHON) | (self.keys & DispatchKeySet::PYTHON);
        self.flags.set(Flags::STORAGE_DENIED, source.flags.contains(Flags::STORAGE_DENIED));
        self.set_metadata(metadata);
    }

    /// Like [`copy_metadata_except_version_from`](Self::copy_metadata_except_version_from), and
    /// takes `version` unless `source` is an inference tensor.
    #[doc(alias = "copy_tensor_metadata")]
    pub fn copy_metadata_from(
        &mut self,
        source: &Self,
        version: Option<VersionCounter>,
        metadata: Metadata,
    ) {
        self.copy_metadata_except_version_from(source, metadata);
        if !self.is_inference() {
            self.handles_mut().version = version;
        }
    }
}
