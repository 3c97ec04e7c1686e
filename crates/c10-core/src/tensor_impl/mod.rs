//! `TensorImpl`: its fields and constructors. Each topic's methods have a file of their own.

mod autograd;
mod caffe2;
mod copy;
mod data;
mod keys;
mod policy;
mod set_shape;
mod shape;
mod subclass;

use std::fmt;
use std::mem::MaybeUninit;
use std::sync::Arc;

pub use autograd::{AutogradMeta, AutogradMetaFactory, set_autograd_meta_factory};
use bitflags::bitflags;
pub use caffe2::ShrinkPolicy;
pub use copy::{DETACH, Metadata};
pub use keys::Layout;
pub use policy::Policy;
pub use subclass::Subclass;

use crate::shared::Shared;
use crate::{
    Backend, Device, DispatchKey, DispatchKeySet, MemoryFormat, Result, Storage, Strided, SymInt,
    TypeMeta, VersionCounter, bail, ensure, modes,
};

/// What views share. The pair is immutable, so that a view bumps one count and not two.
#[derive(Clone, Default)]
struct Handles {
    storage: Option<Storage>,
    version: Option<VersionCounter>,
}

#[derive(Clone)]
struct SymbolicShape {
    strided: Strided<SymInt>,
    /// The format that the strides were made for, which then needs no guard to tell.
    format: Option<MemoryFormat>,
}

/// Replacements for the usual refusals of a tensor without data.
#[derive(Clone, Default)]
struct Messages {
    storage: Option<Arc<str>>,
    data: Option<Arc<str>>,
}

/// What few tensors have.
#[derive(Clone, Default)]
struct Extra {
    symbolic: Option<SymbolicShape>,
    subclass: Option<Arc<dyn Subclass>>,
    autograd: Option<Arc<dyn AutogradMeta>>,
    messages: Messages,
}

bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    struct Flags: u8 {
        const WRAPPED_NUMBER = 1 << 0;
        /// `extend` or `reserve_space` made room that `resize` should keep.
        const RESERVED = 1 << 1;
        const FROZEN = 1 << 2;
        /// The shape was set while the tensor was sparse, so no layout predicate holds.
        const NO_LAYOUT = 1 << 3;
        const STORAGE_DENIED = 1 << 4;
        const SYMBOLIC = 1 << 5;
    }
}

/// A tensor without operators: a layout over a [`Storage`], a dtype, a device and dispatch keys.
///
/// It is a plain value. `Clone` makes an alias, with the same storage and version counter and a
/// geometry of its own; up to rank 5 that allocates nothing. Changing geometry takes `&mut self`.
/// Changing data takes `&self`, since views share it.
///
/// ```
/// use c10_core::{DispatchKey, ScalarType, Storage, TensorImpl};
/// let storage = Storage::from_vec(vec![1i32, 2, 3, 4, 5, 6]);
/// let mut row = TensorImpl::new(storage, DispatchKey::CPU.into(), ScalarType::Int.into());
/// row.set_sizes_and_strides(&[3], &[1], Some(3))?;
/// assert_eq!(*row.read::<i32>()?, [4, 5, 6]);
/// assert!(row.keys().has(DispatchKey::AutogradCPU));
/// # Ok::<(), c10_core::Error>(())
/// ```
pub struct TensorImpl {
    /// Meaningless while the shape is symbolic.
    strided: Strided,
    keys: DispatchKeySet,
    handles: Shared<Handles>,
    extra: Option<Arc<Extra>>,
    dtype: TypeMeta,
    device: Option<Device>,
    flags: Flags,
    /// The subclass's policy, as it was when the subclass was installed.
    policy: Policy,
}

const _: () = assert!(size_of::<TensorImpl>() <= 128);

impl TensorImpl {
    /// A tensor of sizes `[0]` over `storage`.
    ///
    /// It gains its back end's autocast key and loses the Python keys. Outside inference mode it
    /// gains the autograd keys and a version counter; inside, it loses those keys.
    pub fn new(storage: Storage, keys: DispatchKeySet, dtype: TypeMeta) -> Self {
        let device = Some(storage.device());
        Self::assemble(Some(storage), keys_of_new_tensor(keys), dtype, device, Strided::default())
    }

