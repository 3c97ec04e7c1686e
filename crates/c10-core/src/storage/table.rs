//! One storage's block and the list of who holds which part of it.
//!
//! The lock is held only to edit the list: never with another lock, and never around user code.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use smallvec::SmallVec;

use super::sync::{Condvar, Mutex, MutexGuard, UnsafeCell};
use super::{Access, Fence};
use crate::{DataPtr, Device, Error, ErrorKind, Result, ensure};

/// Who holds a lease, which decides what a conflicting access does.
pub(super) enum Holder {
    /// Our own code, which ends soon: wait for it.
    Operator,
    /// The user, who may never let go: fail at once.
    Guard,
    /// A transfer in flight: wait on the fence, then retire the lease.
    Fence(Arc<dyn Fence>),
    /// Nobody yet. Those who came later wait for it, so that busy readers cannot starve a writer.
    Queued,
}

/// All of one holder's accesses to the storage, as two hulls.
struct Entry {
    id: u64,
    read: Range<usize>,
    written: Range<usize>,
    holder: Holder,
}

impl Entry {
    #[inline]
    fn conflicts_with(&self, access: &Access<'_>) -> bool {
        let wanted = &access.region.bytes;
        let meets = |held: &Range<usize>| held.start.max(wanted.start) < held.end.min(wanted.end);
        meets(&self.written) || (access.exclusive && meets(&self.read))
    }
}

#[inline(always)]
fn hull(a: Range<usize>, b: &Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b.clone(),
        (_, true) => a,
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

struct State {
    entries: SmallVec<[Entry; 1]>,
    next_id: u64,
    pins: usize,
}

impl State {
    fn check_unpinned(&self) -> Result<()> {
        ensure!(self.pins == 0, Busy, "the storage is exported, so it cannot be reallocated");
        Ok(())
    }
}

/// A granted lease. The pointers are good until it is released, if it covers at least one byte.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grant {
    pub id: u64,
    pub base: *mut u8,
    pub owner: Option<NonNull<dyn Any + Send + Sync>>,
}

/// A fence that stands in the way. Its wait may be user code, so it is left to the caller, who
/// first lets go of every other lease.
pub(super) struct Fenced {
    id: u64,
    fence: Arc<dyn Fence>,
}

pub(super) struct LeaseTable {
    state: Mutex<State>,
    changed: Condvar,
    /// Read under the lock or under a lease on all of it, and swapped only under both.
    block: UnsafeCell<DataPtr>,
    /// The block's size, for those who only want to know it. No access relies on it.
    nbytes: AtomicUsize,
}

// SAFETY: the rule on `block` keeps its readers and its writer apart.
unsafe impl Sync for LeaseTable {}

impl LeaseTable {
    #[inline]
    pub fn new(data: DataPtr) -> Self {
        let state = State { entries: SmallVec::new(), next_id: 0, pins: 0 };
        let (nbytes, block) = (data.nbytes().into(), UnsafeCell::new(data));
        Self { state: Mutex::new(state), changed: Condvar::new(), block, nbytes }
    }

    #[inline]
    pub fn nbytes(&self) -> usize {
        self.nbytes.load(Ordering::Acquire)
    }

    /// Reads facts about the block. `read` must not touch its bytes.
    #[inline]
    pub fn inspect<R>(&self, read: impl FnOnce(&DataPtr) -> R) -> R {
        let _locked = self.state.lock();
        // SAFETY: the lock is held.
        read(unsafe { self.block() })
    }

    /// Grants all of `accesses` as one lease, once no operator conflicts with them.
    #[inline(always)]
    pub fn try_acquire<'a, 'b: 'a>(
        &self,
        accesses: impl Iterator<Item = &'a Access<'b>> + Clone,
        holder: Holder,
        check: impl Fn(&Access<'_>, &DataPtr) -> Result<()>,
    ) -> Result<Result<Grant, Fenced>> {
        let mut state = self.state.lock();
        let id = state.next_id;
        state.next_id += 1;
        let (mut read, mut written) = (0..0, 0..0);
        for access in accesses.clone() {
            match access.exclusive {
                true => written = hull(written, &access.region.bytes),
                false => read = hull(read, &access.region.bytes),
            }
        }
        if !state.entries.is_empty() {
            let (read, written) = (read.clone(), written.clone());
            let wanted = Entry { id, read, written, holder: Holder::Queued };
            if let Some(fenced) = self.wait_for_turn(&mut state, &wanted, accesses.clone())? {
                return Ok(Err(fenced));
            }
        }

        // SAFETY: the lock is held.
        let data = unsafe { self.block() };
        for access in accesses {
            check(access, data)?;
        }
        // With no byte held, nothing stops the block and its owner from being replaced.
        let holds_block = !(read.is_empty() && written.is_empty());
        let owner = data.any_owner().filter(|_| holds_block).map(NonNull::from);
        state.entries.push(Entry { id, read, written, holder });
        Ok(Ok(Grant { id, base: data.as_ptr(), owner }))
    }

