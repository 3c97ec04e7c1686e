//! Packs the weights of products and convolutions, and has those finish what follows them.

use std::collections::HashMap;
use std::sync::Arc;

use aten_native::prepared::{Activation, PackedConvolution, PackedMatrix, named_padding};
use aten_native::{Device, Result, Scalar, ScalarType, Tensor};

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
    let paddings = graph.nodes.iter().filter_map(|it| zero_padding(it, aliases)).collect();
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

    fn convolution(&self, index: usize) -> Option<(Layer, Run)> {
        let node = self.nodes[index].as_ref()?;
        let is_forward =
            node.argument("transposed").is_none_or(|it| it.number() == Some(false.into()));
        (matches!(node.base_name(), "conv1d" | "conv2d" | "conv3d" | "convolution") && is_forward)
            .then_some(())?;
        let list = |name| {
            if let Argument::Ints(list) = node.argument(name)? { Some(&list[..]) } else { None }
        };
        let (stride, dilation) = (list("stride")?, list("dilation")?);
        let Scalar::Int(groups) = node.argument("groups")?.number()? else { return None };
        let (mut kernel, mut bias) = (
            weight(node.argument("weight")?)?.clone(),
            optional_weight(node.argument("bias")?)?.cloned(),
        );
        let (padding, amounts) = match node.argument("padding")? {
            Argument::Text(name) => {
                (&[0][..], named_padding(&kernel, name, stride, dilation).ok()?)
            }
            _ => (list("padding")?, Vec::new()),
        };
        let mut run = self.start(index, &node.arguments[0])?;
        let is_batched = self.metas[run.output].as_ref()?.sizes.len() as i64 == kernel.dim();
        // The plain operator has a product that needs no change of layout, and the caller's would
        // undo ours.
        if kernel.sizes().ok()?.iter().skip(2).all(|&it| it == 1)
            && self.aliases.is_returned(run.output)
        {
            return None;
        }
        if is_batched
            && let Some(folded) =
                self.absorb(&mut run, |node, slot| with_norm(node, slot, &kernel, bias.as_ref()))
        {
            (kernel, bias) = (folded.0, Some(folded.1));
        }
        let settings = [stride, padding, dilation];
        let mut convolution = PackedConvolution::new(&kernel, bias.as_ref(), settings, groups)
            .ok()?
            .with_padding(&amounts)?;
        if let Some((plain, amounts)) = run.operands[0].slot().and_then(|it| self.paddings.get(&it))
            && let Some(padded) = convolution.clone().with_padding(amounts)
        {
            (convolution, run.operands[0]) = (padded, plain.clone());
        }
        // A size that varies is taken as large in a plane, and as 1 in a batch.
        let sizes = &self.metas[run.output].as_ref()?.sizes;
        let plane = sizes.iter().rev().take(2).map(|it| it.unwrap_or(64));
        let positions = plane
            .chain(sizes.first().copied().flatten().filter(|_| is_batched))
            .fold(1, i64::saturating_mul);
        let convolution = convolution.for_positions(positions).ok()?;
        Some((Layer::Convolution(convolution, self.finish(&mut run)), run))
    }
}

/// The result, the input and the amounts of a node that pads with zeros, if neither is ever written.
fn zero_padding(node: &Node, aliases: &Aliases) -> Option<(Slot, (Item, Vec<i64>))> {
    let is_zero =
        |value: &Argument| value.real() == Some(0.0) || matches!(value.known(), Some(Datum::None));
    let (input, amounts) = match (node.operator(), &node.arguments[..]) {
        ("aten::pad", [input, Argument::Ints(amounts), Argument::Text(mode), value])
            if &**mode == "constant" && is_zero(value) =>
        {
            (input, amounts)
        }
        ("aten::constant_pad_nd", [input, Argument::Ints(amounts), value]) if is_zero(value) => {
            (input, amounts)
        }
        _ => return None,
    };
    let (input, &[output]) = (input.slot()?, &node.outputs[..]) else { return None };
    (!aliases.is_written(input) && !aliases.is_written(output))
        .then(|| (output, (Item::Slot(input), amounts.clone())))
}

/// The weight and the bias that also do what `node` does, if that is a batch norm of `slot` in
/// evaluation.
fn with_norm(
    node: &Node,
    slot: Slot,
    kernel: &Tensor,
    bias: Option<&Tensor>,
) -> Option<(Tensor, Tensor)> {
    let ("aten::batch_norm", [input, scale, shift, mean, variance, training, _, eps, _]) =
        (node.operator(), &node.arguments[..])
    else {
        return None;
    };
    let parts = [
        optional_weight(scale)?,
        optional_weight(shift)?,
        Some(weight(mean)?),
        Some(weight(variance)?),
        bias,
    ];
    let fits = |it: &&Tensor| {
        it.dtype() == ScalarType::Float
            && it.sizes().ok() == kernel.sizes().ok().and_then(|it| it.get(..1))
    };
    let is_plain = input.slot() == Some(slot)
        && training.number() == Some(false.into())
        && kernel.dtype() == ScalarType::Float;
    let (eps, [scale, shift, Some(mean), Some(variance), _]) =
        (eps.number().filter(|_| is_plain && parts.iter().flatten().all(fits))?, parts)
    else {
        return None;
    };
    let fold = || -> Result<_> {
        let factor = variance.add(eps)?.rsqrt()?;
        let factor = scale.map_or(Ok(factor.clone()), |it| factor.mul(it))?;
        let bias = bias.map_or_else(|| mean.neg(), |it| it.sub(mean))?.mul(&factor)?;
        Ok((
            kernel.transpose(0, -1)?.mul(factor)?.transpose(0, -1)?,
            shift.map_or(Ok(bias.clone()), |it| bias.add(it))?,
        ))
    };
    fold().ok()
}
