//! The one call that opens any file, and what it gives.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use aten_native::Tensor;
use c10_core::{Result, bail};

use super::catalog::{Catalog, TensorInfo};
use super::loader::{Loader, Purpose};
use super::source::{Access, Source};
use super::{detect, folder, nested};
use crate::files::errors::{Locate, Quoted};
use crate::files::{SIZES_SUFFIX, VALUES_SUFFIX, Value, limits};

/// Opens a file of named tensors, and reads only its headers.
///
/// It may be safetensors, the `.index.json` of a sharded model, a checkpoint of `torch.save`, a
/// TorchScript archive, `.npy` or `.npz`; its content tells which. In a model's folder, the file is
/// found as transformers finds it. Nothing in a file is executed. A `.npy`, or a checkpoint of one
/// bare tensor, gives a tensor named after the file's stem. Each tensor is read on demand into
/// memory of its own, aligned and writable.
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
    /// Its tensors are sorted by name, with no name twice.
    catalog: Catalog,
    /// For each tensor in a checkpoint's heap, the first entry that names it.
    named_nodes: HashMap<usize, usize>,
}

impl TensorFile {
    fn open(path: &Path, access: Access) -> Result<Self> {
        let path = &folder::weights_at(path).in_file(path)?;
        let catalog = Source::open(path, access).and_then(|it| detect::read(&it, Some(access)));
        catalog.and_then(|catalog| Self::new(path, catalog)).in_file(path)
    }

    pub(super) fn new(path: &Path, mut catalog: Catalog) -> Result<Self> {
        let Catalog { blobs, tensors, .. } = &mut catalog;
        limits::check_tensor_count(tensors.len() as u64)?;
        tensors.sort_by(|a, b| a.name().cmp(b.name()));
        if let Some(pair) = tensors.windows(2).find(|pair| pair[0].name() == pair[1].name()) {
            bail!(Format, "two of its tensors have the name {}", Quoted(pair[0].name()));
        }
        let views = tensors.iter().flat_map(|tensor| tensor.content().views());
        views.for_each(|view| blobs[view.blob].add_user());
        let nodes = tensors.iter().enumerate().rev();
        let named_nodes = nodes.filter_map(|(entry, it)| Some((it.node()?, entry))).collect();
        Ok(Self { path: path.to_owned(), catalog, named_nodes })
    }

    /// The file that was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The tensors as the file stores them, in byte order of their names.
    #[doc(alias = "keys", alias = "names")]
    pub fn tensors(&self) -> &[TensorInfo] {
        &self.catalog.tensors
    }

    /// The entry of [`tensors`](Self::tensors) with this name.
    pub fn info(&self, name: &str) -> Option<&TensorInfo> {
        let index = self.tensors().binary_search_by(|tensor| tensor.name().cmp(name)).ok()?;
        Some(&self.tensors()[index])
    }

    /// The `__metadata__` of a safetensors file, or what an index and its shards have together.
    /// Where shards disagree, the first counts.
    pub fn metadata(&self) -> Option<&BTreeMap<String, String>> {
        self.catalog.metadata.as_ref()
    }

    /// A value of a checkpoint, such as `epoch` or `optimizer.param_groups.0.lr`. Values are named
    /// as tensors are, and the empty name gives the whole tree.
    pub fn value(&self, name: &str) -> Option<Value<'_>> {
        Value::find(self, self.catalog.heap.as_ref()?, name)
    }

    /// Reads one tensor, to the CPU. Each call gives the file's values, in memory that no other
    /// tensor shares, unless that is a read-only mapping.
    ///
    /// If the file has no `name`, but has `name.values` and `name.sizes`, this gives the nested
    /// tensor that they describe. Of a large storage that the tensor views less than half of, only
    /// its part is read, which then starts at offset 0.
    ///
    /// # Errors
    /// There is no such name, it has a [refusal](TensorInfo::refusal), or its data is damaged or
    /// cannot be read.
    #[doc(alias = "get_tensor")]
    pub fn get(&self, name: &str) -> Result<Tensor> {
        let loader = self.loader(Purpose::Apart);
        let load = |info: &TensorInfo| loader.tensor(info.content());
        let tensor = match (self.info(name), self.nested_parts(name)) {
            (Some(info), _) => load(info),
            (None, Some([values, sizes])) => {
                load(sizes).and_then(|sizes| nested::from_packed(&load(values)?, &sizes))
            }
            (None, None) => {
                let path = self.path.display();
                bail!(InvalidArgument, "{path}: it has no tensor {}", Quoted(name))
            }
        };
        tensor.in_tensor(name).in_file(&self.path)
    }

    /// Reads every tensor that has no [refusal](TensorInfo::refusal). Those that share a storage in
    /// the file share one in the result. A pair `NAME.values` and `NAME.sizes` that describes a
    /// nested tensor becomes that tensor, under `NAME`.
    ///
    /// # Errors
    /// The data is damaged or cannot be read.
    pub fn get_all(&self) -> Result<BTreeMap<String, Tensor>> {
        let loader = self.loader(Purpose::Tied);
        let named = |info: &TensorInfo| {
            let tensor =
                loader.tensor(info.content()).in_tensor(info.name()).in_file(&self.path)?;
            Ok((info.name().to_owned(), tensor))
        };
        let readable = self.tensors().iter().filter(|info| info.refusal().is_none());
        let mut all = readable.map(named).collect::<Result<BTreeMap<_, _>>>()?;
        for name in self.tensors().iter().filter_map(|it| it.name().strip_suffix(VALUES_SUFFIX)) {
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
        let values =
            self.info(&format!("{name}{VALUES_SUFFIX}")).filter(|it| it.dtype().is_some())?;
        let sizes = self.info(&format!("{name}{SIZES_SUFFIX}"))?;
        let is_pair = nested::has_packed_form(values.sizes()?, (sizes.sizes()?, sizes.dtype()?));
        is_pair.then_some([values, sizes])
    }

    pub(crate) fn loader<'a>(&'a self, purpose: Purpose<'a>) -> Loader<'a> {
        Loader::new(&self.path, &self.catalog.blobs, purpose)
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(crate) fn info_of_node(&self, node: usize) -> Option<&TensorInfo> {
        Some(&self.tensors()[*self.named_nodes.get(&node)?])
    }
}

impl fmt::Debug for TensorFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorFile({:?}, {} tensors)", self.path, self.tensors().len())
    }
}
