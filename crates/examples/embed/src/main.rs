//! A sentence encoder that never pads. `docs/examples.md` describes it.

#![forbid(unsafe_code)]

mod demo;
mod encoder;
mod lines;
mod model;
mod progress;
mod tokenizer;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use model_folder::Source;

use crate::encoder::Encoder;
use crate::lines::Lines;
use crate::progress::Progress;

/// Turns each line of a text file into a vector of unit length, with a BERT model.
#[derive(Parser)]
struct Options {
    /// A folder with config.json, tokenizer.json and model.safetensors, or a name on the Hugging
    /// Face Hub, which needs the feature `hub`.
    #[arg(long, value_name = "FOLDER_OR_HUB_NAME")]
    #[arg(default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: PathBuf,
    /// How many texts go into one nested tensor.
    #[arg(long, value_name = "N", default_value = "32")]
    batch: NonZero<usize>,
    /// The length that a text is cut to, with the model's special tokens.
    #[arg(long, value_name = "N", default_value = "256")]
    max_tokens: NonZero<usize>,
    /// How many threads to use [default: one for each CPU].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Where to save the f32 matrix `embeddings`, which has a row for each line.
    #[arg(long, value_name = "FILE.safetensors")]
    out: Option<PathBuf>,
    /// UTF-8, with one text on each line. Without it, a few built-in sentences are compared.
    text_file: Option<PathBuf>,
}

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<()> {
    let threads = options.threads.map_or_else(aten_native::num_threads, usize::from);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;

    // What can be wrong with the paths is found before a model is fetched or run.
    options.out.as_deref().map(check_output).transpose()?;
    let (lines, count): (Box<dyn Iterator<Item = _> + Send>, _) = match &options.text_file {
        Some(path) => (Box::new(Lines::open(path)?), lines::count(path)?),
        None => (Box::new(demo::lines()), Some(demo::SENTENCES.len())),
    };
    let encoder = Encoder::load(&Source::new(&options.model)?, options.max_tokens.get())?;
    let progress = Progress::new(count)?;
    let embeddings = encoder.embed(lines, options.batch.get(), &progress)?;
    progress.finish();

    if let Some(path) = &options.out {
        aten_interop::save(path, [("embeddings", &embeddings)])?;
    }
    match (options.text_file, options.out) {
        (None, _) => demo::print_closest(&embeddings)?,
        (Some(_), None) => eprintln!("nothing was saved; use --out FILE.safetensors for that"),
        (Some(_), Some(_)) => {}
    }
    Ok(())
}

fn check_output(path: &Path) -> Result<()> {
    let shown = path.display();
    let is_named_well = path.extension().is_some_and(|extension| extension == "safetensors");
    ensure!(is_named_well, "--out is {shown}, and must end in .safetensors");
    ensure!(!path.is_dir(), "--out is {shown}, which is a folder");
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    tempfile::tempfile_in(folder).with_context(|| format!("cannot write {shown}"))?;
    Ok(())
}
