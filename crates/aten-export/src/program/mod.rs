//! A loaded program, and its runs.

mod loading;
#[cfg(feature = "cuda")]
mod replay;
mod weights;

use std::borrow::Borrow;
use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aten_native::{Device, Tensor};
use c10_core::{Result, ensure};
pub use loading::LoadOptions;

use crate::archive::Archive;
use crate::graph::{Datum, Frame, Graph, Profile, Stopwatch};
use crate::signature::{Port, Signature};

/// A program that `torch.export.save` wrote. Threads can run it at the same time.
#[doc(alias = "ExportedProgram")]
pub struct Program {
    path: PathBuf,
    /// Kept open for the sample inputs.
    archive: Archive,
    signature: Signature,
    /// It takes the caller's inputs, and then the buffers.
    graph: Graph,
    slots: usize,
    /// The stored tensors that the graph writes, as they start. The address tells our states from
    /// others.
    buffers: Arc<[Tensor]>,
    /// The ids of the storages of the other stored tensors.
    constants: HashSet<usize>,
    device: Device,
    /// The inputs whose place in their storage matters, and those of them that it writes.
    strided_inputs: Vec<usize>,
    written_inputs: Vec<usize>,
    /// Whether a CUDA graph may stand for a run, which then sees copies of the inputs.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    is_replayable: bool,
    /// A program with buffers has one in each state instead.
    #[cfg(feature = "cuda")]
    replay: replay::Replay,
}

/// The buffers that a [`Program`] writes, such as a KV cache, from one run to the next.
pub struct State {
    start: Arc<[Tensor]>,
    buffers: Vec<Tensor>,
    #[cfg(feature = "cuda")]
    replay: replay::Replay,
}

