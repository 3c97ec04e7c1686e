//! Runs on a GPU: their deferred checks, and the CUDA graph that repeats one.

use std::sync::Mutex;

use aten_native::cuda::checks::{Check, inherit};
use aten_native::cuda::{Graph, Stream, allow_tf32};
use aten_native::prepared::host_trips;
use aten_native::{Device, ErrorKind, Result, ScalarType, Storage, Tensor};

use super::weights::copies;
use crate::graph::Datum;

/// Runs `work`. Reading a result, or what comes of `buffers` later, reports what its kernels found.
pub(super) fn checked(
    buffers: &[Tensor],
    work: impl FnOnce() -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let (results, check) = Check::collect(work);
    with_check(results?, buffers, check)
}

fn with_check(
    results: Vec<Tensor>,
    buffers: &[Tensor],
    check: Option<Check>,
) -> Result<Vec<Tensor>> {
    check.map_or(Ok(()), |it| it.attach(storages([&results, buffers])?)).map(|()| results)
}

/// Those that are on the device.
fn storages<const N: usize>(lists: [&[Tensor]; N]) -> Result<Vec<&Storage>> {
    lists.into_iter().flatten().filter(|it| it.device().is_cuda()).map(Tensor::storage).collect()
}

/// All that the launches of a run depend on, if it reads no value.
#[derive(Clone, PartialEq)]
struct Key {
    inputs: Vec<(ScalarType, Vec<i64>)>,
    allow_tf32: bool,
}

impl Key {
    /// `None` unless all are plain tensors.
    fn of(inputs: &[Datum]) -> Option<Self> {
        let describe = |it: &Datum| {
            let tensor = it.tensor().ok().filter(|it| it.as_impl().dyn_subclass().is_none())?;
            Some((tensor.dtype(), tensor.sizes().ok()?.to_vec()))
        };
        Some(Self {
            inputs: inputs.iter().map(describe).collect::<Option<_>>()?,
            allow_tf32: allow_tf32(),
        })
    }
}

/// A graph, and the tensors that it reads and writes in every launch.
struct Recorded {
    key: Key,
    graph: Graph,
    inputs: Vec<Tensor>,
    results: Vec<Tensor>,
    check: Option<Check>,
}

#[derive(Default)]
struct History {
    /// The last run, and how many in a row were like it and needed no host.
    streak: Option<(Key, u64)>,
    /// How often it has recorded since the last replay. Each time doubles the streak that it waits for.
    attempts: u32,
    recorded: Option<Recorded>,
}

/// Records a run when the same sizes come twice in a row, and from then on replays it for those.
#[derive(Default)]
pub(super) struct Replay(Mutex<History>);

impl Replay {
    /// `work` has no effect but on its results and on `buffers`, which are the same in each call.
    pub fn run(
        &self,
        inputs: &[Datum],
        buffers: &[Tensor],
        device: Device,
        work: impl Fn(Vec<Datum>) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let plain = || checked(buffers, || work(inputs.to_vec()));
        // Another thread has the graph's memory, and waiting would take longer than launching.
        let (Ok(mut history), Some(key)) = (self.0.try_lock(), Key::of(inputs)) else {
            return plain();
        };
        let (call, trips) =
            (Call { inputs, buffers, stream: Stream::current(device)? }, host_trips());
        let streak = history.streak.take().filter(|it| it.0 == key).map_or(0, |it| it.1);
        let is_due = streak >> history.attempts > 0;
        let outcome = match &history.recorded {
            Some(recorded) if recorded.key == key => {
                call.replay(recorded).inspect(|_| history.attempts = 0)
            }
            _ if is_due => {
                (history.recorded, history.attempts) = (None, history.attempts + 1);
                call.record(&key, &work, &mut history.recorded)
            }
            _ => plain(),
        };
        // A graph's memory must not make a run fail, but a run that has written cannot start again.
        let is_short = outcome.as_ref().is_err_and(|it| it.kind() == ErrorKind::OutOfMemory);
        if is_short && (history.recorded.take().is_some() || is_due) && buffers.is_empty() {
            return plain();
        }
        history.streak = (outcome.is_ok() && host_trips() == trips).then_some((key, streak + 1));
        outcome
    }
}

struct Call<'a> {
    inputs: &'a [Datum],
    buffers: &'a [Tensor],
    stream: Stream,
}

impl Call<'_> {
    fn record(
        &self,
        key: &Key,
        work: impl Fn(Vec<Datum>) -> Result<Vec<Tensor>>,
        kept: &mut Option<Recorded>,
    ) -> Result<Vec<Tensor>> {
        let inputs = key
            .inputs
            .iter()
            .map(|(dtype, sizes)| Tensor::empty(sizes, *dtype, self.stream.device()));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        self.fill(&inputs)?;
        let (data, trips) = (inputs.iter().cloned().map(Datum::Tensor).collect(), host_trips());
        let ((results, graph), check) =
            Check::collect(|| Graph::record(&self.stream, || work(data)));
        let (results, key) = (results?, key.clone());
        let Some(graph) = graph.filter(|_| host_trips() == trips) else {
            return with_check(results, self.buffers, check);
        };
        let recorded = Recorded { key, graph, inputs, results, check };
        self.results(&recorded).inspect(|_| *kept = Some(recorded))
    }

    fn fill(&self, inputs: &[Tensor]) -> Result<()> {
        inherit(&storages([inputs])?, &[]);
        inputs.iter().zip(self.inputs).try_for_each(|(input, given)| input.copy_(given.tensor()?))
    }

    fn replay(&self, recorded: &Recorded) -> Result<Vec<Tensor>> {
        self.fill(&recorded.inputs)?;
        let (inputs, results) = (storages([&recorded.inputs])?, storages([&recorded.results])?);
        // SAFETY: a program's weights are never written. No mode or operator of the user's saw the
        // run, so of what it made only the results are still alive.
        unsafe { recorded.graph.launch(&self.stream, &inputs, &results) }?;
        self.results(recorded)
    }

    /// Copies of the last launch's results, with what it found.
    fn results(&self, recorded: &Recorded) -> Result<Vec<Tensor>> {
        let Recorded { inputs, results, check, .. } = recorded;
        let check = check.as_ref().map(|it| it.handed_over(&self.stream)).transpose()?;
        inherit(&storages([results, self.buffers])?, &storages([inputs, self.buffers])?);
        with_check(copies(results, None)?, self.buffers, check)
    }
}
