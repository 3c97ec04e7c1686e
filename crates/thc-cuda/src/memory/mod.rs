//! Cached device memory and pinned host memory.

mod allocator;
mod arena;
pub(crate) mod early;
mod foreign;
mod free_list;
mod pool;
mod segment;
mod usage;

pub(crate) use allocator::Memory;
pub use allocator::{CudaAllocator, PinnedAllocator, is_pinned};
pub(crate) use arena::Arena;
use c10_core::{Device, Result};
pub use foreign::{
    adopt, drop_without_waiting, record_raw_stream, record_unknown_streams, wait_on_raw_stream,
};
pub(crate) use pool::{Block, Pool};
pub(crate) use usage::{Access, Usage};

use crate::context::Context;
use crate::driver::call;

/// What a caching allocator holds. Sizes are as rounded up by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "DeviceStats")]
pub struct MemoryStats {
    /// The bytes that live storages hold.
    pub allocated_bytes: u64,
    /// The most that `allocated_bytes` has been.
    pub peak_allocated_bytes: u64,
    /// The bytes taken from the driver, both allocated and cached.
    pub reserved_bytes: u64,
    /// How often the driver has given memory. It stops growing once the cache is warm.
    pub driver_allocations: u64,
    /// What [`set_memory_limit`] has set.
    pub limit: Option<u64>,
}

impl MemoryStats {
    const ZERO: Self = Self {
        allocated_bytes: 0,
        peak_allocated_bytes: 0,
        reserved_bytes: 0,
        driver_allocations: 0,
        limit: None,
    };
}

/// The state of a device's allocator.
///
/// # Errors
/// There is no such device.
#[doc(alias = "getDeviceStats")]
pub fn memory_stats(device: Device) -> Result<MemoryStats> {
    Ok(Context::of(device)?.pool.stats())
}

/// The state of the allocator of pinned host memory.
pub fn pinned_memory_stats() -> MemoryStats {
    pool::PINNED.stats()
}

/// The free and the total bytes of a device, by the driver's count. Our cache is not free.
///
/// # Errors
/// There is no such device, or the driver fails.
pub fn mem_get_info(device: Device) -> Result<(usize, usize)> {
    let (mut free, mut total) = (0, 0);
    // SAFETY: a context is current, and the pointers are to locals.
    let ask = || unsafe { call!(cuMemGetInfo_v2(&raw mut free, &raw mut total)) };
    Context::of(device)?.scope(ask)?;
    Ok((free, total))
}

/// Refuses from now on to reserve more than `bytes` on a device in all. `None` lifts the limit.
///
/// # Errors
/// There is no such device.
#[doc(alias = "setMemoryFraction")]
pub fn set_memory_limit(device: Device, bytes: Option<u64>) -> Result<()> {
    Context::of(device)?.pool.set_limit(bytes);
    Ok(())
}

/// Turns caching off or on again, for all devices and for pinned memory.
///
/// Without it each storage is one allocation of exactly its size, so that `compute-sanitizer` sees
/// a kernel that leaves it. That is much slower, and is for tests.
#[doc(alias = "PYTORCH_NO_CUDA_MEMORY_CACHING")]
pub fn set_memory_caching(is_on: bool) {
    pool::IS_CACHING.store(is_on, std::sync::atomic::Ordering::Relaxed);
}

/// Gives the cached memory of all devices, and the cached pinned memory, back to the driver. It
/// waits for work that still uses dropped tensors.
///
/// # Errors
/// The driver fails. What was not given back stays in the cache.
#[doc(alias = "emptyCache")]
pub fn empty_cache() -> Result<()> {
    foreign::release_deferred();
    pool::PINNED.empty_cache()?;
    pool::MAPPED.empty_cache()?;
    Context::started().try_for_each(|context| context.pool.empty_cache())?;
    Context::started().try_for_each(Context::destroy_spares)
}
