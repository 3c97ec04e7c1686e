//! Runs a recipe, and refuses a result that would lose something unasked.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use aten_native::Tensor;
use c10_core::{Result, ScalarType, bail, ensure};

use super::placing::{Contents, Placer};
use super::rules::Editor;
use super::{LeftOut, Progress, Repack, Report, items};
use crate::files::errors::{Locate, Quoted, listed};
use crate::files::read::loader::Purpose;
use crate::files::tree::heap::Heap;
use crate::files::tree::places::Tree;
use crate::files::write::atomic::folder_of;
use crate::files::write::loss::Loss;
use crate::files::write::output::{Format, Output, Written};
use crate::files::{SaveOptions, TensorFile};

impl Repack {
    /// Writes the result to `output`, as [`save`](crate::save) would, and tells `progress` how far
    /// it is. The output may be the input's own path: the input is closed before it is replaced.
    ///
    /// # Errors
    /// A glob selects nothing, an order is no permutation, the tensors of a group differ in rank
    /// or dtype, or two results have one name; a cast would lose values; the output would replace
    /// an input and leave something out; or reading or writing fails. Then `output` is as it was.
    pub fn run(
        &self,
        input: TensorFile,
        output: impl AsRef<Path>,
        mut progress: impl FnMut(Progress<'_>),
    ) -> Result<Report> {
        // Fails early, and in its own words, if there is no such device.
        let device = self.device;
        ensure!(!device.is_meta(), Device, "the meta device has no data to work on");
        Tensor::empty([1], ScalarType::Byte, device)
            .map_err(|error| error.context(format_args!("device {device}")))?;
        let mut tell = |name: &str, bytes_written, total_bytes| {
            progress(Progress { name, bytes_written, total_bytes });
        };
        let (written, report) = self.write(&input, output.as_ref(), &mut tell)?;
        // Windows cannot replace a file that is mapped.
        drop(input);
        if let (Some(dtype), [_, ..]) = (self.dtype, &written.losses[..]) {
            return refuse_losses(&written.losses, dtype);
        }
        written.commit().map(|()| report)
    }

    fn write(
        &self,
        file: &TensorFile,
        path: &Path,
        progress: &mut dyn FnMut(&str, u64, u64),
    ) -> Result<(Written, Report)> {
        let options = SaveOptions { shard_bytes: self.shard_bytes, ..SaveOptions::new() };
        let format = Format::of(path).and_then(|format| options.suit(format)).in_file(path)?;
        let views = file.tensors().iter().flat_map(|info| info.content().views());
        let bytes_read = views.fold(0u64, |sum, view| sum.saturating_add(view.dense_bytes()));
        let mut report =
            Report { tensors_read: file.tensors().len(), bytes_read, ..Report::default() };

        let (no_values, had_tree) = (Heap::new(String::new(), 0), file.catalog().heap.is_some());
        let heap = file.catalog().heap.as_ref().unwrap_or(&no_values);
        let loader = &file.loader(Purpose::Passing(folder_of(path)));
        let (items, mut places) = items::items(file, heap, loader)?;
        let (items, joined) =
            Editor { recipe: self, file, places: &places, items, report: &mut report }.run()?;
        let has_tree = format == Format::Checkpoint && self.shard_bytes.is_none();
        let placer = Placer {
            format,
            has_tree,
            had_tree,
            dropped: &self.dropped,
            heap,
            loader,
            places: &mut places,
            value_bytes: 0,
            contents: Contents::default(),
        };
        let Contents { records, metadata, entries, left_out } = placer.run(items, joined)?;

        let has_metadata =
            !metadata.is_empty() || file.metadata().is_some() && format == Format::Safetensors;
        let metadata = has_metadata
            .then(|| metadata.into_iter().map(|(key, (text, _))| (key, text)).collect());
        let options = SaveOptions { metadata, ..options }
            .with_format_tag(had_tree || self.shard_bytes.is_some(), format);
        let tree = has_tree.then_some(Tree { heap, places, entries });
        let output = Output::new((path, format), &options, records, tree).in_file(path)?;
        check_inputs_survive(file, &output.replaced(), &left_out).in_file(path)?;
        (report.tensors_written, report.bytes_written) = output.size();
        Ok((output.write(self.device, progress)?, Report { left_out, ..report }))
    }
}

fn check_inputs_survive(
    file: &TensorFile,
    replaced: &[PathBuf],
    left_out: &[LeftOut],
) -> Result<()> {
    if left_out.is_empty() {
        return Ok(());
    }
    let inputs = file.catalog().shards.iter().map(PathBuf::as_path).chain([file.path()]);
    let inputs: HashSet<_> = inputs.flat_map(Path::canonicalize).collect();
    ensure!(
        !replaced.iter().flat_map(|path| path.canonicalize()).any(|path| inputs.contains(&path)),
        InvalidArgument,
        "it would replace its input and lose {}; choose another output, or give those names up with \
         `--drop GLOB`",
        listed(left_out.iter().map(LeftOut::to_string))
    );
    Ok(())
}

fn refuse_losses<T>(losses: &[(String, Loss)], dtype: ScalarType) -> Result<T> {
    let losses = losses.iter().map(|(name, loss)| match loss {
        Loss::TooLarge(value) => format!("{} (has {value:.5e}, which is beyond it)", Quoted(name)),
        Loss::OnlyZeros(largest) => {
            format!("{} (would be all zeros; its largest is {largest:.5e})", Quoted(name))
        }
    });
    bail!(
        Overflow,
        "the cast to {dtype} would ruin {}; `--keep GLOB` leaves their dtype alone, and `--lossy GLOB` \
         accepts the loss",
        listed(losses)
    )
}
