//! Writes a pickle of protocol 2, with only what PyTorch's safe mode allows.
//!
//! Every global is spelled out in this file. None that an input named is ever written.

use std::collections::{HashMap, HashSet};

use c10_core::{Result, ScalarType, bail, ensure};
use num_bigint::BigInt;

use super::containers::{Container, Containers, Slot};
use crate::files::checkpoint::opcodes::*;
use crate::files::checkpoint::storages::CLASSES;
use crate::files::limits;
use crate::files::read::catalog::View;
use crate::files::tree::heap::{Heap, Kind, Node, Ref};
use crate::files::tree::members::Key;
use crate::files::tree::places::Entry;
use crate::files::write::record::{Bundle, Described};

/// A tensor, its bundle, and the key of that bundle's first storage.
type Located<'a> = (&'a Described, &'a Bundle<'a>, usize);

pub struct Pickler<'a> {
    heap: &'a Heap,
    tensors: HashMap<usize, Located<'a>>,
    /// The keys of storages that tensors of several dtypes view.
    untyped: HashSet<usize>,
    bytes: Vec<u8>,
    steps: usize,
    /// Where the memo has each global, and each value of the heap, that has been written.
    globals: HashMap<String, u32>,
    nodes: HashMap<usize, u32>,
}

impl<'a> Pickler<'a> {
    pub fn new(heap: &'a Heap, bundles: &'a [Bundle<'a>]) -> Self {
        let (mut tensors, mut untyped, mut key) = (HashMap::new(), HashSet::new(), 0);
        for bundle in bundles {
            tensors.extend(bundle.tensors.iter().map(|it| (it.number, (it, bundle, key))));
            if bundle.tensors.windows(2).any(|it| it[0].views[0].dtype != it[1].views[0].dtype) {
                untyped.insert(key);
            }
            key += bundle.records.len();
        }
        let (globals, nodes) = Default::default();
        Self { heap, tensors, untyped, bytes: vec![PROTO, 2], steps: 1, globals, nodes }
    }

    pub fn finish(mut self, containers: &Containers<'_>) -> Result<Vec<u8>> {
        match containers.is_bare {
            true => self.slot(&containers.all[0].slots[0], containers)?,
            false => self.container(&containers.all[0], containers)?,
        }
        self.op(STOP, &[]);
        let (steps, bytes) = (limits::PICKLE_STEPS, limits::pickle_bytes(u64::MAX) / 2);
        ensure!(
            self.steps <= steps && self.bytes.len() as u64 <= bytes,
            Format,
            "its pickle would be above the limit of {steps} instructions or {bytes} bytes"
        );
        Ok(self.bytes)
    }

    fn op(&mut self, code: u8, operand: &[u8]) {
        self.steps += 1;
        self.bytes.push(code);
        self.bytes.extend_from_slice(operand);
    }

    fn memoize(&mut self) -> u32 {
        let key = (self.globals.len() + self.nodes.len()) as u32;
        self.op(LONG_BINPUT, &key.to_le_bytes());
        key
    }

    fn global(&mut self, module: &'static str, name: &str) {
        let spelled = format!("{module}\n{name}\n");
        if let Some(key) = self.globals.get(&spelled) {
            return self.op(LONG_BINGET, &key.to_le_bytes());
        }
        self.op(GLOBAL, spelled.as_bytes());
        let key = self.memoize();
        self.globals.insert(spelled, key);
    }

    fn tuple(&mut self, items: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.op(MARK, &[]);
        items(self)?;
        self.op(TUPLE, &[]);
        Ok(())
    }

    fn call(
        &mut self,
        (module, name): (&'static str, &'static str),
        arguments: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.global(module, name);
        self.tuple(arguments)?;
        self.op(REDUCE, &[]);
        Ok(())
    }

    /// A container of `kind`. `members` writes its items, or its keys and values in turn.
    fn filled(
        &mut self,
        kind: Kind,
        members: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let ending = match kind {
            Kind::Tuple => return self.tuple(members),
            Kind::Set => {
                return self.call(("builtins", "set"), |it| it.filled(Kind::List, members));
            }
            Kind::Size => return self.call(("torch", "Size"), |it| it.tuple(members)),
            Kind::Counter => {
                return self.call(("collections", "Counter"), |it| it.filled(Kind::Dict, members));
            }
            Kind::OrderedDict => {
                self.call(("collections", "OrderedDict"), |_| Ok(())).map(|()| SETITEMS)?
            }
            Kind::Dict | Kind::Attributes => {
                self.op(EMPTY_DICT, &[]);
                SETITEMS
            }
            Kind::List => {
                self.op(EMPTY_LIST, &[]);
                APPENDS
            }
        };
        self.op(MARK, &[]);
        members(self)?;
        self.op(ending, &[]);
        Ok(())
    }

    fn container(&mut self, container: &Container<'_>, all: &Containers<'_>) -> Result<()> {
        let index =
            |slot: &Slot<'_>| if let Key::Index(index) = *slot.key { Some(index) } else { None };
        let indices: Option<Vec<_>> = container.slots.iter().map(index).collect();
        if let Some(indices) = indices.filter(|it| container.kind.is_sequence() && it.is_sorted()) {
            let kind = if container.kind == Kind::Tuple { Kind::Tuple } else { Kind::List };
            return self.filled(kind, &mut |pickler| {
                let mut next = 0;
                for (slot, &index) in container.slots.iter().zip(&indices) {
                    // What was left out leaves a `None`, so that the others keep their names.
                    (next..index).for_each(|_| pickler.op(NONE, &[]));
                    pickler.slot(slot, all)?;
                    next = index + 1;
                }
                Ok(())
            });
        }
        let is_attribute = |slot: &&Slot<'_>| matches!(slot.key, Key::Attribute(_));
        let (attributes, entries): (Vec<_>, Vec<_>) =
            container.slots.iter().partition(is_attribute);
        let pairs = |pickler: &mut Self, kind, slots: &[&Slot<'_>]| {
            pickler.filled(kind, &mut |pickler| {
                slots.iter().try_for_each(|slot| {
                    pickler.key(slot.key).and_then(|()| pickler.slot(slot, all))
                })
            })
        };
        // Of the dicts, only an `OrderedDict` takes attributes.
        if !attributes.is_empty() && container.kind != Kind::Attributes {
            pairs(self, Kind::OrderedDict, &entries)?;
            pairs(self, Kind::Dict, &attributes)?;
            self.op(BUILD, &[]);
            return Ok(());
        }
        let kind = if container.kind.is_sequence() { Kind::Dict } else { container.kind };
        pairs(self, kind, &[entries, attributes].concat())
    }

    fn key(&mut self, key: &Key) -> Result<()> {
        match key {
            Key::Plain(key) | Key::Attribute(key) => self.plain(*key),
            Key::Index(index) => self.plain(Ref::Int(*index as i64)),
            Key::Text(text) => self.text(text),
        }
    }

    fn slot(&mut self, slot: &Slot<'_>, all: &Containers<'_>) -> Result<()> {
        let inner = slot.container.map(|inner| &all.all[inner]);
        let attributes = inner.filter(|inner| !inner.slots.is_empty());
        match (slot.value, inner) {
            (Some(&Entry::Tensor(number)), _) => {
                self.tensor(self.tensors[&number], attributes.map(|it| (it, all)))
            }
            (Some(_), _) if attributes.is_some() => {
                bail!(InvalidArgument, "it would hold a value and a container under one name")
            }
            (Some(&Entry::Plain(value)), _) => self.plain(value),
            (Some(Entry::Text(text)), _) => self.text(text),
            (_, Some(inner)) => self.container(inner, all),
            (Some(Entry::Nothing) | None, None) => self.plain(Ref::None),
        }
    }

    fn text(&mut self, text: &str) -> Result<()> {
        let Ok(len) = u32::try_from(text.len()) else {
            bail!(Format, "a string is too long for a pickle")
        };
        self.op(BINUNICODE, &len.to_le_bytes());
        self.bytes.extend_from_slice(text.as_bytes());
        Ok(())
    }

    fn integer(&mut self, number: &BigInt) {
        let bytes = number.to_signed_bytes_le();
        self.op(LONG1, &[&[bytes.len() as u8][..], &bytes].concat());
    }

    fn plain(&mut self, value: Ref) -> Result<()> {
        match value {
            Ref::None => self.op(NONE, &[]),
            Ref::Bool(truth) => self.op(if truth { NEWTRUE } else { NEWFALSE }, &[]),
            Ref::Int(small @ 0..=255) => self.op(BININT1, &[small as u8]),
            Ref::Int(number) => match i32::try_from(number) {
                Ok(number) => self.op(BININT, &number.to_le_bytes()),
                Err(_) => self.integer(&number.into()),
            },
            Ref::Float(number) => self.op(BINFLOAT, &number.to_be_bytes()),
            Ref::Node(index) => match self.nodes.get(&index) {
                Some(key) => self.op(LONG_BINGET, &key.to_le_bytes()),
                None => {
                    self.node(&self.heap.nodes[index])?;
                    let key = self.memoize();
                    self.nodes.insert(index, key);
                }
            },
        }
        Ok(())
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        let each = |values: &[Ref], pickler: &mut Self| {
            values.iter().try_for_each(|&it| pickler.plain(it))
        };
        let bytes = |bytes: &[u8], pickler: &mut Self| {
            let text: String = bytes.iter().map(|&byte| char::from(byte)).collect();
            pickler
                .call(("_codecs", "encode"), |it| it.text(&text).and_then(|()| it.text("latin1")))
        };
        match node {
            Node::BigInt(digits) => {
                self.integer(&digits.parse().unwrap_or_default());
                Ok(())
            }
            Node::Complex(number) => self.call(("builtins", "complex"), |it| {
                each(&[number.re, number.im].map(Ref::Float), it)
            }),
            Node::Text(text) => self.text(text),
            Node::Bytes(content) => bytes(content, self),
            Node::ByteArray(content) => {
                self.call(("builtins", "bytearray"), |it| bytes(content, it))
            }
            Node::Dtype(dtype) => {
                self.global("torch", dtype.name());
                Ok(())
            }
            Node::Device(name) => self.call(("torch", "device"), |it| it.text(name)),
            Node::Layout(name) => {
                self.call(("torch.serialization", "_get_layout"), |it| it.text(name))
            }
            Node::Sequence(kind, items) => self.filled(*kind, &mut |it| each(items, it)),
            Node::Dict(dict) => self.filled(dict.kind, &mut |it| each(&dict.pairs, it)),
            Node::Unread(_)
            | Node::Global(_)
            | Node::Object(_)
            | Node::Storage(_)
            | Node::Tensor(_) => {
                bail!(InvalidArgument, "only tensors and plain values are written")
            }
        }
    }

    fn tensor(
        &mut self,
        (tensor, bundle, first_key): Located<'_>,
        attributes: Option<(&Container<'_>, &Containers<'_>)>,
    ) -> Result<()> {
        let is_untyped = self.untyped.contains(&first_key);
        let stored = |view| Stored::new(view, bundle, first_key, is_untyped);
        let first = stored(&tensor.views[0]);
        let is_nested = tensor.views.len() > 1;
        let builder = if is_nested { "_rebuild_nested_tensor" } else { first.builder() };
        let arguments = |pickler: &mut Self| match is_nested {
            true => tensor.views.iter().map(stored).try_for_each(|part| {
                pickler.call((UTILS, part.builder()), |it| it.dense_arguments(&part))
            }),
            false => pickler.dense_arguments(&first),
        };
        let state = |pickler: &mut Self| {
            attributes.iter().try_for_each(|(it, all)| pickler.container(it, all))
        };
        match (first.view.is_parameter, attributes) {
            (false, None) => self.call((UTILS, builder), arguments),
            (false, Some(_)) => self.call(("torch._tensor", "_rebuild_from_type_v2"), |pickler| {
                pickler.global(UTILS, builder);
                pickler.global("torch", "Tensor");
                pickler.tuple(arguments)?;
                state(pickler)
            }),
            (true, _) => {
                let name =
                    attributes.map_or("_rebuild_parameter", |_| "_rebuild_parameter_with_state");
                self.call((UTILS, name), |pickler| {
                    pickler.call((UTILS, builder), arguments)?;
                    pickler.plain(Ref::Bool(first.view.requires_grad))?;
                    pickler.no_hooks()?;
                    state(pickler)
                })
            }
        }
    }

    fn no_hooks(&mut self) -> Result<()> {
        self.call(("collections", "OrderedDict"), |_| Ok(()))
    }

    fn dense_arguments(&mut self, &Stored { view, key, bytes, class }: &Stored<'_>) -> Result<()> {
        self.tuple(|pickler| {
            pickler.text("storage")?;
            match class {
                Some(class) => pickler.global("torch", &format!("{class}Storage")),
                None => pickler.global("torch.storage", "UntypedStorage"),
            }
            pickler.text(&key.to_string())?;
            pickler.text("cpu")?;
            let unit = class.map_or(ScalarType::Byte, |_| view.dtype).item_size() as u64;
            pickler.plain(Ref::Int((bytes / unit) as i64))
        })?;
        self.op(BINPERSID, &[]);
        self.plain(Ref::Int(view.layout.offset()))?;
        for numbers in [view.layout.sizes(), view.layout.strides()] {
            self.tuple(|it| numbers.iter().try_for_each(|&number| it.plain(Ref::Int(number))))?;
        }
        self.plain(Ref::Bool(view.requires_grad && !view.is_parameter))?;
        self.no_hooks()?;
        if class.is_none() {
            self.global("torch", view.dtype.name());
        }
        if view.conjugate || view.negative {
            self.filled(Kind::Dict, &mut |pickler| {
                let bits = [("conj", view.conjugate), ("neg", view.negative)];
                let mut set = bits.into_iter().filter(|&(_, is_set)| is_set);
                set.try_for_each(|(bit, _)| {
                    pickler.text(bit).and_then(|()| pickler.plain(Ref::Bool(true)))
                })
            })?;
        }
        Ok(())
    }
}

const UTILS: &str = "torch._utils";

/// A dense tensor, and the storage that it views.
struct Stored<'a> {
    view: &'a View,
    key: usize,
    bytes: u64,
    /// The storage's class, unless it is untyped.
    class: Option<&'static str>,
}

impl<'a> Stored<'a> {
    fn new(view: &'a View, bundle: &Bundle<'_>, first_key: usize, is_untyped: bool) -> Self {
        let class = CLASSES.iter().find(|(_, dtype)| *dtype == view.dtype && !is_untyped);
        let (key, bytes) = (first_key + view.blob, bundle.records[view.blob].bytes());
        Self { view, key, bytes, class: class.map(|&(class, _)| class) }
    }

    fn builder(&self) -> &'static str {
        self.class.map_or("_rebuild_tensor_v3", |_| "_rebuild_tensor_v2")
    }
}
