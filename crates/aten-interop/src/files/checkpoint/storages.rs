//! The storages that a pickle refers to.

use std::collections::HashMap;
use std::sync::Arc;

use c10_core::{Int, Result, ScalarType, Strided, bail, ensure};

use crate::files::byte_order::swap_width;
use crate::files::errors::Quoted;
use crate::files::read::archive::Members;
use crate::files::read::blob::Blob;
use crate::files::read::catalog::View;
use crate::files::read::extent::Extent;
use crate::files::read::source::Source;
use crate::files::tree::heap::{Heap, Node, Ref, Storage};

/// The dtypes that have a class of storage, and the name of that before `Storage`.
pub const CLASSES: [(&str, ScalarType); 12] = [
    ("Bool", ScalarType::Bool),
    ("Byte", ScalarType::Byte),
    ("Char", ScalarType::Char),
    ("Short", ScalarType::Short),
    ("Int", ScalarType::Int),
    ("Long", ScalarType::Long),
    ("Half", ScalarType::Half),
    ("BFloat16", ScalarType::BFloat16),
    ("Float", ScalarType::Float),
    ("Double", ScalarType::Double),
    ("ComplexFloat", ScalarType::ComplexFloat),
    ("ComplexDouble", ScalarType::ComplexDouble),
];

fn dtype_of_class(class: &str) -> Option<ScalarType> {
    let name = class.strip_prefix("torch.")?.rsplit('.').next()?.strip_suffix("Storage")?;
    match name {
        "Untyped" | "_Untyped" | "QInt8" | "QUInt8" | "QUInt4x2" | "QUInt2x4" => {
            Some(ScalarType::Byte)
        }
        "QInt32" => Some(ScalarType::Int),
        _ => CLASSES.iter().find(|(known, _)| *known == name).map(|&(_, dtype)| dtype),
    }
}

/// Where the bytes of the storages are.
pub enum Home<'a> {
    /// Each is a member, in the folder `data` under this root.
    Archive { members: &'a Members, root: &'a str },
    /// They follow the pickle, and are [placed](Storages::place) once it has been read.
    AfterPickle,
}

pub struct Storages<'a> {
    source: &'a Arc<Source>,
    home: Home<'a>,
    big_endian: bool,
    /// Each key's blob, and the dtype that it was first given.
    by_key: HashMap<String, (usize, ScalarType)>,
    pub blobs: Vec<Blob>,
}

impl<'a> Storages<'a> {
    pub fn new(source: &'a Arc<Source>, home: Home<'a>, big_endian: bool) -> Self {
        Self { source, home, big_endian, by_key: HashMap::new(), blobs: Vec::new() }
    }

    pub fn source(&self) -> &Source {
        self.source
    }

    /// What a persistent id stands for. A storage's is `("storage", class, key, device, count)`,
    /// and before PyTorch 1.6 goes on with the part that it views.
    pub fn resolve(&mut self, id: Ref, heap: &mut Heap) -> Result<Ref> {
        let fields = heap.sequence(id).unwrap_or_default();
        match (fields.first().and_then(|&tag| heap.text(tag)), fields) {
            // The class of a module came with its source, which is passed over.
            (Some("module"), &[_, class, ..]) => Ok(class),
            (Some("storage"), &[_, class, key, _, Ref::Int(count), ref part @ ..]) => {
                let Some(dtype) = heap.global(class).and_then(dtype_of_class) else {
                    return heap.add_opaque("pickle.persistent_id", vec![id]);
                };
                let blob = match (key, heap.text(key)) {
                    (_, Some(key)) if key.len() <= 255 => self.declare(key, dtype, count),
                    (Ref::Int(key), _) => self.declare(&key.to_string(), dtype, count),
                    _ => bail!(Format, "its pickle is damaged: a storage has no key"),
                }?;
                let (offset, len) = match part.first().and_then(|&part| heap.sequence(part)) {
                    Some(&[_, Ref::Int(offset), Ref::Int(len)]) => (offset, len),
                    _ => (0, count),
                };
                heap.add(Node::Storage(Box::new(Storage { blob, dtype, offset, len })))
            }
            (Some("storage"), _) => {
                bail!(Format, "its pickle is damaged: a persistent id describes no storage")
            }
            _ => heap.add_opaque("pickle.persistent_id", vec![id]),
        }
    }

    fn declare(&mut self, key: &str, dtype: ScalarType, count: i64) -> Result<usize> {
        let blob = match self.by_key.get(key) {
            Some(&(blob, _)) => blob,
            None => {
                self.blobs.push(Blob::new(self.extent_of(key, dtype, count)?));
                self.by_key.insert(key.to_owned(), (self.blobs.len() - 1, dtype));
                self.blobs.len() - 1
            }
        };
        // A storage may end in a part of an element.
        let len = self.blobs[blob].len();
        ensure!(
            u64::try_from(count) == Ok(len / dtype.item_size() as u64),
            Format,
            "it is damaged: the storage {} has {len} bytes, and should have {count} of {dtype}",
            Quoted(key),
        );
        Ok(blob)
    }

    fn extent_of(&self, key: &str, dtype: ScalarType, count: i64) -> Result<Extent> {
        let Home::Archive { members, root } = self.home else {
            return Extent::new(
                self.source,
                0,
                (count as u64).saturating_mul(dtype.item_size() as u64),
            );
        };
        let name = format!("{root}data/{key}");
        match members.get(&name) {
            Some(extent) => Ok(extent.clone().without_blank_checksum()),
            None => bail!(Format, "it is damaged: the storage {} is missing", Quoted(&name)),
        }
    }

    /// Says that a storage's `count` elements lie at `start`, and gives where they end.
    pub fn place(&mut self, key: &str, count: u64, start: u64) -> Result<u64> {
        let Some((blob, dtype)) = self.by_key.remove(key) else {
            bail!(Format, "it is damaged: it lists the storage {} twice or in vain", Quoted(key));
        };
        let len = self.blobs[blob].len();
        let agrees = count.checked_mul(dtype.item_size() as u64) == Some(len);
        ensure!(agrees, Format, "it is damaged: the storage {} has another size", Quoted(key));
        self.blobs[blob] = Blob::new(Extent::new(self.source, start, len)?);
        Ok(start + len)
    }

    pub fn check_all_placed(&self) -> Result<()> {
        match self.by_key.keys().min() {
            Some(key) => bail!(Format, "it is damaged: the storage {} is missing", Quoted(key)),
            None => Ok(()),
        }
    }

    /// A view of a storage, in its own dtype unless another is given.
    pub fn view(
        &mut self,
        heap: &Heap,
        storage: Ref,
        dtype: Option<ScalarType>,
        layout: Strided,
    ) -> Result<View> {
        let Some(Node::Storage(storage)) = heap.node(storage) else {
            bail!(Format, "it is given no storage");
        };
        let (dtype, offset) =
            (dtype.unwrap_or(storage.dtype), layout.offset().plus(&storage.offset)?);
        // An untyped storage learns the width of its elements only from its tensors.
        self.blobs[storage.blob].require_swap(swap_width(dtype, self.big_endian))?;
        View::new(&self.blobs, storage.blob, dtype, layout.with_offset(offset)?)
    }

    pub fn add_array(
        &mut self,
        extent: Extent,
        (dtype, big_endian): (ScalarType, bool),
        layout: Strided,
    ) -> Result<View> {
        let mut blob = Blob::new(extent);
        blob.require_swap(swap_width(dtype, big_endian))?;
        self.blobs.push(blob);
        View::new(&self.blobs, self.blobs.len() - 1, dtype, layout)
    }
}
