//! What a pickle builds. Containers live in one arena, so that a cycle or a deep chain costs
//! nothing to drop.

use c10_core::{Result, ScalarType, bail};

use super::globals::Global;
use crate::files::read::catalog::Content;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    None,
    Bool(bool),
    Int(i64),
    /// A range of the pickle's own bytes.
    Text(u32, u32),
    /// Something that no tensor is built from, such as a float, bytes or a device.
    Inert,
    Global(Global),
    /// A tuple, list or set, as an index into [`Heap::containers`].
    Sequence(usize),
    /// Likewise, with keys and values alternating.
    Dict(usize),
    /// An index into the catalog's blobs, and the type that the pickle gave it.
    Storage(usize, ScalarType),
    /// An index into [`Heap::tensors`].
    Tensor(usize),
}

pub struct Heap<'a> {
    pub pickle: &'a [u8],
    pub containers: Vec<Vec<Value>>,
    pub tensors: Vec<Content>,
}

impl<'a> Heap<'a> {
    pub fn new(pickle: &'a [u8]) -> Self {
        Self { pickle, containers: Vec::new(), tensors: Vec::new() }
    }

    pub fn new_sequence(&mut self, items: Vec<Value>) -> Value {
        self.containers.push(items);
        Value::Sequence(self.containers.len() - 1)
    }

    pub fn new_dict(&mut self, pairs: Vec<Value>) -> Value {
        self.containers.push(pairs);
        Value::Dict(self.containers.len() - 1)
    }

    pub fn new_tensor(&mut self, content: Content) -> Value {
        self.tensors.push(content);
        Value::Tensor(self.tensors.len() - 1)
    }

    /// The bytes of a string. Python lets them be other than UTF-8.
    pub fn text(&self, value: Value) -> Option<&'a [u8]> {
        match value {
            Value::Text(start, end) => Some(&self.pickle[start as usize..end as usize]),
            _ => None,
        }
    }

    /// The items of a sequence of at most `limit`. The limit keeps each instruction quick.
    pub fn short_sequence(&self, value: Value, limit: usize) -> Result<&[Value]> {
        match value {
            Value::Sequence(index) if self.containers[index].len() <= limit => {
                Ok(&self.containers[index])
            }
            _ => bail!(Format, "expected a tuple of at most {limit} items"),
        }
    }

    /// The pairs of a dict of a few options.
    pub fn options(&self, value: Value) -> Result<Vec<(&'a [u8], Value)>> {
        match value {
            Value::None => Ok(Vec::new()),
            Value::Dict(index) if self.containers[index].len() <= 32 => Ok(self.containers[index]
                .chunks_exact(2)
                .map(|pair| (self.text(pair[0]).unwrap_or_default(), pair[1]))
                .collect()),
            _ => bail!(Format, "expected a small dict of options"),
        }
    }
}
