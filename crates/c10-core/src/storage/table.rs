//! One storage's block, and the granting of leases on it.
//!
//! The lock is held to edit the ledger, or for a glance at a few elements: never around user code.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError, TryLockError};

use super::claim::Claim;
use super::ledger::{Fenced, Holder, Ledger, Obstacle, abandoned};
use super::sync::{Condvar, Mutex, MutexGuard, UnsafeCell};
use super::{Access, Fence};
use crate::fork::{self, PerProcess};
use crate::{DataPtr, Device, Result};

/// A granted lease. The pointers are good until it is released, if it covers at least one byte.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grant {
    pub id: u64,
    pub base: *mut u8,
    pub owner: Option<NonNull<dyn Any + Send + Sync>>,
}

pub(super) struct LeaseTable {
    ledger: Mutex<Ledger>,
    changed: Condvar,
    /// The [`fork::generation`] whose threads the ledger lists.
    generation: AtomicU32,
    /// Read under the lock or under a lease on all of it, and swapped only under both.
    block: UnsafeCell<DataPtr>,
    /// The block's size, for those who only want to know it. No access relies on it.
    nbytes: AtomicUsize,
}

// SAFETY: the rule on `block` keeps its readers and its writer apart.
unsafe impl Sync for LeaseTable {}

type Locked<'a> = MutexGuard<'a, Ledger>;

/// While this lives, no lease on the table exists or can begin.
pub(super) struct Idle<'a> {
    table: &'a LeaseTable,
    _ledger: Locked<'a>,
}

impl Idle<'_> {
    #[inline(always)]
    pub fn block(&self) -> &DataPtr {
        // SAFETY: the lock is held for as long as `self` is borrowed.
        unsafe { self.table.block() }
    }
}

impl LeaseTable {
    /// Made of constants, so that it is written straight to its place. [`start`](Self::start) follows.
    #[inline(always)]
    pub fn blank() -> Self {
        Self {
            ledger: Mutex::new(Ledger::default()),
            changed: Condvar::new(),
            generation: 0.into(),
            nbytes: 0.into(),
            block: UnsafeCell::new(DataPtr::without_memory(Device::CPU, 0)),
        }
    }

    /// Gives a blank table its block, in the process of this `generation`.
    #[inline(always)]
    pub fn start(&mut self, data: DataPtr, generation: u32) {
        (self.generation, self.nbytes) = (generation.into(), data.nbytes().into());
        // A blank block has nothing to free.
        std::mem::forget(std::mem::replace(&mut self.block, UnsafeCell::new(data)));
    }

    /// This fails only in a forked child, if a thread of the parent had the lock.
    #[inline(always)]
    fn lock(&self) -> Result<Locked<'_>> {
        self.check_generation()?;
        Ok(self.ledger.lock().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline(always)]
    fn check_generation(&self) -> Result<()> {
        if self.is_inherited() { self.adopt() } else { Ok(()) }
    }

    #[inline(always)]
    fn is_inherited(&self) -> bool {
        self.generation.load(Ordering::Acquire) != fork::generation()
    }

    /// Takes over the table of a parent process.
    #[cold]
    fn adopt(&self) -> Result<()> {
        // One thread at a time, so that whoever else has the ledger's lock is of the parent.
        static ADOPTING: PerProcess<()> = PerProcess::cleared_by(|()| {});
        let _alone = ADOPTING.lock();
        if self.is_inherited() {
            match self.ledger.try_lock() {
                Ok(mut ledger) => ledger.forget_other_threads(),
                Err(TryLockError::Poisoned(ledger)) => ledger.into_inner().forget_other_threads(),
                Err(TryLockError::WouldBlock) => return Err(abandoned()),
            }
            self.generation.store(fork::generation(), Ordering::Release);
        }
        Ok(())
    }

    /// Unlocks, and has those who wait look again.
    #[inline]
    fn announce(&self, ledger: Locked<'_>) {
        let has_queue = ledger.has_queue();
        drop(ledger);
        if has_queue {
            self.changed.notify_all();
        }
    }

    #[inline]
    pub fn nbytes(&self) -> usize {
        self.nbytes.load(Ordering::Acquire)
    }

    /// Reads facts about the block. `read` must not touch its bytes.
    #[inline]
    pub fn inspect<R>(&self, read: impl FnOnce(&DataPtr) -> R) -> R {
        match self.lock() {
            // SAFETY: the lock is held.
            Ok(_locked) => read(unsafe { self.block() }),
            Err(_) => read(&DataPtr::without_memory(Device::CPU, 0)),
        }
    }

