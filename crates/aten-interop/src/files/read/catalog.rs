//! What a file holds, as far as its headers tell.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use c10_core::{Error, ErrorKind, Result, ScalarType, Strided, ensure};

use super::blob::Blob;
use super::extent::Extent;
use super::nested::{Jagged, Nested};
use crate::files::limits;
use crate::files::tree::heap::Heap;

#[derive(Default)]
pub struct Catalog {
    pub blobs: Vec<Blob>,
    pub tensors: Vec<TensorInfo>,
    pub metadata: Option<BTreeMap<String, String>>,
    /// A checkpoint's values.
    pub heap: Option<Heap>,
    pub extras: Vec<Extra>,
    pub shards: Vec<PathBuf>,
}

impl Catalog {
    /// Adds a blob that is one tensor's alone, and views it.
    pub fn add_blob(&mut self, blob: Blob, dtype: ScalarType, layout: Strided) -> Result<View> {
        self.blobs.push(blob);
        View::new(&self.blobs, self.blobs.len() - 1, dtype, layout)
    }

    pub fn add_bytes(&mut self, extent: Extent) -> Result<View> {
        let layout = Strided::contiguous(&[extent.len() as i64])?;
        self.add_blob(Blob::new(extent), ScalarType::Byte, layout)
    }
}

/// Something in a file that is neither a tensor, nor metadata, nor a checkpoint's value.
pub struct Extra {
    pub name: String,
    /// Why another file has no place for it.
    pub reason: String,
    /// Its bytes, if it is a member of a `.npz` and so can go into another.
    pub member: Option<View>,
}

impl Extra {
    pub fn lost(name: &str, reason: impl Into<String>) -> Self {
        Self { name: name.to_owned(), reason: reason.into(), member: None }
    }
}

/// A dense tensor within a blob.
#[derive(Clone, Debug)]
pub struct View {
    pub blob: usize,
    pub dtype: ScalarType,
    pub layout: Strided,
    /// Its dtype once loaded, if that is not the stored one.
    pub cast_to: Option<ScalarType>,
    pub conjugate: bool,
    pub negative: bool,
    pub requires_grad: bool,
    pub is_parameter: bool,
}

impl View {
    pub fn new(blobs: &[Blob], blob: usize, dtype: ScalarType, layout: Strided) -> Result<Self> {
        let len = blobs[blob].len();
        ensure!(
            layout.storage_length()? as u64 <= len / dtype.item_size() as u64,
            Format,
            "{layout:?} of {dtype} reach beyond a storage of {len} bytes"
        );
        Ok(Self::plain(blob, dtype, layout))
    }

    /// A view with no flag set, which the caller knows to fit.
    pub fn plain(blob: usize, dtype: ScalarType, layout: Strided) -> Self {
        let [conjugate, negative, requires_grad, is_parameter] = [false; 4];
        Self {
            blob,
            dtype,
            layout,
            cast_to: None,
            conjugate,
            negative,
            requires_grad,
            is_parameter,
        }
    }

    pub fn presented_dtype(&self) -> ScalarType {
        self.cast_to.unwrap_or(self.dtype)
    }

    /// The size of a contiguous copy, saturating.
    pub fn dense_bytes(&self) -> u64 {
        (self.layout.numel() as u64).saturating_mul(self.dtype.item_size() as u64)
    }

    /// From its first byte to just past its last.
    pub fn byte_span(&self) -> Result<Range<u64>> {
        let end = self.layout.storage_bytes(self.dtype.item_size())? as u64;
        Ok(if end == 0 {
            0..0
        } else {
            self.layout.offset() as u64 * self.dtype.item_size() as u64..end
        })
    }
}

/// An entry that no tensor can be.
#[derive(Clone, Debug)]
pub struct Foreign {
    pub reason: String,
    pub sizes: Option<Vec<i64>>,
    pub raw: Option<Raw>,
}

/// The bytes of an array whose dtype no tensor has, by which it can go back into its own format.
#[derive(Clone, Debug)]
pub enum Raw {
    Safetensors {
        dtype: String,
        bytes: View,
    },
    /// With its header.
    Npy(View),
}

impl Foreign {
    pub fn refusal(&self) -> Error {
        Error::new(ErrorKind::Dtype, &self.reason)
    }
}

#[derive(Clone, Debug)]
pub enum Content {
    Dense(View),
    Nested(Box<Nested>),
    Jagged(Box<Jagged>),
    Foreign(Box<Foreign>),
}

