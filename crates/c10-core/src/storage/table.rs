//! One storage's block and the list of who holds which part of it.
//!
//! The lock is held only to edit the list: never with another lock, and never around user code.

use std::any::Any;
use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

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

    #[inline]
    fn cover(&mut self, access: &Access<'_>) {
        let hull = if access.exclusive { &mut self.written } else { &mut self.read };
        let bytes = &access.region.bytes;
        if Range::is_empty(hull) {
            *hull = bytes.clone();
        } else if !bytes.is_empty() {
            *hull = hull.start.min(bytes.start)..hull.end.max(bytes.end);
        }
    }
}

struct State {
    entries: SmallVec<[Entry; 1]>,
    next_id: u64,
    pins: usize,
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
}

// SAFETY: the rule on `block` keeps its readers and its writer apart.
unsafe impl Sync for LeaseTable {}

impl LeaseTable {
    #[inline]
    pub fn new(data: DataPtr) -> Self {
        let state = State { entries: SmallVec::new(), next_id: 0, pins: 0 };
        Self { state: Mutex::new(state), changed: Condvar::new(), block: UnsafeCell::new(data) }
    }

    /// Reads facts about the block. `read` must not touch its bytes.
    #[inline]
    pub fn inspect<R>(&self, read: impl FnOnce(&DataPtr) -> R) -> R {
        let _locked = self.state.lock();
        // SAFETY: the lock is held.
        read(unsafe { self.block() })
    }

    /// Grants all of `accesses` as one lease, once no operator conflicts with them.
    #[inline]
    pub fn try_acquire<'a, 'b: 'a>(
        &self,
        accesses: impl Iterator<Item = &'a Access<'b>> + Clone,
        holder: Holder,
        check: impl Fn(&Access<'_>, &DataPtr) -> Result<()>,
    ) -> Result<Result<Grant, Fenced>> {
        let mut state = self.state.lock();
        while !state.entries.is_empty() {
            let (mut fenced, mut must_wait) = (None, false);
            for entry in &state.entries {
                let Some(access) = accesses.clone().find(|access| entry.conflicts_with(access))
                else {
                    continue;
                };
                match &entry.holder {
                    Holder::Guard => return Err(busy(entry, access)),
                    Holder::Operator => must_wait = true,
                    Holder::Fence(fence) => fenced = Some((entry.id, fence)),
                }
            }
            if let Some((id, fence)) = fenced {
                return Ok(Err(Fenced { id, fence: fence.clone() }));
            }
            if !must_wait {
                break;
            }
            self.changed.wait(&mut state);
        }

        // SAFETY: the lock is held.
        let data = unsafe { self.block() };
        let id = state.next_id;
        let mut entry = Entry { id, read: 0..0, written: 0..0, holder };
        for access in accesses {
            check(access, data)?;
            entry.cover(access);
        }
        // With no byte held, nothing stops the block and its owner from being replaced.
        let holds_block = !(entry.read.is_empty() && entry.written.is_empty());
        let owner = data.any_owner().filter(|_| holds_block).map(NonNull::from);
        state.next_id += 1;
        state.entries.push(entry);
        Ok(Ok(Grant { id, base: data.as_ptr(), owner }))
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
        // A fence's destructor may be user code, so the entry outlives the lock.
        let _ended = position.map(|position| state.entries.swap_remove(position));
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
        ensure!(state.pins == 0, Busy, "the storage is exported, so it cannot be reallocated");
        // SAFETY: both the lock and the lease are held.
        unsafe { self.block.get().swap(data) };
        Ok(())
    }

    /// # Safety
    /// The caller holds the lock, or a lease on all of the block, for as long as it uses this.
    #[inline]
    pub unsafe fn block(&self) -> &DataPtr {
        // SAFETY: by the rule on `block`, nobody is swapping it.
        unsafe { &*self.block.get() }
    }

    /// Forbids swapping the block until [`unpin`](Self::unpin).
    pub fn pin(&self) {
        self.state.lock().pins += 1;
    }

    pub fn unpin(&self) {
        self.state.lock().pins -= 1;
    }

    /// Frees the block after the transfers that use it. If one cannot be waited for, the block
    /// leaks, since the device may still write to it.
    #[cold]
    fn free_after_fences(&mut self) {
        let nothing = DataPtr::without_memory(Device::CPU, 0);
        let block = ManuallyDrop::new(std::mem::replace(self.block.get_mut(), nothing));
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
