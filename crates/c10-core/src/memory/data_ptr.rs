//! An owned block of memory on some device.

use std::alloc::{Layout, dealloc};
use std::any::Any;
use std::fmt;

use crate::dtype::Objects;
use crate::{Device, Element, TypeMeta};

/// What frees a block.
enum Owner {
    Nobody,
    /// The global allocator. This is apart from `Foreign` to save small tensors an allocation.
    Heap(*mut u8, Layout),
    Foreign(Box<dyn Any + Send + Sync>),
    Objects(Box<dyn Objects>),
}

/// A block of initialised memory on some device, with whatever frees it.
pub struct DataPtr {
    ptr: *mut u8,
    nbytes: usize,
    owner: Owner,
    device: Device,
    read_only: bool,
    /// The type of the elements if they are not plain data, else undefined.
    object_type: TypeMeta,
}

// SAFETY: every owner is `Send + Sync`, and the bytes are reached only under a storage's leases.
unsafe impl Send for DataPtr {}
// SAFETY: a shared block gives out only a raw pointer and its `Sync` owner.
unsafe impl Sync for DataPtr {}

impl DataPtr {
    #[inline]
    const fn new(ptr: *mut u8, nbytes: usize, device: Device, owner: Owner) -> Self {
        Self { ptr, nbytes, owner, device, read_only: false, object_type: TypeMeta::UNDEFINED }
    }

    /// A block that has a size and no memory, as on the meta device. Reading it is an error.
    #[inline]
    pub const fn without_memory(device: Device, nbytes: usize) -> Self {
        Self::new(std::ptr::null_mut(), nbytes, device, Owner::Nobody)
    }

    /// Takes over a vector, without a copy.
    pub fn from_vec<T: Element>(mut elements: Vec<T>) -> Self {
        /// Keeps the vector out of reach of a downcast, which would read it without a lease.
        struct Private<T>(#[expect(dead_code, reason = "it is only dropped")] Vec<T>);
        let nbytes = size_of_val(elements.as_slice());
        let ptr = elements.as_mut_ptr().cast();
        Self::new(ptr, nbytes, Device::CPU, Owner::Foreign(Box::new(Private(elements))))
    }

    /// Adopts `nbytes` at `ptr`, which may be misaligned. `owner` is dropped once, when the block
    /// is; a lease gives a back end access to it.
    ///
    /// # Safety
    /// - Until `owner` is dropped, the bytes stay valid on `device`, from any thread, and are
    ///   initialised. `nbytes` is at most `isize::MAX`.
    /// - They can be written, unless the block is made [`read_only`](Self::read_only) at once.
    /// - While a lease on them is held, nothing outside this block's storage writes them, nor reads
    ///   them if the lease is exclusive.
    /// - Safe code can get [a reference](Self::owner) to `owner` by naming its type, so that must
    ///   not lead to bytes that can be written. Wrap a `Vec` or the like in a private type.
    pub unsafe fn from_raw(
        ptr: *mut u8,
        nbytes: usize,
        device: Device,
        owner: impl Any + Send + Sync,
    ) -> Self {
        Self::new(ptr, nbytes, device, Owner::Foreign(Box::new(owner)))
    }

    /// # Safety
    /// The global allocator made `base` with `layout`, and `nbytes` at `ptr` lie inside it.
    #[inline]
    pub(super) unsafe fn from_heap(
        ptr: *mut u8,
        nbytes: usize,
        base: *mut u8,
        layout: Layout,
    ) -> Self {
        Self::new(ptr, nbytes, Device::CPU, Owner::Heap(base, layout))
    }

    pub(crate) fn from_objects(mut objects: Box<dyn Objects>, object_type: TypeMeta) -> Self {
        let (ptr, nbytes) = objects.raw_parts();
        let mut block = Self::new(ptr, nbytes, Device::CPU, Owner::Objects(objects));
        block.object_type = object_type;
        block
    }

    /// Forbids every write to the block.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// The address of the first byte. It is null if there is no memory.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.ptr
    }

    /// The size in bytes.
    #[inline]
    pub fn nbytes(&self) -> usize {
        self.nbytes
    }

    /// The device that the memory is on.
    #[inline]
    pub fn device(&self) -> Device {
        self.device
    }

    /// The owner given to [`from_raw`](Self::from_raw), if it is a `T`.
    pub fn owner<T: Any>(&self) -> Option<&T> {
        self.any_owner()?.downcast_ref()
    }

    #[inline]
    pub(crate) fn any_owner(&self) -> Option<&(dyn Any + Send + Sync)> {
        match &self.owner {
            Owner::Foreign(owner) => Some(owner.as_ref()),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn is_read_only(&self) -> bool {
        self.read_only
    }

    #[inline]
    pub(crate) fn object_type(&self) -> Option<TypeMeta> {
        (!self.object_type.is_plain_data()).then_some(self.object_type)
    }

    pub(crate) fn objects_mut(&mut self) -> Option<&mut dyn Objects> {
        match &mut self.owner {
            Owner::Objects(objects) => Some(objects.as_mut()),
            _ => None,
        }
    }
}

impl Drop for DataPtr {
    #[inline]
    fn drop(&mut self) {
        if let Owner::Heap(base, layout) = self.owner {
            // SAFETY: `from_heap` was promised this pair, and only this drop frees it.
            unsafe { dealloc(base, layout) }
        }
    }
}

impl fmt::Debug for DataPtr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DataPtr({} bytes at {:p} on {})", self.nbytes, self.ptr, self.device)
    }
}