impl Program {
    /// Reads an archive, for the CPU. [`LoadOptions`] has more choices.
    ///
    /// # Errors
    /// The file cannot be read, is damaged, is from before PyTorch 2.9, or is beyond a
    /// [limit](crate#limits). Or it needs operators that we lack, and then the message names them all.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        LoadOptions::new().load(path)
    }

    /// Like [`load`](Self::load), but leaves in a mapping of the file the weights that are used as
    /// they are.
    ///
    /// # Safety
    /// Nobody, in this process or another, writes to or truncates the file while the program lives.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub unsafe fn load_mapped(path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: the caller promises that the file does not change.
        unsafe { LoadOptions::new().load_mapped(path) }
    }

    /// What it takes.
    pub fn inputs(&self) -> &[Port] {
        &self.signature.inputs
    }

    /// What it gives.
    pub fn outputs(&self) -> &[Port] {
        &self.signature.outputs
    }

    /// The inputs with which it was exported, read from the archive now.
    ///
    /// # Errors
    /// It has none, or they are damaged.
    pub fn sample_inputs(&self) -> Result<Vec<(String, Tensor)>> {
        let samples = self.archive.sample_inputs().and_then(|file| self.signature.samples(&file));
        samples.map_err(|error| error.context(self.path.display()))
    }

    /// Runs it on inputs by name, and gives its results, flattened in order.
    ///
    /// A result that is a number becomes a tensor without dimensions, and `None` is left out. As in
    /// PyTorch, a program may write its inputs. Its buffers start as they were saved, in every
    /// call.
    ///
    /// # Errors
    /// An input is missing, unknown, of another dtype, or breaks the program's constraints on
    /// sizes. Or an operator fails, as for an index out of range; the message then names the node.
    pub fn run<N: AsRef<str>, T: Borrow<Tensor>>(
        &self,
        inputs: impl IntoIterator<Item = (N, T)>,
    ) -> Result<Vec<Tensor>> {
        self.execute(self.signature.bind(inputs)?, &self.new_state()?, None)
    }

    /// A copy of the buffers that the program writes, as they were saved.
    ///
    /// # Errors
    /// Memory runs out.
    pub fn new_state(&self) -> Result<State> {
        Ok(State {
            start: Arc::clone(&self.buffers),
            buffers: weights::copies(&self.buffers, None)?,
            #[cfg(feature = "cuda")]
            replay: replay::Replay::default(),
        })
    }

    /// Like [`run`](Self::run), with the buffers as earlier runs left them in `state`.
    ///
    /// # Errors
    /// Also if the state is another program's. If an operator fails, earlier ones may have written.
    pub fn run_with<N: AsRef<str>, T: Borrow<Tensor>>(
        &self,
        state: &mut State,
        inputs: impl IntoIterator<Item = (N, T)>,
    ) -> Result<Vec<Tensor>> {
        ensure!(
            Arc::ptr_eq(&state.start, &self.buffers),
            InvalidArgument,
            "the state is another program's"
        );
        self.execute(self.signature.bind(inputs)?, state, None)
    }

    /// Like [`run`](Self::run), and adds each operator's time to `profile`.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn profile<N: AsRef<str>, T: Borrow<Tensor>>(
        &self,
        profile: &mut Profile,
        inputs: impl IntoIterator<Item = (N, T)>,
    ) -> Result<Vec<Tensor>> {
        self.execute(self.signature.bind(inputs)?, &self.new_state()?, Some(profile))
    }

    fn execute(
        &self,
        inputs: Vec<Datum>,
        state: &State,
        profile: Option<&mut Profile>,
    ) -> Result<Vec<Tensor>> {
        #[cfg(feature = "cuda")]
        if self.device.is_cuda() {
            // A mode could change or keep what a graph repeats.
            let is_watched = profile.is_some() || aten_native::modes::is_dispatch_mode_active();
            if !self.is_replayable || is_watched {
                return replay::checked(&state.buffers, || self.interpret(inputs, state, profile));
            }
            let replay = if self.buffers.is_empty() { &self.replay } else { &state.replay };
            let work = |inputs| self.interpret(inputs, state, None);
            return replay.run(&inputs, &state.buffers, self.device, work);
        }
        self.interpret(inputs, state, profile)
    }

    /// Brings the inputs to the device. It gives each that will be written there, with its copy.
    fn move_inputs(&self, inputs: &mut [Datum]) -> Result<Vec<[Tensor; 2]>> {
        let is_away = |it: &&Tensor| it.device() != self.device && !self.device.is_meta();
        let away = self
            .strided_inputs
            .iter()
            .filter_map(|&it| Some((it, inputs[it].tensor().ok().filter(is_away)?.clone())));
        let (places, given): (Vec<_>, Vec<_>) = away.unzip();
        let mut written = Vec::new();
        for ((place, copy), given) in
            places.into_iter().zip(weights::copies(&given, Some(self.device))?).zip(given)
        {
            inputs[place] = Datum::Tensor(copy.clone());
            written.extend(self.written_inputs.binary_search(&place).ok().map(|_| [given, copy]));
        }
        for input in inputs {
            if let Datum::Tensor(tensor) = input {
                *tensor = tensor.to_device(self.device)?;
            }
        }
        Ok(written)
    }

    fn interpret(
        &self,
        mut inputs: Vec<Datum>,
        state: &State,
        profile: Option<&mut Profile>,
    ) -> Result<Vec<Tensor>> {
        let moved = self.move_inputs(&mut inputs)?;
        inputs.extend(state.buffers.iter().cloned().map(Datum::Tensor));
        let results = Frame::new(self.slots, profile.map(|it| Stopwatch::new(it, self.device)))
            .run(&self.graph, inputs)?;
        moved.iter().try_for_each(|[given, copy]| given.copy_(copy))?;
        let is_ours = |it: &Tensor| {
            it.storage().is_ok_and(|it| self.constants.contains(&it.id()))
                || state.buffers.iter().any(|own| own.is_alias_of(it))
        };
        let result = |datum| match datum {
            Datum::None => None,
            Datum::Number(number) => Some(Tensor::full([], number, number.dtype(), Device::CPU)),
            // The caller must not see a result change in the next run, nor reach the shared
            // weights.
            Datum::Tensor(it) if is_ours(&it) => Some(it.deep_clone()),
            Datum::Tensor(tensor) => Some(Ok(tensor)),
        };
        results.into_iter().filter_map(result).collect()
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Program({:?}, {} nodes)", self.path, self.graph.nodes.len())
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "State({} buffers)", self.buffers.len())
    }
}
