//! Blocks of memory, and the allocators that make them.

mod allocator;
mod cpu;
mod data_ptr;
#[cfg(all(target_os = "linux", not(miri)))]
mod huge_pages;
#[cfg(all(target_os = "linux", not(miri)))]
mod kept;

pub use allocator::{Allocator, allocator_for, set_allocator};
pub use cpu::CpuAllocator;
pub use data_ptr::DataPtr;

/// Asks that a large block of the heap, about to be written, cost few page faults.
#[inline]
pub(crate) fn prefer_huge_pages<T>(_block: &mut [std::mem::MaybeUninit<T>]) {
    #[cfg(all(target_os = "linux", not(miri)))]
    if size_of_val(_block) >= 2 * huge_pages::HUGE_PAGE {
        huge_pages::advise(_block.as_mut_ptr().cast(), size_of_val(_block));
    }
}