    /// Locks the table if no lease on it exists, unless that takes a wait.
    #[inline(always)]
    pub fn if_idle(&self) -> Option<Idle<'_>> {
        if self.is_inherited() {
            return None;
        }
        let ledger = self.ledger.try_lock().ok()?;
        if ledger.is_empty() { Some(Idle { table: self, _ledger: ledger }) } else { None }
    }

    /// Grants all of `accesses` as one lease, once no operator conflicts with them.
    #[inline(always)]
    pub fn try_acquire<'a, 'b: 'a>(
        &self,
        accesses: impl Iterator<Item = &'a Access<'b>> + Clone,
        holder: Holder,
        check: impl Fn(&Access<'_>, &DataPtr) -> Result<()>,
    ) -> Result<Result<Grant, Fenced>> {
        let mut ledger = self.lock()?;
        let (id, claim) = (ledger.new_id(), Claim::of(accesses.clone()));
        if !ledger.is_empty() {
            match self.wait_for_turn(ledger, (id, claim.clone()), accesses.clone())? {
                Ok(locked) => ledger = locked,
                Err(fenced) => return Ok(Err(fenced)),
            }
        }

        // SAFETY: the lock is held.
        let data = unsafe { self.block() };
        for access in accesses {
            check(access, data)?;
        }
        // With no byte held, nothing stops the block and its owner from being replaced.
        let owner = data.any_owner().filter(|_| !claim.is_empty()).map(NonNull::from);
        ledger.add(id, claim, holder);
        Ok(Ok(Grant { id, base: data.as_ptr(), owner }))
    }

    /// Waits until nothing conflicts with `accesses`, or a guard or a fence does.
    #[inline(never)]
    fn wait_for_turn<'a, 'b: 'a, 'table>(
        &'table self,
        mut ledger: Locked<'table>,
        (id, claim): (u64, Claim),
        accesses: impl Iterator<Item = &'a Access<'b>> + Clone,
    ) -> Result<Result<Locked<'table>, Fenced>> {
        let mut is_queued = false;
        let fenced = loop {
            match ledger.obstacle((id, &claim), accesses.clone()) {
                Ok(Some(Obstacle::Operator)) => {}
                Ok(Some(Obstacle::Fence(fenced))) => break Ok(Some(fenced)),
                other => break other.map(|_| None),
            }
            if !std::mem::replace(&mut is_queued, true) {
                ledger.add(id, claim.clone(), Holder::Queued);
            }
            ledger = self.changed.wait(ledger).unwrap_or_else(PoisonError::into_inner);
        };
        if is_queued {
            ledger.remove(id);
            self.changed.notify_all();
        }
        Ok(fenced?.map_or(Ok(ledger), Err))
    }

    /// Grants one access, waiting on fences too. The caller holds no operator's lease.
    pub fn acquire(
        &self,
        access: &Access<'_>,
        holder: impl Fn() -> Holder,
        check: impl Fn(&Access<'_>, &DataPtr) -> Result<()>,
    ) -> Result<Grant> {
        loop {
            match self.try_acquire(std::iter::once(access), holder(), &check)? {
                Ok(grant) => return Ok(grant),
                Err(fenced) => self.retire(fenced)?,
            }
        }
    }

    /// Waits on a fence, and ends its lease.
    pub fn retire(&self, fenced: Fenced) -> Result<()> {
        fenced.fence.wait()?;
        self.release(fenced.id);
        Ok(())
    }

    /// Ends a lease, if it has not ended already.
    #[inline]
    pub fn release(&self, id: u64) {
        let Ok(mut ledger) = self.lock() else { return };
        // A fence's destructor may be user code, so the holder outlives the lock.
        let _ended = ledger.remove(id);
        self.announce(ledger);
    }

    /// Makes `fence` the holder of a lease.
    pub fn hand_over(&self, id: u64, fence: Arc<dyn Fence>) {
        let Ok(mut ledger) = self.lock() else { return };
        ledger.hand_over(id, fence);
        self.announce(ledger);
    }

    /// Ends the leases of finished transfers, which nobody may ever conflict with.
    pub fn retire_finished(&self) {
        for fenced in self.fences().unwrap_or_default() {
            if fenced.fence.is_done() {
                self.release(fenced.id);
            }
        }
    }

    fn fences(&self) -> Result<Vec<Fenced>> {
        Ok(self.lock()?.fences())
    }

    /// Swaps the block with `data`, unless it is pinned.
    ///
    /// # Safety
    /// The caller holds a lease on all of the block, and no reference from [`block`](Self::block).
    pub unsafe fn swap_block(&self, data: &mut DataPtr) -> Result<()> {
        let ledger = self.lock()?;
        ledger.check_unpinned()?;
        self.nbytes.store(data.nbytes(), Ordering::Release);
        // SAFETY: both the lock and the lease are held.
        self.block.with_mut(|block| unsafe { block.swap(data) });
        Ok(())
    }

    /// Refuses now what [`swap_block`](Self::swap_block) would refuse.
    pub fn check_unpinned(&self) -> Result<()> {
        self.lock()?.check_unpinned()
    }

    /// # Safety
    /// The caller holds the lock, or a lease on all of the block, for as long as it uses this.
    #[inline]
    pub unsafe fn block(&self) -> &DataPtr {
        // SAFETY: by the rule on `block`, nobody is swapping it.
        self.block.with(|block| unsafe { &*block })
    }

    /// Forbids swapping the block until [`unpin`](Self::unpin). Without the lock, nobody can.
    pub fn pin(&self) {
        _ = self.lock().map(|mut ledger| ledger.pins += 1);
    }

    pub fn unpin(&self) {
        _ = self.lock().map(|mut ledger| ledger.pins -= 1);
    }

    #[cfg(all(test, loom))]
    pub fn has_queue(&self) -> bool {
        self.lock().unwrap().has_queue()
    }

    /// Frees the block after the transfers that use it. If one cannot be waited for, the block
    /// leaks, since the device may still write to it.
    #[cold]
    fn free_after_fences(&mut self) {
        let nothing = DataPtr::without_memory(Device::CPU, 0);
        // SAFETY: `&mut self` keeps everybody else away.
        let block =
            ManuallyDrop::new(self.block.with_mut(|block| unsafe { block.replace(nothing) }));
        let Ok(fences) = self.fences() else {
            // A thread of the parent process left it half edited.
            return std::mem::forget(std::mem::take(&mut self.ledger));
        };
        if fences.into_iter().all(|fenced| fenced.fence.wait().is_ok()) {
            drop(ManuallyDrop::into_inner(block));
        }
    }
}

impl Drop for LeaseTable {
    #[inline]
    fn drop(&mut self) {
        if self.is_inherited() || !self.ledger.get_mut().is_ok_and(|ledger| ledger.is_empty()) {
            self.free_after_fences();
        }
    }
}
