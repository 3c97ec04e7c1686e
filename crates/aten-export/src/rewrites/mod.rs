//! Changes to a graph at load, which keep its results.

mod chains;
mod folding;
mod layers;
mod patterns;
mod pruning;
mod strides;

use std::collections::HashMap;

use aten_native::dispatch::Value;
use aten_native::prepared::Formula;
use aten_native::{Device, Result, Tensor};
pub(crate) use pruning::simplify;
pub(crate) use strides::{settle_results, settle_strides};

use crate::graph::{Aliases, Argument, Datum, Graph, Item, Meta, Node, Operation, Slot};

/// What was recorded of each slot.
pub(crate) type Metas = Vec<Option<Meta>>;

/// For a graph whose weights are in it.
pub(crate) fn optimize(graph: &mut Graph, metas: &mut Metas, device: Device) -> Result<()> {
    pruning::drop_copies(graph, &Aliases::new(graph, metas.len(), &[]));
    for round in patterns::ROUNDS {
        patterns::find(graph, metas, round, device);
        pruning::drop_unused(graph, metas.len());
    }
    let aliases = Aliases::new(graph, metas.len(), &[]);
    folding::fold(graph, metas, &aliases);
    pruning::drop_unused(graph, metas.len());
    if device.is_cpu() || device.is_cuda() {
        layers::pack(graph, metas, &aliases, device)?;
        pruning::drop_unused(graph, metas.len());
        chains::fuse(graph, metas, &aliases);
    }
    Ok(())
}

fn replace<'a>(items: impl IntoIterator<Item = &'a mut Item>, replacements: &HashMap<Slot, Item>) {
    for item in items {
        if let Some(new) = item.slot().and_then(|slot| replacements.get(&slot)) {
            *item = new.clone();
        }
    }
}

/// Visits the nodes in order. One for which `results` gives items is dropped, and those stand for
/// its outputs.
fn sweep(
    graph: &mut Graph,
    mut replacements: HashMap<Slot, Item>,
    mut results: impl FnMut(&mut Node) -> Option<Vec<Item>>,
) {
    graph.nodes.retain_mut(|node| {
        replace(node.arguments.iter_mut().flat_map(Argument::items_mut), &replacements);
        results(node)
            .map(|items| replacements.extend(node.outputs.iter().copied().zip(items)))
            .is_none()
    });
    replace(&mut graph.outputs, &replacements);
}

/// Puts an item in the place of each of these slots.
pub(crate) fn substitute(graph: &mut Graph, replacements: HashMap<Slot, Item>) {
    sweep(graph, replacements, |_| None);
}

/// For each slot, the nodes that read it, once for each time. The caller counts as one after the
/// last.
fn readers(graph: &Graph, slots: usize) -> Vec<Vec<usize>> {
    let mut readers = vec![Vec::new(); slots];
    graph
        .nodes
        .iter()
        .enumerate()
        .for_each(|(index, node)| node.reads().for_each(|slot| readers[slot].push(index)));
    graph
        .outputs
        .iter()
        .filter_map(Item::slot)
        .for_each(|slot| readers[slot].push(graph.nodes.len()));
    readers
}

/// What a node does, if it is one pointwise function of tensors and of numbers that are known.
fn formula(node: &Node, metas: &Metas) -> Option<Formula> {
    let (Operation::Overload(overload), &[output]) = (&node.operation, &node.outputs[..]) else {
        return None;
    };
    let stand_in = |argument: &Argument| {
        let (dtype, has_dimensions) = match argument {
            Argument::Item(Item::Slot(slot)) => {
                metas[*slot].as_ref().map(|it| (it.dtype, !it.sizes.is_empty()))?
            }
            Argument::Item(Item::Known(Datum::Tensor(tensor))) => {
                (tensor.dtype(), tensor.dim() > 0)
            }
            Argument::Item(_) | Argument::Text(_) => return Some(None),
            _ => return None,
        };
        Tensor::empty(&[1][..usize::from(has_dimensions)], dtype, Device::META).ok().map(Some)
    };
    let tensors = node.arguments.iter().map(stand_in).collect::<Option<Vec<_>>>()?;
    let values =
        node.arguments.iter().zip(&tensors).map(|(argument, tensor)| match (tensor, argument) {
            (Some(tensor), _) => Value::Tensor(tensor.as_impl()),
            (None, Argument::Text(text)) => Value::Text(text),
            (None, _) => argument.number().map_or(Value::None, Value::Scalar),
        });
    Formula::of(overload, &values.collect::<Vec<_>>())
        .filter(|it| metas[output].as_ref().is_some_and(|meta| meta.dtype == it.dtype()))
}
