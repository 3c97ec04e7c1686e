//! The part of an exchange that orders CUDA streams.

use c10_core::{Device, Result};
pub(super) use system::{Loan, adopt};

/// The protocol's number for the legacy default stream, which is meant when none is named.
pub(super) const LEGACY_DEFAULT_STREAM: isize = 1;

/// The `stream` to give a producer's `__dlpack__` for a tensor on `device`: this thread's current
/// stream there, or `None` for the CPU.
///
/// # Errors
/// There is no such device.
pub fn consumer_stream(device: Device) -> Result<Option<isize>> {
    if device.is_cpu() { Ok(None) } else { system::current_stream(device).map(Some) }
}

#[cfg(feature = "cuda")]
mod system {
    use std::ptr;

    use aten_native::cuda::{self, Stream};
    use c10_core::{DataPtr, Device, Result, Storage, StoragePin, ensure};

    use super::LEGACY_DEFAULT_STREAM;

    const NO_ORDERING: isize = -1;

    pub fn current_stream(device: Device) -> Result<isize> {
        Ok(match Stream::current(device)?.as_raw().expose_provenance() {
            0 => LEGACY_DEFAULT_STREAM,
            stream => stream as isize,
        })
    }

    /// Keeps exported memory from being reused while the consumer's work on it is queued.
    pub struct Loan(Option<StoragePin>);

    impl Loan {
        /// # Safety
        /// `stream` is one of the protocol's numbers, or a live stream of the storage's device.
        pub unsafe fn new(storage: &Storage, stream: isize) -> Result<Self> {
            ensure!(
                stream > 0 || stream == NO_ORDERING,
                InvalidArgument,
                "DLPack forbids the stream {stream}; the legacy default stream is 1"
            );
            if stream != NO_ORDERING {
                let stream = ptr::with_exposed_provenance_mut(stream as usize);
                // SAFETY: the caller vouches for it, and the driver numbers the defaults alike.
                unsafe { cuda::wait_on_raw_stream(storage, stream) }?;
            }
            Ok(Self(Some(storage.pin())))
        }
    }

    impl Drop for Loan {
        /// The consumer may have used any stream, and may have destroyed it since. It may also be
        /// capturing a graph, as a collector runs deleters at any time, so nothing waits here.
        fn drop(&mut self) {
            let Some(pinned) = self.0.take() else { return };
            match cuda::record_unknown_streams(pinned.storage()) {
                Ok(()) => cuda::drop_without_waiting(pinned),
                Err(_) => std::mem::forget(pinned),
            }
        }
    }

    /// # Safety
    /// As [`DataPtr::from_raw`]; and the producer's work is ordered before the current stream.
    pub unsafe fn adopt(
        first: *mut u8,
        nbytes: usize,
        device: Device,
        read_only: bool,
        owner: impl Send + Sync + 'static,
    ) -> Result<Storage> {
        // SAFETY: the caller vouches for the memory, and its pending work is announced below.
        let block = unsafe { cuda::adopt(first.addr() as u64, nbytes, device, owner) }?;
        let storage = Storage::fixed(if read_only { DataPtr::read_only(block) } else { block });
        let current = Stream::current(device)?;
        // SAFETY: the stream is of that device, and is held.
        unsafe { cuda::record_raw_stream(&storage, current.as_raw()) }?;
        Ok(storage)
    }
}

#[cfg(not(feature = "cuda"))]
mod system {
    use c10_core::{Device, Result, Storage, bail};

    fn absent<T>() -> Result<T> {
        bail!(Device, "a CUDA tensor needs the feature `cuda` of aten-interop")
    }

    pub fn current_stream(_device: Device) -> Result<isize> {
        absent()
    }

    pub enum Loan {}

    impl Loan {
        pub unsafe fn new(_storage: &Storage, _stream: isize) -> Result<Self> {
            absent()
        }
    }

    pub unsafe fn adopt(
        _first: *mut u8,
        _nbytes: usize,
        _device: Device,
        _read_only: bool,
        _owner: impl Send + Sync + 'static,
    ) -> Result<Storage> {
        absent()
    }
}
