//! Changes to a graph at load, which keep its results.

mod strides;

pub(crate) use strides::settle_strides;

use crate::graph::*;
pub(crate) fn optimize(_: &mut Graph, _: &mut Vec<Option<Meta>>, _: aten_native::Device) -> c10_core::Result<()> { Ok(()) }
/// Puts an item in the place of each of these slots.
pub(crate) fn substitute(graph: &mut Graph, items: std::collections::HashMap<Slot, Item>) {
    let used = graph.nodes.iter_mut().flat_map(|node| &mut node.arguments).flat_map(Argument::items_mut);
    for item in used.chain(&mut graph.outputs) {
        if let Some(new) = item.slot().and_then(|slot| items.get(&slot)) {
            *item = new.clone();
        }
    }
}
