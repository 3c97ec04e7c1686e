//! What a tensor's keys say about it, and the calls that change them. The version counter is here
//! too, since the keys decide whether there is one.

use super::{Flags, Policy, backend_of};
use crate::{
    Backend, Device, DispatchKey, DispatchKeySet, Result, TensorImpl, VersionCounter, bail, ensure,
    modes,
};

/// How a tensor's elements are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// By sizes and strides.
    Strided,
    /// As coordinates and values.
    Sparse,
    /// As compressed rows.
    SparseCsr,
    /// As compressed columns.
    SparseCsc,
    /// As compressed rows of blocks.
    SparseBsr,
    /// As compressed columns of blocks.
    SparseBsc,
    /// In oneDNN's own order.
    Mkldnn,
    /// As values and offsets.
    Jagged,
}

macro_rules! key_predicates {
    ($($(#[$doc:meta])+ $name:ident: $key:ident;)+) => {$(
        $(#[$doc])+
        #[inline]
        pub fn $name(&self) -> bool {
            self.keys.has(DispatchKey::$key)
        }
    )+};
}

impl TensorImpl {
    /// The dispatch keys.
    #[inline]
    #[doc(alias = "key_set")]
    pub fn keys(&self) -> DispatchKeySet {
        self.keys
    }

    key_predicates! {
        /// Whether it has the `Sparse` key.
        is_sparse: Sparse;
        /// Whether it has the `SparseCsr` key.
        is_sparse_compressed: SparseCsr;
        /// Whether it has the `Quantized` key.
        is_quantized: Quantized;
        /// Whether it has the `MkldnnCPU` key.
        is_mkldnn: MkldnnCPU;
        /// Whether it has the `NestedTensor` key.
        is_nested: NestedTensor;
        /// Whether its values are the complex conjugates of the stored ones.
        is_conj: Conjugate;
        /// Whether its values are the negatives of the stored ones.
        is_neg: Negative;
        /// Whether its values are all zero, whatever is stored.
        #[doc(alias = "_is_zerotensor")]
        is_zero_tensor: ZeroTensor;
    }

    /// Whether it has no autograd keys, as a tensor made in inference mode does.
    #[inline]
    pub fn is_inference(&self) -> bool {
        !self.keys.has_any(DispatchKeySet::AUTOGRAD_AND_VIEW)
    }

    /// Whether its operator calls go to its subclass.
    #[inline]
    pub fn is_python_dispatch(&self) -> bool {
        self.keys.has_all(DispatchKeySet::PYTHON)
    }

    /// Whether code should stay away from its data and use only operators: it is a meta, sparse,
    /// wrapped or subclassed tensor, or a dispatch mode is active.
    #[doc(alias = "isTensorSubclassLike")]
    pub fn is_subclass_like(&self) -> bool {
        Self::any_subclass_like([self])
    }

    /// Whether any of `tensors` [is subclass-like](Self::is_subclass_like); `None`s are passed
    /// over. Under a dispatch mode that holds even for no tensors.
    #[doc(alias = "areAnyTensorSubclassLike", alias = "areAnyOptionalTensorSubclassLike")]
    pub fn any_subclass_like<'a>(tensors: impl IntoIterator<Item: Into<Option<&'a Self>>>) -> bool {
        let mut present = tensors.into_iter().filter_map(Into::into);
        modes::is_dispatch_mode_active()
            || present.any(|tensor| tensor.keys.has_any(DispatchKeySet::SUBCLASS_LIKE))
    }

    /// How the elements are stored, which a subclass may customise.
    ///
    /// # Errors
    /// The keys say compressed sparse, and no subclass says which kind.
    #[doc(alias = "layout_custom")]
    pub fn layout(&self) -> Result<Layout> {
        match self.hooks(Policy::CUSTOM_LAYOUT) {
            Some(subclass) => subclass.layout(self),
            None => self.default_layout(),
        }
    }

    pub(super) fn default_layout(&self) -> Result<Layout> {
        if self.is_sparse() {
            return Ok(Layout::Sparse);
        }
        let name = self.type_name();
        ensure!(
            !self.is_sparse_compressed(),
            Unsupported,
            "a {name} cannot tell its compressed layout"
        );
        Ok(if self.is_mkldnn() { Layout::Mkldnn } else { Layout::Strided })
    }

    fn set_keys(&mut self, keys: DispatchKeySet, present: bool) {
        self.keys = if present { self.keys | keys } else { self.keys - keys };
    }

    /// Sends operator calls to the [subclass](crate::Subclass::dispatch), or stops doing so.
    pub fn set_python_dispatch(&mut self, enabled: bool) {
        self.set_keys(DispatchKeySet::PYTHON, enabled);
    }

    /// Sets or clears the conjugate bit.
    ///
    /// # Errors
    /// It is to be set, and the dtype is not complex.
    #[doc(alias = "_set_conj")]
    pub fn set_conj(&mut self, conjugate: bool) -> Result<()> {
        let is_complex = self.dtype.scalar_type().is_some_and(|dtype| dtype.is_complex());
        ensure!(
            is_complex || !conjugate,
            Dtype,
            "{} is not complex, so it has no conjugate bit",
            self.dtype
        );
        self.set_keys(DispatchKey::Conjugate.into(), conjugate);
        Ok(())
    }

    /// Sets or clears the negative bit.
    #[doc(alias = "_set_neg")]
    pub fn set_neg(&mut self, negative: bool) {
        self.set_keys(DispatchKey::Negative.into(), negative);
    }

    /// Clears the zero bit.
    ///
    /// # Errors
    /// `zero` is true: a tensor gets that bit only from its constructor's keys.
    #[doc(alias = "_set_zero")]
    pub fn set_zero(&mut self, zero: bool) -> Result<()> {
        ensure!(
            !zero,
            InvalidArgument,
            "only a constructor can give a tensor the `ZeroTensor` key"
        );
        self.set_keys(DispatchKey::ZeroTensor.into(), false);
        Ok(())
    }

    /// Swaps the back-end bit and the autocast key for those of `device`. Nothing else changes.
    ///
    /// # Errors
    /// No back end serves that type of device.
    #[doc(alias = "_change_backend_component_keys")]
    pub fn change_backend(&mut self, device: Device) -> Result<()> {
        let (old, new) = (self.keys.highest_backend(), backend_of(device)?);
        let keys = old.map_or(self.keys, |old: Backend| self.keys.remove_backend(old));
        self.keys = (keys - DispatchKeySet::autocast_for(old))
            | DispatchKeySet::autocast_for(Some(new))
            | new.into();
        Ok(())
    }

    /// Whether it stands for a plain number, which counts for less in type promotion.
    pub fn is_wrapped_number(&self) -> bool {
        self.flags.contains(Flags::WRAPPED_NUMBER)
    }

    /// Says whether it stands for a plain number.
    ///
    /// # Errors
    /// It is not a scalar.
    pub fn set_wrapped_number(&mut self, wrapped: bool) -> Result<()> {
        let rank = self.dim();
        ensure!(rank == 0, Shape, "only a scalar can wrap a number, and this has rank {rank}");
        self.flags.set(Flags::WRAPPED_NUMBER, wrapped);
        Ok(())
    }

    /// The version counter. An inference tensor normally has none.
    #[inline]
    pub fn version_counter(&self) -> Option<&VersionCounter> {
        self.handles.version.as_ref()
    }

    /// Replaces the version counter of this tensor alone.
    ///
    /// # Errors
    /// It is an inference tensor, and a counter is given.
    pub fn set_version_counter(&mut self, counter: Option<VersionCounter>) -> Result<()> {
        ensure!(
            counter.is_none() || !self.is_inference(),
            InvalidState,
            "an inference tensor cannot be given a version counter"
        );
        self.handles_mut().version = counter;
        Ok(())
    }

    /// Checks that a change in place could be counted, before it is made.
    ///
    /// # Errors
    /// There is no counter, and inference mode is off.
    #[inline]
    pub fn check_can_bump_version(&self) -> Result<()> {
        if self.handles.version.is_none() && !modes::is_inference() {
            bail!(
                InvalidState,
                "an inference tensor cannot be changed in place outside inference mode; change its \
             `deep_clone`"
            );
        }
        Ok(())
    }

    /// Counts a change in place.
    ///
    /// # Errors
    /// As [`check_can_bump_version`](Self::check_can_bump_version).
    #[inline]
    pub fn bump_version(&self) -> Result<()> {
        self.check_can_bump_version()?;
        self.handles.version.iter().for_each(VersionCounter::bump);
        Ok(())
    }
}
