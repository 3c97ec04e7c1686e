//! Moving a storage to a new block, and pinning it against that.

use super::ledger::Holder;
use crate::{
    Allocator, DataPtr, Region, Result, ScalarType, Storage, TypeMeta, allocator_for, bail, ensure,
};

/// What a reallocation does with the old block.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OldData {
    Discard,
    /// Keep as much as fits.
    Keep,
    /// Keep it all, and do nothing if it is large enough, as another thread may have made it.
    KeepAndNeverShrink,
}

/// A lease on the whole storage, whatever its size.
struct WholeLease<'a>(&'a Storage, u64);

impl Drop for WholeLease<'_> {
    fn drop(&mut self) {
        self.0.0.table.release(self.1);
    }
}

impl Storage {
    /// Moves the bytes to a block of exactly `nbytes`. Growth reads as zero. Views that no longer
    /// fit fail when they are next accessed.
    ///
    /// # Errors
    /// The storage is not resizable, a guard or an export holds it, or memory runs out.
    #[doc(alias = "resize_")]
    pub fn resize(&self, nbytes: usize) -> Result<()> {
        self.resize_keeping(nbytes, OldData::Keep)
    }

    /// Like [`resize`](Self::resize), but only if the storage is smaller than `nbytes`.
    ///
    /// # Errors
    /// It is smaller, and cannot be resized.
    #[inline]
    pub fn grow_to(&self, nbytes: usize) -> Result<()> {
        if nbytes <= self.nbytes() {
            return Ok(());
        }
        self.resize_keeping(nbytes, OldData::KeepAndNeverShrink)
    }

    fn resize_keeping(&self, nbytes: usize, old: OldData) -> Result<()> {
        ensure!(
            self.is_resizable(),
            InvalidState,
            "a storage of {} bytes cannot be resized to {nbytes}, since its memory is borrowed or \
             mapped; resize a copy, such as `deep_clone` makes",
            self.nbytes()
        );
        self.reallocate(nbytes, self.object_type().unwrap_or(ScalarType::Byte.into()), old)
    }

    fn allocator(&self) -> Result<&'static dyn Allocator> {
        self.0.allocator.map_or_else(|| allocator_for(self.device().device_type()), Ok)
    }

    /// Replaces the block with one of `nbytes` for `element`s, resizable or not.
    pub(crate) fn reallocate(&self, nbytes: usize, element: TypeMeta, old: OldData) -> Result<()> {
        // The block is made before the lease and dropped after it, since both can run user code.
        let mut block = self.new_block(nbytes, element)?;
        let everything =
            Region { storage: self, bytes: 0..usize::MAX, element, elements: None }.exclusive();
        // Cloning objects is user code too, so nobody may wait for that lease.
        let holder =
            || if element.is_plain_data() { Holder::Operator } else { Holder::Guard(None) };
        let lease = WholeLease(self, self.0.table.acquire(&everything, holder, |_, _| Ok(()))?.id);

        // SAFETY: the lease is on all of the block.
        let current = unsafe { self.0.table.block() };
        if old == OldData::KeepAndNeverShrink && current.nbytes() >= nbytes {
            return Ok(());
        }
        if old != OldData::Discard {
            // Whoever has an export may be writing the bytes, without a lease.
            self.0.table.check_unpinned()?;
            self.carry_over(current, &mut block)?;
        }
        // SAFETY: the lease covers the whole storage, and `current` is not used again.
        unsafe { self.0.table.swap_block(&mut block) }?;
        drop(lease);
        Ok(())
    }

    fn new_block(&self, nbytes: usize, element: TypeMeta) -> Result<DataPtr> {
        let device = self.device();
        if element.is_plain_data() {
            let block = self.allocator()?.allocate(device, nbytes)?;
            let actual = block.device();
            ensure!(
                actual == device || device.index().is_none(),
                Device,
                "the storage is on `{device}`, but its allocator gave memory on `{actual}`"
            );
            return Ok(block);
        }
        ensure!(
            device.is_cpu(),
            Device,
            "elements of {element} can live only on the CPU, not on `{device}`"
        );
        let item_size = element.item_size();
        ensure!(
            nbytes.is_multiple_of(item_size),
            Dtype,
            "{nbytes} bytes are no whole number of {element}"
        );
        match element.construct(nbytes / item_size)? {
            Some(objects) => Ok(DataPtr::from_objects(objects, element)),
            None => bail!(Dtype, "elements of {element} cannot be constructed"),
        }
    }

    /// Copies what fits of `old` into `new`. The caller has leased all of `old`.
    fn carry_over(&self, old: &DataPtr, new: &mut DataPtr) -> Result<()> {
        let nbytes = old.nbytes().min(new.nbytes());
        if nbytes == 0 || old.as_ptr().is_null() || new.as_ptr().is_null() {
            return Ok(());
        }
        let object_type = new.object_type();
        ensure!(old.object_type() == object_type, Dtype, "the storage holds another element type");
        match (object_type, new.objects_mut()) {
            (Some(element), Some(objects)) => {
                // SAFETY: `old` holds at least this many elements of the same type, under the
                // lease.
                unsafe { objects.clone_from_raw(old.as_ptr(), nbytes / element.item_size()) };
                Ok(())
            }
            // SAFETY: `new` is fresh from this allocator, for the same device, and both hold
            // `nbytes`.
            _ => unsafe { self.allocator()?.copy_data(new, old, nbytes) },
        }
    }

    /// Keeps the block where it is until the result is dropped: every reallocation is refused.
    /// This holds no lease. It is for lending memory to another library.
    pub fn pin(&self) -> StoragePin {
        self.0.table.pin();
        let (base, nbytes) = self.0.table.inspect(|data| (data.as_ptr(), data.nbytes()));
        StoragePin { storage: self.clone(), base, nbytes }
    }
}

/// A storage that cannot be reallocated while this lives. [`Storage::pin`] makes one.
#[derive(Debug)]
pub struct StoragePin {
    storage: Storage,
    base: *mut u8,
    nbytes: usize,
}

// SAFETY: the pointer is only given out raw, and the storage is `Send + Sync`.
unsafe impl Send for StoragePin {}
// SAFETY: a shared pin gives out only a raw pointer and a `Sync` storage.
unsafe impl Sync for StoragePin {}

impl StoragePin {
    /// The storage.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The address of the storage's first byte, on its device.
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    /// The size of the storage in bytes.
    pub fn nbytes(&self) -> usize {
        self.nbytes
    }
}

impl Drop for StoragePin {
    fn drop(&mut self) {
        self.storage.0.table.unpin();
    }
}
