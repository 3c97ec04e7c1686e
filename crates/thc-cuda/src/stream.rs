//! Queues of device work.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use c10_core::{Device, Result, ensure};
use parking_lot::Mutex;

use crate::context::Context;
use crate::driver::{Handle, call};
use crate::{Event, current, recording};

/// The raw values of `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD`.
const LEGACY: usize = 1;
const PER_THREAD: usize = 2;

/// Whether there has been a stream other than the default ones. Until then, marks need no events.
static SEVERAL_STREAMS: AtomicBool = AtomicBool::new(false);

/// A queue of work on one device. Clones are the same stream.
///
/// Operations use the thread's [`current`](Self::current) stream. Using a tensor on several
/// streams needs no synchronisation by hand: a use waits for those that it conflicts with.
#[derive(Clone)]
#[doc(alias = "CUDAStream")]
pub struct Stream(Arc<Queue>);

struct Queue {
    context: &'static Context,
    handle: Handle,
    /// Unlike a handle, this is never given to another stream. It is not 0.
    id: u64,
    owned: bool,
    marks: Mutex<u64>,
}

impl Stream {
    /// A new stream, which does not wait for the default one.
    ///
    /// # Errors
    /// There is no such device, or the driver fails.
    #[doc(alias = "getStreamFromPool")]
    pub fn new(device: Device) -> Result<Self> {
        let context = Context::of(device)?;
        let spare = context.spare_streams.lock().pop();
        let flags = crate::driver::cu::STREAM_NON_BLOCKING;
        // SAFETY: a context is current, and the pointer is to a local.
        let create = || Handle::create(|out| unsafe { call!(cuStreamCreate(out, flags)) });
        let handle = spare.map_or_else(|| context.scope(create), Ok)?;
        Ok(Self::wrap(context, handle, true))
    }

    /// The default stream of a device: the null stream, as in PyTorch.
    ///
    /// # Errors
    /// There is no such device.
    #[doc(alias = "getDefaultCUDAStream")]
    pub fn default_of(device: Device) -> Result<Self> {
        Ok(Self::default_in(Context::of(device)?).clone())
    }

    /// The stream that this thread last [entered](Self::enter) on a device, or the default one.
    ///
    /// # Errors
    /// There is no such device.
    #[doc(alias = "getCurrentCUDAStream")]
    pub fn current(device: Device) -> Result<Self> {
        let context = Context::of(device)?;
        Ok(current::stream(context.index).unwrap_or_else(|| Self::default_in(context).clone()))
    }

    /// Borrows a `CUstream` or `cudaStream_t` that cudarc, PyTorch or the like has made. Each call
    /// gives a stream with a memory pool of its own, so keep the result.
    ///
    /// # Safety
    /// `raw` is a stream of the primary context of `device`, and is not destroyed while the result
    /// or a clone of it can be used. Tensors that were used on it may outlive it.
    ///
    /// # Errors
    /// There is no such device, or `raw` is `CU_STREAM_PER_THREAD`, which is another stream on
    /// each thread.
    #[doc(alias = "getStreamFromExternal")]
    pub unsafe fn from_raw(device: Device, raw: *mut c_void) -> Result<Self> {
        ensure!(
            raw.addr() != PER_THREAD,
            Unsupported,
            "the per-thread default stream cannot be shared between threads; create a stream"
        );
        // SAFETY: the caller vouches for it.
        unsafe { Self::from_raw_on_this_thread(device, raw) }
    }

    /// # Safety
    /// As [`from_raw`](Self::from_raw), and the result stays on this thread.
    pub(crate) unsafe fn from_raw_on_this_thread(device: Device, raw: *mut c_void) -> Result<Self> {
        match raw.addr() {
            0 | LEGACY => Self::default_of(device),
            _ => Ok(Self::wrap(Context::of(device)?, Handle::new(raw), false)),
        }
    }

