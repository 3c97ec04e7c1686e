//! A checkpoint's values, as users read them.

use std::fmt;

use c10_core::{Complex64, ScalarType};

use super::heap::{self, Heap, Node, Ref};
use super::members::Members;
use crate::files::{TensorFile, TensorInfo};

/// A Python value in a checkpoint. [`TensorFile::value`] gives one.
///
/// Containers are borrowed from the file and may hold themselves, so a walk over all of them needs
/// a bound. NumPy's scalars are numbers, and its arrays are tensors.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Value<'a> {
    /// `None`.
    None,
    /// A truth value.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// An integer beyond 64 bits, in decimal.
    BigInt(&'a str),
    /// A real number.
    Float(f64),
    /// A complex number.
    Complex(Complex64),
    /// A string.
    Text(&'a str),
    /// Bytes, a byte array, or a string that is not UTF-8.
    Bytes(&'a [u8]),
    /// A `torch.dtype`.
    Dtype(ScalarType),
    /// A `torch.device`, such as `cuda:0`.
    Device(&'a str),
    /// The dotted name of a class, a function or a constant, such as `torch.strided`.
    Global(&'a str),
    /// A list, a tuple or a set.
    Sequence(Sequence<'a>),
    /// A dict.
    Dict(Dict<'a>),
    /// An instance of any other class.
    Object(Object<'a>),
    /// A tensor, under its first name. One that a module's `state_dict()` lacks has none.
    Tensor(Option<&'a TensorInfo>),
}

/// What a [`Ref`] is read against.
#[derive(Clone, Copy)]
struct Context<'a> {
    file: &'a TensorFile,
    heap: &'a Heap,
}

impl<'a> Context<'a> {
    fn value(self, value: Ref) -> Value<'a> {
        let index = match value {
            Ref::None => return Value::None,
            Ref::Bool(truth) => return Value::Bool(truth),
            Ref::Int(number) => return Value::Int(number),
            Ref::Float(number) => return Value::Float(number),
            Ref::Node(index) => index,
        };
        match &self.heap.nodes[index] {
            Node::BigInt(digits) => Value::BigInt(digits),
            Node::Complex(number) => Value::Complex(*number),
            Node::Text(text) => Value::Text(text),
            Node::Bytes(bytes) | Node::ByteArray(bytes) => Value::Bytes(bytes),
            Node::Dtype(dtype) => Value::Dtype(*dtype),
            Node::Device(name) => Value::Device(name),
            Node::Global(name) | Node::Layout(name) => Value::Global(name),
            Node::Sequence(_, items) => Value::Sequence(Sequence(self, items)),
            Node::Dict(dict) => Value::Dict(Dict(self, dict.pairs.as_chunks().0)),
            Node::Object(object) => Value::Object(Object(self, object)),
            // Reading leaves none of the last two where the root leads.
            Node::Tensor(_) | Node::Storage(_) | Node::Unread(_) => {
                Value::Tensor(self.file.info_of_node(index))
            }
        }
    }
}

impl<'a> Value<'a> {
    /// The value that is called `name`, as tensors are, or with no name the outermost one.
    pub(crate) fn find(file: &'a TensorFile, heap: &'a Heap, name: &str) -> Option<Self> {
        let (mut value, mut rest) = (heap.root, Some(name).filter(|name| !name.is_empty()));
        while let Some(name) = rest {
            let members = Members::of(heap, value)?.list;
            // A key may have dots of its own, so the longest that fits is taken.
            let fitting = members.iter().filter_map(|member| {
                match name.strip_prefix(&*member.key.text(heap))? {
                    "" => Some((member.value, None)),
                    after => Some((member.value, Some(after.strip_prefix('.')?))),
                }
            });
            (value, rest) = fitting.min_by_key(|(_, rest)| rest.map(str::len))?;
        }
        Some(Context { file, heap }.value(value))
    }

    /// The integer, if this is one.
    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Int(number) = *self { Some(number) } else { None }
    }

    /// The number, if this is a real number or an integer.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Float(number) => Some(number),
            Self::Int(number) => Some(number as f64),
            _ => None,
        }
    }

    /// The string, if this is one.
    pub fn as_str(&self) -> Option<&'a str> {
        if let Self::Text(text) = *self { Some(text) } else { None }
    }
}

/// The items of a list, a tuple or a set.
#[derive(Clone, Copy)]
pub struct Sequence<'a>(Context<'a>, &'a [Ref]);

impl<'a> Sequence<'a> {
    /// The items, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Value<'a>> + use<'a> {
        let context = self.0;
        self.1.iter().map(move |&item| context.value(item))
    }
}

/// The entries of a dict.
#[derive(Clone, Copy)]
pub struct Dict<'a>(Context<'a>, &'a [[Ref; 2]]);

impl<'a> Dict<'a> {
    /// The keys and their values, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Value<'a>, Value<'a>)> + use<'a> {
        let context = self.0;
        self.1.iter().map(move |&[key, value]| (context.value(key), context.value(value)))
    }

    /// The value under a key that is a string.
    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        Some(self.0.value(self.0.heap.lookup(self.1, key)?))
    }
}

/// An instance of a class, as data. The class was not imported, and nothing was called.
#[derive(Clone, Copy)]
pub struct Object<'a>(Context<'a>, &'a heap::Object);

impl<'a> Object<'a> {
    /// The dotted name of its class, or of the function that would have made it.
    pub fn class(&self) -> &'a str {
        self.0.heap.global(self.1.class).unwrap_or_default()
    }

    /// What that would have been called with.
    pub fn arguments(&self) -> Sequence<'a> {
        Sequence(self.0, self.0.heap.sequence(self.1.arguments).unwrap_or_default())
    }

    /// Its state, which for most classes is a dict of its attributes.
    pub fn state(&self) -> Value<'a> {
        self.0.value(self.1.state)
    }

    /// Its items, if its class is a kind of list.
    pub fn items(&self) -> Sequence<'a> {
        Sequence(self.0, &self.1.items)
    }

    /// Its entries, if its class is a kind of dict.
    pub fn entries(&self) -> Dict<'a> {
        Dict(self.0, self.1.pairs.as_chunks().0)
    }
}

// These show no members, which could lead back to them.
impl fmt::Debug for Sequence<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} items", self.1.len())
    }
}

impl fmt::Debug for Dict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} entries", self.1.len())
    }
}

impl fmt::Debug for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.class().fmt(f)
    }
}
