//! Takes records to a file or a set of shards, in whichever format.

use std::path::{Path, PathBuf};

use c10_core::{Device, Result, bail};

use super::atomic::AtomicFile;
use super::loss::Loss;
use super::record::{Bundle, Record};
use super::stream::Streamer;
use super::{SaveOptions, checks, ties};
use crate::files::errors::{Locate, write_failure};
use crate::files::shards::{self, ShardSet};
use crate::files::tree::places::Tree;
use crate::files::{extension, has_checkpoint_extension};

/// A format that can be written.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Safetensors,
    Checkpoint,
    Npy,
    Npz,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        Ok(match &*extension(path) {
            "safetensors" => Self::Safetensors,
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            _ if has_checkpoint_extension(path) => Self::Checkpoint,
            // An old habit of PyTorch's examples.
            "tar" if has_checkpoint_extension(&path.with_extension("")) => Self::Checkpoint,
            _ => bail!(
                InvalidArgument,
                "name the output `.safetensors`, `.pt`, `.pth`, `.bin`, `.ckpt`, `.npz` or `.npy`"
            ),
        })
    }
}

/// What is to be written, once all that can be checked without its data has been.
pub struct Output<'a> {
    path: &'a Path,
    format: Format,
    options: &'a SaveOptions,
    bundles: Vec<Bundle<'a>>,
    /// Where the records go in a checkpoint, among its other values. Without it, they are one dict.
    tree: Option<Tree<'a>>,
    set: Option<ShardSet>,
}

impl<'a> Output<'a> {
    pub fn new(
        (path, format): (&'a Path, Format),
        options: &'a SaveOptions,
        records: Vec<Record<'a>>,
        tree: Option<Tree<'a>>,
    ) -> Result<Self> {
        let bundles = if format == Format::Checkpoint {
            checks::check(&records.iter().collect::<Vec<_>>())?;
            ties::bundle(records)?
        } else {
            let bundle =
                |it: Record<'a>| Ok(Bundle { records: it.into_dense()?, ..Bundle::default() });
            let bundles = c10_core::list::collect(records.into_iter().map(bundle))?;
            checks::check(&records_of(&bundles))?;
            bundles
        };
        let set =
            options.shard_bytes.map(|most| ShardSet::new(path, &shards::divide(&bundles, most)?));
        Ok(Self { path, format, options, tree, set: set.transpose()?, bundles })
    }

    /// The files that will be written over or removed, if they are there.
    pub fn replaced(&self) -> Vec<PathBuf> {
        self.set.as_ref().map_or_else(|| vec![self.path.to_owned()], ShardSet::replaced)
    }

    /// How many tensors a reader will list, and the bytes of their data.
    pub fn size(&self) -> (usize, u64) {
        let bytes = self.bundles.iter().map(Bundle::bytes).fold(0, u64::saturating_add);
        (self.bundles.iter().flat_map(Bundle::names).count(), bytes)
    }

    /// Writes everything, doing the copying on `device`. `progress` is as for [`Streamer::new`].
    pub fn write(
        mut self,
        device: Device,
        progress: &mut dyn FnMut(&str, u64, u64),
    ) -> Result<Written> {
        let streamer = Streamer::new(&self.bundles, device, self.options.big_endian, progress);
        let (mut streamer, set) = (streamer.in_file(self.path)?, self.set.take());
        let files = match self.write_files(set, &mut streamer) {
            // The fault is the input's, which the message names already.
            Err(error) if streamer.load_failed() => return Err(error),
            files => files.in_file(self.path)?,
        };
        Ok(Written { path: self.path.to_owned(), files, losses: streamer.into_losses() })
    }

    fn write_files(&self, set: Option<ShardSet>, streamer: &mut Streamer<'_>) -> Result<Files> {
        self.bundles
            .iter()
            .flat_map(|bundle| &bundle.probes)
            .try_for_each(|it| streamer.probe(it))?;
        let Some((mut set, most)) = set.zip(self.options.shard_bytes) else {
            return self.write_file(self.path, &self.bundles, streamer).map(Files::One);
        };
        for (path, shard) in set.shard_paths().iter().zip(shards::divide(&self.bundles, most)?) {
            set.add(self.write_file(path, shard, streamer)?)?;
        }
        Ok(Files::Set(set))
    }

    fn write_file(
        &self,
        path: &Path,
        bundles: &[Bundle<'_>],
        streamer: &mut Streamer<'_>,
    ) -> Result<AtomicFile> {
        let (file, options) = (AtomicFile::create(path).map_err(write_failure)?, self.options);
        let records = &records_of(bundles);
        match self.format {
            #[cfg(feature = "safetensors")]
            Format::Safetensors => {
                crate::files::safetensors::write(&file, records, options, streamer)
            }
            #[cfg(not(feature = "safetensors"))]
            Format::Safetensors => needs("safetensors"),
            #[cfg(feature = "checkpoint")]
            Format::Checkpoint => {
                crate::files::checkpoint::write(&file, bundles, self.tree.as_ref(), streamer)
            }
            #[cfg(not(feature = "checkpoint"))]
            Format::Checkpoint => needs("checkpoint"),
            #[cfg(feature = "numpy")]
            Format::Npy => crate::files::numpy::write_npy(&file, records, options, streamer),
            #[cfg(feature = "numpy")]
            Format::Npz => crate::files::numpy::write_npz(&file, records, options, streamer),
            #[cfg(not(feature = "numpy"))]
            Format::Npy | Format::Npz => needs("numpy"),
        }?;
        Ok(file)
    }
}

#[cfg(not(all(feature = "checkpoint", feature = "numpy", feature = "safetensors")))]
fn needs(feature: &str) -> Result<()> {
    bail!(Unsupported, "writing it needs the feature `{feature}` of aten-interop")
}

fn records_of<'b, 'a>(bundles: &'b [Bundle<'a>]) -> Vec<&'b Record<'a>> {
    bundles.iter().flat_map(|bundle| &bundle.records).collect()
}

enum Files {
    One(AtomicFile),
    Set(ShardSet),
}

/// Files that nobody sees until they are committed.
pub struct Written {
    path: PathBuf,
    files: Files,
    pub losses: Vec<(String, Loss)>,
}

impl Written {
    pub fn commit(self) -> Result<()> {
        match self.files {
            Files::One(file) => file.commit().map_err(write_failure),
            Files::Set(set) => set.commit(),
        }
        .in_file(&self.path)
    }
}
