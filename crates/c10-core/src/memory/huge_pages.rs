//! Large host blocks on Linux: mappings that ask for huge pages, and a small store of freed ones.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::cpu::Contents;
use crate::fork::PerProcess;
use crate::{DataPtr, Device};

pub(super) const HUGE_PAGE: usize = 2 << 20;
/// A block so large has left the caches by the time that its end is cleared.
const CLEARED_ON_USE: usize = 8 << 20;
const MOST_KEPT_BYTES: usize = 256 << 20;

/// The capacity of all mappings, and the most of it that was ever in use at once.
static MAPPED: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// An anonymous mapping with room for `capacity` bytes from a huge-page boundary. The slack before
/// the boundary is never touched, so it costs addresses and no memory.
struct Mapping {
    base: *mut u8,
    capacity: usize,
}

// SAFETY: a mapping is owned memory, with no tie to a thread.
unsafe impl Send for Mapping {}
// SAFETY: a shared reference gives only the address.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn new(capacity: usize) -> Option<Self> {
        let length = capacity.checked_add(HUGE_PAGE).filter(|&n| n <= isize::MAX as usize)?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping aliases nothing.
        let base = unsafe { libc::mmap(std::ptr::null_mut(), length, access, flags, -1, 0) };
        if base == libc::MAP_FAILED {
            return None;
        }
        let mapping = Self { base: base.cast(), capacity };
        MAPPED.fetch_add(capacity, Relaxed);
        advise(mapping.start(), capacity);
        Some(mapping)
    }

    fn start(&self) -> *mut u8 {
        self.base.wrapping_add(self.base.addr().wrapping_neg() % HUGE_PAGE)
    }

    /// Makes the first `nbytes` zero.
    ///
    /// The huge pages of a large block go back to the kernel, which clears each on the thread that
    /// first uses it, and so into that thread's cache. Small pages would fault too often for that.
    fn clear(&mut self, nbytes: usize) {
        assert!(nbytes <= self.capacity);
        let (start, whole) = (self.start(), nbytes / HUGE_PAGE * HUGE_PAGE);
        // SAFETY: these bytes are in a private anonymous mapping, which no block uses. Its pages
        // read as zeros after this advice.
        unsafe {
            let is_returned = nbytes >= CLEARED_ON_USE
                && libc::madvise(start.cast(), whole, libc::MADV_DONTNEED) == 0;
            let done = if is_returned { whole } else { 0 };
            start.add(done).write_bytes(0, nbytes - done);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        MAPPED.fetch_sub(self.capacity, Relaxed);
        // SAFETY: this is the range that `new` mapped, and its block is gone.
        unsafe { libc::munmap(self.base.cast(), self.capacity + HUGE_PAGE) };
    }
}

/// Asks for huge pages, from the first boundary of one among the `nbytes` at `start`.
pub(super) fn advise(start: *mut u8, nbytes: usize) {
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let (start, nbytes) = (start.wrapping_add(skipped), nbytes.saturating_sub(skipped));
    // SAFETY: the advice changes no contents. A kernel without huge pages refuses it, which costs
    // only speed.
    unsafe { libc::madvise(start.cast(), nbytes, libc::MADV_HUGEPAGE) };
}

/// Freed mappings, the oldest first.
static KEPT: PerProcess<VecDeque<Mapping>> = PerProcess::cleared_by(VecDeque::clear);

/// The owner of a mapping in use, which keeps it when the block is freed.
struct InUse(Option<Mapping>);

impl Drop for InUse {
    fn drop(&mut self) {
        let Some(mapping) = self.0.take().filter(|mapping| mapping.capacity <= MOST_KEPT_BYTES)
        else {
            return;
        };
        let kept_bytes: usize = {
            let mut kept = KEPT.lock();
            kept.push_back(mapping);
            kept.iter().map(|mapping| mapping.capacity).sum()
        };
        release_kept(kept_bytes.saturating_sub(MOST_KEPT_BYTES));
    }
}

/// Unmaps the oldest kept mappings, until `nbytes` are released or none is left.
pub(super) fn release_kept(mut nbytes: usize) {
    while nbytes > 0 {
        let Some(oldest) = KEPT.lock().pop_front() else { return };
        nbytes = nbytes.saturating_sub(oldest.capacity);
    }
}

fn reuse(nbytes: usize) -> Option<Mapping> {
    let close_enough = nbytes..=nbytes.saturating_add(nbytes / 4);
    let mut kept = KEPT.lock();
    let newest = kept.iter().rposition(|mapping| close_enough.contains(&mapping.capacity))?;
    kept.remove(newest)
}

pub(super) fn allocate(nbytes: usize, contents: Contents) -> Option<DataPtr> {
    let mapping = match reuse(nbytes) {
        Some(mut mapping) if contents == Contents::Zeros => {
            mapping.clear(nbytes);
            mapping
        }
        Some(mapping) => mapping,
        None => {
            let mapping = Mapping::new(nbytes).or_else(|| {
                release_kept(usize::MAX);
                Mapping::new(nbytes)
            })?;
            // Without some slack, results of different sizes would push each other out in every round.
            let kept: usize = KEPT.lock().iter().map(|mapping| mapping.capacity).sum();
            let mapped = MAPPED.load(Relaxed);
            let used = mapped.saturating_sub(kept);
            let peak = PEAK.fetch_max(used, Relaxed).max(used);
            release_kept(mapped.saturating_sub(peak + peak / 4));
            mapping
        }
    };
    // SAFETY: the owner keeps the mapping, which has room for `nbytes` and is this block's alone.
    Some(unsafe { DataPtr::from_raw(mapping.start(), nbytes, Device::CPU, InUse(Some(mapping))) })
}
