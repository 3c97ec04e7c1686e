//! Large host blocks on Linux: mappings that ask for huge pages.

pub(super) const HUGE_PAGE: usize = 2 << 20;
/// A block so large has left the caches by the time that its end is cleared.
const CLEARED_ON_USE: usize = 8 << 20;

/// An anonymous mapping with room for `capacity` bytes from a huge-page boundary. The slack before
/// the boundary is never touched, so it costs addresses and no memory.
pub(super) struct Mapping {
    base: *mut u8,
    capacity: usize,
}

// SAFETY: a mapping is owned memory, with no tie to a thread.
unsafe impl Send for Mapping {}
// SAFETY: a shared reference gives only the address.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(capacity: usize) -> Option<Self> {
        let length = capacity.checked_add(HUGE_PAGE).filter(|&n| n <= isize::MAX as usize)?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping aliases nothing.
        let base = unsafe { libc::mmap(std::ptr::null_mut(), length, access, flags, -1, 0) };
        if base == libc::MAP_FAILED {
            return None;
        }
        let mapping = Self { base: base.cast(), capacity };
        advise(mapping.start(), capacity);
        Some(mapping)
    }

    pub fn start(&self) -> *mut u8 {
        self.base.wrapping_add(self.base.addr().wrapping_neg() % HUGE_PAGE)
    }

    /// Makes the first `nbytes` zero.
    ///
    /// The huge pages of a large block go back to the kernel, which clears each on the thread that
    /// first uses it, and so into that thread's cache. Small pages would fault too often for that.
    pub fn clear(&mut self, nbytes: usize) {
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
