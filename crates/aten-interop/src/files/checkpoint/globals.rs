//! What a call in a pickle builds. A few well-known globals give tensors and plain values. Any
//! other call is not made, and stays an [`Object`](crate::files::tree::heap::Object) that describes
//! it.

use c10_core::{Complex64, Result, ScalarType};

use super::storages::Storages;
use super::{arrays, tensors};
use crate::files::tree::heap::{Heap, Kind, Node, Ref, Spelling, Unread};

/// The most arguments that a well-known global takes.
pub const MOST_ARGUMENTS: usize = 8;

pub fn named(module: &str, name: &str) -> Node {
    // Protocols before 3 spell these as Python 2 did.
    let module = match module {
        "__builtin__" => "builtins",
        "copy_reg" => "copyreg",
        other => other,
    };
    match ScalarType::ALL.iter().find(|dtype| module == "torch" && dtype.name() == name) {
        Some(&dtype) => Node::Dtype(dtype),
        None => Node::Global(format!("{module}.{name}").into()),
    }
}

/// What calling the global `callee` with the tuple `arguments` stands for.
pub fn call(
    callee: Ref,
    arguments: Ref,
    heap: &mut Heap,
    storages: &mut Storages<'_>,
) -> Result<Ref> {
    let name = heap.global(callee).filter(|name| name.len() < 100).unwrap_or_default().to_owned();
    if tensors::is_builder(&name) {
        return tensors::build(&name, arguments, heap, storages)
            .map_err(|error| error.context("its pickle describes a tensor wrongly"));
    }
    let known = match heap.short_sequence(arguments, MOST_ARGUMENTS).map(<[Ref]>::to_vec) {
        Ok(given) if name.starts_with("numpy.") => arrays::call(&name, &given, heap, storages)?,
        Ok(given) => plain(&name, &given, heap)?,
        Err(_) => None,
    };
    known.map_or_else(|| heap.add_object(callee, arguments), Ok)
}

/// Turns an object that has just been given its state into the tensor that it is, if it is one.
pub fn finish(object: Ref, heap: &mut Heap, storages: &mut Storages<'_>) -> Result<()> {
    let finished = match arrays::finish(object, heap, storages)? {
        None => tensors::finish(object, heap, storages)?,
        array => array,
    };
    if let (Some(finished), Some(node)) = (finished, heap.node_mut(object)) {
        *node = finished;
    }
    Ok(())
}

fn plain(name: &str, arguments: &[Ref], heap: &mut Heap) -> Result<Option<Ref>> {
    let text = |value| heap.text(value).filter(|text| text.len() < 100);
    let is_latin1 = |value| matches!(text(value), Some("latin1" | "latin-1"));
    let node = match (name, arguments) {
        ("collections.OrderedDict", _) => return dict(Kind::OrderedDict, arguments, heap),
        ("collections.Counter", _) => return dict(Kind::Counter, arguments, heap),
        ("builtins.dict", _) => return dict(Kind::Dict, arguments, heap),
        ("builtins.set" | "builtins.frozenset", _) => sequence(Kind::Set, arguments, heap)?,
        ("builtins.list", _) => sequence(Kind::List, arguments, heap)?,
        ("builtins.tuple", _) => sequence(Kind::Tuple, arguments, heap)?,
        ("torch.Size", _) => sequence(Kind::Size, arguments, heap)?,
        ("builtins.complex", &[Ref::Float(real), Ref::Float(imaginary)]) => {
            Some(Node::Complex(Complex64::new(real, imaginary)))
        }
        ("builtins.bytes", []) => Some(Spelling::Bytes.node(Vec::new())),
        ("builtins.bytearray", []) => Some(Spelling::ByteArray.node(Vec::new())),
        ("builtins.bytearray", &[bytes]) => respelled(bytes, Spelling::ByteArray, heap)?,
        ("builtins.bytearray", &[text, by]) if is_latin1(by) => {
            encoded(text, Spelling::ByteArray, heap)?
        }
        ("_codecs.encode", &[text, by]) if is_latin1(by) => encoded(text, Spelling::Bytes, heap)?,
        ("torch.device", &[name]) => text(name).map(|name| Node::Device(name.into())),
        ("torch.device", &[name, Ref::Int(index)]) => {
            text(name).map(|name| Node::Device(format!("{name}:{index}").into()))
        }
        ("torch.serialization._get_layout", &[name]) => {
            text(name).map(|it| Node::Layout(it.into()))
        }
        // TorchScript's containers carry their types.
        (_, &[container, ..]) if name.starts_with("torch.jit._pickle.") => {
            return Ok(Some(container));
        }
        ("copyreg.__newobj__", &[class, ref rest @ ..]) if heap.global(class).is_some() => {
            let arguments = heap.add_tuple(rest.to_vec())?;
            return heap.add_object(class, arguments).map(Some);
        }
        ("copyreg._reconstructor", &[class, _, base]) if heap.global(class).is_some() => {
            return reconstructed(class, base, heap).map(Some);
        }
        _ => tensors::called_parameter(name, arguments, heap),
    };
    node.map(|node| heap.add(node)).transpose()
}