    /// Waits until nothing conflicts with `accesses`, or a guard or a fence does.
    #[inline(never)]
    fn wait_for_turn<'a, 'b: 'a>(
        &self,
        state: &mut MutexGuard<'_, State>,
        wanted: &Entry,
        accesses: impl Iterator<Item = &'a Access<'b>> + Clone,
    ) -> Result<Option<Fenced>> {
        let mut is_queued = false;
        let outcome = 'turn: loop {
            let (mut fenced, mut must_wait) = (None, false);
            for entry in &state.entries {
                let Some(access) = accesses.clone().find(|access| entry.conflicts_with(access))
                else {
                    continue;
                };
                match &entry.holder {
                    Holder::Guard => break 'turn Err(busy(entry, access)),
                    Holder::Operator => must_wait = true,
                    Holder::Fence(fence) => fenced = Some((entry.id, fence)),
                    Holder::Queued => must_wait |= entry.id < wanted.id,
                }
            }
            if fenced.is_some() || !must_wait {
                break Ok(fenced.map(|(id, fence)| Fenced { id, fence: fence.clone() }));
            }
            if !std::mem::replace(&mut is_queued, true) {
                let (read, written) = (wanted.read.clone(), wanted.written.clone());
                state.entries.push(Entry { id: wanted.id, read, written, holder: Holder::Queued });
            }
            self.changed.wait(state);
        };
        if is_queued {
            state.entries.retain(|entry| entry.id != wanted.id);
            self.changed.notify_all();
        }
        outcome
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
        let mut state = self.state.lock();
        let position = state.entries.iter().rposition(|entry| entry.id == id);
        // A fence's destructor may be user code, so the holder outlives the lock.
        let _ended = position.map(|position| {
            let holder = std::mem::replace(&mut state.entries[position].holder, Holder::Queued);
            let last = state.entries.len() - 1;
            if position < last {
                state.entries.swap(position, last);
            }
            state.entries.truncate(last);
            holder
        });
        drop(state);
        self.changed.notify_all();
    }

    /// Makes `fence` the holder of a lease.
    pub fn hand_over(&self, id: u64, fence: Arc<dyn Fence>) {
        if let Some(entry) = self.state.lock().entries.iter_mut().find(|entry| entry.id == id) {
            entry.holder = Holder::Fence(fence);
        }
        self.changed.notify_all();
    }

    /// Ends the leases of finished transfers, which nobody may ever conflict with.
    pub fn retire_finished(&self) {
        for fenced in self.fences() {
            if fenced.fence.is_done() {
                self.release(fenced.id);
            }
        }
    }

    fn fences(&self) -> Vec<Fenced> {
        let state = self.state.lock();
        let fenced = state.entries.iter().filter_map(|entry| match &entry.holder {
            Holder::Fence(fence) => Some(Fenced { id: entry.id, fence: fence.clone() }),
            _ => None,
        });
        fenced.collect()
    }

    /// Swaps the block with `data`, unless it is pinned.
    ///
    /// # Safety
    /// The caller holds a lease on all of the block, and no reference from [`block`](Self::block).
    pub unsafe fn swap_block(&self, data: &mut DataPtr) -> Result<()> {
        let state = self.state.lock();
        state.check_unpinned()?;
        self.nbytes.store(data.nbytes(), Ordering::Release);
        // SAFETY: both the lock and the lease are held.
        self.block.with_mut(|block| unsafe { block.swap(data) });
        Ok(())
    }

    /// Refuses now what [`swap_block`](Self::swap_block) would refuse.
    pub fn check_unpinned(&self) -> Result<()> {
        self.state.lock().check_unpinned()
    }

    /// # Safety
    /// The caller holds the lock, or a lease on all of the block, for as long as it uses this.
    #[inline]
    pub unsafe fn block(&self) -> &DataPtr {
        // SAFETY: by the rule on `block`, nobody is swapping it.
        self.block.with(|block| unsafe { &*block })
    }

    /// Forbids swapping the block until [`unpin`](Self::unpin).
    pub fn pin(&self) {
        self.state.lock().pins += 1;
    }

    pub fn unpin(&self) {
        self.state.lock().pins -= 1;
    }

    #[cfg(all(test, loom))]
    pub fn has_queue(&self) -> bool {
        self.state.lock().entries.iter().any(|entry| matches!(entry.holder, Holder::Queued))
    }

    /// Frees the block after the transfers that use it. If one cannot be waited for, the block
    /// leaks, since the device may still write to it.
    #[cold]
    fn free_after_fences(&mut self) {
        let nothing = DataPtr::without_memory(Device::CPU, 0);
        // SAFETY: `&mut self` keeps everybody else away.
        let block =
            ManuallyDrop::new(self.block.with_mut(|block| unsafe { block.replace(nothing) }));
        if self.fences().into_iter().all(|fenced| fenced.fence.wait().is_ok()) {
            drop(ManuallyDrop::into_inner(block));
        }
    }
}

impl Drop for LeaseTable {
    #[inline]
    fn drop(&mut self) {
        if !self.state.get_mut().entries.is_empty() {
            self.free_after_fences();
        }
    }
}

#[cold]
fn busy(guard: &Entry, access: &Access<'_>) -> Error {
    let (kind, held) =
        if guard.written.is_empty() { ("read", &guard.read) } else { ("write", &guard.written) };
    let wanted = match &access.region.bytes {
        bytes if bytes.end == usize::MAX => "the storage cannot be reallocated".to_owned(),
        bytes if access.exclusive => format!("bytes {bytes:?} cannot be written"),
        bytes => format!("bytes {bytes:?} cannot be read"),
    };
    let message =
        format!("{wanted} while a {kind} guard holds bytes {held:?}; drop the guard first");
    Error::new(ErrorKind::Busy, message)
}
