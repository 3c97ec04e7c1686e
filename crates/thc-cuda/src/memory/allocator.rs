//! The pools as allocators of storages.

use std::ptr;

use c10_core::{Allocator, CpuAllocator, DataPtr, Device, Result, Storage, ensure};

use super::foreign::Foreign;
use super::{Access, Block, Usage};
use crate::Stream;
use crate::context::Context;
use crate::driver::{Handle, call};
use crate::uses::Uses;

/// The owner of device memory whose uses are tracked.
pub(crate) enum Memory {
    Cached(Block),
    Foreign(Foreign),
}

impl Memory {
    pub fn usage(&self) -> &Usage {
        match self {
            Self::Cached(block) => &block.usage,
            Self::Foreign(foreign) => &foreign.usage,
        }
    }
}

/// The caching allocator of device memory. A block belongs to the pool of the stream that is
/// current when it is allocated, and is reused only when every stream is done with it.
#[derive(Clone, Copy, Debug, Default)]
#[doc(alias = "CUDACachingAllocator")]
#[allow(clippy::exhaustive_structs, reason = "its state is the process's")]
pub struct CudaAllocator;

// SAFETY: zeroing and copying are recorded as writes, which every later use is ordered after.
unsafe impl Allocator for CudaAllocator {
    fn allocate(&self, device: Device, nbytes: usize) -> Result<DataPtr> {
        // SAFETY: it is zeroed below.
        let data = unsafe { self.allocate_uninit(device, nbytes) }?;
        if nbytes > 0 {
            let (stream, address) = (Stream::current(device)?, data.as_ptr().addr() as u64);
            let _ordered = Uses::begin([(data.owner(), Access::Write)], &stream)?;
            // SAFETY: the block is that long, and nobody else has it.
            let clear =
                move |on: Handle| unsafe { call!(cuMemsetD8Async(address, 0, nbytes, on.raw())) };
            stream.queue(clear)?;
        }
        Ok(data)
    }

    unsafe fn allocate_uninit(&self, device: Device, nbytes: usize) -> Result<DataPtr> {
        let stream = Stream::current(device)?;
        if nbytes == 0 {
            return Ok(DataPtr::without_memory(stream.device(), 0));
        }
        let block = Block::on(&stream, nbytes)?;
        let pointer = ptr::without_provenance_mut(block.address() as usize);
        // SAFETY: the block is ours until it is dropped, and the caller will write all of it.
        Ok(unsafe { DataPtr::from_raw(pointer, nbytes, stream.device(), Memory::Cached(block)) })
    }

    unsafe fn copy_data(&self, to: &DataPtr, from: &DataPtr, nbytes: usize) -> Result<()> {
        let stream = Stream::current(to.device())?;
        let uses = [(to.owner(), Access::Write), (from.owner(), Access::Read)];
        let _ordered = Uses::begin(uses, &stream)?;
        let [to, from] = [to, from].map(|data| data.as_ptr().addr() as u64);
        // SAFETY: the caller vouches for both, and reuse of the old block waits for this read.
        stream.submit(|on| unsafe { call!(cuMemcpyDtoDAsync_v2(to, from, nbytes, on.raw())) })
    }
}

/// The caching allocator of page-locked host memory. Transfers to and from such memory do not block
/// the host. Its storages are on the CPU, and work like any other. It starts no device: memory
/// from before one is in use is locked when the first starts.
#[derive(Clone, Copy, Debug, Default)]
#[doc(alias = "CachingHostAllocator")]
#[allow(clippy::exhaustive_structs, reason = "its state is the process's")]
pub struct PinnedAllocator;

/// Transfers keep a pinned storage alive through fences, so its block needs no record of uses.
struct PinnedMemory {
    _block: Block,
}

/// Whether a storage's memory came from the [`PinnedAllocator`].
pub fn is_pinned(storage: &Storage) -> bool {
    storage.is_owned_by::<PinnedMemory>()
}

// SAFETY: the memory is ordinary host memory, which no transfer uses when it is handed out.
unsafe impl Allocator for PinnedAllocator {
    fn allocate(&self, device: Device, nbytes: usize) -> Result<DataPtr> {
        // SAFETY: the block is that long, and is zeroed here.
        unsafe {
            let data = self.allocate_uninit(device, nbytes)?;
            data.as_ptr().write_bytes(0, nbytes);
            Ok(data)
        }
    }

    unsafe fn allocate_uninit(&self, device: Device, nbytes: usize) -> Result<DataPtr> {
        ensure!(device.is_cpu(), Device, "only host memory can be pinned, not that of {device}");
        let block = Block::pinned(Context::any_active()?, nbytes)?;
        let pointer = block.host_pointer();
        // SAFETY: the block is ours until it is dropped, and the caller will write all of it.
        Ok(unsafe { DataPtr::from_raw(pointer, nbytes, device, PinnedMemory { _block: block }) })
    }

    unsafe fn copy_data(&self, to: &DataPtr, from: &DataPtr, nbytes: usize) -> Result<()> {
        // SAFETY: both are host memory, and the caller vouches for the rest.
        unsafe { CpuAllocator.copy_data(to, from, nbytes) }
    }
}
