//! From an archive to a [`Program`].

use std::collections::HashMap;
use std::path::Path;

use aten_native::{Device, Tensor};
use c10_core::{Result, bail, ensure};

use super::{Program, weights};
use crate::archive::Archive;
use crate::archive::schema::{InputSpec, Model, OutputSpec};
use crate::graph::{Aliases, Argument, Datum, Graph, Item, Slot};
use crate::lowering::{self, Lowering};
use crate::signature::Signature;
use crate::text::Shown;
use crate::{description, rewrites};

/// Choices for loading a [`Program`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LoadOptions {
    device: Device,
    rewrites: bool,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self { device: Device::CPU, rewrites: true }
    }
}

/// The inputs of an exported graph, by where their values come from.
#[derive(Default)]
struct Inputs {
    given: Vec<Slot>,
    stored: Vec<(Slot, Tensor)>,
    /// Pairs of the stored that share a storage.
    ties: Vec<[Slot; 2]>,
    fixed: Vec<(Slot, Datum)>,
}

impl LoadOptions {
    /// The choices of [`Program::load`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the program on `device`, wherever it was exported. Inputs are moved there.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Runs each node as it was exported, with nothing folded, fused or packed. That is slower, and
    /// lets a dispatch mode see every operator.
    pub fn as_exported(self) -> Self {
        Self { rewrites: false, ..self }
    }

    /// Does what [`Program::load`] does, with these choices.
    ///
    /// # Errors
    /// As [`Program::load`].
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Program> {
        // SAFETY: nothing is mapped.
        unsafe { self.open(path.as_ref(), false) }
    }

    /// Does what [`Program::load_mapped`] does, with these choices.
    ///
    /// # Safety
    /// As [`Program::load_mapped`].
    ///
    /// # Errors
    /// As [`Program::load`].
    pub unsafe fn load_mapped(&self, path: impl AsRef<Path>) -> Result<Program> {
        // SAFETY: the caller promises that the file does not change.
        unsafe { self.open(path.as_ref(), true) }
    }

    unsafe fn open(&self, path: &Path, is_mapped: bool) -> Result<Program> {
        // SAFETY: the callers map a file only if theirs have promised that it does not change.
        let program = unsafe { Archive::open(path, is_mapped) }.and_then(|archive| match archive {
            Some(archive) => self.clone().device(definite(self.device)?).build(path, archive),
            None => bail!(Format, "it has no program; write one with `torch.export.save(torch.export.export(model, inputs), path)`"),
        });
        program.map_err(|error| error.context(path.display()))
    }

    fn build(&self, path: &Path, archive: Archive) -> Result<Program> {
        let model = archive.model()?;
        let missing = description::operators(&model).into_iter().filter(|it| it.is_missing);
        let missing: Vec<_> = missing.map(|it| Shown(&it.name).to_string()).collect();
        let advice = match missing.iter().any(|it| it.contains("auto_functionalized")) {
            true => {
                "; a custom operator that writes its arguments needs an export without `run_decompositions`"
            }
            false => "",
        };
        ensure!(
            missing.is_empty(),
            Unsupported,
            "it needs operators that we lack: {}{advice}",
            missing.join(", ")
        );

        let (signature, mut lowering) = (Signature::new(&model)?, Lowering::new(self.device));
        let mut graph = lowering.graph(&model.graph_module.graph, false)?;
        let Inputs { given, stored, ties, mut fixed } = self.inputs(&archive, &model, &graph)?;
        ensure!(
            given.len() == signature.inputs.len(),
            Format,
            "its signature and its graph have other inputs"
        );
        write_back(&model, &mut graph)?;
        drop(model);

        let mut metas = lowering.metas;
        if self.rewrites {
            rewrites::simplify(&mut graph, &metas);
        }
        let aliases = Aliases::new(&graph, metas.len(), &ties);
        let places = |has: fn(&Aliases, Slot) -> bool| {
            (0..given.len()).filter(|&it| has(&aliases, given[it])).collect::<Vec<_>>()
        };
        let (strided_inputs, written_inputs) =
            (places(Aliases::needs_strides), places(Aliases::is_written));
        let is_replayable =
            self.rewrites && strided_inputs.is_empty() && places(Aliases::is_returned).is_empty();
        let (buffers, weights): (Vec<_>, Vec<_>) =
            stored.into_iter().partition(|it| aliases.is_written(it.0));
        fixed.extend(weights.into_iter().map(|(slot, tensor)| (slot, Datum::Tensor(tensor))));
        graph.inputs = given.iter().copied().chain(buffers.iter().map(|it| it.0)).collect();
        rewrites::substitute(
            &mut graph,
            fixed.into_iter().map(|(slot, datum)| (slot, Item::Known(datum))).collect(),
        );
        rewrites::settle_strides(&mut graph, &given, &aliases, &mut metas);
        if self.rewrites {
            rewrites::optimize(&mut graph, &mut metas, self.device)?;
            // The weights that were packed are free now, and no result will have their sizes.
            c10_core::CpuAllocator::empty_cache();
        }
        rewrites::settle_results(&mut graph, &mut metas);
        graph.plan_frees();
        let (buffers, constants) =
            (buffers.into_iter().map(|it| it.1).collect(), weights::storages_in(&graph));
        Ok(Program {
            path: path.to_owned(),
            archive,
            signature,
            graph,
            slots: metas.len(),
            buffers,
            constants,
            device: self.device,
            strided_inputs,
            written_inputs,
            is_replayable,
            #[cfg(feature = "cuda")]
            replay: Default::default(),
        })
    }

