//! Ownership of a managed tensor, in either form.

use std::fmt;
use std::ptr::NonNull;

use c10_core::{Result, bail, ensure};

use super::ffi::{
    DLManagedTensor, DLManagedTensorVersioned, DLPACK_FLAG_BITMASK_READ_ONLY, DLPACK_VERSION,
    DLTensor,
};

/// [`DLManagedTensorVersioned`] or the legacy [`DLManagedTensor`]. This trait is sealed.
pub trait Form: sealed::Form {}

impl Form for DLManagedTensorVersioned {}
impl Form for DLManagedTensor {}

pub(super) type Deleter<F> = unsafe extern "C" fn(*mut F);

pub(super) mod sealed {
    use super::{DLTensor, Deleter, Result};

    /// The methods that take a pointer need it to be valid.
    pub trait Form: Sized + 'static {
        fn new(tensor: DLTensor, read_only: bool, deleter: Deleter<Self>) -> Result<Self>;
        /// The deleter of this crate's exports. It is read from a static, because one function may
        /// have several addresses.
        fn our_deleter() -> Deleter<Self>;
        unsafe fn deleter(this: *const Self) -> Option<Deleter<Self>>;
        /// The tensor and its flags.
        unsafe fn content(this: *const Self) -> Result<(DLTensor, u64)>;
    }
}

impl sealed::Form for DLManagedTensorVersioned {
    fn new(dl_tensor: DLTensor, read_only: bool, deleter: Deleter<Self>) -> Result<Self> {
        let flags = if read_only { DLPACK_FLAG_BITMASK_READ_ONLY } else { 0 };
        let (manager_ctx, deleter) = (std::ptr::null_mut(), Some(deleter));
        Ok(Self { version: DLPACK_VERSION, manager_ctx, deleter, flags, dl_tensor })
    }

    fn our_deleter() -> Deleter<Self> {
        static DELETER: Deleter<DLManagedTensorVersioned> = super::export::delete;
        *std::hint::black_box(&DELETER)
    }

    unsafe fn deleter(this: *const Self) -> Option<Deleter<Self>> {
        // SAFETY: the pointer is valid, and every version has this field here.
        unsafe { (*this).deleter }
    }

    unsafe fn content(this: *const Self) -> Result<(DLTensor, u64)> {
        // SAFETY: the pointer is valid, and every version has this field here.
        let (major, known) = (unsafe { (*this).version.major }, DLPACK_VERSION.major);
        ensure!(major == known, Unsupported, "DLPack's major version is {major}, not {known}");
        // SAFETY: this major version has these fields.
        Ok(unsafe { ((*this).dl_tensor, (*this).flags) })
    }
}

impl sealed::Form for DLManagedTensor {
    fn new(dl_tensor: DLTensor, read_only: bool, deleter: Deleter<Self>) -> Result<Self> {
        if read_only {
            bail!(
                ReadOnly,
                "the tensor is read-only, which the legacy form of DLPack cannot say; \
                 use the versioned form, or export a `deep_clone`"
            );
        }
        Ok(Self { dl_tensor, manager_ctx: std::ptr::null_mut(), deleter: Some(deleter) })
    }

    fn our_deleter() -> Deleter<Self> {
        static DELETER: Deleter<DLManagedTensor> = super::export::delete;
        *std::hint::black_box(&DELETER)
    }

    unsafe fn deleter(this: *const Self) -> Option<Deleter<Self>> {
        // SAFETY: the pointer is valid.
        unsafe { (*this).deleter }
    }

    unsafe fn content(this: *const Self) -> Result<(DLTensor, u64)> {
        // SAFETY: the pointer is valid.
        Ok((unsafe { (*this).dl_tensor }, 0))
    }
}

/// A managed tensor that nobody has consumed yet. Dropping it runs its deleter.
#[must_use]
pub struct Managed<F: Form = DLManagedTensorVersioned>(NonNull<F>);

// SAFETY: `from_raw` is promised that any thread may use the tensor and delete it.
unsafe impl<F: Form> Send for Managed<F> {}
// SAFETY: a shared reference only reads the struct.
unsafe impl<F: Form> Sync for Managed<F> {}

impl<F: Form> Managed<F> {
    /// Takes over a producer's tensor, with the duty to run its deleter.
    ///
    /// # Safety
    /// - `pointer` is a managed tensor as `dlpack.h` describes, and nobody else will delete it.
    /// - Until it is deleted, which any thread may do, the struct does not change, and the memory
    ///   from its lowest element to its highest is valid and initialised. It can be written,
    ///   unless it is flagged read-only.
    /// - Nobody else writes that memory while an operator or a guard of ours uses it, nor reads
    ///   it while one writes it.
    /// - On a CUDA device, the producer has ordered its work before the stream that is current
    ///   when the tensor is imported.
    pub unsafe fn from_raw(pointer: NonNull<F>) -> Self {
        Self(pointer)
    }

    /// Hands the tensor to a consumer, who must run its deleter, once.
    ///
    /// An export holds no lease. So the consumer must not write the memory while an operator or a
    /// guard of ours uses it, nor read it while one writes it. Its writes bump no version.
    #[must_use]
    pub fn into_raw(self) -> NonNull<F> {
        std::mem::ManuallyDrop::new(self).0
    }

    pub(super) fn as_ptr(&self) -> *mut F {
        self.0.as_ptr()
    }

    pub(super) fn deleter(&self) -> Option<Deleter<F>> {
        // SAFETY: the struct is valid until it is deleted.
        unsafe { F::deleter(self.as_ptr()) }
    }

    pub(super) fn content(&self) -> Result<(DLTensor, u64)> {
        // SAFETY: the struct is valid until it is deleted.
        unsafe { F::content(self.as_ptr()) }
    }
}

impl<F: Form> Drop for Managed<F> {
    fn drop(&mut self) {
        if let Some(deleter) = self.deleter() {
            // SAFETY: this is the tensor's one owner, and is done with it.
            unsafe { deleter(self.as_ptr()) }
        }
    }
}

impl<F: Form> fmt::Debug for Managed<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Managed").field(&self.content()).finish()
    }
}
