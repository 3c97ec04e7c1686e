//! Points in a stream's work.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use c10_core::{Device, Fence, Result};

use crate::context::Context;
use crate::driver::{self, Handle, Status, call, cu};

/// The end of the work that a stream had when [`Stream::record`](crate::Stream::record) was
/// called. Clones are the same event.
#[derive(Clone)]
#[doc(alias = "CUDAEvent")]
pub struct Event(Arc<Recorded>);

struct Recorded {
    context: &'static Context,
    handle: Handle,
    seen_done: AtomicBool,
}

impl Event {
    /// Records an event on a live stream of `context`.
    pub(crate) fn record(context: &'static Context, stream: Handle) -> Result<Self> {
        context.scope(|| {
            let spare = context.spare_events.lock().pop();
            let flags = cu::EVENT_DISABLE_TIMING;
            // SAFETY: a context is current, and the pointer is to a local.
            let create = || Handle::create(|out| unsafe { call!(cuEventCreate(out, flags)) });
            let handle = spare.map_or_else(create, Ok)?;
            let event = Self(Arc::new(Recorded { context, handle, seen_done: false.into() }));
            // SAFETY: both belong to the current context. Recording a spare event again does not
            // affect the streams that were told to wait for it before.
            unsafe { call!(cuEventRecord(handle.raw(), stream.raw())) }?;
            Ok(event)
        })
    }

    pub(crate) fn handle(&self) -> Handle {
        self.0.handle
    }

    /// The device of the stream that recorded it.
    pub fn device(&self) -> Device {
        self.0.context.device()
    }

    /// Whether the work before it is done. This does not wait.
    ///
    /// # Errors
    /// The device reports a failure.
    #[doc(alias = "query")]
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        self.observe(|event| match unsafe { cu::cuEventQuery(event.raw()) } {
            Status::NOT_READY => Ok(false),
            status => driver::check(status, "cuEventQuery").map(|()| true),
        })
    }

    /// Waits until the work before it is done.
    ///
    /// # Errors
    /// The device reports a failure.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        let wait = |event: Handle| unsafe { call!(cuEventSynchronize(event.raw())) };
        self.observe(|event| wait(event).map(|()| true)).map(drop)
    }

    /// Asks the driver whether the event is done, unless it has said so before.
    fn observe(&self, ask: impl FnOnce(Handle) -> Result<bool>) -> Result<bool> {
        let Recorded { context, handle, seen_done } = &*self.0;
        if seen_done.load(Ordering::Acquire) {
            return Ok(true);
        }
        let done = context.scope(|| ask(*handle))?;
        seen_done.fetch_or(done, Ordering::Release);
        Ok(done)
    }
}

impl Fence for Event {
    fn wait(&self) -> Result<()> {
        // A fence that cannot be waited for leaks its memory, so a second way is tried.
        self.synchronize().or_else(|_| crate::synchronize(self.device()))
    }

    fn is_done(&self) -> bool {
        self.is_done().unwrap_or(false)
    }
}

impl Drop for Recorded {
    fn drop(&mut self) {
        self.context.spare_events.lock().push(self.handle);
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("device", &self.device()).finish_non_exhaustive()
    }
}
