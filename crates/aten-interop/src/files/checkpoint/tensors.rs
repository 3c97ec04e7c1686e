//! The ways in which PyTorch has pickled a tensor.

use c10_core::{MAX_RANK, Result, Strided, bail, ensure};

use super::globals::MOST_ARGUMENTS;
use super::storages::Storages;
use crate::files::errors::Quoted;
use crate::files::read::catalog::{Content, View};
use crate::files::read::nested::{Jagged, Nested};
use crate::files::tree::heap::{Heap, Node, Ref, Tensor};

const PARAMETER: &str = "torch.nn.parameter.Parameter";

#[derive(Clone, Copy, PartialEq)]
enum Builder {
    /// In its storage's dtype.
    Dense,
    /// Of a dtype that has no storage class.
    DenseWithDtype,
    /// From a tensor or an array on the CPU, perhaps of another dtype.
    FromOtherDevice,
    Nested,
    Jagged,
    Parameter,
    /// Calls another builder, and gives the result a class and attributes.
    Subclass,
    /// What no tensor of ours can be, and why.
    Refused(&'static str),
}

fn builder(name: &str) -> Option<Builder> {
    let (module, name) = name.rsplit_once("._rebuild_")?;
    Some(match (module, name) {
        ("torch._utils", "tensor" | "tensor_v2") => Builder::Dense,
        ("torch._utils", "tensor_v3") => Builder::DenseWithDtype,
        (
            "torch._utils",
            "device_tensor_from_cpu_tensor"
            | "device_tensor_from_numpy"
            | "xla_tensor"
            | "mlc_tensor",
        ) => Builder::FromOtherDevice,
        ("torch._utils", "nested_tensor") => Builder::Nested,
        ("torch.nested._internal.nested_tensor", "njt") => Builder::Jagged,
        ("torch._utils", "parameter" | "parameter_with_state") => Builder::Parameter,
        ("torch._tensor" | "torch.tensor", "from_type" | "from_type_v2") => Builder::Subclass,
        ("torch._utils", "sparse_tensor" | "sparse_csr_tensor") => {
            Builder::Refused("it is a sparse tensor; in Python, save its `to_dense()`")
        }
        ("torch._utils", "qtensor") => {
            Builder::Refused("it is a quantized tensor; in Python, save its `dequantize()`")
        }
        ("torch._utils", "meta_tensor_no_storage") => {
            Builder::Refused("it is a meta tensor, which has no data")
        }
        _ => return None,
    })
}

pub fn is_builder(name: &str) -> bool {
    builder(name).is_some()
}

pub fn node(content: Content) -> Node {
    Node::Tensor(Box::new(Tensor { content, class: Ref::None, state: Ref::None }))
}

/// What the builder of this name makes of the tuple `arguments`.
pub fn build(
    name: &str,
    arguments: Ref,
    heap: &mut Heap,
    storages: &mut Storages<'_>,
) -> Result<Ref> {
    let given = heap.short_sequence(arguments, MOST_ARGUMENTS)?.to_vec();
    let content = match (builder(name), &given[..]) {
        (Some(Builder::Refused(reason)), _) => Content::refused(reason),
        (Some(Builder::Dense | Builder::DenseWithDtype), &[storage, ..])
            if heap.object(storage).is_some() =>
        {
            Content::refused("its storage is of a class that is not known here")
        }
        (Some(Builder::Dense), &[storage, offset, sizes, strides, ref rest @ ..]) => {
            let view = storages.view(heap, storage, None, layout(heap, offset, sizes, strides)?)?;
            Content::Dense(with_flags(view, heap, rest.first(), rest.get(2))?)
        }
        (
            Some(Builder::DenseWithDtype),
            &[storage, offset, sizes, strides, ref learns, _, dtype, ref rest @ ..],
        ) => match heap.node(dtype) {
            Some(&Node::Dtype(dtype)) => {
                let layout = layout(heap, offset, sizes, strides)?;
                let view = storages.view(heap, storage, Some(dtype), layout)?;
                Content::Dense(with_flags(view, heap, Some(learns), rest.first())?)
            }
            _ => {
                let dtype = Quoted(heap.global(dtype).unwrap_or_default());
                Content::refused(&format!("no tensor here has its dtype, {dtype}"))
            }
        },
        (Some(Builder::FromOtherDevice), &[data, dtype, _, learns]) => {
            let (mut view, Some(&Node::Dtype(dtype))) = (dense(heap, data)?, heap.node(dtype))
            else {
                bail!(Format, "its dtype is none");
            };
            view.cast_to = Some(dtype).filter(|&dtype| dtype != view.dtype);
            Content::Dense(with_flags(view, heap, Some(&learns), None)?)
        }
        (Some(Builder::Nested), &[buffer, sizes, strides, offsets]) => {
            Content::Nested(Box::new(Nested {
                buffer: dense(heap, buffer)?,
                sizes: dense(heap, sizes)?,
                strides: dense(heap, strides)?,
                offsets: dense(heap, offsets)?,
            }))
        }
        (Some(Builder::Jagged), &[options]) => Content::Jagged(Box::new(jagged(heap, options)?)),
        (Some(Builder::Parameter), &[data, learns, _, ref state @ ..]) => {
            let state = state.first().copied().unwrap_or_default();
            return parameter(heap, data, learns, state).map_or(Ok(data), |node| heap.add(node));
        }
        (Some(Builder::Subclass), &[inner, class, arguments, state])
            if heap.global(class).is_some() =>
        {
            return subclass((inner, arguments), (class, state), heap, storages);
        }
        _ => bail!(Format, "{} is called with arguments that it does not take", Quoted(name)),
    };
    content.check_components()?;
    heap.add(node(content))
}

fn subclass(
    (inner, arguments): (Ref, Ref),
    (class, state): (Ref, Ref),
    heap: &mut Heap,
    storages: &mut Storages<'_>,
) -> Result<Ref> {
    let inner =
        heap.global(inner).filter(|name| builder(name).is_some_and(|it| it != Builder::Subclass));
    let built = match inner.map(str::to_owned) {
        Some(inner) => build(&inner, arguments, heap, storages)?,
        None => Ref::None,
    };
    let Some(mut tensor) = heap.tensor(built).cloned() else {
        // A wrapper has no data of its own. Its state holds the tensors that do.
        let wrapper = heap.add_object(class, Ref::None)?;
        if let Some(Node::Object(wrapper)) = heap.node_mut(wrapper) {
            wrapper.state = state;
        }
        return Ok(wrapper);
    };
    if !matches!(heap.global(class), Some("torch.Tensor" | PARAMETER)) {
        tensor.class = class;
    }
    // The attributes of a jagged tensor only repeat what it was built from.
    if !matches!(tensor.content, Content::Jagged(_)) {
        tensor.state = state;
    }
    heap.add(Node::Tensor(Box::new(tensor)))
}

fn parameter(heap: &Heap, data: Ref, learns: Ref, state: Ref) -> Option<Node> {
    let mut tensor = Tensor { state, ..heap.tensor(data)?.clone() };
    if let Content::Dense(view) = &mut tensor.content {
        (view.is_parameter, view.requires_grad) = (true, learns == Ref::Bool(true));
    }
    Some(Node::Tensor(Box::new(tensor)))
}

/// The tensor that `object` is, if its class is one that PyTorch before 0.4.1 pickled as any other.
pub fn finish(object: Ref, heap: &Heap, storages: &mut Storages<'_>) -> Result<Option<Node>> {
    let Some(object) = heap.object(object) else { return Ok(None) };
    let class = heap.global(object.class).unwrap_or_default();
    Ok(match *heap.sequence(object.state).unwrap_or_default() {
        [data, _, _, learns, _] if class == PARAMETER => parameter(heap, data, learns, Ref::None),
        [data, _, _, _, _] if class == "torch.autograd.variable.Variable" => {
            heap.tensor(data).map(|tensor| Node::Tensor(Box::new(tensor.clone())))
        }
        [storage, offset, sizes, strides]
            if class.starts_with("torch.")
                && class.ends_with("Tensor")
                && matches!(heap.node(storage), Some(Node::Storage(_))) =>
        {
            let layout = layout(heap, offset, sizes, strides)?;
            Some(node(Content::Dense(storages.view(heap, storage, None, layout)?)))
        }
        _ => None,
    })
}

/// The parameter that calling its class gives, as PyTorch 0.4.0 pickled one.
pub fn called_parameter(name: &str, arguments: &[Ref], heap: &Heap) -> Option<Node> {
    let (&data, learns) = (arguments.first().filter(|_| name == PARAMETER)?, arguments.get(1));
    parameter(heap, data, learns.copied().unwrap_or(Ref::Bool(true)), Ref::None)
}

fn integer(value: Ref) -> Result<i64> {
    match value {
        Ref::Int(integer) => Ok(integer),
        _ => bail!(Format, "a size, stride or offset is no 64-bit integer"),
    }
}

pub fn integers(heap: &Heap, tuple: Ref) -> Result<Vec<i64>> {
    heap.short_sequence(tuple, MAX_RANK)?.iter().copied().map(integer).collect()
}

fn layout(heap: &Heap, offset: Ref, sizes: Ref, strides: Ref) -> Result<Strided> {
    Strided::new(&integers(heap, sizes)?, &integers(heap, strides)?, integer(offset)?)
}

/// The entries of a dict of a few options.
fn options(heap: &Heap, dict: Ref) -> Result<&[[Ref; 2]]> {
    match heap.pairs(dict) {
        Some(pairs) if pairs.len() <= 16 => Ok(pairs),
        _ if dict == Ref::None => Ok(&[]),
        _ => bail!(Format, "expected a small dict of options"),
    }
}

fn with_flags(
    mut view: View,
    heap: &Heap,
    learns: Option<&Ref>,
    bits: Option<&Ref>,
) -> Result<View> {
    view.requires_grad = learns == Some(&Ref::Bool(true));
    for &[key, _] in options(heap, bits.copied().unwrap_or_default())? {
        // PyTorch sets a bit whenever its key is present.
        match heap.text(key).unwrap_or_default() {
            "conj" => view.conjugate = true,
            "neg" => view.negative = true,
            other => bail!(Format, "the bit {} is unknown", Quoted(other)),
        }
    }
    Ok(view)
}

fn dense(heap: &Heap, value: Ref) -> Result<View> {
    match heap.tensor(value).map(|tensor| &tensor.content) {
        Some(Content::Dense(view)) => Ok(view.clone()),
        _ => bail!(Format, "a part of it is no dense tensor"),
    }
}

fn jagged(heap: &Heap, dict: Ref) -> Result<Jagged> {
    let options = options(heap, dict)?;
    let option = |name| heap.lookup(options, name).filter(|&value| value != Ref::None);
    let values = dense(heap, option("values").unwrap_or_default())?;
    let ragged = option("_ragged_idx").map_or(Ok(1), integer)?;
    let rank = values.layout.rank();
    ensure!((1..=rank as i64).contains(&ragged), Format, "rank {rank} has no ragged dim {ragged}");
    Ok(Jagged {
        values,
        offsets: dense(heap, option("offsets").unwrap_or_default())?,
        lengths: option("lengths").map(|lengths| dense(heap, lengths)).transpose()?,
        dim: ragged as usize - 1,
    })
}
