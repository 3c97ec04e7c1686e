//! A data loader for images of mixed sizes and their captions. `docs/examples.md` describes it.

#![forbid(unsafe_code)]

mod batch;
mod dataset;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use indicatif::{ProgressBar, ProgressFinish};

use crate::batch::{Batch, Loader};
use crate::dataset::Dataset;

/// Makes batches of normalised images, token ids and masks, and says how fast.
#[derive(Parser)]
struct Options {
    /// A file with the nested tensors `images` and `tokens`. Without it, 128 random samples.
    dataset: Option<PathBuf>,
    /// How many samples a batch has.
    #[arg(long, value_name = "N", default_value = "32", value_parser = value_parser!(u32).range(1..))]
    batch: u32,
    /// The height and width of the images in a batch.
    #[arg(long, value_name = "N", default_value = "224", value_parser = value_parser!(u16).range(1..))]
    side: u16,
    /// Sample I is cropped and flipped as by PyTorch's generator with the seed N + I.
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
    /// How many workers to use [default: one for each CPU].
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Where to save batch B, as `B.pixels`, `B.ids` and `B.mask`.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    let [read, written] =
        [&options.dataset, &options.out].map(|it| it.as_ref()?.canonicalize().ok());
    ensure!(read.is_none() || read != written, "--out would replace the dataset");
    rayon::ThreadPoolBuilder::new()
        .num_threads(options.threads.map_or(0, usize::from))
        .build_global()?;
    // Every worker has images of its own, so an operator needs no more threads.
    aten_native::set_num_threads(1);
    let dataset = options.dataset.as_deref().map_or_else(|| Dataset::random(128), Dataset::open)?;
    let (count, size) = (dataset.images.size(0)?, i64::from(options.batch));
    let loader = Loader { dataset, side: options.side.into(), seed: options.seed };

    let bar = ProgressBar::new(count.try_into()?).with_finish(ProgressFinish::AndClear);
    let (start, mut kept) = (Instant::now(), Vec::new());
    for (number, first) in (0..count).step_by(size.try_into()?).enumerate() {
        let Batch { pixels, ids, mask } = loader.batch(first..count.min(first + size))?;
        bar.inc(ids.size(0)?.try_into()?);
        if options.out.is_some() {
            let named = [("pixels", pixels), ("ids", ids), ("mask", mask)];
            kept.extend(named.map(|(name, tensor)| (format!("{number}.{name}"), tensor)));
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    drop(bar);
    eprintln!("{count} samples in {seconds:.3} s: {:.0} a second", count as f64 / seconds);
    Ok(options.out.as_ref().map_or(Ok(()), |path| aten_interop::save(path, kept))?)
}
