//! Host memory.

use std::alloc::{Layout, alloc, alloc_zeroed};

use super::allocator::is_set;
#[cfg(all(target_os = "linux", not(miri)))]
use super::kept;
use crate::{Allocator, DataPtr, Device, DeviceType, Error, ErrorKind, Result, ensure};

/// One cache line, and one AVX-512 register.
const ALIGNMENT: usize = 64;

/// Below this size, clearing a block by hand is quicker than `calloc`, which skips the thread's
/// cache of small blocks.
const CLEAR_BY_HAND: usize = 1024;

const SMALL: usize = 4096;

/// The allocator of host memory. Blocks are aligned to 64 bytes.
///
/// On Linux, blocks of 2 MiB or more ask for huge pages. Up to 256 MiB of freed blocks of 128 KiB or
/// more are kept for reuse, since page faults cost more than filling a fresh result does. Together
/// with the blocks in use, they exceed the most that tensors have taken at once by no more than a
/// quarter, or 16 MiB if that is more.
#[derive(Clone, Copy, Debug, Default)]
#[doc(alias = "GetCPUAllocator")]
#[allow(clippy::exhaustive_structs, reason = "its state is the process's")]
pub struct CpuAllocator;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Contents {
    Zeros,
    Anything,
}

impl CpuAllocator {
    /// Returns the freed blocks that are kept for reuse to the operating system.
    pub fn empty_cache() {
        #[cfg(all(target_os = "linux", not(miri)))]
        kept::release(usize::MAX);
    }

    /// Whether this is the CPU's default allocator, and `nbytes` are few.
    #[inline(always)]
    pub(crate) fn serves_as_small(nbytes: usize) -> bool {
        !is_set(DeviceType::Cpu) && (1..=SMALL).contains(&nbytes)
    }

    /// Zeros, from the heap.
    #[inline(always)]
    pub(crate) fn small(nbytes: usize) -> Option<DataPtr> {
        allocate_on_heap(nbytes, Contents::Zeros)
    }
}

#[inline]
fn allocate(device: Device, nbytes: usize, contents: Contents) -> Result<DataPtr> {
    ensure!(device.is_cpu(), Device, "the CPU allocator has no memory on `{device}`");
    if nbytes == 0 {
        return Ok(DataPtr::without_memory(device, 0));
    }
    #[cfg(all(target_os = "linux", not(miri)))]
    if nbytes >= kept::SMALLEST {
        return kept::allocate(nbytes, contents).ok_or_else(|| out_of_memory(nbytes));
    }
    allocate_on_heap(nbytes, contents).ok_or_else(|| out_of_memory(nbytes))
}

#[inline(always)]
pub(super) fn allocate_on_heap(nbytes: usize, contents: Contents) -> Option<DataPtr> {
    // Asking for the alignment would take the system allocator's slow path.
    let layout = Layout::array::<u8>(nbytes.checked_add(ALIGNMENT - 1)?).ok()?;
    let zeros = contents == Contents::Zeros;
    // SAFETY: the layout is not empty. The padding keeps the aligned `nbytes` inside the block.
    unsafe {
        let base =
            if zeros && nbytes >= CLEAR_BY_HAND { alloc_zeroed(layout) } else { alloc(layout) };
        if base.is_null() {
            return None;
        }
        let ptr = base.add(base.addr().wrapping_neg() % ALIGNMENT);
        if zeros && nbytes < CLEAR_BY_HAND {
            ptr.write_bytes(0, nbytes);
        }
        Some(DataPtr::from_heap(ptr, nbytes, base, layout))
    }
}

#[cold]
fn out_of_memory(nbytes: usize) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {nbytes} bytes on the CPU"))
}

// SAFETY: both sources of blocks give writable host memory of the size asked for, zeroed if asked.
unsafe impl Allocator for CpuAllocator {
    fn allocate(&self, device: Device, nbytes: usize) -> Result<DataPtr> {
        allocate(device, nbytes, Contents::Zeros)
    }

    unsafe fn allocate_uninit(&self, device: Device, nbytes: usize) -> Result<DataPtr> {
        allocate(device, nbytes, Contents::Anything)
    }

    unsafe fn copy_data(
        &self,
        destination: &DataPtr,
        source: &DataPtr,
        nbytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller promises two host blocks of at least `nbytes`, one of them new.
        unsafe { destination.as_ptr().copy_from_nonoverlapping(source.as_ptr(), nbytes) };
        Ok(())
    }
}