impl Content {
    pub fn refused(reason: &str) -> Self {
        Self::Foreign(Box::new(Foreign { reason: reason.to_owned(), sizes: None, raw: None }))
    }

    /// `dtype` is as its format spells it.
    pub fn of_foreign_dtype(dtype: &str, sizes: &[i64], raw: Option<Raw>) -> Self {
        let reason = format!("no tensor has its dtype, {dtype}");
        Self::Foreign(Box::new(Foreign { reason, sizes: Some(sizes.to_vec()), raw }))
    }

    /// Holds a nested tensor's matrices to the limit, as they are built in memory.
    pub fn check_components(&self) -> Result<()> {
        let (count, rank) = match self {
            Self::Nested(it) => (&it.offsets, it.sizes.layout.sizes().last().map_or(0, |&it| it)),
            Self::Jagged(it) => (&it.offsets, it.values.layout.rank() as i64),
            Self::Dense(_) | Self::Foreign(_) => return Ok(()),
        };
        let (count, limit) = (count.layout.numel(), limits::NESTED_SIZES);
        ensure!(
            (count as u64).saturating_mul(rank.max(1) as u64) <= limit,
            Format,
            "{count} components of rank {rank} are above the limit of {limit} sizes"
        );
        Ok(())
    }

    /// The views that it is made of, the one with its elements first.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        let views = match self {
            Self::Dense(view) => [Some(view), None, None, None],
            Self::Nested(it) => [&it.buffer, &it.sizes, &it.strides, &it.offsets].map(Some),
            Self::Jagged(it) => [Some(&it.values), Some(&it.offsets), it.lengths.as_ref(), None],
            Self::Foreign(it) => match &it.raw {
                Some(Raw::Safetensors { bytes, .. } | Raw::Npy(bytes)) => {
                    [Some(bytes), None, None, None]
                }
                None => [None; 4],
            },
        };
        views.into_iter().flatten()
    }

    fn views_mut(&mut self) -> Vec<&mut View> {
        match self {
            Self::Dense(view) => vec![view],
            Self::Nested(it) => {
                vec![&mut it.buffer, &mut it.sizes, &mut it.strides, &mut it.offsets]
            }
            Self::Jagged(it) => {
                [&mut it.values, &mut it.offsets].into_iter().chain(&mut it.lengths).collect()
            }
            Self::Foreign(it) => match &mut it.raw {
                Some(Raw::Safetensors { bytes, .. } | Raw::Npy(bytes)) => vec![bytes],
                None => Vec::new(),
            },
        }
    }
}

/// What a file says about one of its tensors. Getting this reads no tensor data.
#[derive(Clone, Debug)]
pub struct TensorInfo {
    name: String,
    content: Content,
    /// Its place in the heap of a checkpoint.
    node: Option<usize>,
}

impl TensorInfo {
    pub(crate) fn new(name: String, content: Content) -> Self {
        Self { name, content, node: None }
    }

    pub(crate) fn at_node(self, node: usize) -> Self {
        Self { node: Some(node), ..self }
    }

    pub(crate) fn node(&self) -> Option<usize> {
        self.node
    }

    /// The name that [`TensorFile::get`](crate::TensorFile::get) takes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The dtype, or `None` if it has a [`refusal`](Self::refusal).
    pub fn dtype(&self) -> Option<ScalarType> {
        match &self.content {
            Content::Foreign(_) => None,
            content => content.views().next().map(View::presented_dtype),
        }
    }

    /// The sizes, or `None` for a nested tensor, and for some that have a refusal.
    pub fn sizes(&self) -> Option<&[i64]> {
        match &self.content {
            Content::Dense(view) => Some(view.layout.sizes()),
            Content::Foreign(foreign) => foreign.sizes.as_deref(),
            Content::Nested(_) | Content::Jagged(_) => None,
        }
    }

    /// Why it cannot be a tensor here, if it cannot: it is sparse, quantized or meta, or is an
    /// array of strings or the like.
    pub fn refusal(&self) -> Option<&str> {
        if let Content::Foreign(foreign) = &self.content { Some(&foreign.reason) } else { None }
    }

    pub(crate) fn content(&self) -> &Content {
        &self.content
    }

    /// The same entry, once `count` blobs have been put before those of its shard.
    pub(crate) fn after_blobs(mut self, count: usize) -> Self {
        self.content.views_mut().into_iter().for_each(|view| view.blob += count);
        Self { node: None, ..self }
    }
}
