//! The storages that a pickle refers to, each a member of the archive.

use std::collections::HashMap;

use c10_core::{Result, ScalarType, Strided, bail, ensure};

use super::globals::Global;
use super::value::{Heap, Value};
use crate::files::byte_order::swap_width;
use crate::files::errors::Quoted;
use crate::files::read::archive::Members;
use crate::files::read::blob::Blob;
use crate::files::read::catalog::View;

pub struct Storages<'a> {
    members: &'a Members,
    /// The folder that holds `data.pkl`, with its slash.
    root: &'a str,
    big_endian: bool,
    by_member: HashMap<String, usize>,
    pub blobs: Vec<Blob>,
}

impl<'a> Storages<'a> {
    pub fn new(members: &'a Members, root: &'a str, big_endian: bool) -> Self {
        Self { members, root, big_endian, by_member: HashMap::new(), blobs: Vec::new() }
    }

    /// Resolves a persistent id: `("storage", class, key, device, element count)`.
    pub fn declare(&mut self, id: Value, heap: &Heap<'_>) -> Result<Value> {
        let (dtype, key, count) = match heap.short_sequence(id, 5) {
            Ok(&[tag, Value::Global(Global::StorageClass(dtype)), key, _, Value::Int(count)])
                if heap.text(tag) == Some(b"storage") =>
            {
                (dtype, heap.text(key).filter(|key| key.len() <= 255), count)
            }
            _ => (ScalarType::Byte, None, 0),
        };
        let Some(key) = key else {
            bail!(Format, "its pickle is damaged: a persistent id describes no storage");
        };
        let name = format!("{}data/{}", self.root, String::from_utf8_lossy(key));
        let Some(extent) = self.members.get(&name) else {
            bail!(Format, "it is damaged: the storage {} is missing", Quoted(&name));
        };
        // A storage may end in a part of an element.
        ensure!(
            u64::try_from(count) == Ok(extent.len() / dtype.item_size() as u64),
            Format,
            "it is damaged: the storage {} has {} bytes, and should have {count} of {dtype}",
            Quoted(&name),
            extent.len(),
        );
        let blob = *self.by_member.entry(name).or_insert_with(|| {
            self.blobs.push(Blob::new(extent.clone().without_blank_checksum()));
            self.blobs.len() - 1
        });
        Ok(Value::Storage(blob, dtype))
    }

    pub fn view(&mut self, blob: usize, dtype: ScalarType, layout: Strided) -> Result<View> {
        // An untyped storage learns the width of its elements only from its tensors.
        self.blobs[blob].require_swap(swap_width(dtype, self.big_endian))?;
        View::new(&self.blobs, blob, dtype, layout)
    }
}