/// An instance as protocols before 2 make one, from the value that it has as its built-in base.
fn reconstructed(class: Ref, base: Ref, heap: &mut Heap) -> Result<Ref> {
    let (mut arguments, mut items, mut pairs) = (Vec::new(), Vec::new(), Vec::new());
    match heap.node(base) {
        Some(Node::Dict(dict)) => pairs.clone_from(&dict.pairs),
        Some(Node::Sequence(Kind::Tuple, own)) => arguments.clone_from(own),
        Some(Node::Sequence(_, own)) => items.clone_from(own),
        _ => arguments.extend(Some(base).filter(|&base| base != Ref::None)),
    }
    heap.hold((arguments.len() + items.len() + pairs.len()) as u64)?;
    let arguments = heap.add_tuple(arguments)?;
    let object = heap.add_object(class, arguments)?;
    if let Some(Node::Object(object)) = heap.node_mut(object) {
        (object.items, object.pairs) = (items, pairs);
    }
    Ok(object)
}

fn dict(kind: Kind, arguments: &[Ref], heap: &mut Heap) -> Result<Option<Ref>> {
    let pair = |&pair| <[Ref; 2]>::try_from(heap.sequence(pair)?).ok();
    let (count, pairs) = match *arguments {
        [] => (0, Some(Vec::new())),
        // Python 2 gave an `OrderedDict` a list of pairs.
        [given] => match (heap.sequence(given), heap.pairs(given)) {
            (Some(list), _) => (list.len(), list.iter().map(pair).collect()),
            (_, pairs) => (pairs.map_or(0, <[_]>::len), pairs.map(<[_]>::to_vec)),
        },
        _ => (0, None),
    };
    heap.hold(2 * count as u64)?;
    pairs.map(|pairs: Vec<_>| heap.add_dict(kind, pairs.into_flattened())).transpose()
}

fn sequence(kind: Kind, arguments: &[Ref], heap: &mut Heap) -> Result<Option<Node>> {
    let items = match *arguments {
        [] => Some(Vec::new()),
        [given] => heap.sequence(given).map(<[_]>::to_vec),
        _ => None,
    };
    heap.hold(items.as_ref().map_or(0, Vec::len) as u64)?;
    Ok(items.map(|items| Node::Sequence(kind, items)))
}

fn respelled(bytes: Ref, spelling: Spelling, heap: &mut Heap) -> Result<Option<Node>> {
    let bytes = match heap.node(bytes) {
        Some(Node::Unread(unread)) => {
            return Ok(Some(Node::Unread(Box::new(Unread { spelling, ..(**unread).clone() }))));
        }
        Some(Node::Bytes(bytes)) => bytes.to_vec(),
        _ => return Ok(None),
    };
    heap.hold(bytes.len() as u64)?;
    Ok(Some(spelling.node(bytes)))
}

/// Bytes as protocols before 3 spell them: text with a character for each.
fn encoded(text: Ref, spelling: Spelling, heap: &mut Heap) -> Result<Option<Node>> {
    let (len, bytes) = match heap.node(text) {
        Some(Node::Unread(unread)) if unread.spelling == Spelling::Text => {
            let extent = unread.latin1_len.map(|len| unread.extent.clone().latin1_of(len));
            let unread = extent.map(|extent| Unread { extent, spelling, latin1_len: None });
            return Ok(unread.map(|unread| Node::Unread(Box::new(unread))));
        }
        Some(Node::Text(text)) => (text.len(), text.chars().map(|it| it.try_into().ok()).collect()),
        _ => (0, None),
    };
    heap.hold(len as u64)?;
    Ok(bytes.map(|bytes| spelling.node(bytes)))
}
