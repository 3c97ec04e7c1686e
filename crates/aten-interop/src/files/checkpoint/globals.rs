//! The short list of globals that a checkpoint may name, and what calling each one builds.

use c10_core::{MAX_RANK, Result, ScalarType, Strided, bail, ensure};

use super::storages::Storages;
use super::value::{Heap, Value};
use crate::files::errors::Quoted;
use crate::files::read::catalog::{Content, View};
use crate::files::read::nested::{Jagged, Nested};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Global {
    /// Builds a tensor in its storage's dtype.
    Tensor,
    /// Builds a tensor of a dtype that has no storage class.
    TensorWithDtype,
    Nested,
    Jagged,
    /// Gives the tensor that is its first argument.
    Parameter,
    /// Calls another builder and sets Python attributes on the result.
    WithAttributes,
    /// A class that `WithAttributes` may name.
    TensorClass,
    Dict,
    Sequence,
    /// Builds something that holds no tensor.
    Inert,
    StorageClass(ScalarType),
    Dtype(ScalarType),
}

const STORAGE_CLASSES: [(&str, ScalarType); 13] = [
    ("BoolStorage", ScalarType::Bool),
    ("ByteStorage", ScalarType::Byte),
    ("CharStorage", ScalarType::Char),
    ("ShortStorage", ScalarType::Short),
    ("IntStorage", ScalarType::Int),
    ("LongStorage", ScalarType::Long),
    ("HalfStorage", ScalarType::Half),
    ("BFloat16Storage", ScalarType::BFloat16),
    ("FloatStorage", ScalarType::Float),
    ("DoubleStorage", ScalarType::Double),
    ("ComplexFloatStorage", ScalarType::ComplexFloat),
    ("ComplexDoubleStorage", ScalarType::ComplexDouble),
    ("UntypedStorage", ScalarType::Byte),
];

impl Global {
    /// Looks a global up, or refuses it by name.
    pub fn named(module: &[u8], name: &[u8]) -> Result<Self> {
        let (module, name) = (String::from_utf8_lossy(module), String::from_utf8_lossy(name));
        if let Some(global) = Self::find(&module, &name) {
            return Ok(global);
        }
        let remedy = match &*name {
            "_rebuild_sparse_tensor" => "call `to_dense()` on sparse tensors before saving",
            "_rebuild_qtensor" => "call `dequantize()` on quantized tensors before saving",
            "_rebuild_meta_tensor_no_storage" => "meta tensors have no data to load",
            _ => "nothing in a file is executed, so save only tensors, such as a `state_dict()`",
        };
        let global = format!("{module}.{name}");
        bail!(Format, "it names the global {}, which is not allowed; {remedy}", Quoted(&global))
    }

    fn find(module: &str, name: &str) -> Option<Self> {
        Some(match (module, name) {
            ("torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2") => Self::Tensor,
            ("torch._utils", "_rebuild_tensor_v3") => Self::TensorWithDtype,
            ("torch._utils", "_rebuild_nested_tensor") => Self::Nested,
            ("torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state") => {
                Self::Parameter
            }
            ("torch._tensor", "_rebuild_from_type_v2") => Self::WithAttributes,
            ("torch.nested._internal.nested_tensor", "_rebuild_njt") => Self::Jagged,
            ("torch.nested._internal.nested_tensor", "NestedTensor")
            | ("torch.nn.parameter", "Parameter")
            | ("torch", "Tensor") => Self::TensorClass,
            ("collections", "OrderedDict" | "Counter") => Self::Dict,
            // Protocol 2 spells `builtins` as Python 2 did.
            ("builtins" | "__builtin__", "set") => Self::Sequence,
            ("builtins" | "__builtin__", "bytes" | "bytearray" | "complex")
            | ("_codecs", "encode")
            | ("torch", "Size" | "device")
            // A jagged tensor carries one of these among its attributes.
            | ("torch._dynamo.decorators", "_DimRange") => Self::Inert,
            ("torch" | "torch.storage", _) => {
                match STORAGE_CLASSES.iter().find(|(class, _)| *class == name) {
                    Some(&(_, dtype)) => Self::StorageClass(dtype),
                    None => Self::Dtype(*ScalarType::ALL.iter().find(|it| it.name() == name)?),
                }
            }
            _ => return None,
        })
    }

    /// What Python would get by calling this with the tuple `arguments`.
    pub fn apply(
        self,
        arguments: Value,
        heap: &mut Heap<'_>,
        storages: &mut Storages<'_>,
    ) -> Result<Value> {
        self.build(arguments, heap, storages)
            .map_err(|error| error.context("its pickle describes a tensor or container wrongly"))
    }

