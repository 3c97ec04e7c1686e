//! Names the tensors inside nested containers, by their keys joined with dots.
//!
//! A pickle may hold one container in many places, so that a few bytes describe more paths than
//! could ever be walked. Each container is therefore measured once, and only a result within the
//! limits is spelled out.

use std::borrow::Cow;
use std::rc::Rc;

use c10_core::{Result, bail, ensure};

use super::too_deep;
use super::value::{Heap, Value};
use crate::files::limits;

/// Each name, with its tensor's index in the heap. A bare tensor is called `fallback`.
pub fn name_tensors(heap: &Heap<'_>, root: Value, fallback: &str) -> Result<Vec<(String, usize)>> {
    let mut pruner = Pruner { heap, seen: vec![Seen::No; heap.containers.len()] };
    let mut named = Vec::new();
    match pruner.prune(root, 0)? {
        Some(Node::Tensor(index)) => named.push((fallback.to_owned(), index)),
        Some(Node::Branch(branch)) => branch.spell_out(&mut String::new(), &mut named)?,
        None => {}
    }
    Ok(named)
}

/// A tensor, or a container that leads to one.
#[derive(Clone)]
enum Node<'a> {
    Tensor(usize),
    Branch(Rc<Branch<'a>>),
}

#[derive(Default)]
struct Branch<'a> {
    children: Vec<(Cow<'a, [u8]>, Node<'a>)>,
    tensors: u64,
    name_bytes: u64,
    height: usize,
}

impl<'a> Branch<'a> {
    fn add(&mut self, key: Cow<'a, [u8]>, child: Node<'a>) -> Result<()> {
        let (tensors, name_bytes, height) = match &child {
            Node::Tensor(_) => (1, 0, 0),
            Node::Branch(branch) => (branch.tensors, branch.name_bytes, branch.height),
        };
        // Every term is within its limit, so none of this overflows.
        self.tensors += tensors;
        self.name_bytes += name_bytes + tensors * (key.len() as u64 + 1);
        self.height = self.height.max(height + 1);
        self.children.push((key, child));

        let limit = limits::NAME_BYTES;
        ensure!(self.name_bytes <= limit, Format, "its names are above the limit of {limit} bytes");
        ensure!(self.height <= limits::NESTING, Format, "{}", too_deep());
        limits::check_tensor_count(self.tensors)
    }

    fn spell_out(&self, prefix: &mut String, named: &mut Vec<(String, usize)>) -> Result<()> {
        let start = prefix.len();
        for (key, child) in &self.children {
            let Ok(key) = str::from_utf8(key) else {
                bail!(Format, "the name of a tensor is not valid UTF-8");
            };
            prefix.truncate(start);
            prefix.push_str(key);
            match child {
                Node::Tensor(index) => named.push((prefix.clone(), *index)),
                Node::Branch(branch) => {
                    prefix.push('.');
                    branch.spell_out(prefix, named)?;
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone)]
enum Seen<'a> {
    No,
    Entered,
    Pruned(Option<Node<'a>>),
}

struct Pruner<'heap, 'a> {
    heap: &'heap Heap<'a>,
    seen: Vec<Seen<'a>>,
}

impl<'a> Pruner<'_, 'a> {
    fn prune(&mut self, value: Value, depth: usize) -> Result<Option<Node<'a>>> {
        let (index, stride) = match value {
            Value::Tensor(index) => return Ok(Some(Node::Tensor(index))),
            Value::Sequence(index) => (index, 1),
            Value::Dict(index) => (index, 2),
            Value::Storage(..) => bail!(Format, "it holds a bare storage; save a tensor instead"),
            _ => return Ok(None),
        };
        match std::mem::replace(&mut self.seen[index], Seen::Entered) {
            Seen::No => ensure!(depth < limits::NESTING, Format, "{}", too_deep()),
            Seen::Entered => bail!(Format, "a container holds itself, so its nesting has no end"),
            Seen::Pruned(node) => return Ok(self.remember(index, node)),
        }
        let mut branch = Branch::default();
        for (position, item) in self.heap.containers[index].chunks_exact(stride).enumerate() {
            if let Some(child) = self.prune(item[stride - 1], depth + 1)? {
                let key = if stride == 2 { item[0] } else { Value::Int(position as i64) };
                branch.add(self.key_text(key)?, child)?;
            }
        }
        Ok(self.remember(index, (branch.tensors > 0).then(|| Node::Branch(Rc::new(branch)))))
    }

    fn remember(&mut self, index: usize, node: Option<Node<'a>>) -> Option<Node<'a>> {
        self.seen[index] = Seen::Pruned(node.clone());
        node
    }

    /// A key as Python's `str` spells it.
    fn key_text(&self, key: Value) -> Result<Cow<'a, [u8]>> {
        Ok(match (key, self.heap.text(key)) {
            (_, Some(text)) => text.into(),
            (Value::Int(number), _) => number.to_string().into_bytes().into(),
            (Value::Bool(true), _) => b"True".into(),
            (Value::Bool(false), _) => b"False".into(),
            (Value::None, _) => b"None".into(),
            _ => bail!(Format, "a tensor is under a key that is neither a string nor an integer"),
        })
    }
}
