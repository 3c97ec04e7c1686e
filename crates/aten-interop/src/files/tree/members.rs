//! What one container, object or module holds, and under which keys.

use std::borrow::Cow;
use std::collections::HashSet;

use super::heap::{Heap, Kind, Node, Object, Ref};
use super::spelling::{is_key, key_text};

/// Where a value sits in what holds it.
#[derive(Clone, Debug)]
pub enum Key {
    /// A key of the file's own.
    Plain(Ref),
    Index(usize),
    Text(Box<str>),
    /// An attribute of a dict, as opposed to an entry.
    Attribute(Ref),
}

impl Key {
    /// Its part of a name.
    pub fn text<'a>(&'a self, heap: &'a Heap) -> Cow<'a, str> {
        match self {
            Self::Plain(key) | Self::Attribute(key) => key_text(heap, *key),
            Self::Index(index) => index.to_string().into(),
            Self::Text(text) => Cow::Borrowed(text),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Member,
    /// Its members join the `state_dict()` of the module that holds it.
    Submodule,
    /// A module's tensor that its `state_dict()` lacks.
    Unlisted,
}

pub struct Member {
    pub key: Key,
    pub value: Ref,
    pub role: Role,
}

/// A value, seen as a plain container.
pub struct Members {
    pub kind: Kind,
    /// What stands under the container's own name: a tensor, or the one value that an object wraps.
    pub own: Option<Ref>,
    /// Its class, if no plain container has that.
    pub class: Option<Ref>,
    pub is_module: bool,
    pub list: Vec<Member>,
    /// How many entries were looked at to find these.
    pub work: usize,
}

impl Members {
    /// Nothing if `value` holds no other.
    pub fn of(heap: &Heap, value: Ref) -> Option<Self> {
        let (own, class, list) = (None, None, Vec::new());
        let mut members = Self { kind: Kind::Dict, own, class, is_module: false, list, work: 0 };
        match heap.node(value)? {
            Node::Sequence(kind, items) => {
                members.kind = *kind;
                members.add_items(items);
            }
            Node::Dict(dict) => {
                members.kind = dict.kind;
                members.add_pairs(heap, dict.pairs.as_chunks().0);
                members.add_state(heap, dict.state, Key::Attribute);
            }
            Node::Tensor(tensor) if (tensor.class, tensor.state) != (Ref::None, Ref::None) => {
                (members.kind, members.own) = (Kind::Attributes, Some(value));
                members.class = Some(tensor.class).filter(|&class| class != Ref::None);
                members.add_state(heap, tensor.state, Key::Plain);
            }
            Node::Object(object) => {
                members.class = Some(object.class);
                members.is_module = members.add_module(heap, object).is_some();
                if !members.is_module {
                    members.add_object(heap, object);
                }
            }
            _ => return None,
        }
        members.work += members.list.len();
        Some(members)
    }

    fn add(&mut self, key: Key, value: Ref) {
        self.list.push(Member { key, value, role: Role::Member });
    }

    fn add_items(&mut self, items: &[Ref]) {
        items.iter().enumerate().for_each(|(index, &item)| self.add(Key::Index(index), item));
    }

    fn add_pairs(&mut self, heap: &Heap, pairs: &[[Ref; 2]]) {
        for (index, &[key, value]) in pairs.iter().enumerate() {
            if is_key(heap, key) {
                self.add(Key::Plain(key), value);
            } else {
                // Such as a parameter, by which a whole optimizer keeps its state.
                self.add(Key::Index(index), value);
                self.add(Key::Text(format!("{index}.__key__").into()), key);
            }
        }
    }

    /// Adds attributes. Some classes of dict keep each entry as an attribute too, which is skipped.
    fn add_state(&mut self, heap: &Heap, state: Ref, key_of: fn(Ref) -> Key) {
        if state == Ref::None {
            return;
        }
        let Some(groups) = attributes(heap, state) else {
            return self.add(Key::Text("__state__".into()), state);
        };
        let entries = self.list.iter().filter_map(|member| match member.key {
            Key::Plain(key) => Some((heap.text(key)?, member.value)),
            _ => None,
        });
        let entries: std::collections::HashMap<_, _> = entries.collect();
        for (index, &[key, value]) in groups.into_iter().flatten().enumerate() {
            self.work += 1;
            match heap.text(key).map(|name| (name, entries.get(name))) {
                Some((_, None)) => self.add(key_of(key), value),
                Some((_, Some(&same))) if same == value => {}
                Some((name, Some(_))) => {
                    self.add(Key::Text(format!("__dict__.{name}").into()), value)
                }
                None => self.add(Key::Text(format!("__dict__.{index}").into()), value),
            }
        }
    }

    fn add_object(&mut self, heap: &Heap, object: &Object) {
        let arguments = heap.sequence(object.arguments).unwrap_or_default();
        self.add_items(&object.items);
        self.add_pairs(heap, object.pairs.as_chunks().0);
        self.add_state(heap, object.state, Key::Plain);
        self.work += arguments.len();
        match *arguments {
            // Such as an enum, or a subclass of `str`.
            [only] if self.list.is_empty() && is_scalar(heap, only) => {
                (self.kind, self.own) = (Kind::Attributes, Some(only));
            }
            // Such as a named tuple.
            [_, ..] if self.list.is_empty() => {
                self.kind = Kind::Tuple;
                self.add_items(arguments);
            }
            _ => {
                let node = |value| if let Ref::Node(index) = value { Some(index) } else { None };
                let held: HashSet<_> = self.list.iter().filter_map(|it| node(it.value)).collect();
                let is_list = !object.items.is_empty() && self.list.len() == object.items.len();
                self.kind = if is_list { Kind::List } else { Kind::Dict };
                for (index, &argument) in arguments.iter().enumerate() {
                    // What a dict is told to make its entries with is part of its class.
                    let is_class = argument == Ref::None || heap.global(argument).is_some();
                    if !is_class && node(argument).is_none_or(|node| !held.contains(&node)) {
                        self.add(Key::Text(format!("__args__.{index}").into()), argument);
                    }
                }
            }
        }
    }

    /// Adds what the `state_dict()` of a module has, if `object` is one.
    fn add_module(&mut self, heap: &Heap, object: &Object) -> Option<()> {
        let state = heap.pairs(object.state)?;
        self.work += state.len();
        let class_of = |object: &Object| heap.script_classes.get(heap.global(object.class)?);
        let mut add = |pairs: &[[Ref; 2]], role: &dyn Fn(&str, Ref) -> Option<Role>| {
            self.work += pairs.len();
            self.list.extend(pairs.iter().filter_map(|&[key, value]| {
                Some(Member { key: Key::Plain(key), value, role: role(heap.text(key)?, value)? })
            }));
        };
        let unlisted = |value| heap.tensor(value).map(|_| Role::Unlisted);
        if let Some(listed) = class_of(object) {
            add(state, &|name, value| match heap.object(value).and_then(class_of) {
                Some(_) => Some(Role::Submodule),
                None if listed.contains(name) && value != Ref::None => Some(Role::Member),
                None => unlisted(value),
            });
        } else {
            let table = |name| heap.pairs(heap.lookup(state, name)?);
            let [parameters, buffers, modules] =
                [table("_parameters")?, table("_buffers")?, table("_modules")?];
            let passing = heap.lookup(state, "_non_persistent_buffers_set");
            let passing = passing.and_then(|names| heap.sequence(names)).unwrap_or_default();
            let count = passing.len();
            let passing: HashSet<_> = passing.iter().filter_map(|&name| heap.text(name)).collect();
            let present = |value, role| (value != Ref::None).then_some(role);
            add(parameters, &|_, value| present(value, Role::Member));
            add(buffers, &|name, value| match passing.contains(name) {
                true => unlisted(value),
                false => present(value, Role::Member),
            });
            add(modules, &|_, value| present(value, Role::Submodule));
            add(state, &|_, value| unlisted(value));
            self.work += count;
        }
        self.kind = Kind::OrderedDict;
        Some(())
    }
}

/// The entries of a state that is a dict, or a dict and the values of slots.
fn attributes(heap: &Heap, state: Ref) -> Option<[&[[Ref; 2]]; 2]> {
    let pairs = |dict| match heap.node(dict) {
        Some(Node::Dict(_)) => heap.pairs(dict),
        _ => (dict == Ref::None).then_some(&[][..]),
    };
    match heap.sequence(state) {
        Some(&[dict, slots]) => Some([pairs(dict)?, pairs(slots)?]),
        _ => Some([pairs(state)?, &[]]),
    }
}

/// Whether `value` is plain and holds no other.
pub fn is_scalar(heap: &Heap, value: Ref) -> bool {
    use Node::*;
    heap.node(value).is_none_or(|node| {
        matches!(
            node,
            BigInt(_)
                | Complex(_)
                | Text(_)
                | Bytes(_)
                | ByteArray(_)
                | Dtype(_)
                | Device(_)
                | Layout(_)
        )
    })
}
