//! A graph was traced with PyTorch's strides, and our operators and the caller may give others.

use aten_native::registry;

use crate::graph::{Aliases, Argument, Graph, Item, Meta, Node, Operation, Slot};

/// Where strides matter, a new tensor gets those that were recorded. Elsewhere a `view` may copy.
/// Of the inputs, only `given` may have other strides.
pub(crate) fn settle_strides(
    graph: &mut Graph,
    given: &[Slot],
    aliases: &Aliases,
    metas: &mut Vec<Option<Meta>>,
) {
    let conform = |slot: &mut Slot, name: &str, metas: &mut Vec<Option<Meta>>| {
        let meta =
            metas[*slot].clone().filter(|it| aliases.needs_strides(*slot) && it.sizes.len() > 1)?;
        let operation = Operation::Conform(meta.order.clone()?);
        metas.push(Some(meta));
        let settled = std::mem::replace(slot, metas.len() - 1);
        Some(Node::new(name, operation, vec![Argument::Item(Item::Slot(*slot))], vec![settled]))
    };
    // A copy of an input that is written would hide the write from the caller.
    let inputs = graph
        .inputs
        .iter_mut()
        .filter(|it| given.binary_search(it).is_ok() && !aliases.is_written(**it));
    let mut nodes: Vec<_> = inputs.filter_map(|slot| conform(slot, "an input", metas)).collect();
    for mut node in std::mem::take(&mut graph.nodes) {
        node.subgraphs_mut().iter_mut().for_each(|it| settle_strides(it, &[], aliases, metas));
        if node.operator() == "aten::view" && !node.outputs.iter().any(|&it| aliases.is_written(it))
        {
            node.operation =
                registry::find("aten::reshape").map_or(node.operation, Operation::Overload);
        }
        let is_new = node.viewed().next().is_none();
        let outputs = node.outputs.iter_mut().filter(|_| is_new);
        let after: Vec<_> = outputs.filter_map(|slot| conform(slot, &node.name, metas)).collect();
        nodes.push(node);
        nodes.extend(after);
    }
    graph.nodes = nodes;
}

/// Gives each result the order of dimensions that it has in PyTorch.
pub(crate) fn settle_results(graph: &mut Graph, metas: &mut Vec<Option<Meta>>) {
    for item in &mut graph.outputs {
        let meta = item.slot().and_then(|it| metas[it].clone()).filter(|it| it.sizes.len() > 1);
        let Some(order) = meta.as_ref().and_then(|it| it.order.clone()) else { continue };
        metas.push(meta);
        let operand = Argument::Item(std::mem::replace(item, Item::Slot(metas.len() - 1)));
        graph.nodes.push(Node::new(
            "a result",
            Operation::Conform(order),
            vec![operand],
            vec![metas.len() - 1],
        ));
    }
}
