//! A lease that the user holds, and the fence that can take it over.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::footprint::Gapped;
use super::ledger::Holder;
use super::table::Grant;
use crate::{Access, Result, Storage};

/// The end of an asynchronous transfer that reads or writes a storage.
///
/// A lease that is handed to a fence lasts until the fence has been waited on. Whoever conflicts
/// with the lease, or frees the storage, does that.
pub trait Fence: Send + Sync {
    /// Blocks until the transfer has ended. Several threads may call this, and more than once.
    ///
    /// # Errors
    /// The end of the transfer could not be established. The lease then stays.
    fn wait(&self) -> Result<()>;

    /// Whether the transfer is known to have ended. It lets old leases be retired unasked.
    fn is_done(&self) -> bool {
        false
    }
}

/// The right to read, or to read and write, a checked range of a storage on any device.
///
/// It keeps the storage alive and in place. Whatever conflicts with it fails at once with
/// [`Busy`](crate::ErrorKind::Busy), so nobody ever waits on its holder. The typed guards are
/// built on it; use it directly to hand a pointer to a kernel.
#[derive(Debug)]
pub struct Lease {
    storage: Storage,
    grant: Grant,
    bytes: Range<usize>,
    handed_over: bool,
}

// SAFETY: the pointers are into the storage, which is `Send + Sync`, and are only given out raw or
// as a reference to a `Sync` owner.
unsafe impl Send for Lease {}
// SAFETY: no method that takes `&self` changes anything.
unsafe impl Sync for Lease {}

impl Lease {
    /// Takes the lease, after any operator or transfer that conflicts with it has ended.
    ///
    /// # Errors
    /// A guard conflicts with it; or the region is outside the storage, is of another element
    /// type, or is read-only and the access exclusive. An empty region always passes.
    pub fn new(access: Access<'_>) -> Result<Self> {
        let storage = access.region.storage;
        let holder = || Holder::Guard(Gapped::of(&access.region));
        let grant = storage.0.table.acquire(&access, holder, |a, data| a.check(data))?;
        Ok(Self { storage: storage.clone(), grant, bytes: access.region.bytes, handed_over: false })
    }

    /// The storage.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The leased range, in bytes from [`base`](Self::base).
    pub fn bytes(&self) -> Range<usize> {
        self.bytes.clone()
    }

    /// The address of the storage's first byte, on its device. It may be misaligned, and only
    /// [`bytes`](Self::bytes) may be touched.
    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.grant.base
    }

    /// The block's [owner](crate::DataPtr::from_raw), if it is a `T` and the lease is not empty.
    pub fn owner<T: Any>(&self) -> Option<&T> {
        // SAFETY: a grant has an owner only if it holds bytes, and then the block cannot be
        // swapped.
        unsafe { self.grant.owner?.as_ref() }.downcast_ref()
    }

    /// Hands the lease to a transfer that is under way.
    pub fn into_fence(mut self, fence: Arc<dyn Fence>) {
        self.storage.0.table.hand_over(self.grant.id, fence);
        self.handed_over = true;
        self.storage.0.table.retire_finished();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.handed_over {
            self.storage.0.table.release(self.grant.id);
        }
    }
}
