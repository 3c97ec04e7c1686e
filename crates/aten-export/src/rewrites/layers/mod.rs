//! Packs the weights of products and convolutions, and has those finish what follows them.

mod convolution;

use std::collections::HashMap;
use std::sync::Arc;

use aten_native::prepared::{Activation, PackedConvolution, PackedMatrix};
use aten_native::{Device, Result, ScalarType, Tensor};

use super::{Metas, formula, readers};
use crate::graph::{Aliases, Argument, Datum, Graph, Item, Kernel, Node, Operation, Slot};

/// It takes an input, and perhaps an addend.
#[derive(Debug)]
enum Layer {
    Linear(PackedMatrix, Option<Tensor>, Option<Activation>),
    Convolution(PackedConvolution, Option<Activation>),
    /// Its table is a linear layer's weight, which so is in memory once.
    Embedding(PackedMatrix),
}

impl Kernel for Layer {
    fn name(&self) -> &'static str {
        match self {
            Self::Linear(..) => "packed linear",
            Self::Convolution(..) => "packed convolution",
            Self::Embedding(_) => "packed embedding",
        }
    }

    fn run(&self, operands: &[&Datum]) -> Result<Tensor> {
        let (x, addend) =
            (operands[0].tensor()?, operands.get(1).map(|it| it.tensor()).transpose()?);
        match self {
            Self::Linear(matrix, bias, activation) => {
                matrix.apply(x, bias.as_ref(), addend, *activation)
            }
            Self::Convolution(convolution, activation) => convolution.apply(x, addend, *activation),
            Self::Embedding(matrix) => matrix.columns(x),
        }
    }
}

/// Tells a view of stored memory from any other.
type Identity = (usize, i64, ScalarType, Vec<i64>, Vec<i64>);

fn identity(tensor: &Tensor) -> Option<Identity> {
    Some((
        tensor.storage().ok()?.id(),
        tensor.storage_offset().ok()?,
        tensor.dtype(),
        tensor.sizes().ok()?.to_vec(),
        tensor.strides().ok()?.to_vec(),
    ))
}

/// Floats that have memory of their own, so that a copy is no larger than the file.
fn weight(argument: &Argument) -> Option<&Tensor> {
    let tensor = argument.known()?.tensor().ok()?;
    let is_stored = tensor.numel().ok()? as usize
        <= tensor.storage().ok()?.nbytes() / tensor.dtype().item_size();
    (is_stored
        && matches!(tensor.dtype(), ScalarType::Float | ScalarType::BFloat16 | ScalarType::Half))
    .then_some(tensor)
}

/// `Some(None)` for one that is absent.
fn optional_weight(argument: &Argument) -> Option<Option<&Tensor>> {
    if let Datum::None = argument.known()? { Some(None) } else { weight(argument).map(Some) }
}

struct Packer<'a> {
    /// Those that a layer has taken over are gone.
    nodes: Vec<Option<Node>>,
    readers: Vec<Vec<usize>>,
    /// For each result of padding with zeros: what was padded, and by which amounts.
    paddings: HashMap<Slot, (Item, Vec<i64>)>,
    metas: &'a Metas,
    aliases: &'a Aliases,
    /// A GPU reads a product's weights as they are, and has no layers that finish other nodes.
    device: Device,
    matrices: HashMap<Identity, PackedMatrix>,
}

/// The nodes that one layer stands for, so far.
struct Run {
    nodes: Vec<usize>,
    operands: Vec<Item>,
    output: Slot,
}

pub(super) fn pack(
    graph: &mut Graph,
    metas: &Metas,
    aliases: &Aliases,
    device: Device,
) -> Result<()> {
    let readers = readers(graph, metas.len());
    let paddings =
        graph.nodes.iter().filter_map(|it| convolution::zero_padding(it, aliases)).collect();
    let nodes = std::mem::take(&mut graph.nodes).into_iter().map(Some).collect();
    let mut packer =
        Packer { nodes, readers, paddings, metas, aliases, device, matrices: HashMap::new() };
    for index in 0..packer.nodes.len() {
        // What cannot be packed stays as it is, and says what is wrong when it runs.
        let Some((layer, run)) = packer.linear(index).or_else(|| packer.convolution(index)) else {
            continue;
        };
        let name = packer.nodes[index].as_ref().map(|it| it.name.clone()).unwrap_or_default();
        run.nodes.iter().for_each(|&it| packer.nodes[it] = None);
        let arguments = run.operands.into_iter().map(Argument::Item).collect();
        packer.nodes[run.nodes[run.nodes.len() - 1]] =
            Some(Node::new(&name, Operation::Kernel(Arc::new(layer)), arguments, vec![run.output]));
    }
    for node in packer.nodes.iter_mut().flatten().filter(|it| it.operator() == "aten::embedding") {
        let table = weight(&node.arguments[0]).and_then(|it| identity(&it.t().ok()?));
        if let (Some(matrix), Some(ids)) =
            (table.and_then(|it| packer.matrices.get(&it)), node.arguments[1].item().cloned())
        {
            (node.operation, node.arguments) = (
                Operation::Kernel(Arc::new(Layer::Embedding(matrix.clone()))),
                vec![Argument::Item(ids)],
            );
        }
    }
    graph.nodes = packer.nodes.into_iter().flatten().collect();
    Ok(())
}

