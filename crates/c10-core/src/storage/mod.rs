//! Shared, resizable bytes, and the leases that keep access to them free of races.

mod access;
mod claim;
mod crowd;
mod footprint;
mod guard;
mod lease;
mod ledger;
#[cfg(all(test, loom))]
mod model_checks;
mod operator;
mod resize;
mod sync;
mod table;

use std::any::Any;
use std::convert::Infallible;
use std::fmt;

pub use access::{Access, Region};
pub use footprint::Footprint;
pub use guard::{ReadGuard, WriteGuard};
pub use lease::{Fence, Lease};
pub use operator::{OperatorLeases, Turn};
pub(crate) use resize::OldData;
pub use resize::StoragePin;
use table::LeaseTable;

use crate::fork;
use crate::shared::Shared;
use crate::{Allocator, CpuAllocator, DataPtr, Device, Element, Result, TypeMeta, allocator_for};

struct StorageImpl {
    table: LeaseTable,
    device: Device,
    /// `None` stands for the device's default.
    allocator: Option<&'static dyn Allocator>,
    resizable: bool,
}

/// The bytes behind tensors. A clone is another handle to the same bytes.
///
/// Every access [leases](Lease) the range that it touches, so handles can be used from any thread.
///
/// ```
/// use c10_core::{Device, ErrorKind, Storage};
/// let storage = Storage::new(4, Device::CPU)?;
/// let mut bytes = storage.write_bytes()?;
/// bytes[0] = 7;
/// assert_eq!(storage.resize(8).unwrap_err().kind(), ErrorKind::Busy);
/// drop(bytes);
/// storage.resize(6)?;
/// assert_eq!(*storage.read_bytes()?, [7, 0, 0, 0, 0, 0]);
/// # Ok::<(), c10_core::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "StorageImpl")]
pub struct Storage(Shared<StorageImpl>);

impl Storage {
    /// The block is made last, so that it goes from registers to its place with no stop between.
    #[inline(always)]
    fn build_with<E>(
        make: impl FnOnce() -> Result<DataPtr, E>,
        allocator: Option<&'static dyn Allocator>,
        resizable: bool,
    ) -> Result<Self, E> {
        let mut storage = Shared::unshared_with(
            #[inline(always)]
            || StorageImpl {
                table: LeaseTable::blank(),
                device: Device::CPU,
                allocator,
                resizable,
            },
        );
        let generation = fork::generation();
        let data = make()?;
        storage.device = data.device();
        storage.table.start(data, generation);
        Ok(Self(storage.into()))
    }

    #[inline(always)]
    fn build(data: DataPtr, allocator: Option<&'static dyn Allocator>, resizable: bool) -> Self {
        let Ok(storage) = Self::build_with(|| Ok::<_, Infallible>(data), allocator, resizable);
        storage
    }

    /// A small storage of zeros with the address of its first byte, if the CPU has its usual
    /// allocator. It spares a small tensor the indirect call.
    #[inline(always)]
    #[doc(hidden)]
    pub fn small(nbytes: usize) -> Option<(Self, *mut u8)> {
        CpuAllocator::serves_as_small(nbytes).then_some(())?;
        let mut start = std::ptr::null_mut();
        let storage = Self::build_with(
            #[inline(always)]
            || CpuAllocator::small(nbytes).inspect(|it| start = it.as_ptr()).ok_or(()),
            Some(&CpuAllocator),
            true,
        );
        Some((storage.ok()?, start))
    }

    /// A resizable storage of `nbytes` zeros, from the device's default allocator.
    ///
    /// # Errors
    /// The device has no allocator, or not enough memory.
    pub fn new(nbytes: usize, device: Device) -> Result<Self> {
        if device.is_cpu()
            && let Some((storage, _)) = Self::small(nbytes)
        {
            return Ok(storage);
        }
        let allocator = allocator_for(device.device_type())?;
        Ok(Self::resizable(allocator.allocate(device, nbytes)?, allocator))
    }

    /// Takes over a vector, without a copy. The storage is resizable.
    pub fn from_vec<T: Element>(elements: Vec<T>) -> Self {
        Self::build(DataPtr::from_vec(elements), None, true)
    }

