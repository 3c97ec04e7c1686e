//! Blocks of memory, and the allocators that make them.

mod allocator;
mod cpu;
mod data_ptr;
#[cfg(all(target_os = "linux", not(miri)))]
mod huge_pages;

pub use allocator::{Allocator, allocator_for, set_allocator};
pub use cpu::CpuAllocator;
pub(crate) use cpu::allocate_small;
pub use data_ptr::DataPtr;
