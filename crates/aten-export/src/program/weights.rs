//! The tensors that a program owns.

use std::collections::{HashMap, HashSet};

use aten_native::{Device, ScalarType, Storage, Tensor};
use c10_core::Result;

use crate::graph::{Datum, Graph, Item};

/// The same view of another storage.
fn moved_to(tensor: &Tensor, storage: Storage) -> Result<Tensor> {
    Tensor::from_storage(
        storage,
        tensor.dtype(),
        tensor.storage_offset()?,
        tensor.sizes()?,
        Some(tensor.strides()?),
    )
}

fn bytes_of(tensor: &Tensor) -> Result<Tensor> {
    let storage = tensor.storage()?;
    Tensor::from_storage(storage.clone(), ScalarType::Byte, 0, [storage.nbytes() as i64], None)
}

/// Copies that share storages as `tensors` do, on `device` or else where they are.
pub(super) fn copies(tensors: &[Tensor], device: Option<Device>) -> Result<Vec<Tensor>> {
    let mut storages = HashMap::<_, Storage>::new();
    let copy = |tensor: &Tensor| {
        let id = tensor.storage()?.id();
        if let std::collections::hash_map::Entry::Vacant(e) = storages.entry(id) {
            let bytes = bytes_of(tensor)?;
            let copy = device.map_or_else(|| bytes.deep_clone(), |it| bytes.to_device(it));
            e.insert(copy?.storage()?.clone());
        }
        moved_to(tensor, storages[&id].clone())
    };
    tensors.iter().map(copy).collect()
}

/// The ids of the storages that a graph holds, and so shares with every run.
pub(super) fn storages_in(graph: &Graph) -> HashSet<usize> {
    let items = graph.nodes.iter().flat_map(|node| node.items()).chain(&graph.outputs);
    let own = items.filter_map(|item| {
        if let Item::Known(Datum::Tensor(it)) = item { it.storage().ok() } else { None }
    });
    own.map(Storage::id).collect()
}