    /// A read-only storage over bytes that `owner` holds, such as a `&'static [u8]` or an
    /// `Arc<[u8]>`, without a copy.
    pub fn from_owner(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        /// Keeps the owner in place, and out of reach of a downcast.
        struct Borrowed<T>(Shared<T>);
        let owner = Borrowed(Shared::new(owner));
        let bytes: &[u8] = (*owner.0).as_ref();
        let (ptr, nbytes) = (bytes.as_ptr().cast_mut(), bytes.len());
        // SAFETY: the borrow lasts as long as the owner, which is never moved or lent mutably.
        Self::fixed(unsafe { DataPtr::from_raw(ptr, nbytes, Device::CPU, owner) }.read_only())
    }

    /// A storage that holds `data`, and moves to a block from `allocator` when it is resized.
    #[inline(always)]
    pub fn resizable(data: DataPtr, allocator: &'static dyn Allocator) -> Self {
        Self::build(data, Some(allocator), true)
    }

    /// A storage that holds `data`, and refuses to be resized.
    pub fn fixed(data: DataPtr) -> Self {
        Self::build(data, None, false)
    }

    /// A resizable storage of no bytes on the same device, from the same allocator.
    #[doc(alias = "create_legacy")]
    pub(crate) fn emptied(&self) -> Self {
        Self::build(DataPtr::without_memory(self.device(), 0), self.0.allocator, true)
    }

    /// The size in bytes.
    #[inline]
    pub fn nbytes(&self) -> usize {
        self.0.table.nbytes()
    }

    /// The device that the bytes are on.
    #[inline]
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// Whether [`resize`](Self::resize) is allowed.
    pub fn is_resizable(&self) -> bool {
        self.0.resizable
    }

    /// Whether writes are refused.
    pub fn is_read_only(&self) -> bool {
        self.0.table.inspect(DataPtr::is_read_only)
    }

    /// Whether there is at least one byte of real memory. On the meta device there never is.
    pub fn has_data(&self) -> bool {
        self.0.table.inspect(|data| !data.as_ptr().is_null() && data.nbytes() > 0)
    }

    /// Whether the address of the first byte is a multiple of `nbytes`. Adopted memory, such as a
    /// part of a mapped file, can start anywhere.
    pub fn is_aligned_to(&self, nbytes: usize) -> bool {
        self.0.table.inspect(|data| data.as_ptr().addr().is_multiple_of(nbytes))
    }

    /// Whether the block was adopted with an owner of type `T`. That is how a back end tells its
    /// own kinds of memory, such as pinned host memory.
    pub fn is_owned_by<T: Any>(&self) -> bool {
        self.with_owner(|_: &T| ()).is_some()
    }

    /// Shows the block's owner, if that is a `T`, to `look`, which must not use this storage.
    #[doc(hidden)]
    pub fn with_owner<T: Any, R>(&self, look: impl FnOnce(&T) -> R) -> Option<R> {
        self.0.table.inspect(|data| data.owner().map(look))
    }

    /// Whether both are handles to the same storage.
    #[inline]
    pub fn is_alias_of(&self, other: &Self) -> bool {
        self.id() == other.id()
    }

    /// A number that no other living storage has, as a key for maps.
    #[inline]
    pub fn id(&self) -> usize {
        self.0.address()
    }

    pub(crate) fn is_unique(&self) -> bool {
        self.0.is_unique()
    }

    /// Allows resizing from now on, if this is the only handle.
    pub(crate) fn make_resizable(&mut self) {
        if let Some(storage) = self.0.get_mut() {
            storage.resizable = true;
        }
    }

    pub(crate) fn object_type(&self) -> Option<TypeMeta> {
        self.0.table.inspect(DataPtr::object_type)
    }

    /// All the bytes, to read.
    ///
    /// # Errors
    /// They are not plain data on the CPU, or a write guard holds some of them.
    pub fn read_bytes(&self) -> Result<ReadGuard<u8>> {
        ReadGuard::new(Region::whole(self))
    }

    /// All the bytes, to write. No tensor's version changes.
    ///
    /// # Errors
    /// They are not writable plain data on the CPU, or a guard holds some of them.
    pub fn write_bytes(&self) -> Result<WriteGuard<u8>> {
        WriteGuard::new(Region::whole(self))
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({} bytes on {})", self.nbytes(), self.device())
    }
}
