//! The one call that saves named tensors.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use aten_native::Tensor;
use c10_core::{Device, Result, bail, ensure};

use super::atomic::AtomicFile;
use super::record::Record;
use super::stream::Streamer;
use crate::files::errors::{Locate, Quoted, write_failure};
use crate::files::extension;

/// Saves named tensors as `.safetensors`, `.npz` or, if there is just one, `.npy`, by the
/// extension of `path`.
///
/// A tensor may have any layout and be on any device. A nested one is saved as the 1-D
/// `NAME.values` and the `i64` matrix `NAME.sizes`. The file appears whole and synced, or not at
/// all, and the memory used does not grow with the tensors. [`SaveOptions`] has the choices.
///
/// # Errors
/// The extension is another, the format lacks a tensor's dtype, a name is there twice, a tensor
/// cannot be read, or the file cannot be written.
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
}

impl SaveOptions {
    /// The choices of [`save`]: no metadata, no compression, little-endian.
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
        let mut records = Vec::new();
        for (name, tensor) in tensors {
            let (name, keep_column_major) = (name.as_ref(), format != Format::Safetensors);
            let more = Record::of_tensor(name, tensor.borrow(), keep_column_major);
            records.extend(more.in_tensor(name).in_file(path)?);
        }
        let output = write_records(path, &records, self, Device::CPU, &mut |_, _, _| {})?;
        output.commit().map_err(write_failure).in_file(path)
    }

    fn suit(&self, format: Format) -> Result<Format> {
        let refusal = match format {
            Format::Npy | Format::Npz if self.metadata.is_some() => {
                "only .safetensors has metadata"
            }
            Format::Npy | Format::Safetensors if self.compressed => "only .npz can be compressed",
            Format::Safetensors if self.big_endian => "safetensors is always little-endian",
            _ => return Ok(format),
        };
        bail!(InvalidArgument, "{refusal}")
    }
}

/// A format that can be written.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Safetensors,
    Npy,
    Npz,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        Ok(match &*extension(path) {
            "safetensors" => Self::Safetensors,
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            _ => bail!(InvalidArgument, "name the output `.safetensors`, `.npz` or `.npy`"),
        })
    }
}

/// Writes the records, doing the copying on `device`. The file is left for the caller to commit.
/// `progress` hears of the current record, the bytes done, and the bytes in all.
pub fn write_records(
    path: &Path,
    records: &[Record<'_>],
    options: &SaveOptions,
    device: Device,
    progress: &mut dyn FnMut(&str, u64, u64),
) -> Result<AtomicFile> {
    type Writer = fn(&AtomicFile, &[Record<'_>], &SaveOptions, &mut Streamer<'_>) -> Result<()>;
    let prepare = |progress| {
        let writer: Writer = match Format::of(path)? {
            #[cfg(feature = "safetensors")]
            Format::Safetensors => crate::files::safetensors::write,
            #[cfg(not(feature = "safetensors"))]
            Format::Safetensors => bail!(Unsupported, "this needs the feature `safetensors`"),
            #[cfg(feature = "numpy")]
            Format::Npy => crate::files::numpy::write_npy,
            #[cfg(feature = "numpy")]
            Format::Npz => crate::files::numpy::write_npz,
            #[cfg(not(feature = "numpy"))]
            Format::Npy | Format::Npz => bail!(Unsupported, "this needs the feature `numpy`"),
        };
        let mut names = BTreeSet::new();
        for Record { name, .. } in records {
            ensure!(names.insert(name), InvalidArgument, "it would hold {} twice", Quoted(name));
        }
        let streamer = Streamer::new(records, device, options.big_endian, progress)?;
        Ok((writer, streamer, AtomicFile::create(path).map_err(write_failure)?))
    };
    let (writer, mut streamer, output) = prepare(progress).in_file(path)?;
    match writer(&output, records, options, &mut streamer) {
        Ok(()) => Ok(output),
        // The fault is the input's, which the message names already.
        Err(error) if streamer.load_failed() => Err(error),
        Err(error) => Err(error).in_file(path),
    }
}
