//! Rewrites a file of tensors: edited, permuted, cast, packed and padded, in one pass.

mod glob;
mod items;
mod placing;
mod report;
mod rules;
mod run;

use c10_core::{Device, ScalarType};
pub use report::{LeftOut, Progress, Report};

use self::glob::Glob;

/// A recipe for rewriting a file of tensors.
///
/// Whatever the order of the calls, entries are selected, then renamed, permuted, cast, and packed
/// or padded, and each rule sees the names that those before it left. A tensor and the sizes that
/// describe it are one entry. The data goes through a buffer of a few megabytes.
///
/// What no rule selects passes through. From one checkpoint to another, so do the tree of dicts,
/// lists and plain values, strides, and shared storages. In safetensors the values become metadata.
/// What the output cannot hold is listed in the [`Report`].
///
/// A glob follows Python's `fnmatchcase`: `*` matches any characters, dots too, `?` matches one,
/// and `[0-3]` or `[!0-3]` one of a set.
///
/// ```
/// use aten_interop::{Repack, ScalarType, Tensor, open, save};
///
/// # #[cfg(feature = "safetensors")] {
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// save(&path, [("fc.weight", Tensor::from_vec(vec![0f32; 6], [2, 3])?)])?;
///
/// let recipe = Repack::new().permute("*.weight", [1, 0]).dtype(ScalarType::BFloat16);
/// recipe.run(open(&path)?, &path, |_| {})?;
///
/// let weight = open(&path)?.get("fc.weight")?;
/// assert_eq!((weight.sizes()?, weight.dtype()), (&[3, 2][..], ScalarType::BFloat16));
/// # }
/// # Ok::<(), aten_interop::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Repack {
    only: Vec<Glob>,
    dropped: Vec<Glob>,
    renames: Vec<(Glob, String)>,
    permutations: Vec<(Glob, Vec<i64>)>,
    dtype: Option<ScalarType>,
    kept: Vec<Glob>,
    lossy: Vec<Glob>,
    groups: Vec<Group>,
    shard_bytes: Option<u64>,
    device: Device,
}

#[derive(Clone, Debug)]
struct Group {
    glob: Glob,
    name: String,
    padded: bool,
}

impl Default for Repack {
    fn default() -> Self {
        Self::new()
    }
}

impl Repack {
    /// The recipe that changes nothing, and so converts between formats.
    pub fn new() -> Self {
        Self {
            only: Vec::new(),
            dropped: Vec::new(),
            renames: Vec::new(),
            permutations: Vec::new(),
            dtype: None,
            kept: Vec::new(),
            lossy: Vec::new(),
            groups: Vec::new(),
            shard_bytes: None,
            device: Device::CPU,
        }
    }

    /// Gives up every tensor and value that no call of this selects. The name of a checkpoint's
    /// dict or list stands for all that is in it. The metadata of safetensors stays.
    pub fn only(mut self, glob: &str) -> Self {
        self.only.push(Glob::new(glob));
        self
    }

    /// Gives up the matching tensors, values, containers and metadata.
    pub fn drop(mut self, glob: &str) -> Self {
        self.dropped.push(Glob::new(glob));
        self
    }

    /// Renames the matching tensors and values. Each `*` in `to` stands for what the next `*` of
    /// `glob` matched, so `rename("module.*", "*")` takes off a prefix. Several calls apply in
    /// turn.
    pub fn rename(mut self, glob: &str, to: &str) -> Self {
        self.renames.push((Glob::new(glob), to.to_owned()));
        self
    }

    /// Permutes each tensor whose name matches and whose rank is the length of `order`. A tensor
    /// that several calls select is permuted by each in turn.
    pub fn permute(mut self, glob: &str, order: impl AsRef<[i64]>) -> Self {
        self.permutations.push((Glob::new(glob), order.as_ref().to_vec()));
        self
    }

    /// Casts the floating-point tensors to another floating-point dtype. Those that have no casts,
    /// of 4 or 6 bits or `float8_e8m0fnu`, stay as they are.
    ///
    /// The run is refused if a value is beyond the dtype, or if only zeros are left of a tensor
    /// that had other values. [`keep`](Self::keep) and [`lossy`](Self::lossy) are the ways out.
    pub fn dtype(self, dtype: ScalarType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Leaves the dtype of the matching tensors alone.
    pub fn keep(mut self, glob: &str) -> Self {
        self.kept.push(Glob::new(glob));
        self
    }

    /// Casts the matching tensors as PyTorch does, whatever that loses.
    pub fn lossy(mut self, glob: &str) -> Self {
        self.lossy.push(Glob::new(glob));
        self
    }

    /// Replaces the matching tensors, in byte order of their names, by one nested tensor. Those
    /// names are kept as a JSON list in the metadata `name.names`. Tensors that an earlier `pack`
    /// or `pad` took are gone.
    pub fn pack(self, glob: &str, name: &str) -> Self {
        self.group(glob, name, false)
    }

    /// Like [`pack`](Self::pack), but saves the zero-padded `name`, and `name.sizes`.
    pub fn pad(self, glob: &str, name: &str) -> Self {
        self.group(glob, name, true)
    }

    fn group(mut self, glob: &str, name: &str, padded: bool) -> Self {
        self.groups.push(Group { glob: Glob::new(glob), name: name.to_owned(), padded });
        self
    }

    /// Writes shards of at most `most_bytes`, as [`SaveOptions::shard`](crate::SaveOptions::shard)
    /// does.
    pub fn shard(self, most_bytes: u64) -> Self {
        Self { shard_bytes: Some(most_bytes), ..self }
    }

    /// Does the work on `device`, which must have room for the largest input tensor.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }
}
