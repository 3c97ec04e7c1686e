//! Runs on a GPU: their deferred checks, and the CUDA graph that repeats one.

use std::sync::Mutex;

use aten_native::cuda::checks::{Check, inherit};
use aten_native::cuda::{Graph, Stream, allows_tf32};
use aten_native::prepared::host_trips;
use aten_native::{Device, ErrorKind, Result, ScalarType, Storage, Tensor};

use super::weights::copies;
use crate::graph::Datum;

/// Runs `work`, and has a read of any result report what any of its kernels found.
pub(super) fn checked(work: impl FnOnce() -> Result<Vec<Tensor>>) -> Result<Vec<Tensor>> {
    let (results, check) = Check::collect(work);
    with_check(results?, check)
}

fn with_check(results: Vec<Tensor>, check: Option<Check>) -> Result<Vec<Tensor>> {
    check.map_or(Ok(()), |it| it.attach(storages(&results)?)).map(|()| results)
}

fn storages(tensors: &[Tensor]) -> Result<Vec<&Storage>> {
    tensors.iter().map(Tensor::storage).collect()
}

/// All that the launches of a run depend on, if it reads no value.
#[derive(Clone, PartialEq)]
struct Key {
    inputs: Vec<(ScalarType, Vec<i64>)>,
    allows_tf32: bool,
}

impl Key {
    fn of(inputs: &[Datum]) -> Result<Self> {
        let describe = |it: &Datum| Ok((it.tensor()?.dtype(), it.tensor()?.sizes()?.to_vec()));
        Ok(Self {
            inputs: inputs.iter().map(describe).collect::<Result<_>>()?,
            allows_tf32: allows_tf32(),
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
    /// The last run, if the device did all of it.
    last: Option<Key>,
    /// The last run that could not be recorded.
    refused: Option<Key>,
    recorded: Option<Recorded>,
}

/// Records a run when the same sizes come twice in a row, and from then on replays it for those.
#[derive(Default)]
pub(super) struct Replay(Mutex<History>);

impl Replay {
    /// If it `is_repeatable`, `work` has no effect but its results.
    pub fn run(
        &self,
        inputs: Vec<Datum>,
        (device, is_repeatable): (Device, bool),
        work: impl Fn(Vec<Datum>) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let plain = || checked(|| work(inputs.clone()));
        // Another thread has the graph's memory, and waiting would take longer than launching.
        let (Ok(mut history), Ok(key)) = (self.0.try_lock(), Key::of(&inputs)) else {
            return plain();
        };
        let (stream, trips) = (Stream::current(device)?, host_trips());
        let is_due =
            history.last.take().as_ref() == Some(&key) && history.refused.as_ref() != Some(&key);
        let outcome = match &history.recorded {
            Some(recorded) if recorded.key == key => recorded.replay(&inputs, &stream),
            _ if is_due => history.record(&key, &inputs, &stream, &work),
            _ => plain(),
        };
        let is_short = outcome.as_ref().is_err_and(|it| it.kind() == ErrorKind::OutOfMemory);
        if is_short && (history.recorded.take().is_some() || is_due) && is_repeatable {
            return plain();
        }
        history.last = (outcome.is_ok() && host_trips() == trips).then_some(key);
        outcome
    }
}

impl History {
    fn record(
        &mut self,
        key: &Key,
        given: &[Datum],
        stream: &Stream,
        work: impl Fn(Vec<Datum>) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        (self.recorded, self.refused) = (None, Some(key.clone()));
        let inputs =
            key.inputs.iter().map(|(dtype, sizes)| Tensor::empty(sizes, *dtype, stream.device()));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        fill(&inputs, given)?;
        let (data, trips) = (inputs.iter().cloned().map(Datum::Tensor).collect(), host_trips());
        let ((results, graph), check) = Check::collect(|| Graph::record(stream, || work(data)));
        let (results, key) = (results?, key.clone());
        let Some(graph) = graph.filter(|_| host_trips() == trips) else {
            return with_check(results, check);
        };
        let recorded = Recorded { key, graph, inputs, results, check };
        let results = recorded.results(stream)?;
        (self.recorded, self.refused) = (Some(recorded), None);
        Ok(results)
    }
}

fn fill(inputs: &[Tensor], given: &[Datum]) -> Result<()> {
    inputs.iter().zip(given).try_for_each(|(input, given)| {
        inherit(input.storage()?, &[]);
        input.copy_(given.tensor()?)
    })
}

impl Recorded {
    fn replay(&self, given: &[Datum], stream: &Stream) -> Result<Vec<Tensor>> {
        fill(&self.inputs, given)?;
        let mut results = storages(&self.results)?;
        results.retain(|it| it.device().is_cuda());
        // SAFETY: a program's weights are never written, and of what the run made, only its results
        // are still alive.
        unsafe { self.graph.launch(stream, &storages(&self.inputs)?, &results) }?;
        self.results(stream)
    }

    /// Copies of the last launch's results, with what it found.
    fn results(&self, stream: &Stream) -> Result<Vec<Tensor>> {
        let check = self.check.as_ref().map(|it| it.handed_over(stream)).transpose()?;
        let inputs = storages(&self.inputs)?;
        storages(&self.results)?.into_iter().for_each(|it| inherit(it, &inputs));
        with_check(copies(&self.results, None)?, check)
    }
}
