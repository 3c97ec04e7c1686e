//! Rewrites a checkpoint: edited, permuted, cast, packed and padded, in one pass.
//!
//! The work is [`aten_interop::Repack`]'s. This is its command line.

mod demo;

use std::io::{self, Write};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use aten_interop::{Device, Repack, ScalarType, aten_native};
use bytesize::ByteSize;
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Rewrites a checkpoint: selected, then renamed, permuted, cast, and packed or padded.
///
/// Everything else passes through, and what OUT cannot hold is named on stderr. In a glob, `*`
/// matches dots too. Without IN and OUT, it repacks a small checkpoint of its own and checks that.
#[derive(Parser)]
#[command(name = "repack", version)]
struct Arguments {
    /// Safetensors, a PyTorch checkpoint or TorchScript archive, .npy, .npz, an .index.json, or a
    /// model's folder
    #[arg(value_name = "IN", requires = "output")]
    input: Option<PathBuf>,
    /// A .safetensors, .pt (.pth .bin .ckpt) or .npz file, which may be IN. It appears whole or not
    /// at all
    #[arg(value_name = "OUT")]
    output: Option<PathBuf>,
    /// Give up every tensor and value that matches no such glob
    #[arg(long, value_name = "GLOB", requires = "input")]
    only: Vec<String>,
    /// Give up the matching tensors, values and metadata
    #[arg(long, value_name = "GLOB", requires = "input")]
    drop: Vec<String>,
    /// Rename what matches; each * in TO is what the next * in FROM matched, as in 'module.*=*'
    #[arg(long, value_name = "FROM=TO", value_parser = assignment, requires = "input")]
    rename: Vec<(String, String)>,
    /// Permute each matching tensor whose rank is that of the order, as in '*.weight=0,2,3,1'
    #[arg(long, value_name = "GLOB=ORDER", value_parser = permutation, requires = "input")]
    permute: Vec<(String, Vec<i64>)>,
    /// Cast the floating-point tensors to f16, bf16, f32, f64, f8e4m3fn, f8e5m2, ...
    #[arg(long, value_parser = float_dtype, requires = "input")]
    dtype: Option<ScalarType>,
    /// Leave the dtype of the matching tensors alone
    #[arg(long, value_name = "GLOB", requires = "input")]
    keep: Vec<String>,
    /// Cast the matching tensors even if values overflow, or only zeros are left
    #[arg(long, value_name = "GLOB", requires = "input")]
    lossy: Vec<String>,
    /// Replace the matching tensors by a nested one, saved as NAME.values and NAME.sizes
    #[arg(long, value_name = "GLOB=NAME", value_parser = assignment, requires = "input")]
    pack: Vec<(String, String)>,
    /// Replace the matching tensors that are left by the zero-padded NAME, and NAME.sizes
    #[arg(long, value_name = "GLOB=NAME", value_parser = assignment, requires = "input")]
    pad: Vec<(String, String)>,
    /// Write shards with at most this much data, such as 500MB or 2GiB, and their index
    #[arg(long, value_name = "SIZE", value_parser = shard_size, requires = "input")]
    shard: Option<u64>,
    /// Threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroU16>,
    /// Where to do the work: cpu, or with the feature `cuda`, cuda or cuda:N
    #[arg(long, default_value = "cpu")]
    device: Device,
}

fn assignment(text: &str) -> std::result::Result<(String, String), String> {
    match text.rsplit_once('=') {
        Some((glob, value)) if !glob.is_empty() && !value.is_empty() => {
            Ok((glob.to_owned(), value.to_owned()))
        }
        _ => Err("write a glob, then `=`, then the order or name".to_owned()),
    }
}

fn permutation(text: &str) -> std::result::Result<(String, Vec<i64>), String> {
    let (glob, order) = assignment(text)?;
    let dim =
        |dim: &str| dim.trim().parse().map_err(|_| format!("the order has `{dim}` for a dim"));
    Ok((glob, order.split(',').map(dim).collect::<std::result::Result<_, _>>()?))
}

fn float_dtype(text: &str) -> std::result::Result<ScalarType, &'static str> {
    let dtype =
        text.parse().ok().filter(|it: &ScalarType| it.is_floating_point() && it.is_castable());
    dtype.ok_or("choose a floating-point dtype, such as f16, bf16, f32 or f64")
}

