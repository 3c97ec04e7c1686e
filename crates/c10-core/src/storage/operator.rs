//! The leases of one operator call.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use smallvec::SmallVec;

use super::ledger::Holder;
use super::sync::this_thread;
use super::table::Grant;
use crate::{Access, DataPtr, Fence, Region, Result, Storage, list};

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
        Self::for_holder(accesses, || Holder::Operator)
    }

    #[inline]
    fn for_holder(accesses: &[Access<'a>], holder: impl Fn() -> Holder) -> Result<Self> {
        let mut ordered = SmallVec::<[&Access<'a>; INLINE_ACCESSES]>::new();
        reserve(&mut ordered, accesses.len())?;
        ordered.extend(accesses);
        let mut leases = Self { held: SmallVec::new() };
        leases.take(&mut ordered, holder)?;
        Ok(leases)
    }

    /// Runs `work` under the leases. For a small copy that is notably quicker than
    /// [`acquire`](Self::acquire), since nothing is moved.
    ///
    /// # Errors
    /// As [`acquire`](Self::acquire).
    ///
    /// # Safety
    /// As [`acquire`](Self::acquire), for what `work` does.
    #[inline(always)]
    #[doc(hidden)]
    pub unsafe fn scope<const N: usize, R>(
        accesses: &[Access<'a>; N],
        work: impl FnOnce(&Self) -> R,
    ) -> Result<R> {
        let mut leases = Self { held: SmallVec::new() };
        leases.take(&mut accesses.each_ref(), || Holder::Operator)?;
        Ok(work(&leases))
    }

    /// Gives `read` the first byte of each region, under the storages' locks in the place of leases,
    /// which halves the atomic operations. It never waits, and gives `None` if either storage is in
    /// use or a region would be refused.
    ///
    /// # Safety
    /// `read` ends within microseconds, uses no storage, and runs no code of the user's.
    #[inline(always)]
    #[doc(hidden)]
    pub unsafe fn glance<R>(
        regions: [Region<'_>; 2],
        read: impl FnOnce([*const u8; 2]) -> Option<R>,
    ) -> Option<R> {
        #[inline(always)]
        fn start(access: &Access<'_>, data: &DataPtr) -> Option<*const u8> {
            let start = data.as_ptr().wrapping_add(access.region.bytes.start);
            access.passes(data).then_some(start.cast_const())
        }

        let [a, b] = regions;
        let (a, b) = (a.shared(), b.shared());
        let first = a.storage().0.table.if_idle()?;
        let second = match a.storage().is_alias_of(b.storage()) {
            true => None,
            false => Some(b.storage().0.table.if_idle()?),
        };
        read([start(&a, first.block())?, start(&b, second.as_ref().unwrap_or(&first).block())?])
    }

    #[inline(always)]
    fn take(&mut self, accesses: &mut [&Access<'a>], holder: impl Fn() -> Holder) -> Result<()> {
        // Everyone takes storages in the same order, so no two operators wait for each other.
        match accesses {
            [a, b] if a.region.storage.id() > b.region.storage.id() => std::mem::swap(a, b),
            [] | [_] | [_, _] => {}
            _ => {
                accesses.sort_unstable_by_key(|access| access.region.storage.id());
                reserve(&mut self.held, accesses.chunk_by(have_one_storage).count())?;
            }
        }
        'all: loop {
            for group in accesses.chunk_by(have_one_storage) {
                let (storage, group) = (group[0].region.storage, group.iter().copied());
                let table = &storage.0.table;
                match table.try_acquire(group, holder(), |a, data| a.check(data))? {
                    Ok(grant) => self.held.push((storage, grant)),
                    Err(fenced) => {
                        self.held.drain(..).for_each(|(held, it)| held.0.table.release(it.id));
                        table.retire(fenced)?;
                        continue 'all;
                    }
                }
            }
            return Ok(());
        }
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
        // SAFETY: a grant has an owner only if it holds bytes, and then the block cannot be
        // swapped.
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

#[inline]
fn have_one_storage(a: &&Access<'_>, b: &&Access<'_>) -> bool {
    a.region.storage.is_alias_of(b.region.storage)
}

#[inline]
fn reserve<T>(items: &mut SmallVec<[T; INLINE_ACCESSES]>, count: usize) -> Result<()> {
    items.try_reserve_exact(count).map_err(|_| list::out_of_memory::<T>(count))
}

impl Drop for OperatorLeases<'_> {
    #[inline]
    fn drop(&mut self) {
        for (storage, grant) in &self.held {
            storage.0.table.release(grant.id);
        }
    }
}

/// Makes several steps on one thread a single operator to all other threads.
///
/// It grants nothing: each step still takes its own leases, and those pass over this thread's turn.
#[derive(Debug)]
pub struct Turn<'a> {
    _leases: OperatorLeases<'a>,
    _on_this_thread: PhantomData<*const ()>,
}

impl<'a> Turn<'a> {
    /// Keeps what conflicts with `accesses` waiting, until the result is dropped.
    ///
    /// # Errors
    /// As [`OperatorLeases::acquire`].
    ///
    /// # Safety
    /// As [`OperatorLeases::acquire`], except that this thread may take further leases and turns:
    /// within `accesses`, or on storages that no other thread has.
    pub unsafe fn take(accesses: &[Access<'a>]) -> Result<Self> {
        let _leases = OperatorLeases::for_holder(accesses, || Holder::Turn(this_thread()))?;
        Ok(Self { _leases, _on_this_thread: PhantomData })
    }
}
