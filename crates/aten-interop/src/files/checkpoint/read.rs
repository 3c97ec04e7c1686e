//! Lists the zip archives of `torch.save` and of TorchScript.

use std::sync::Arc;

use c10_core::{Result, Strided, bail};

use super::input::Input;
use super::storages::{Home, Storages};
use super::{pickle, script, tensors};
use crate::files::errors::Quoted;
use crate::files::limits;
use crate::files::read::archive::{Members, in_member};
use crate::files::read::catalog::{Catalog, Content, Extra, TensorInfo};
use crate::files::read::source::Source;
use crate::files::tree::heap::{Heap, Node, Ref};
use crate::files::tree::outline::{Leaf, Scope, name_leaves};

/// `root` is the folder that holds `data.pkl`, with its slash.
pub fn read_archive(source: &Arc<Source>, members: &Members, root: &str) -> Result<Catalog> {
    let member = |name: &str| {
        let name = format!("{root}{name}");
        members.get(&name).map(|extent| (extent.clone().without_blank_checksum(), name))
    };
    let order =
        member("byteorder").map(|(it, name)| it.read_all(64).map_err(|e| in_member(e, &name)));
    let big_endian = match order.transpose()?.as_deref() {
        None | Some(b"little") => false,
        Some(b"big") => true,
        Some(other) => {
            bail!(Format, "its byte order {} is unknown", Quoted(&String::from_utf8_lossy(other)))
        }
    };
    let Some((pickle, name)) = member("data.pkl") else { bail!(Format, "it has no `data.pkl`") };

    let mut heap = new_heap(source);
    let mut storages = Storages::new(source, Home::Archive { members, root }, big_endian);
    if !pickle.is_plain() {
        // All of it will be held, so the limit need not wait for the inflating.
        new_heap(source).hold(pickle.len())?;
    }
    let mut input = Input::new(&pickle);
    heap.root = pickle::run(&mut input, &mut heap, &mut storages)?;
    input.finish().map_err(|error| in_member(error, &name))?;
    script::read_classes(members, root, &mut heap)?;

    let mut catalog = catalog(heap, storages)?;
    if members.contains_key(&format!("{root}constants/0")) {
        let reason = "it is the tensors that TorchScript's code holds as constants";
        catalog.extras.push(Extra::lost("__constants__", reason));
    }
    Ok(catalog)
}

pub fn new_heap(source: &Source) -> Heap {
    Heap::new(source.stem(), limits::pickle_bytes(source.len()))
}

/// Names the tensors of a heap whose pickle has run.
pub fn catalog(mut heap: Heap, mut storages: Storages<'_>) -> Result<Catalog> {
    heap.for_each_reachable(|heap, index| {
        heap.nodes[index] = match &heap.nodes[index] {
            Node::Unread(unread) => {
                let unread = unread.clone();
                heap.hold(unread.extent.len())?;
                unread.spelling.node(unread.extent.read_all(u64::MAX)?)
            }
            Node::Storage(storage) => {
                let layout = Strided::contiguous(&[storage.len])?;
                tensors::node(Content::Dense(storages.view(
                    heap,
                    Ref::Node(index),
                    None,
                    layout,
                )?))
            }
            _ => return Ok(()),
        };
        Ok(())
    })?;
    let listed = name_leaves(&heap, Scope::Tensors)?.0.into_iter().filter_map(|named| {
        let Leaf::Tensor(value @ Ref::Node(index)) = named.leaf else { return None };
        Some(TensorInfo::new(named.name, heap.tensor(value)?.content.clone()).at_node(index))
    });
    let tensors: Vec<_> = listed.collect();

    let views = tensors.iter().flat_map(|tensor| tensor.content().views());
    let expanded = views.fold(0u64, |sum, view| sum.saturating_add(view.dense_bytes()));
    limits::check_expansion(expanded, storages.source().len())?;
    Ok(Catalog { blobs: storages.blobs, tensors, heap: Some(heap), ..Catalog::default() })
}