fn shard_size(text: &str) -> std::result::Result<u64, &'static str> {
    let size = text.parse().ok().map(|size: ByteSize| size.as_u64()).filter(|&size| size > 0);
    size.ok_or("write a size above zero, such as 500MB or 2GiB")
}

fn main() -> ExitCode {
    // A limit on file sizes then gives an error like a full disk's, instead of ending the process.
    #[cfg(unix)]
    // SAFETY: ignoring a signal installs no handler.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
    // Unlike `println!`, these do not panic when nobody reads the output.
    match run(Arguments::parse()) {
        Ok(summary) => {
            _ = writeln!(io::stdout(), "{summary}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            _ = writeln!(io::stderr(), "repack: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> Result<String> {
    let Arguments { input, output, threads, device, .. } = &arguments;
    let device = *device;
    if let Some(threads) = threads {
        aten_native::set_num_threads(threads.get().into());
    }
    let (Some(input), Some(output)) = (input, output) else { return demo::run(device) };

    repack(&recipe(&arguments), input, output, device)
}

fn recipe(arguments: &Arguments) -> Repack {
    let Arguments { only, drop, rename, permute, dtype, keep, lossy, pack, pad, shard, .. } =
        arguments;
    let mut recipe = Repack::new().device(arguments.device);
    recipe = only.iter().fold(recipe, |recipe, glob| recipe.only(glob));
    recipe = drop.iter().fold(recipe, |recipe, glob| recipe.drop(glob));
    recipe = rename.iter().fold(recipe, |recipe, (from, to)| recipe.rename(from, to));
    recipe = permute.iter().fold(recipe, |recipe, (glob, order)| recipe.permute(glob, order));
    recipe = dtype.iter().copied().fold(recipe, Repack::dtype);
    recipe = keep.iter().fold(recipe, |recipe, glob| recipe.keep(glob));
    recipe = lossy.iter().fold(recipe, |recipe, glob| recipe.lossy(glob));
    recipe = pack.iter().fold(recipe, |recipe, (glob, name)| recipe.pack(glob, name));
    recipe = pad.iter().fold(recipe, |recipe, (glob, name)| recipe.pad(glob, name));
    shard.iter().copied().fold(recipe, Repack::shard)
}

/// Runs the recipe under a progress bar, and says what it did.
fn repack(recipe: &Repack, input: &Path, output: &Path, device: Device) -> Result<String> {
    let start = Instant::now();
    // SAFETY: this program only ever replaces the input, and asks the same of its users.
    let file = unsafe { aten_interop::open_mapped(input) }?;
    let style =
        ProgressStyle::with_template("{bar:32} {decimal_bytes}/{decimal_total_bytes} {wide_msg}")?;
    let bar = ProgressBar::no_length().with_style(style);
    let report = recipe.run(file, output, |progress| {
        bar.set_length(progress.total_bytes);
        bar.set_position(progress.bytes_written);
        bar.set_message(progress.name.escape_debug().to_string());
    });
    bar.finish_and_clear();
    let (report, seconds) = (report?, start.elapsed().as_secs_f64());

    for lost in &report.left_out {
        _ = writeln!(io::stderr(), "repack: left out {lost}");
    }
    let kernels = match device.is_cpu() {
        true => format!(
            "{} kernels, threads: {}",
            aten_native::cpu::capability(),
            aten_native::num_threads()
        ),
        false => format!("{device} kernels"),
    };
    Ok(format!(
        "read   {} tensors, {:.1} MB, from {}\n\
         wrote  {} tensors, {:.1} MB, to {}\n\
         moved  {} permuted, {} cast, {} packed, {} padded\n\
         took   {}, synced, on {kernels}",
        report.tensors_read,
        report.bytes_read as f64 / 1e6,
        input.display(),
        report.tensors_written,
        report.bytes_written as f64 / 1e6,
        output.display(),
        report.permuted,
        report.cast,
        report.packed,
        report.padded,
        speed(report.bytes_read, seconds),
    ))
}

fn speed(bytes: u64, seconds: f64) -> String {
    format!("{seconds:.3} s, {:.2} GB/s of input", bytes as f64 / 1e9 / seconds)
}
