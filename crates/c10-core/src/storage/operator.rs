//! The leases of one operator call.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;

use super::table::{Fenced, Grant, Holder};
use crate::{Access, Fence, Result, Storage};

const INLINE_ACCESSES: usize = 3;

/// All the leases of one operator, taken together or not at all.
///
/// Unlike a [`Lease`](crate::Lease), these make a conflicting access wait. The accesses of one
/// operator never conflict with each other, so it must look for overlap itself.
#[derive(Debug)]
pub struct OperatorLeases<'a> {
    /// One lease for each storage, by rising id.
    held: SmallVec<[(&'a Storage, Grant); INLINE_ACCESSES]>,
}

impl<'a> OperatorLeases<'a> {
    /// Leases every access, after the operators and transfers that conflict have ended.
    ///
    /// # Errors
    /// As [`Lease::new`](crate::Lease::new), for any of the accesses.
    ///
    /// # Safety
    /// Others wait for the result, so to rule out deadlock the caller drops it soon, and meanwhile
    /// takes no other lease and runs no code of the user's. Rayon's `join`, `scope`, `install` and
    /// parallel iterators count as that, since they run other people's jobs while they wait.
    #[inline]
    pub unsafe fn acquire(accesses: &[Access<'a>]) -> Result<Self> {
        // Everyone takes storages in the same order, so no two operators wait for each other.
        let mut ordered: SmallVec<[&Access<'a>; INLINE_ACCESSES]> = accesses.iter().collect();
        ordered.sort_unstable_by_key(|access| access.region.storage.id());
        loop {
            match Self::try_acquire(&ordered)? {
                Ok(leases) => return Ok(leases),
                Err((storage, fenced)) => storage.0.table.retire(fenced)?,
            }
        }
    }

    #[inline]
    fn try_acquire(ordered: &[&Access<'a>]) -> Result<Result<Self, (&'a Storage, Fenced)>> {
        let mut leases = Self { held: SmallVec::new() };
        for group in ordered.chunk_by(|a, b| a.region.storage.is_alias_of(b.region.storage)) {
            let (storage, accesses) = (group[0].region.storage, group.iter().copied());
            match storage
                .0
                .table
                .try_acquire(accesses, Holder::Operator, |a, data| a.check(data))?
            {
                Ok(grant) => leases.held.push((storage, grant)),
                Err(fenced) => return Ok(Err((storage, fenced))),
            }
        }
        Ok(Ok(leases))
    }

    #[inline]
    fn position(&self, storage: &Storage) -> Option<usize> {
        self.held.binary_search_by_key(&storage.id(), |(held, _)| held.id()).ok()
    }

    /// The address of the first byte of `storage`, on its device; null if it is not leased here.
    /// It may be misaligned, and only the leased regions may be touched.
    #[inline]
    pub fn base(&self, storage: &Storage) -> *mut u8 {
        self.position(storage).map_or(std::ptr::null_mut(), |position| self.held[position].1.base)
    }

    /// The [owner](crate::DataPtr::from_raw) of the block of `storage`, if it is a `T` and at
    /// least one byte of it is leased here.
    pub fn owner<T: Any>(&self, storage: &Storage) -> Option<&T> {
        let owner = self.held[self.position(storage)?].1.owner?;
        // SAFETY: a grant has an owner only if it holds bytes, and then the block cannot be swapped.
        unsafe { owner.as_ref() }.downcast_ref()
    }

    /// Hands the lease on `storage` to a transfer that is under way, and releases the others.
    pub fn into_fence(mut self, storage: &Storage, fence: Arc<dyn Fence>) {
        if let Some(position) = self.position(storage) {
            storage.0.table.hand_over(self.held.remove(position).1.id, fence);
        }
        drop(self);
        storage.0.table.retire_finished();
    }
}

impl Drop for OperatorLeases<'_> {
    #[inline]
    fn drop(&mut self) {
        for (storage, grant) in &self.held {
            storage.0.table.release(grant.id);
        }
    }
}