    fn default_in(context: &'static Context) -> &'static Self {
        context.default_stream.get_or_init(|| Self::wrap(context, Handle::NULL, false))
    }

    fn wrap(context: &'static Context, handle: Handle, owned: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        SEVERAL_STREAMS.fetch_or(handle != Handle::NULL, Ordering::SeqCst);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self(Arc::new(Queue { context, handle, id, owned, marks: Mutex::new(0) }))
    }

    /// The `CUstream`, to launch on while this stream lives. It is null for the default stream.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.handle.raw()
    }

    /// The device that runs its work.
    pub fn device(&self) -> Device {
        self.0.context.device()
    }

    /// An event that is done when the work queued so far is.
    ///
    /// # Errors
    /// The driver fails.
    pub fn record(&self) -> Result<Event> {
        Event::record(self.0.context, self.0.handle)
    }

    /// Makes later work wait for `event`, which may be of another device. The host does not wait.
    ///
    /// # Errors
    /// The driver fails.
    #[doc(alias = "block")]
    pub fn wait(&self, event: &Event) -> Result<()> {
        // SAFETY: both are alive.
        self.0
            .context
            .scope(|| unsafe { call!(cuStreamWaitEvent(self.as_raw(), event.handle().raw(), 0)) })
    }

    /// Waits until the work queued so far is done.
    ///
    /// # Errors
    /// The device reports a failure.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.submit(|stream| unsafe { call!(cuStreamSynchronize(stream.raw())) })
    }

    pub(crate) fn context(&self) -> &'static Context {
        self.0.context
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    /// Calls `queue` with the stream's handle, in the stream's context. A graph cannot repeat it.
    pub(crate) fn submit(&self, queue: impl FnOnce(Handle) -> Result<()>) -> Result<()> {
        recording::spoil();
        self.0.context.scope(|| queue(self.0.handle))
    }

    /// Like [`submit`](Self::submit), for work that a graph can repeat.
    pub(crate) fn queue(
        &self,
        step: impl Fn(Handle) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.0.context.scope(|| step(self.0.handle))?;
        recording::add(self, step);
        Ok(())
    }

    /// Waits for the work queued so far, where a failure cannot be reported.
    pub(crate) fn drain(&self) {
        // If both fail, the context is broken and runs nothing more.
        let _ = self.synchronize().or_else(|_| crate::synchronize(self.device()));
    }

    /// The end of the work queued so far, or `None` if that work is known to be over.
    pub(crate) fn mark(&self) -> Option<Mark> {
        // Recording under the lock keeps positions in the order of their events.
        let mut marks = self.0.marks.lock();
        *marks += 1;
        let position = *marks;
        let event = SEVERAL_STREAMS.load(Ordering::SeqCst).then(|| self.record()).transpose();
        drop(marks);
        match event {
            Ok(event) => Some(Mark { context: self.0.context, stream: self.0.id, position, event }),
            Err(_) => {
                self.drain();
                None
            }
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.owned {
            self.context.spare_streams.lock().push(self.handle);
        }
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for Stream {}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({:p} on {})", self.as_raw(), self.device())
    }
}

/// A point in a stream's work. It does not need the stream to stay alive.
#[derive(Clone)]
pub(crate) struct Mark {
    context: &'static Context,
    pub stream: u64,
    /// A later mark of the same stream has a higher position.
    pub position: u64,
    /// Only a mark on a default stream goes without, until someone needs to wait for it.
    event: Option<Event>,
}

impl Mark {
    /// An event at this point or after it.
    pub fn event(&mut self) -> Result<&Event> {
        let record = || Event::record(self.context, Handle::NULL);
        let event = self.event.take().map_or_else(record, Ok)?;
        Ok(self.event.insert(event))
    }

    /// Whether the point is known to have been reached.
    pub fn is_done(&mut self) -> bool {
        self.event().and_then(Event::is_done).unwrap_or(false)
    }
}
