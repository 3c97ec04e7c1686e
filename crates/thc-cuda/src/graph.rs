//! Work that was recorded once, and is launched again as one CUDA graph.

use c10_core::{OperatorLeases, Region, Result, ScalarType, Storage};

use crate::context::Context;
use crate::driver::{Handle, call, cu};
use crate::memory::{Access, Usage};
use crate::recording::{self, Recording};
use crate::{Stream, leased};

/// It keeps all memory that its work touches, at the addresses that it had.
pub struct Graph {
    context: &'static Context,
    ready: Handle,
    /// Launches share its memory, and so take turns.
    launches: Usage,
    recording: Recording,
}

impl Graph {
    /// Runs `work`, and gives a graph of what it queued on `stream`. There is none if it also read
    /// from the device, used another stream, or launched a kernel of the user's.
    pub fn record<T>(
        stream: &Stream,
        work: impl FnOnce() -> Result<T>,
    ) -> (Result<T>, Option<Self>) {
        let (outcome, recording) = recording::of(stream, work);
        let recording =
            recording.filter(|it| outcome.is_ok() && !it.is_spoiled && !it.steps.is_empty());
        // The work is done either way, so a failed capture costs only speed.
        let graph = recording.and_then(|recording| {
            let (context, launches) = (stream.context(), Usage::default());
            let ready = context.scope(|| capture(context, &recording)).ok()?;
            launches.record(stream.mark(), Access::Write);
            Some(Self { context, ready, launches, recording })
        });
        (outcome, graph)
    }

    /// Queues the work again.
    ///
    /// # Safety
    /// `inputs` has each storage from before the recording that the work only reads and that has
    /// been written since. `results` has each storage that the work made and that is still alive.
    ///
    /// # Errors
    /// A guard holds one of the storages, the stream is of another device, or the driver fails.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        inputs: &[&Storage],
        results: &[&Storage],
    ) -> Result<()> {
        c10_core::ensure!(
            stream.device() == self.context.device(),
            Device,
            "the graph is for {}",
            self.context.device()
        );
        let changed = self.recording.outside.values().filter(|it| it.1 == Access::Write);
        let written: Vec<_> =
            changed.map(|it| it.0.storage()).chain(results.iter().copied()).collect();
        let whole = |it| Region::new(it, ScalarType::Byte.into(), 0..Storage::nbytes(it) as i64);
        let reads = inputs.iter().map(|&it| whole(it).map(Region::shared));
        let accesses = reads.chain(written.iter().map(|&it| whole(it).map(Region::exclusive)));
        // SAFETY: a launch takes no lease and runs no code of the user's.
        let leases = unsafe { OperatorLeases::acquire(&accesses.collect::<Result<Vec<_>>>()?) }?;
        leased::on_stream(stream, &leases, written, inputs.iter().copied(), || {
            self.launches.order(stream, Access::Write)?;
            // SAFETY: its memory is kept, and all that can have changed is leased and ordered.
            stream.submit(|on| unsafe { call!(cuGraphLaunch(self.ready.raw(), on.raw())) })?;
            self.launches.record(stream.mark(), Access::Write);
            Ok(())
        })
    }
}

/// Queues the steps on a stream that only captures them. `context` is current.
fn capture(context: &Context, recording: &Recording) -> Result<Handle> {
    let _alone = context.capturing.write();
    let spare = context.spare_streams.lock().pop();
    // SAFETY: the pointer is to a local.
    let create =
        || Handle::create(|out| unsafe { call!(cuStreamCreate(out, cu::STREAM_NON_BLOCKING)) });
    let stream = spare.map_or_else(create, Ok)?;
    // SAFETY: the stream is ours alone, and each capture that begins is ended. Nothing runs yet.
    let ready = unsafe {
        call!(cuStreamBeginCapture_v2(stream.raw(), cu::CAPTURE_RELAXED)).and_then(|()| {
            let queued = recording.steps.iter().try_for_each(|step| step(stream));
            let graph = Handle::create(|out| call!(cuStreamEndCapture(stream.raw(), out)))?;
            let ready = queued.and_then(|()| {
                Handle::create(|out| call!(cuGraphInstantiateWithFlags(out, graph.raw(), 0)))
            });
            _ = cu::cuGraphDestroy(graph.raw());
            ready
        })
    };
    context.spare_streams.lock().push(stream);
    ready
}

impl Drop for Graph {
    fn drop(&mut self) {
        // Most of its memory has no record of the launches.
        if self.launches.take().try_for_each(|mut end| end.event()?.synchronize()).is_err() {
            _ = self.context.synchronize();
        }
        // SAFETY: it is not used again.
        _ = self.context.scope(|| unsafe { call!(cuGraphExecDestroy(self.ready.raw())) });
    }
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Graph({} steps)", self.recording.steps.len())
    }
}
