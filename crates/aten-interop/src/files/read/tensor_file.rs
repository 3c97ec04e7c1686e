//! The one call that opens any file, and what it gives.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use aten_native::Tensor;
use c10_core::{Result, ScalarType, bail};

use super::blob::Blob;
use super::catalog::{Catalog, Content, TensorInfo, View};
use super::source::{Access, Source};
use super::{detect, nested};
use crate::files::errors::{Locate, Quoted};
use crate::files::{SIZES_SUFFIX, VALUES_SUFFIX, limits};

/// Opens a file of named tensors, and reads only its headers.
///
/// It may be safetensors, the `.index.json` of a sharded model, a checkpoint of `torch.save`,
/// `.npy` or `.npz`; its content tells which. A `.npy`, or a checkpoint of one bare tensor, gives
/// a tensor named after the file's stem. Each tensor is read on demand into memory of its own,
/// aligned and writable.
///
/// # Errors
/// The file cannot be read, is damaged, is of another format, or is beyond a
/// [limit](crate#limits). The message names the file and the cause.
#[doc(alias = "load", alias = "safe_open", alias = "load_file")]
pub fn open(path: impl AsRef<Path>) -> Result<TensorFile> {
    TensorFile::open(path.as_ref(), Access::READ)
}

/// Like [`open`], but maps the file, so that its tensors are views of it without a copy.
///
/// Those tensors are read-only, keep the mapping alive, and are misaligned if the file has them
/// so: operators take them as they are, and [`Tensor::aligned`] readies one for a guard. Data that
/// is compressed or in the other byte order is read, as by [`open`].
///
/// # Safety
/// Nobody, in this process or another, writes to or truncates the file or its shards while the
/// result or any tensor from it lives. Replacing it by a rename, as [`save`](crate::save) does,
/// is fine.
///
/// # Errors
/// As for [`open`].
#[doc(alias = "mmap")]
pub unsafe fn open_mapped(path: impl AsRef<Path>) -> Result<TensorFile> {
    // SAFETY: the caller promises just that.
    TensorFile::open(path.as_ref(), unsafe { Access::mapped() })
}

/// An open file of named tensors. Threads can read from it at the same time.
pub struct TensorFile {
    path: PathBuf,
    /// Sorted by name, with no name twice.
    tensors: Vec<TensorInfo>,
    blobs: Vec<Blob>,
    metadata: Option<BTreeMap<String, String>>,
}

impl TensorFile {
    fn open(path: &Path, access: Access) -> Result<Self> {
        let catalog = Source::open(path, access).and_then(|it| detect::read(&it, Some(access)));
        catalog.and_then(|catalog| Self::new(path, catalog)).in_file(path)
    }

    fn new(path: &Path, catalog: Catalog) -> Result<Self> {
        let Catalog { mut blobs, mut tensors, metadata } = catalog;
        limits::check_tensor_count(tensors.len() as u64)?;
        tensors.sort_by(|a, b| a.name().cmp(b.name()));
        if let Some(pair) = tensors.windows(2).find(|pair| pair[0].name() == pair[1].name()) {
            bail!(Format, "two of its tensors have the name {}", Quoted(pair[0].name()));
        }
        for tensor in &tensors {
            tensor.content().views().for_each(|view| blobs[tensor.blob_of(view)].add_user());
        }
        Ok(Self { path: path.to_owned(), tensors, blobs, metadata })
    }

    /// The path that was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The tensors as the file stores them, in byte order of their names.
    #[doc(alias = "keys", alias = "names")]
    pub fn tensors(&self) -> &[TensorInfo] {
        &self.tensors
    }

    /// The entry of [`tensors`](Self::tensors) with this name.
    pub fn info(&self, name: &str) -> Option<&TensorInfo> {
        let index = self.tensors.binary_search_by(|tensor| tensor.name().cmp(name)).ok()?;
        Some(&self.tensors[index])
    }