    fn inputs(&self, archive: &Archive, model: &Model, graph: &Graph) -> Result<Inputs> {
        let (specs, stored) = (&model.graph_module.signature.input_specs, archive.stored()?);
        ensure!(
            specs.len() == graph.inputs.len(),
            Format,
            "its signature and its graph have other inputs"
        );
        let (mut inputs, mut storages, mut owners) =
            (Inputs::default(), HashMap::new(), HashMap::new());
        for (spec, &slot) in specs.iter().zip(&graph.inputs) {
            match spec {
                InputSpec::UserInput { arg } if arg.name().is_some() => inputs.given.push(slot),
                InputSpec::UserInput { arg: value } | InputSpec::ConstantInput { value, .. } => {
                    inputs.fixed.push((slot, lowering::constant(value).unwrap_or_default()));
                }
                InputSpec::Buffer { name } => {
                    let Some(entry) = stored.get(name) else {
                        bail!(Format, "its weight `{}` is missing", Shown(name))
                    };
                    let tensor = archive.tensor(entry, &mut storages).map_err(|error| {
                        error.context(format_args!("the weight `{}`", Shown(name)))
                    })?;
                    inputs.ties.push([slot, *owners.entry(&entry.0).or_insert(slot)]);
                    inputs.stored.push((slot, tensor));
                }
                InputSpec::CustomObj(_) => bail!(
                    Unsupported,
                    "it takes an object or a token of effects, and we have neither"
                ),
            }
        }
        if !self.device.is_cpu() {
            let (slots, tensors): (Vec<_>, Vec<_>) = inputs.stored.into_iter().unzip();
            inputs.stored =
                slots.into_iter().zip(weights::copies(&tensors, Some(self.device))?).collect();
        }
        Ok(inputs)
    }
}

/// `device` with its index, so that a run does not depend on its thread's current device.
fn definite(device: Device) -> Result<Device> {
    if device.is_cuda() {
        Ok(Tensor::empty([0], aten_native::ScalarType::Byte, device)?.device())
    } else {
        Ok(device)
    }
}

/// A decomposed graph returns the new values of what it would have written. This makes it write
/// them.
fn write_back(model: &Model, graph: &mut Graph) -> Result<()> {
    let specs = &model.graph_module.signature;
    ensure!(
        specs.output_specs.len() == graph.outputs.len(),
        Format,
        "its signature and its graph have other outputs"
    );
    let named =
        specs.input_specs.iter().zip(&graph.inputs).filter_map(|(spec, &slot)| match spec {
            InputSpec::UserInput { arg } => Some(((true, arg.name()?), slot)),
            InputSpec::Buffer { name } => Some(((false, name.as_str()), slot)),
            _ => None,
        });
    let slots: HashMap<_, _> = named.collect();
    for (spec, item) in specs.output_specs.iter().zip(std::mem::take(&mut graph.outputs)) {
        let key = match spec {
            OutputSpec::BufferMutation { name } => (false, name.as_str()),
            OutputSpec::UserInputMutation { user_input_name } => (true, user_input_name.as_str()),
            OutputSpec::UserOutput(_) | OutputSpec::Token(_) => {
                graph.outputs.push(item);
                continue;
            }
        };
        let Some(&slot) = slots.get(&key) else {
            bail!(Format, "it writes `{}`, which it does not have", Shown(key.1))
        };
        graph.nodes.push(lowering::call(
            key.1,
            "aten::copy_",
            [Item::Slot(slot), item].map(Argument::Item).to_vec(),
            Vec::new(),
        ));
    }
    Ok(())
}
