//! `aten run`.

use std::io::Write;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use aten_export::{LoadOptions, Profile, Program};
use aten_interop::Value;
use aten_native::{Device, Tensor};
use indicatif::{ProgressBar, ProgressFinish, ProgressIterator};

#[derive(clap::Args)]
pub struct Options {
    /// An archive that torch.export.save wrote.
    model: PathBuf,
    /// A file with a tensor for each of the program's inputs. Without it, the archive's samples.
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// Save the results here as 0, 1, …, in the format of the extension. Without it they are
    /// printed.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// How many threads to use. Without it, one for each CPU.
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// Where to run.
    #[arg(long, value_name = "D", default_value = "cpu")]
    device: Device,
    /// Let a GPU round the factors of float32 products to TF32, which is faster.
    #[cfg(feature = "cuda")]
    #[arg(long)]
    tf32: bool,
    /// Draw the random numbers that PyTorch draws after manual_seed(N).
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Time this many more runs, and end with a line of JSON.
    #[arg(long, value_name = "N")]
    repeat: Option<NonZero<u32>>,
    /// Print the time of each operator, and for a GPU the nodes that needed the host.
    #[arg(long)]
    profile: bool,
}

pub fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    if let Some(path) = &options.out {
        let is_read = [Some(&options.model), options.inputs.as_ref()]
            .into_iter()
            .flatten()
            .any(|it| is_same_file(it, path));
        ensure!(
            !is_read,
            "{}: the results would replace this file, which the run reads",
            path.display()
        );
    }
    aten_native::set_num_threads(options.threads.map_or(0, NonZero::get));
    #[cfg(feature = "cuda")]
    aten_native::cuda::set_allow_tf32(options.tf32);
    let start = Instant::now();
    let program = LoadOptions::new().device(options.device).load(&options.model)?;
    let load_ms = start.elapsed().as_secs_f64() * 1e3;
    let inputs = options
        .inputs
        .as_deref()
        .map_or_else(|| Ok(program.sample_inputs()?), |path| read_inputs(&program, path))?;
    options.seed.into_iter().for_each(aten_native::manual_seed);

    let mut profile = Profile::default();
    let run = |profile: Option<&mut Profile>| {
        let inputs = inputs.iter().map(|(name, tensor)| (name, tensor));
        let results = match profile {
            Some(profile) => program.profile(profile, inputs),
            None => program.run(inputs),
        };
        results?
            .iter()
            .map(
                |it| if it.device().is_meta() { Ok(it.clone()) } else { it.to_device(Device::CPU) },
            )
            .collect::<Result<Vec<_>, _>>()
    };
    // The first run pays for what later ones reuse, so it is profiled only if it is the only one.
    let results = run((options.profile && options.repeat.is_none()).then_some(&mut profile))?;
    let mut named = results.into_iter().enumerate().map(|(index, it)| (index.to_string(), it));
    match &options.out {
        Some(path) => aten_interop::save(path, named)?,
        None => named.try_for_each(|(name, tensor)| {
            writeln!(
                out,
                "{name}: {}",
                tensor.to_string().replace('\n', &format!("\n{:1$}", "", name.len() + 2))
            )
        })?,
    }

    let mut times = Vec::new();
    let bar = ProgressBar::new(options.repeat.map_or(0, NonZero::get).into());
    for _ in (0..options.repeat.map_or(0, NonZero::get))
        .progress_with(bar.with_finish(ProgressFinish::AndClear))
    {
        let start = Instant::now();
        run(options.profile.then_some(&mut profile))?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    if options.profile {
        writeln!(out, "{profile}")?;
    }
    if !times.is_empty() {
        times.sort_by(f64::total_cmp);
        let median_ms = times[times.len() / 2].midpoint(times[(times.len() - 1) / 2]);
        writeln!(out, r#"{{"load_ms": {load_ms:.3}, "median_ms": {median_ms:.6}}}"#)?;
    }
    Ok(())
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

fn read_inputs(program: &Program, path: &Path) -> Result<Vec<(String, Tensor)>> {
    let file = aten_interop::open(path)?;
    let mut tensors = file.get_all()?;
    // A lone array has no name of its own, only its file's.
    if let ([port], Some(stem)) = (program.inputs(), path.file_stem().and_then(|it| it.to_str()))
        && tensors.len() == 1
        && let Some(tensor) = tensors.remove(stem)
    {
        return Ok(vec![(port.name().to_owned(), tensor)]);
    }
    for port in program.inputs() {
        let number = match file.value(port.name()) {
            Some(Value::Int(number)) => Tensor::from_vec(vec![number], [])?,
            Some(Value::Float(number)) => Tensor::from_vec(vec![number], [])?,
            _ => continue,
        };
        tensors.insert(port.name().to_owned(), number);
    }
    // A file may hold more, such as labels. If an input is missing, a stray name is the likely
    // cause.
    if program.inputs().iter().all(|port| tensors.contains_key(port.name())) {
        tensors.retain(|name, _| program.inputs().iter().any(|port| port.name() == name));
    }
    Ok(tensors.into_iter().collect())
}