    /// The `__metadata__` of a safetensors file, or of all its shards together.
    pub fn metadata(&self) -> Option<&BTreeMap<String, String>> {
        self.metadata.as_ref()
    }

    /// Reads one tensor, to the CPU.
    ///
    /// If the file has no `name`, but has `name.values` and `name.sizes`, this gives the nested
    /// tensor that they describe. Tensors that share a storage in a checkpoint share one here; it
    /// is read once, and kept for as long as the file is open.
    ///
    /// # Errors
    /// There is no such name, no tensor has its dtype, or its data is damaged or cannot be read.
    #[doc(alias = "get_tensor")]
    pub fn get(&self, name: &str) -> Result<Tensor> {
        let tensor = match (self.info(name), self.nested_parts(name)) {
            (Some(info), _) => self.load(info),
            (None, Some([values, sizes])) => {
                self.load(sizes).and_then(|sizes| nested::from_packed(&self.load(values)?, &sizes))
            }
            (None, None) => {
                let path = self.path.display();
                bail!(InvalidArgument, "{path}: it has no tensor {}", Quoted(name))
            }
        };
        tensor.in_tensor(name).in_file(&self.path)
    }

    /// Reads every tensor. A pair `NAME.values` and `NAME.sizes` that describes a nested tensor
    /// becomes that tensor, under `NAME`.
    ///
    /// # Errors
    /// As for [`get`](Self::get).
    pub fn get_all(&self) -> Result<BTreeMap<String, Tensor>> {
        let named = |info: &TensorInfo| Ok((info.name().to_owned(), self.get(info.name())?));
        let mut all = self.tensors.iter().map(named).collect::<Result<BTreeMap<_, _>>>()?;
        for name in self.tensors.iter().filter_map(|it| it.name().strip_suffix(VALUES_SUFFIX)) {
            if let (None, Some([values, sizes])) = (self.info(name), self.nested_parts(name))
                && let Ok(joined) = nested::from_packed(&all[values.name()], &all[sizes.name()])
            {
                all.remove(values.name());
                all.remove(sizes.name());
                all.insert(name.to_owned(), joined);
            }
        }
        Ok(all)
    }

    fn nested_parts(&self, name: &str) -> Option<[&TensorInfo; 2]> {
        let values = self.info(&format!("{name}{VALUES_SUFFIX}"))?;
        let sizes = self.info(&format!("{name}{SIZES_SUFFIX}"))?;
        let ranks = (values.sizes()?.len(), sizes.sizes()?.len());
        (ranks == (1, 2) && sizes.dtype() == Some(ScalarType::Long)).then_some([values, sizes])
    }

    fn load(&self, info: &TensorInfo) -> Result<Tensor> {
        let load = |view: &View| self.load_view(info, view);
        let file_bytes = |view: &View| self.blobs[info.blob_of(view)].source().len();
        match info.content() {
            Content::Dense(view) => load(view),
            Content::Nested(nested) => nested.assemble(load, file_bytes(&nested.buffer)),
            Content::Jagged(jagged) => jagged.assemble(load, file_bytes(&jagged.values)),
            Content::Foreign(foreign) => Err(foreign.refusal()),
        }
    }

    pub(crate) fn load_view(&self, info: &TensorInfo, view: &View) -> Result<Tensor> {
        let blob = &self.blobs[info.blob_of(view)];
        let storage = match blob.source().path() {
            shard if shard != self.path => blob.storage().in_file(shard)?,
            _ => blob.storage()?,
        };
        let mut tensor = crate::storage::view(storage, view.dtype, view.layout.clone())?;
        if view.conjugate {
            tensor = tensor.conj()?;
        }
        if view.negative {
            tensor = tensor.neg_view()?;
        }
        Ok(tensor)
    }
}

impl fmt::Debug for TensorFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorFile({:?}, {} tensors)", self.path, self.tensors.len())
    }
}