    /// Like [`new`](Self::new), but `keys` only lose the Python keys, whatever the thread's modes.
    /// It has a new version counter unless the keys are those of an inference tensor.
    #[doc(alias = "VIEW")]
    pub fn new_view(storage: Storage, keys: DispatchKeySet, dtype: TypeMeta) -> Self {
        let (keys, device) = (keys - DispatchKeySet::PYTHON, Some(storage.device()));
        Self::assemble(Some(storage), keys, dtype, device, Strided::default())
    }

    /// Like [`new`](Self::new), with no storage.
    ///
    /// # Errors
    /// There are keys and a dtype, but no device.
    pub fn without_storage(
        keys: DispatchKeySet,
        dtype: TypeMeta,
        device: Option<Device>,
    ) -> Result<Self> {
        ensure!(
            keys.is_empty() || dtype == TypeMeta::UNDEFINED || device.is_some(),
            Device,
            "a tensor of {dtype} with the keys {keys} needs a device"
        );
        Ok(Self::assemble(None, keys_of_new_tensor(keys), dtype, device, Strided::default()))
    }

    /// A dense tensor laid out as `strided` over `storage`, with the keys of the storage's device.
    ///
    /// # Errors
    /// No back end serves that type of device.
    #[inline(always)]
    pub fn dense(storage: Storage, dtype: TypeMeta, strided: Strided) -> Result<Self> {
        let device = storage.device();
        let keys = keys_of_new_tensor(DispatchKey::Dense.on(backend_of(device)?).into());
        Ok(Self::assemble(Some(storage), keys, dtype, Some(device), strided))
    }

    /// A new dense tensor on the CPU's `storage` with this one's dtype and layout, from offset 0.
    #[inline(always)]
    #[doc(hidden)]
    pub fn like_on(&self, storage: Storage) -> Self {
        let device = storage.device();
        assert!(device.is_cpu());
        let keys = keys_of_new_tensor(DispatchKey::Dense.on(Backend::CPU).into());
        Self::assemble(Some(storage), keys, self.dtype, Some(device), self.strided.rewound())
    }

    #[inline(always)]
    fn assemble(
        storage: Option<Storage>,
        keys: DispatchKeySet,
        dtype: TypeMeta,
        device: Option<Device>,
        strided: Strided,
    ) -> Self {
        let version = keys.has_any(DispatchKeySet::AUTOGRAD_AND_VIEW).then(VersionCounter::default);
        let handles = Shared::new(Handles { storage, version });
        let (flags, policy) = (Flags::empty(), Policy::empty());
        Self { strided, keys, handles, extra: None, dtype, device, flags, policy }
    }

    /// A plain tensor laid out as `strided`, with this one's storage, version counter, dtype and
    /// keys. It has no subclass, Python keys or autograd meta. The layout is checked against the
    /// storage when the data is accessed.
    #[inline(always)]
    #[must_use]
    pub fn view_with(&self, strided: Strided) -> Self {
        if !self.is_like_its_views() {
            return self.view_field_by_field(strided);
        }
        // Copied whole, for the reason in `clone`.
        std::mem::forget(self.handles.clone());
        // SAFETY: besides its layout this tensor owns only the pair, whose count now includes the
        // view. The copy of the layout is overwritten without being dropped.
        unsafe {
            let mut view = MaybeUninit::<Self>::uninit();
            view.as_mut_ptr().copy_from_nonoverlapping(self, 1);
            (&raw mut (*view.as_mut_ptr()).strided).write(strided);
            view.assume_init()
        }
    }

    /// Whether a view differs from this tensor in nothing but its layout.
    #[inline(always)]
    #[doc(hidden)]
    pub fn is_like_its_views(&self) -> bool {
        self.extra.is_none()
            && self.flags.is_empty()
            && self.policy == Policy::empty()
            && !self.keys.has_any(DispatchKeySet::PYTHON)
            && !self.is_sparse()
    }