    fn build(
        self,
        arguments: Value,
        heap: &mut Heap<'_>,
        storages: &mut Storages<'_>,
    ) -> Result<Value> {
        let content = match (self, heap.short_sequence(arguments, 8)?) {
            (Self::Inert, _) => return Ok(Value::Inert),
            (Self::Dict, []) => return Ok(heap.new_dict(Vec::new())),
            (Self::Sequence, []) => return Ok(heap.new_sequence(Vec::new())),
            (Self::Dict, &[same @ Value::Dict(_)])
            | (Self::Sequence, &[same @ Value::Sequence(_)])
            | (Self::Parameter, &[same @ Value::Tensor(_), _, _, ..]) => return Ok(same),
            (
                Self::WithAttributes,
                &[Value::Global(builder), Value::Global(Self::TensorClass), arguments, _],
            ) if builder != Self::WithAttributes => {
                return builder.build(arguments, heap, storages);
            }
            (
                Self::Tensor,
                &[Value::Storage(blob, dtype), offset, sizes, strides, ref rest @ ..],
            ) => {
                let layout = layout(heap, offset, sizes, strides)?;
                let view = storages.view(blob, dtype, layout)?;
                Content::Dense(with_bits(view, heap, rest.get(2))?)
            }
            (
                Self::TensorWithDtype,
                &[
                    Value::Storage(blob, _),
                    offset,
                    sizes,
                    strides,
                    _,
                    _,
                    Value::Global(Self::Dtype(dtype)),
                    ref rest @ ..,
                ],
            ) => {
                let layout = layout(heap, offset, sizes, strides)?;
                let view = storages.view(blob, dtype, layout)?;
                Content::Dense(with_bits(view, heap, rest.first())?)
            }
            (Self::Nested, &[buffer, sizes, strides, offsets]) => {
                Content::Nested(Box::new(Nested {
                    buffer: dense(heap, buffer)?,
                    sizes: dense(heap, sizes)?,
                    strides: dense(heap, strides)?,
                    offsets: dense(heap, offsets)?,
                }))
            }
            (Self::Jagged, &[options]) => Content::Jagged(Box::new(jagged(heap, options)?)),
            _ => bail!(Format, "a global is called with arguments that it does not take"),
        };
        content.check_components()?;
        Ok(heap.new_tensor(content))
    }
}

fn integer(value: Value) -> Result<i64> {
    match value {
        Value::Int(integer) => Ok(integer),
        _ => bail!(Format, "a size, stride or offset is no 64-bit integer"),
    }
}

fn layout(heap: &Heap<'_>, offset: Value, sizes: Value, strides: Value) -> Result<Strided> {
    let integers = |tuple| -> Result<Vec<i64>> {
        heap.short_sequence(tuple, MAX_RANK)?.iter().copied().map(integer).collect()
    };
    Strided::new(&integers(sizes)?, &integers(strides)?, integer(offset)?)
}

fn with_bits(mut view: View, heap: &Heap<'_>, metadata: Option<&Value>) -> Result<View> {
    for (key, value) in heap.options(metadata.copied().unwrap_or(Value::None))? {
        // PyTorch sets a bit whenever its key is present.
        match (key, value) {
            (b"conj", Value::Bool(_)) => view.conjugate = true,
            (b"neg", Value::Bool(_)) => view.negative = true,
            _ => bail!(Format, "the bit {} is unknown", Quoted(&String::from_utf8_lossy(key))),
        }
    }
    Ok(view)
}

fn dense(heap: &Heap<'_>, value: Value) -> Result<View> {
    if let Value::Tensor(index) = value
        && let Content::Dense(view) = &heap.tensors[index]
    {
        return Ok(view.clone());
    }
    bail!(Format, "a part of a nested tensor is no dense tensor")
}

fn jagged(heap: &Heap<'_>, options: Value) -> Result<Jagged> {
    let options = heap.options(options)?;
    let option = |name: &str| {
        let found = options.iter().find(|(key, _)| *key == name.as_bytes());
        found.map(|&(_, value)| value).filter(|&value| value != Value::None)
    };
    let values = dense(heap, option("values").unwrap_or(Value::None))?;
    let ragged = option("_ragged_idx").map_or(Ok(1), integer)?;
    let rank = values.layout.rank();
    ensure!((1..=rank as i64).contains(&ragged), Format, "rank {rank} has no ragged dim {ragged}");
    Ok(Jagged {
        values,
        offsets: dense(heap, option("offsets").unwrap_or(Value::None))?,
        lengths: option("lengths").map(|lengths| dense(heap, lengths)).transpose()?,
        dim: ragged as usize - 1,
    })
}
