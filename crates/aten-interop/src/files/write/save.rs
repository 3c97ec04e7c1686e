//! The one call that saves named tensors.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::path::Path;

use aten_native::Tensor;
use c10_core::{Device, Result, bail, list};

use super::checks::check_count;
use super::output::{Format, Output};
use super::record::Record;
use crate::files::errors::Locate;

/// More than all the lists and headers take for one tensor, apart from its name and its sizes.
const BYTES_PER_TENSOR: usize = 2 << 10;

/// Saves named tensors, in the format that the extension of `path` names: `.safetensors`; `.pt`,
/// `.pth`, `.bin` or `.ckpt`, for `torch.load`; `.npz`; or, if there is just one, `.npy`.
///
/// A tensor may have any layout and be on any device, and is saved as it is at one moment. A
/// checkpoint keeps strides and shared storages. The other formats store a nested tensor as the 1-D
/// `NAME.values` and the `i64` matrix `NAME.sizes`. The file appears whole and synced, or not at
/// all, and the memory used does not grow with the tensors. [`SaveOptions`] has the choices.
///
/// # Errors
/// The extension is another; the file would not read back as it was given, for its dtypes, its
/// names or a [limit](crate#limits); a tensor cannot be read; or the file is read-only, cannot keep
/// its owner, or cannot be written.
#[doc(alias = "save_file", alias = "savez")]
pub fn save<N: AsRef<str>, T: Borrow<Tensor>>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (N, T)>,
) -> Result<()> {
    SaveOptions::new().save(path, tensors)
}

/// Choices for saving a file.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SaveOptions {
    pub(crate) metadata: Option<BTreeMap<String, String>>,
    pub(crate) compressed: bool,
    pub(crate) big_endian: bool,
    pub(crate) shard_bytes: Option<u64>,
}

impl SaveOptions {
    /// The choices of [`save`]: no metadata, no compression, little-endian, one file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an entry to the `__metadata__` of a safetensors file.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.get_or_insert_default().insert(key.into(), value.into());
        self
    }

    /// Deflates the members of a `.npz` file.
    #[doc(alias = "savez_compressed")]
    pub fn compressed(self) -> Self {
        Self { compressed: true, ..self }
    }

    /// Stores the arrays of a `.npy` or `.npz` file big-endian.
    pub fn big_endian(self) -> Self {
        Self { big_endian: true, ..self }
    }

    /// Writes shards and their index, as `from_pretrained` loads them, in place of one safetensors
    /// file or checkpoint. For `model.safetensors` those are `model-00001-of-00003.safetensors` and
    /// so on, and `model.safetensors.index.json`.
    ///
    /// A shard has at most `most_bytes` of data, unless one tensor or one shared storage has more.
    /// The set replaces an older one, or the single file, whole or not at all.
    #[doc(alias = "max_shard_size")]
    pub fn shard(self, most_bytes: u64) -> Self {
        Self { shard_bytes: Some(most_bytes), ..self }
    }

    /// Does what [`save`] does, with these choices.
    ///
    /// # Errors
    /// As for [`save`]; or the format has no place for one of the choices.
    pub fn save<N: AsRef<str>, T: Borrow<Tensor>>(
        &self,
        path: impl AsRef<Path>,
        tensors: impl IntoIterator<Item = (N, T)>,
    ) -> Result<()> {
        let path = path.as_ref();
        let format = Format::of(path).and_then(|format| self.suit(format)).in_file(path)?;
        let options = self.clone().with_format_tag(self.shard_bytes.is_some(), format);
        let records = records(tensors.into_iter(), matches!(format, Format::Npy | Format::Npz));
        let output =
            records.and_then(|records| Output::new((path, format), &options, records, None));
        output.in_file(path)?.write(Device::CPU, &mut |_, _, _| {})?.commit()
    }

    /// transformers asks a safetensors file which framework its tensors are laid out for.
    pub(crate) fn with_format_tag(mut self, is_wanted: bool, format: Format) -> Self {
        if is_wanted && format == Format::Safetensors {
            self.metadata.get_or_insert_default().entry("format".into()).or_insert("pt".into());
        }
        self
    }

    pub(crate) fn suit(&self, format: Format) -> Result<Format> {
        let is_numpy = matches!(format, Format::Npy | Format::Npz);
        let refusal = match format {
            _ if self.metadata.is_some() && format != Format::Safetensors => {
                "only .safetensors has metadata"
            }
            _ if self.compressed && format != Format::Npz => "only .npz can be compressed",
            _ if self.big_endian && !is_numpy => "only .npy and .npz can be big-endian",
            _ if self.shard_bytes.is_some() && is_numpy => {
                "only .safetensors and .pt can be sharded"
            }
            _ => return Ok(format),
        };
        bail!(InvalidArgument, "{refusal}")
    }
}

fn records<N: AsRef<str>, T: Borrow<Tensor>>(
    tensors: impl Iterator<Item = (N, T)>,
    keep_column_major: bool,
) -> Result<Vec<Record<'static>>> {
    check_count(tensors.size_hint().0)?;
    let (mut given, mut bytes) = (Vec::new(), 0usize);
    for (name, tensor) in tensors {
        check_count(given.len() + 1)?;
        let own = 8 * name.as_ref().len() + 128 * tensor.borrow().dim().clamp(0, 64) as usize;
        bytes = bytes.saturating_add(BYTES_PER_TENSOR + own);
        list::push(&mut given, (name, tensor))?;
    }
    // Headers are built of many small allocations, here and in the crates of the formats, and those
    // abort where memory ends. Asking for their sum first makes that an error.
    list::with_capacity::<u8>(bytes).map(std::hint::black_box).map_err(|error| {
        error.context(format_args!("there is no memory to describe {} tensors", given.len()))
    })?;
    list::collect(given.iter().map(|(name, tensor)| {
        Record::of_tensor(name.as_ref(), tensor.borrow(), keep_column_major)
            .in_tensor(name.as_ref())
    }))
}
