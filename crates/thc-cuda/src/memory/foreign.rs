//! Sharing device memory with other libraries, as DLPack does.

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;

use c10_core::{
    DataPtr, Device, Fence, Lease, Region, Result, ScalarType, Storage, StoragePin, ensure,
};
use parking_lot::Mutex;

use super::{Access, Memory, Usage};
use crate::context::Context;
use crate::uses::Uses;
use crate::{Stream, check_device, synchronize};

/// Memory that another library frees when `owner` is dropped.
pub(crate) struct Foreign {
    pub usage: Usage,
    device: Device,
    owner: Option<Box<dyn Any + Send + Sync>>,
}

/// Adopted memory whose last handle went where the driver must be left alone.
static DEFERRED: Mutex<Vec<Foreign>> = Mutex::new(Vec::new());

thread_local! {
    static DEFERS: Cell<bool> = const { Cell::new(false) };
}

/// Drops a handle without a call to the driver. If it is the last of adopted memory, the next
/// [`adopt`] or [`empty_cache`](super::empty_cache) waits for the device and drops the owner.
#[doc(hidden)]
pub fn drop_without_waiting(handle: StoragePin) {
    let before = DEFERS.replace(true);
    drop(handle);
    DEFERS.set(before);
}

pub(super) fn release_deferred() {
    // An owner's `drop` is the user's code, and must not run under the lock.
    let deferred = std::mem::take(&mut *DEFERRED.lock());
    drop(deferred);
}

impl Drop for Foreign {
    fn drop(&mut self) {
        if DEFERS.get() {
            let (usage, owner) = (std::mem::take(&mut self.usage), self.owner.take());
            return DEFERRED.lock().push(Self { usage, device: self.device, owner });
        }
        let over =
            self.usage.unknown_streams().map_or(Ok(()), Context::synchronize).and_then(|()| {
                self.usage.take().try_for_each(|mut mark| mark.event().and_then(Fence::wait))
            });
        // Work that cannot be waited for may still run, so its memory must stay.
        if over.or_else(|_| synchronize(self.device)).is_err() {
            std::mem::forget(self.owner.take());
        }
    }
}

/// Adopts `nbytes` of device memory at `address`, for [`Storage::fixed`]. Its uses are tracked like
/// those of our own memory. `owner` is dropped once: when the block is dropped and all work that we
/// queued on it is done, which that drop waits for; or at once, if this fails.
///
/// # Safety
/// As [`DataPtr::from_raw`], for memory in the device's primary context. Work that others have
/// queued on it is done, or is announced with [`record_raw_stream`] before the first use.
///
/// # Errors
/// There is no such device.
pub unsafe fn adopt(
    address: u64,
    nbytes: usize,
    device: Device,
    owner: impl Any + Send + Sync,
) -> Result<DataPtr> {
    let device = check_device(device)?;
    release_deferred();
    let foreign = Foreign { usage: Usage::default(), device, owner: Some(Box::new(owner)) };
    let pointer = ptr::without_provenance_mut(address as usize);
    // SAFETY: the caller vouches for the memory.
    Ok(unsafe { DataPtr::from_raw(pointer, nbytes, device, Memory::Foreign(foreign)) })
}

/// Makes another library's stream wait for all work queued on `storage` so far, so that it can go
/// on to read or write it. The host waits only for indices that are still to be checked.
///
/// # Safety
/// `stream` is a live `CUstream` of the primary context of the storage's device. The values 0, 1
/// and 2 name the default streams.
///
/// # Errors
/// The storage is not on a CUDA device, a write guard holds some of it, or the driver fails.
pub unsafe fn wait_on_raw_stream(storage: &Storage, stream: *mut c_void) -> Result<()> {
    // SAFETY: the caller vouches for the stream.
    unsafe {
        with_raw_stream(storage, stream, |memory, stream| {
            crate::uses::verify(memory)?;
            memory.map_or(Ok(()), |memory| memory.usage().order(stream, Access::Write))
        })
    }
}

/// Makes every later use of `storage`, and the reuse of its memory, wait for the work that another
/// library's stream has now. The host does not wait, and the stream may be destroyed afterwards.
///
/// # Safety
/// As [`wait_on_raw_stream`].
///
/// # Errors
/// As [`wait_on_raw_stream`].
#[doc(alias = "record_stream", alias = "recordStream")]
pub unsafe fn record_raw_stream(storage: &Storage, stream: *mut c_void) -> Result<()> {
    // SAFETY: the caller vouches for the stream.
    unsafe {
        with_raw_stream(storage, stream, |memory, stream| {
            Uses::begin([(memory, Access::Write)], stream).map(drop)
        })
    }
}

/// Like [`record_raw_stream`], for work on streams that are not known or no longer exist.
///
/// It leaves the driver alone, and so may be called while somebody captures a graph. The host waits
/// for the whole device later: when we next use the storage, or need its memory for another. Only
/// for memory that is neither ours nor adopted, and has no record of uses, does it wait now.
///
/// # Errors
/// The storage is not on a CUDA device, or the driver fails.
pub fn record_unknown_streams(storage: &Storage) -> Result<()> {
    let context = Context::of(storage.device())?;
    let noted = storage.with_owner(|it: &Memory| it.usage().record_unknown_streams(context));
    if noted.is_none() && storage.nbytes() > 0 { context.synchronize() } else { Ok(()) }
}

/// # Safety
/// As [`wait_on_raw_stream`].
unsafe fn with_raw_stream(
    storage: &Storage,
    raw: *mut c_void,
    order: impl FnOnce(Option<&Memory>, &Stream) -> Result<()>,
) -> Result<()> {
    let device = storage.device();
    ensure!(device.is_cuda(), Device, "the storage is on {device}, which has no CUDA streams");
    let bytes = 0..storage.nbytes() as i64;
    if bytes.is_empty() {
        return Ok(());
    }
    let lease = Lease::new(Region::new(storage, ScalarType::Byte.into(), bytes)?.shared())?;
    // SAFETY: the caller vouches for the stream, which does not outlive this call.
    order(lease.owner(), &unsafe { Stream::from_raw_on_this_thread(device, raw) }?)
}
