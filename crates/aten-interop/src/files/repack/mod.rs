//! Rewrites a file of tensors: permuted, cast, packed and padded, in one pass.

mod glob;
mod plan;

use std::path::Path;

use c10_core::{Device, Result, ScalarType, ensure};

use self::glob::Glob;
use super::errors::{Locate, write_failure};
use super::write::{Format, write_records};
use super::{SaveOptions, TensorFile};

/// A recipe for rewriting a file of tensors.
///
/// Whatever the order of the calls, tensors are permuted, then cast, then packed or padded, and
/// stored row-major. Each byte is read once, and goes through a buffer of a few megabytes.
/// Tensors that no rule selects pass through, and so does metadata if the output is safetensors.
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
    permutations: Vec<(Glob, Vec<i64>)>,
    dtype: Option<ScalarType>,
    groups: Vec<Group>,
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
        Self { permutations: Vec::new(), dtype: None, groups: Vec::new(), device: Device::CPU }
    }

    /// Permutes each tensor whose name matches and whose rank is the length of `order`. A tensor
    /// that several calls select is permuted by each in turn.
    pub fn permute(mut self, glob: &str, order: impl AsRef<[i64]>) -> Self {
        self.permutations.push((Glob::new(glob), order.as_ref().to_vec()));
        self
    }

    /// Casts the floating-point tensors to another floating-point dtype. Those that have no casts,
    /// of 4 or 6 bits or `float8_e8m0fnu`, stay as they are.
    pub fn dtype(self, dtype: ScalarType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Replaces the matching tensors, in byte order of their names, by one nested tensor, saved as
    /// the 1-D `name.values` and the `i64` matrix `name.sizes`. Tensors that an earlier `pack` or
    /// `pad` took are gone.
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

    /// Does the work on `device`, which must have room for the largest input tensor.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Writes the result to `output`, as [`save`](crate::save) would, and tells `progress` how far
    /// it is. The output may be the input's own path: the input is closed before it is replaced.
    ///
    /// # Errors
    /// A glob selects nothing, an order is no permutation, the tensors of a group differ in rank
    /// or dtype, two results have one name, or reading or writing fails. Then `output` is as it
    /// was.
    pub fn run(
        &self,
        input: TensorFile,
        output: impl AsRef<Path>,
        mut progress: impl FnMut(Progress<'_>),
    ) -> Result<Report> {
        let path = output.as_ref();
        let keeps_metadata = Format::of(path).in_file(path)? == Format::Safetensors;
        let metadata = input.metadata().filter(|_| keeps_metadata).cloned();
        let options = SaveOptions { metadata, ..SaveOptions::new() };

        // Fails early, and in its own words, if there is no such device.
        let device = self.device;
        ensure!(!device.is_meta(), Device, "the meta device has no data to work on");
        aten_native::Tensor::empty([1], ScalarType::Byte, device)
            .map_err(|error| error.context(format_args!("device {device}")))?;
        let (records, report) = plan::plan(self, &input)?;
        let mut tell = |name: &str, bytes_written, total_bytes| {
            progress(Progress { name, bytes_written, total_bytes });
        };
        let output = write_records(path, &records, &options, self.device, &mut tell)?;
        // Windows cannot replace a file that is mapped.
        drop(records);
        drop(input);
        output.commit().map_err(write_failure).in_file(path)?;
        Ok(report)
    }
}

/// How far [`Repack::run`] is.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The tensor being written.
    pub name: &'a str,
    /// Bytes of tensor data written so far.
    pub bytes_written: u64,
    /// Bytes of tensor data to write in all.
    pub total_bytes: u64,
}

/// What [`Repack::run`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Tensors in the input.
    pub tensors_read: usize,
    /// Tensors in the output.
    pub tensors_written: usize,
    /// Bytes of tensor data in the input.
    pub bytes_read: u64,
    /// Bytes of tensor data in the output.
    pub bytes_written: u64,
    /// Input tensors that were permuted.
    pub permuted: usize,
    /// Input tensors whose dtype changed.
    pub cast: usize,
    /// Input tensors that were packed.
    pub packed: usize,
    /// Input tensors that were padded.
    pub padded: usize,
}