impl Packer<'_> {
    fn start(&self, index: usize, input: &Argument) -> Option<Run> {
        let &[output] = &self.nodes[index].as_ref()?.outputs[..] else { return None };
        Some(Run { nodes: vec![index], operands: vec![input.item()?.clone()], output })
    }

    /// The one node that reads the run's result, if the run can wait for it.
    fn next(&self, run: &Run) -> Option<(usize, &Node)> {
        let &[index] = &self.readers[run.output][..] else { return None };
        let node = self.nodes.get(index)?.as_ref().filter(|it| it.outputs.len() == 1)?;
        let mut slots = run.operands.iter().filter_map(Item::slot).chain(node.reads());
        let dtype = |slot: Slot| self.metas[slot].as_ref().map(|it| it.dtype);
        (!slots.any(|it| self.aliases.is_written(it))
            && dtype(run.output) == dtype(node.outputs[0]))
        .then_some((index, node))
    }

    /// Takes over the next node, if `take` makes something of it.
    fn absorb<'b, T>(
        &'b self,
        run: &mut Run,
        take: impl FnOnce(&'b Node, Slot) -> Option<T>,
    ) -> Option<T> {
        let (index, node) = self.next(run)?;
        let taken = take(node, run.output)?;
        run.nodes.push(index);
        run.output = node.outputs[0];
        Some(taken)
    }

    /// The other term, if `node` adds one to `slot`.
    fn term<'b>(&self, node: &'b Node, slot: Slot) -> Option<&'b Argument> {
        formula(node, self.metas).filter(|it| it.is_sum())?;
        node.arguments[..2].iter().find(|it| it.slot() != Some(slot))
    }

    fn finish(&self, run: &mut Run) -> Option<Activation> {
        self.device.is_cpu().then_some(())?;
        let sizes = |slot: Slot| self.metas[slot].as_ref().map(|it| &it.sizes);
        let addend = self.absorb(run, |node, slot| {
            self.term(node, slot)?.slot().filter(|&it| sizes(it) == sizes(slot))
        });
        run.operands.extend(addend.map(Item::Slot));
        self.absorb(run, |node, _| formula(node, self.metas)?.activation())
    }

    fn linear(&mut self, index: usize) -> Option<(Layer, Run)> {
        let node = self.nodes[index].as_ref().filter(|_| self.device.is_cpu())?;
        let is_one = |it: &Argument| it.real() == Some(1.0);
        let (input, matrix, bias) = match (node.operator(), &node.arguments[..]) {
            ("aten::linear", [input, matrix, bias]) => {
                (input, weight(matrix)?.t().ok()?, optional_weight(bias)?)
            }
            ("aten::addmm", [bias, input, matrix, beta, alpha])
                if is_one(beta) && is_one(alpha) =>
            {
                (input, weight(matrix)?.clone(), Some(weight(bias)?))
            }
            ("aten::mm" | "aten::matmul", [input, matrix]) => {
                (input, weight(matrix)?.clone(), None)
            }
            _ => return None,
        };
        let is_bias = |it: &&Tensor| {
            it.dtype() == matrix.dtype()
                && it.sizes().ok() == matrix.sizes().ok().and_then(|it| it.get(1..))
        };
        // A few columns would be mostly padding.
        (matrix.dim() == 2 && matrix.size(1).ok()? >= 8 && bias.iter().all(is_bias))
            .then_some(())?;
        let mut run = self.start(index, input)?;
        let bias = bias.or_else(|| {
            self.absorb(&mut run, |node, slot| weight(self.term(node, slot)?).filter(is_bias))
        });
        let (bias, activation) = (
            bias.map(|it| it.to_dtype(ScalarType::Float)).transpose().ok()?,
            self.finish(&mut run),
        );
        let key = identity(&matrix)?;
        if !self.matrices.contains_key(&key) {
            self.matrices.insert(key.clone(), PackedMatrix::new(&matrix).ok()?);
        }
        Some((Layer::Linear(self.matrices[&key].clone(), bias, activation), run))
    }
}
