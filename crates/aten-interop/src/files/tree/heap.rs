//! What a pickle builds. Values live in one arena, so that a cycle or a deep chain costs nothing to
//! drop.

use std::collections::{HashMap, HashSet};

use c10_core::{Complex64, Result, ScalarType, bail, ensure};

use crate::files::read::catalog::Content;
use crate::files::read::extent::Extent;

/// A small value, or the place of another in the heap.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Ref {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Node(usize),
}

pub enum Node {
    /// An integer beyond 64 bits, in decimal.
    BigInt(Box<str>),
    Complex(Complex64),
    Text(Box<str>),
    Bytes(Box<[u8]>),
    ByteArray(Box<[u8]>),
    /// Long text or bytes, which stay in the file in case they prove to be an array's data.
    Unread(Box<Unread>),
    Dtype(ScalarType),
    Device(Box<str>),
    Layout(Box<str>),
    /// The dotted name of a class or function.
    Global(Box<str>),
    Sequence(Kind, Vec<Ref>),
    Dict(Box<Dict>),
    Object(Box<Object>),
    Storage(Box<Storage>),
    Tensor(Box<Tensor>),
}

/// A kind of container that PyTorch's safe mode loads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    List,
    Tuple,
    Set,
    Size,
    Dict,
    OrderedDict,
    Counter,
    /// Those of a tensor.
    Attributes,
}

impl Kind {
    pub fn is_sequence(self) -> bool {
        matches!(self, Self::List | Self::Tuple | Self::Set | Self::Size)
    }
}

#[derive(Clone)]
pub struct Unread {
    pub extent: Extent,
    pub spelling: Spelling,
    /// How many bytes the text stands for, if each of its characters is one.
    pub latin1_len: Option<u64>,
}

/// What a run of bytes in a pickle stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    /// Python 2's strings count as text too. Text that is not UTF-8 is kept as bytes.
    Text,
    Bytes,
    ByteArray,
}

impl Spelling {
    pub fn node(self, bytes: Vec<u8>) -> Node {
        match self {
            Self::Text => String::from_utf8(bytes)
                .map_or_else(|it| Node::Bytes(it.into_bytes().into()), |it| Node::Text(it.into())),
            Self::Bytes => Node::Bytes(bytes.into()),
            Self::ByteArray => Node::ByteArray(bytes.into()),
        }
    }
}

pub struct Dict {
    pub kind: Kind,
    /// Keys and values, alternating.
    pub pairs: Vec<Ref>,
    /// Its attributes, such as a state dict's `_metadata`.
    pub state: Ref,
}

/// A call that was not made, and what was then to be done with its result.
#[derive(Default)]
pub struct Object {
    pub class: Ref,
    pub arguments: Ref,
    pub state: Ref,
    /// What was appended to it, as to a list.
    pub items: Vec<Ref>,
    /// What was set in it, as in a dict.
    pub pairs: Vec<Ref>,
}

/// `len` elements of a blob, from `offset` on.
#[derive(Clone, Copy)]
pub struct Storage {
    pub blob: usize,
    pub dtype: ScalarType,
    pub offset: i64,
    pub len: i64,
}

#[derive(Clone)]
pub struct Tensor {
    pub content: Content,
    /// Its subclass, if it had one.
    pub class: Ref,
    /// Its attributes.
    pub state: Ref,
}

pub struct Heap {
    pub nodes: Vec<Node>,
    pub root: Ref,
    /// The name of a root that is no container.
    pub stem: String,
    /// For each class of TorchScript module, its parameters and buffers.
    pub script_classes: HashMap<String, HashSet<String>>,
    held_bytes: u64,
    limit: u64,
}

impl Heap {
    /// It may hold `limit` bytes of a pickle, and of copies made from those.
    pub fn new(stem: String, limit: u64) -> Self {
        let script_classes = HashMap::new();
        Self { nodes: Vec::new(), root: Ref::None, stem, script_classes, held_bytes: 0, limit }
    }

    /// Counts bytes toward the limit, before they are read or copied.
    pub fn hold(&mut self, bytes: u64) -> Result<()> {
        let limit = self.limit;
        self.held_bytes = self.held_bytes.saturating_add(bytes);
        ensure!(self.held_bytes <= limit, Format, "its pickle is above the limit of {limit} bytes");
        Ok(())
    }

