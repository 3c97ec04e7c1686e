//! What the process keeps for each device.

use c10_core::{Device, DeviceType, Result, ensure, set_allocator};
use once_cell::sync::OnceCell;
use parking_lot::{Mutex, RwLock};

use crate::compute::Blas;
use crate::driver::{self, Handle, Status, call, cu};
use crate::launch::Kernels;
use crate::memory::{Pool, early};
use crate::{CudaAllocator, Stream, current};

/// A device's primary context, which PyTorch and cudarc use too. It is never released.
pub(crate) struct Context {
    pub index: u8,
    /// The driver's name for the device.
    pub id: i32,
    pub handle: Handle,
    pub default_stream: OnceCell<Stream>,
    pub pool: Pool,
    pub kernels: Kernels,
    pub blas: OnceCell<Blas>,
    /// The driver refuses to wait for a device while a graph is captured on it.
    pub capturing: RwLock<()>,
    /// Handles wait here to be used again, so that a drop makes no call that could fail.
    pub spare_events: Mutex<Vec<Handle>>,
    pub spare_streams: Mutex<Vec<Handle>>,
    /// For each other device, set once this one has been given direct access to it, if possible.
    peers: Box<[OnceCell<()>]>,
}

static CONTEXTS: OnceCell<Box<[OnceCell<Context>]>> = OnceCell::new();

impl Context {
    /// The context of a CUDA device, or of the current one if `device` has no index.
    pub fn of(device: Device) -> Result<&'static Self> {
        let (index, count) = existing(device)?;
        let cell = &CONTEXTS.get_or_init(|| cells(count))[usize::from(index)];
        if let Some(context) = cell.get() {
            return Ok(context);
        }
        let context = cell.get_or_try_init(|| Self::retain(index, count))?;
        early::register_all(context);
        Ok(context)
    }

    /// That of any device that is in use, by us or by another library. Starting one takes a
    /// fraction of a second and hundreds of megabytes of its memory.
    pub fn any_active() -> Result<Option<&'static Self>> {
        if let Some(context) = Self::started().next() {
            return Ok(Some(context));
        }
        for index in (0..=u8::MAX).take(existing(Device::CUDA)?.1) {
            let (id, mut flags, mut is_active) = (id_of(index)?, 0, 0);
            // SAFETY: the driver has started, and the pointers are to locals.
            unsafe { call!(cuDevicePrimaryCtxGetState(id, &raw mut flags, &raw mut is_active)) }?;
            if is_active != 0 {
                return Self::of(Device::cuda(index)).map(Some);
            }
        }
        Ok(None)
    }

    /// The contexts that have been used so far.
    pub fn started() -> impl Iterator<Item = &'static Self> {
        CONTEXTS.get().into_iter().flatten().filter_map(OnceCell::get)
    }

    fn retain(index: u8, count: usize) -> Result<Self> {
        let id = id_of(index)?;
        // SAFETY: the driver has started, and the pointer is to a local.
        let handle = Handle::create(|out| unsafe { call!(cuDevicePrimaryCtxRetain(out, id)) })?;
        // This fails only if the user has chosen another allocator, which then stays.
        let _ = set_allocator(DeviceType::Cuda, &CudaAllocator);
        Ok(Self {
            index,
            id,
            handle,
            default_stream: OnceCell::new(),
            pool: Pool::new(),
            kernels: Kernels::default(),
            blas: OnceCell::new(),
            capturing: RwLock::default(),
            spare_events: Mutex::default(),
            spare_streams: Mutex::default(),
            peers: cells(count),
        })
    }

    pub fn device(&self) -> Device {
        Device::cuda(self.index)
    }

    /// Makes this the thread's context in the driver, and gives the one that was.
    pub fn bind(&self) -> Result<Handle> {
        // SAFETY: the driver has started, and the pointer is to a local.
        let previous = Handle::create(|out| unsafe { call!(cuCtxGetCurrent(out)) })?;
        if previous != self.handle {
            // SAFETY: the context is retained for good.
            unsafe { call!(cuCtxSetCurrent(self.handle.raw())) }?;
        }
        Ok(previous)
    }

    /// Runs `calls` in this context, and leaves the thread in the one that it had.
    pub fn scope<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let previous = self.bind()?;
        let result = calls();
        if previous != self.handle {
            restore(previous);
        }
        result
    }

    /// Waits for all work on all streams. That ends another library's capture of a graph.
    pub fn synchronize(&self) -> Result<()> {
        let _no_capture = self.capturing.read_recursive();
        // SAFETY: a context is current.
        self.scope(|| unsafe { call!(cuCtxSynchronize()) })
    }

    /// Lets copies from `peer` bypass the host, where the hardware can. They work without, too.
    pub fn connect(&self, peer: &Self) -> Result<()> {
        let enable = || {
            let mut possible = 0;
            // SAFETY: both devices exist, and the pointer is to a local.
            unsafe { call!(cuDeviceCanAccessPeer(&raw mut possible, self.id, peer.id)) }?;
            if possible == 0 {
                return Ok(());
            }
            // SAFETY: the peer's context is retained for good.
            match unsafe { cu::cuCtxEnablePeerAccess(peer.handle.raw(), 0) } {
                Status::PEER_ACCESS_ALREADY_ENABLED
                | Status::PEER_ACCESS_UNSUPPORTED
                | Status::TOO_MANY_PEERS => Ok(()),
                status => driver::check(status, "cuCtxEnablePeerAccess"),
            }
        };
        self.peers[usize::from(peer.index)].get_or_try_init(|| self.scope(enable)).copied()
    }

    /// Gives the spare events and streams back to the driver.
    pub fn destroy_spares(&self) -> Result<()> {
        fn drain(spares: &Mutex<Vec<Handle>>, destroy: fn(Handle) -> Result<()>) -> Result<()> {
            let mut spares = spares.lock();
            while let Some(&handle) = spares.last() {
                destroy(handle)?;
                spares.pop();
            }
            Ok(())
        }
        self.scope(|| {
            // SAFETY: nothing refers to a spare, and the driver lets work that is queued finish.
            drain(&self.spare_events, |event| unsafe { call!(cuEventDestroy_v2(event.raw())) })?;
            // SAFETY: nothing refers to a spare stream, and its work still runs to its end.
            drain(&self.spare_streams, |stream| unsafe { call!(cuStreamDestroy_v2(stream.raw())) })
        })
    }
}

/// The index of a CUDA device, or of the current one, and how many there are. It starts none.
pub(crate) fn existing(device: Device) -> Result<(u8, usize)> {
    ensure!(device.is_cuda(), Device, "expected a CUDA device, but got {device}");
    let index = device.index().unwrap_or_else(current::device_index);
    let count = driver::device_count()?;
    ensure!(usize::from(index) < count, Device, "there is no cuda:{index}: {count} devices found");
    Ok((index, count))
}

/// The driver's name for a device that exists.
pub(crate) fn id_of(index: u8) -> Result<i32> {
    let mut id = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuDeviceGet(&raw mut id, index.into())) }.map(|()| id)
}

/// Goes back to a context that [`Context::bind`] gave. Work has been queued by then, so a failure
/// is not reported: it only leaves the thread in one of our contexts.
pub(crate) fn restore(previous: Handle) {
    // SAFETY: the handle is null or was current on this thread, and the driver validates it.
    let _ = unsafe { cu::cuCtxSetCurrent(previous.raw()) };
}

fn cells<T>(count: usize) -> Box<[OnceCell<T>]> {
    (0..count).map(|_| OnceCell::new()).collect()
}