    #[inline(never)]
    fn view_field_by_field(&self, strided: Strided) -> Self {
        let mut flags = self.flags & Flags::STORAGE_DENIED;
        flags.set(Flags::NO_LAYOUT, self.is_sparse());
        Self {
            strided,
            keys: self.keys - DispatchKeySet::PYTHON,
            handles: self.handles.clone(),
            extra: self.extra.as_deref().and_then(Extra::for_view),
            dtype: self.dtype,
            device: self.device,
            flags,
            policy: Policy::empty(),
        }
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> TypeMeta {
        self.dtype
    }

    /// Reads the same bytes as another element type. Sizes, strides and the offset stay as they are.
    ///
    /// # Errors
    /// The metadata is frozen.
    pub fn set_dtype(&mut self, dtype: TypeMeta) -> Result<()> {
        self.check_not_frozen("the dtype")?;
        self.dtype = dtype;
        Ok(())
    }

    /// The device, which a subclass may customise.
    ///
    /// # Errors
    /// The tensor has none.
    #[inline]
    #[doc(alias = "device_custom")]
    pub fn device(&self) -> Result<Device> {
        match self.hooks(Policy::CUSTOM_DEVICE) {
            Some(subclass) => subclass.device(self),
            None => self.default_device(),
        }
    }

    #[inline]
    fn default_device(&self) -> Result<Device> {
        match self.device {
            Some(device) => Ok(device),
            None => bail!(Device, "the tensor has no device"),
        }
    }

    /// The device that the tensor was made for or its storage is on, whatever a subclass says.
    #[inline]
    #[doc(alias = "device_opt")]
    pub fn stored_device(&self) -> Option<Device> {
        self.device
    }

    /// Drops the storage and the autograd meta.
    pub fn release_resources(&mut self) {
        self.set_autograd_meta(None);
        self.handles_mut().storage = None;
    }

    fn handles_mut(&mut self) -> &mut Handles {
        self.handles.make_mut()
    }

    fn extra_mut(&mut self) -> &mut Extra {
        Arc::make_mut(self.extra.get_or_insert_default())
    }
}

impl Extra {
    /// Only the messages pass to a view, which cannot reach the data either.
    #[cold]
    fn for_view(&self) -> Option<Arc<Self>> {
        let any = self.messages.storage.is_some() || self.messages.data.is_some();
        any.then(|| Arc::new(Self { messages: self.messages.clone(), ..Self::default() }))
    }
}

#[inline]
fn backend_of(device: Device) -> Result<Backend> {
    match Backend::of(device.device_type()) {
        Some(backend) => Ok(backend),
        None => bail!(Device, "no back end serves `{device}`"),
    }
}

#[inline(always)]
fn keys_of_new_tensor(keys: DispatchKeySet) -> DispatchKeySet {
    let backend = keys.highest_backend();
    let keys = (keys | DispatchKeySet::autocast_for(backend)) - DispatchKeySet::PYTHON;
    if modes::is_inference() {
        keys - DispatchKeySet::AUTOGRAD_AND_VIEW
    } else {
        keys | DispatchKeySet::autograd_for(backend)
    }
}

impl Clone for TensorImpl {
    #[inline]
    fn clone(&self) -> Self {
        #[cold]
        #[inline(never)]
        fn field_by_field(tensor: &TensorImpl) -> TensorImpl {
            let (handles, extra) = (tensor.handles.clone(), tensor.extra.clone());
            TensorImpl { strided: tensor.strided.clone(), handles, extra, ..*tensor }
        }

        if !self.strided.is_inline() || self.extra.is_some() {
            return field_by_field(self);
        }
        // Copying the value whole lets the next move of it run without a store-forwarding stall.
        std::mem::forget(self.handles.clone());
        // SAFETY: the pair is all that this tensor owns, and its count now includes the copy.
        unsafe { std::ptr::read(self) }
    }
}

impl AsRef<TensorImpl> for TensorImpl {
    #[inline]
    fn as_ref(&self) -> &TensorImpl {
        self
    }
}

impl fmt::Debug for TensorImpl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct(self.type_name());
        match self.symbolic() {
            Some(symbolic) => fields.field("layout", &symbolic.strided),
            None => fields.field("layout", &self.strided),
        };
        fields.field("dtype", &self.dtype).field("device", &self.device).field("keys", &self.keys);
        fields.field("storage", &self.handles.storage).finish()
    }
}