    pub fn add(&mut self, node: Node) -> Result<Ref> {
        c10_core::list::push(&mut self.nodes, node)?;
        Ok(Ref::Node(self.nodes.len() - 1))
    }

    pub fn add_tuple(&mut self, items: Vec<Ref>) -> Result<Ref> {
        self.add(Node::Sequence(Kind::Tuple, items))
    }

    pub fn add_dict(&mut self, kind: Kind, pairs: Vec<Ref>) -> Result<Ref> {
        self.add(Node::Dict(Box::new(Dict { kind, pairs, state: Ref::None })))
    }

    pub fn add_object(&mut self, class: Ref, arguments: Ref) -> Result<Ref> {
        self.add(Node::Object(Box::new(Object { class, arguments, ..Object::default() })))
    }

    /// An object of a class that the pickle does not name.
    pub fn add_opaque(&mut self, class: &str, arguments: Vec<Ref>) -> Result<Ref> {
        let (class, arguments) =
            (self.add(Node::Global(class.into()))?, self.add_tuple(arguments)?);
        self.add_object(class, arguments)
    }

    pub fn node(&self, value: Ref) -> Option<&Node> {
        if let Ref::Node(index) = value { Some(&self.nodes[index]) } else { None }
    }

    pub fn node_mut(&mut self, value: Ref) -> Option<&mut Node> {
        if let Ref::Node(index) = value { Some(&mut self.nodes[index]) } else { None }
    }

    pub fn text(&self, value: Ref) -> Option<&str> {
        if let Node::Text(text) = self.node(value)? { Some(text) } else { None }
    }

    pub fn global(&self, value: Ref) -> Option<&str> {
        if let Node::Global(name) = self.node(value)? { Some(name) } else { None }
    }

    pub fn sequence(&self, value: Ref) -> Option<&[Ref]> {
        if let Node::Sequence(_, items) = self.node(value)? { Some(items) } else { None }
    }

    /// The entries of a dict, or of an object that was filled as one.
    pub fn pairs(&self, value: Ref) -> Option<&[[Ref; 2]]> {
        match self.node(value)? {
            Node::Dict(dict) => Some(dict.pairs.as_chunks().0),
            Node::Object(object) if !object.pairs.is_empty() => Some(object.pairs.as_chunks().0),
            _ => None,
        }
    }

    pub fn object(&self, value: Ref) -> Option<&Object> {
        if let Node::Object(object) = self.node(value)? { Some(object) } else { None }
    }

    pub fn tensor(&self, value: Ref) -> Option<&Tensor> {
        if let Node::Tensor(tensor) = self.node(value)? { Some(tensor) } else { None }
    }

    /// The items of a sequence of at most `limit`. The limit keeps each instruction quick.
    pub fn short_sequence(&self, value: Ref, limit: usize) -> Result<&[Ref]> {
        match self.sequence(value) {
            Some(items) if items.len() <= limit => Ok(items),
            _ => bail!(Format, "expected a tuple of at most {limit} items"),
        }
    }

    /// The value under a key that is text.
    pub fn lookup(&self, pairs: &[[Ref; 2]], key: &str) -> Option<Ref> {
        pairs.iter().find(|[found, _]| self.text(*found) == Some(key)).map(|[_, value]| *value)
    }

    /// Visits each node that the root leads to, once. `visit` may change it.
    pub fn for_each_reachable(
        &mut self,
        mut visit: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        let (mut seen, mut pending) = (vec![false; self.nodes.len()], vec![self.root]);
        while let Some(value) = pending.pop() {
            let Ref::Node(index) = value else { continue };
            if std::mem::replace(&mut seen[index], true) {
                continue;
            }
            visit(self, index)?;
            let held: [&[Ref]; 3] = match &self.nodes[index] {
                Node::Sequence(_, items) => [items, &[], &[]],
                Node::Dict(dict) => [&dict.pairs, &[dict.state], &[]],
                Node::Object(it) => [&it.items, &it.pairs, &[it.arguments, it.state]],
                Node::Tensor(tensor) => [&[tensor.state], &[], &[]],
                _ => continue,
            };
            pending.extend(held.into_iter().flatten().filter(|it| matches!(it, Ref::Node(_))));
        }
        Ok(())
    }
}
