//! What a file holds, as far as its headers tell.

use std::collections::BTreeMap;

use c10_core::{Error, ErrorKind, Result, ScalarType, Strided, ensure};

use super::blob::Blob;
use super::nested::{Jagged, Nested};
use crate::files::limits;

#[derive(Default)]
pub struct Catalog {
    pub blobs: Vec<Blob>,
    pub tensors: Vec<TensorInfo>,
    pub metadata: Option<BTreeMap<String, String>>,
}

impl Catalog {
    /// Adds a blob that is one tensor's alone, and views it.
    pub fn add_blob(&mut self, blob: Blob, dtype: ScalarType, layout: Strided) -> Result<View> {
        self.blobs.push(blob);
        View::new(&self.blobs, self.blobs.len() - 1, dtype, layout)
    }
}

/// A dense tensor within a blob.
#[derive(Clone, Debug)]
pub struct View {
    pub blob: usize,
    pub dtype: ScalarType,
    pub layout: Strided,
    pub conjugate: bool,
    pub negative: bool,
}

impl View {
    pub fn new(blobs: &[Blob], blob: usize, dtype: ScalarType, layout: Strided) -> Result<Self> {
        let len = blobs[blob].len();
        ensure!(
            layout.storage_length()? as u64 <= len / dtype.item_size() as u64,
            Format,
            "{layout:?} of {dtype} reach beyond a storage of {len} bytes"
        );
        Ok(Self { blob, dtype, layout, conjugate: false, negative: false })
    }

    /// The size of a contiguous copy, saturating.
    pub fn dense_bytes(&self) -> u64 {
        (self.layout.numel() as u64).saturating_mul(self.dtype.item_size() as u64)
    }
}

/// An array whose dtype no tensor has.
#[derive(Clone, Debug)]
pub struct Foreign {
    /// As its format spells it.
    pub dtype: String,
    pub sizes: Vec<i64>,
    /// Its bytes, if it came from safetensors and so can go back there.
    pub bytes: Option<View>,
}

impl Foreign {
    pub fn refusal(&self) -> Error {
        Error::new(ErrorKind::Dtype, format_args!("no tensor has its dtype, {}", self.dtype))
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
            Self::Foreign(it) => [it.bytes.as_ref(), None, None, None],
        };
        views.into_iter().flatten()
    }
}

/// What a file says about one of its tensors. Getting this reads no tensor data.
#[derive(Clone, Debug)]
pub struct TensorInfo {
    name: String,
    content: Content,
    /// Where the blobs of its shard start among those of all shards.
    first_blob: usize,
}

impl TensorInfo {
    pub(crate) fn new(name: String, content: Content) -> Self {
        Self { name, content, first_blob: 0 }
    }

    /// The name that [`TensorFile::get`](crate::TensorFile::get) takes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The dtype, or `None` for one that no tensor has, such as NumPy's strings.
    pub fn dtype(&self) -> Option<ScalarType> {
        match &self.content {
            Content::Foreign(_) => None,
            content => content.views().next().map(|view| view.dtype),
        }
    }

    /// The sizes, or `None` for a nested tensor.
    pub fn sizes(&self) -> Option<&[i64]> {
        match &self.content {
            Content::Dense(view) => Some(view.layout.sizes()),
            Content::Foreign(foreign) => Some(&foreign.sizes),
            Content::Nested(_) | Content::Jagged(_) => None,
        }
    }

    pub(crate) fn content(&self) -> &Content {
        &self.content
    }

    pub(crate) fn blob_of(&self, view: &View) -> usize {
        self.first_blob + view.blob
    }

    pub(crate) fn after_blobs(self, first_blob: usize) -> Self {
        Self { first_blob, ..self }
    }
}
